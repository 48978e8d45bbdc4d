import hashlib
import json
import platform
import re
import shutil

import pytest

import wardcast
from wardcast import WardcastError
from wardcast.reporting.export_folder import load_card


@pytest.fixture(scope="module")
def exported(evaluated_run, tmp_path_factory):
    run = shutil.copytree(evaluated_run, tmp_path_factory.mktemp("gate") / "mrs-smith")
    shutil.copytree(run / "results", run / "kept").rename(run / "results/ward-7b")
    (run / "report.html").write_text("one patient's course")
    return run, run.parent / "out", wardcast.export(run, run.parent / "out")


def test_an_export_has_a_card_a_page_and_their_digests_and_nothing_of_the_run_s_own(exported):
    run, out, found = exported
    manifest = json.loads((out / "export.json").read_text())
    assert {file.name for file in out.iterdir()} == {"card.json", "report.html", "export.json"}
    for name, about in manifest["files"].items():
        assert hashlib.sha256((out / name).read_bytes()).hexdigest() == about["sha256"]
    everything = " ".join(file.read_text("utf-8") for file in out.iterdir())
    assert not [each for each in ("smith", "ward-7b", "one patient", str(run.parent)) if each in everything]
    assert f'"{platform.node()}"' not in everything and not re.search(r"\d{4}-\d\d-\d\d", everything)
    assert found["aliases"] == {"evaluation 1": "ward-7b"} and manifest["withheld"]["names: evaluation"] == 1


def test_the_figures_that_leave_are_the_run_s_own_to_three_digits(exported):
    inside, outside = (load_card(folder).evaluations[0].alerts.cells for folder in exported[:2])
    assert any(cell.auroc for cell in outside)
    for ours, theirs in zip(inside, outside, strict=True):
        assert theirs.auroc == pytest.approx(ours.auroc, abs=5.1e-4)
        assert theirs.auroc is None or abs(theirs.positives - ours.positives) <= 5


def test_a_page_is_built_from_the_export_alone_and_nothing_is_written_into_it(exported, tmp_path):
    out = shutil.copytree(exported[1], tmp_path / "carried")
    assert wardcast.report(out) == tmp_path / "carried.html"
    assert "From an export" in (tmp_path / "carried.html").read_text("utf-8")
    for write in (wardcast.report, wardcast.tables, wardcast.export):
        with pytest.raises(WardcastError, match="lies in the export"):
            write(exported[0], out / "report.html", overwrite=True)
    (out / "card.json").write_text((out / "card.json").read_text().replace("death", "dearth"))
    with pytest.raises(WardcastError, match="has changed since"):
        wardcast.tables(out, tmp_path / "tables")


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda text: text.replace('"rows"', '"subject_ids": [4471], "rows"', 1), {}, "edited or damaged"),
        (lambda text: re.sub(r'"auroc": 0\.', '"auroc": 4471.', text, count=1), {}, "a number outside 0 to 1"),
        (lambda text: re.sub(r'"run_digest": "\w', '"run_digest": "x', text), {}, "another run's results"),
        (str, {"min_count": 1}, "out of range"),
        (str, {"max_bytes": 5000}, "5,000 may leave"),
    ],
)
def test_a_refusal_leaves_nothing(evaluated_run, tmp_path, monkeypatch, change, options, message):
    monkeypatch.setattr("wardcast.reporting.page.render", lambda *_, **__: "page")
    file = shutil.copytree(evaluated_run, tmp_path / "run") / "results/alerts.json"
    file.write_text(change(file.read_text()))
    with pytest.raises(WardcastError, match=message) as refusal:
        wardcast.export(tmp_path / "run", tmp_path / "out", **options)
    assert "4471" not in str(refusal.value) and [each.name for each in tmp_path.iterdir()] == ["run"]


@pytest.mark.parametrize(("write", "marker"), [(wardcast.export, "export.json"), (wardcast.tables, "tables.json")])
def test_overwriting_keeps_what_the_user_put_there(evaluated_run, tmp_path, monkeypatch, write, marker):
    monkeypatch.setattr("wardcast.reporting.page.render", lambda *_, **__: "page")
    (tmp_path / marker).write_text("{}")  # the user's own, which makes no export of the folder
    for _ in range(2):
        write(evaluated_run, tmp_path / "out", overwrite=True)
    (tmp_path / "out/main.tex").write_text("a year's work")
    for out, message in ((tmp_path / "out", r"holds main\.tex"), (tmp_path, "not a Wardcast")):
        with pytest.raises(WardcastError, match=message):
            write(evaluated_run, out, overwrite=True)
    assert (tmp_path / "out/main.tex").is_file()


def test_an_export_is_not_taken_for_a_run(exported, tmp_path, monkeypatch):
    monkeypatch.setattr("wardcast.reporting.page.render", lambda *_, **__: "page")
    run = shutil.copytree(exported[0], tmp_path / "run", ignore=shutil.ignore_patterns("report.html"))
    assert wardcast.report([exported[1], run]) == run / "report.html"
    with pytest.raises(WardcastError, match="is an export already"):
        wardcast.export(exported[1], tmp_path / "again")


def test_an_unknown_kind_of_result_is_refused_and_charts_give_way_to_the_cap(exported, tmp_path):
    run = shutil.copytree(exported[0], tmp_path / "run")
    assert wardcast.export(run, tmp_path / "small", max_bytes=exported[2]["bytes"] - 1000)["page"] != "whole"
    (run / "results/novel.json").write_text("{}")
    with pytest.raises(WardcastError, match=r"no schema for results/novel\.json"):
        wardcast.export(run, tmp_path / "out")
