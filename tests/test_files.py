import subprocess
import sys

import pytest

from wardcast.errors import WardcastError
from wardcast.files import read_document, scratch_beside, whole_file, whole_folder, write_document


def contents(folder):
    return {str(path.relative_to(folder)): path.is_file() and path.read_text() for path in folder.rglob("*")}


def test_a_file_appears_only_when_it_is_complete(tmp_path):
    with whole_file(tmp_path / "new/out.txt") as draft:
        draft.write_text("done")
        assert not (tmp_path / "new/out.txt").exists()
    assert contents(tmp_path) == {"new": False, "new/out.txt": "done"}


def test_an_interrupted_write_leaves_the_earlier_outputs_and_nothing_else(tmp_path):
    (tmp_path / "folder").mkdir()
    for path in ("file", "folder/marker"):
        (tmp_path / path).write_text("old")
    before = contents(tmp_path)
    with pytest.raises(KeyboardInterrupt), whole_file(tmp_path / "file", overwrite=True) as draft:
        draft.write_text("half")
        raise KeyboardInterrupt
    with pytest.raises(KeyboardInterrupt), whole_folder(tmp_path / "folder", "marker", overwrite=True) as draft:
        (draft / "marker").write_text("half")
        raise KeyboardInterrupt
    assert contents(tmp_path) == before


def test_a_result_that_appears_meanwhile_is_not_overwritten(tmp_path):
    with pytest.raises(WardcastError, match="already exists"), whole_file(tmp_path / "out") as draft:
        draft.write_text("mine")
        (tmp_path / "out").write_text("theirs")
    assert contents(tmp_path) == {"out": "theirs"}


def test_a_folder_is_replaced_whole_and_only_when_asked(tmp_path):
    with whole_folder(tmp_path / "out", "marker") as draft:
        (draft / "marker").write_text("old")
        (draft / "stale").write_text("old")
    with pytest.raises(WardcastError, match="--overwrite"), whole_folder(tmp_path / "out", "marker"):
        pass
    with whole_folder(tmp_path / "out", "marker", overwrite=True) as draft:
        (draft / "marker").write_text("new")
    assert contents(tmp_path) == {"out": False, "out/marker": "new"}


def test_overwrite_never_deletes_a_folder_of_the_users_own(tmp_path):
    (tmp_path / "thesis.tex").write_text("years")
    for writer in (whole_folder(tmp_path, "marker", overwrite=True), whole_file(tmp_path, overwrite=True)):
        with pytest.raises(WardcastError, match="not an earlier output"), writer:
            pass
    assert contents(tmp_path) == {"thesis.tex": "years"}


def test_an_empty_folder_is_free_even_behind_a_link(tmp_path):
    (tmp_path / "disk").mkdir()
    (tmp_path / "link").symlink_to(tmp_path / "disk")
    with whole_folder(tmp_path / "link", "marker") as draft:
        (draft / "marker").write_text("new")
    assert (tmp_path / "disk/marker").read_text() == "new"


def test_a_path_below_a_file_cannot_be_written(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(WardcastError, match="cannot be written"), whole_file(tmp_path / "file/out"):
        pass


def test_a_document_is_read_only_as_its_own_kind_and_version(tmp_path):
    path = tmp_path / "doc.json"
    write_document(path, "store", 2, {"z": 1, "unit": "µmol/L"})
    assert list(read_document(path, "store", 2).items()) == [("z", 1), ("unit", "µmol/L")]
    with pytest.raises(WardcastError, match="not a Wardcast run file"):
        read_document(path, "run", 2)
    with pytest.raises(WardcastError, match="version 2; this release reads 1"):
        read_document(path, "store", 1)
    path.write_text(path.read_text()[:20])
    with pytest.raises(WardcastError, match="cannot be read"):
        read_document(path, "store", 2)


def test_a_killed_process_s_scratch_folder_is_removed_and_a_live_one_is_kept(tmp_path):
    script = (
        "import os, sys, pathlib, wardcast.files as f; s = f.scratch_beside(pathlib.Path(sys.argv[1])); s.__enter__()"
    )
    subprocess.run([sys.executable, "-c", f"{script}; os._exit(0)", tmp_path / "out[1]"], check=True)
    (abandoned,) = tmp_path.iterdir()
    with scratch_beside(tmp_path / "out[1]") as first, scratch_beside(tmp_path / "out[1]"):
        assert first.is_dir() and not abandoned.exists()
    assert not list(tmp_path.iterdir())
