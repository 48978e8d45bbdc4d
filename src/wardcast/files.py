"""Outputs that appear whole or not at all, and JSON documents that carry a format version."""

import glob
import json
import os
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from wardcast.errors import WardcastError

LOCK = "lock"
STAMP_WITHIN = 2**16


def require_free(path: Path, *, overwrite: bool = False, marker: str | None = None) -> None:
    """Refuse an output path that is taken. An empty folder is free.

    Even `overwrite` replaces a folder only if it holds `marker`, the file that shows it to be an earlier output of
    the same kind, so a mistyped path cannot delete the user's own files.
    """
    if not path.exists() or (marker and path.is_dir() and not any(path.iterdir())):
        return
    if not overwrite:
        raise WardcastError(f"{path} already exists. Choose another path, or pass --overwrite to replace it.")
    if not ((path / marker).is_file() if marker else path.is_file()):
        raise WardcastError(f"{path} is not an earlier output of this command, so it is kept. Choose another path.")


def require_apart(out: Path, *inputs: object) -> None:
    """Refuse an output that would replace an input, or lie among its events."""
    target = out.resolve()
    for given in (Path(given).resolve() for given in inputs if isinstance(given, Path | str)):
        if given.is_relative_to(target) and given.exists():
            raise WardcastError(f"Writing {out} would delete the input {given}. Choose another path.")
        if any(target.is_relative_to(given / part) for part in ("data", "metadata")):
            raise WardcastError(f"{out} lies among the records in {given}. Choose another path.")


def require_stamped(path: Path, stamp: bytes, *, overwrite: bool) -> None:
    """As `require_free`, for a file: an earlier output has `stamp` near its start or its end."""
    require_free(path, overwrite=overwrite)
    if path.exists():
        with path.open("rb") as file:
            head = file.read(STAMP_WITHIN)
            file.seek(max(0, path.stat().st_size - STAMP_WITHIN))
            if stamp not in head + file.read():
                raise WardcastError(
                    f"{path} is not an earlier output of this command, so it is kept. Choose another path."
                )


def _remove_abandoned(path: Path) -> None:
    """A killed process leaves its scratch folder, which may hold a copy of the records. A live one holds its lock."""
    for lock in path.parent.glob(f".{glob.escape(path.name)}.*.partial/{LOCK}"):
        with suppress(OSError, Timeout), FileLock(lock, timeout=0):
            shutil.rmtree(lock.parent, ignore_errors=True)


@contextmanager
def scratch_beside(path: Path) -> Iterator[Path]:
    """A private folder next to `path`, on the same disk and under the same governance, removed afterwards."""
    path = path.resolve()
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        _remove_abandoned(path)
        scratch = Path(tempfile.mkdtemp(prefix=f".{path.name}.", suffix=".partial", dir=path.parent))
    except OSError as error:
        raise WardcastError(f"{path} cannot be written: {error.strerror}. Choose another path.") from error
    try:
        with FileLock(scratch / LOCK):
            (scratch / "work").mkdir()
            yield scratch / "work"
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


@contextmanager
def whole_file(path: Path, *, overwrite: bool = False) -> Iterator[Path]:
    """Yield a temporary path to write; it becomes `path` if the block succeeds."""
    require_free(path, overwrite=overwrite)
    with scratch_beside(path) as scratch:
        draft = scratch / path.name
        yield draft
        with draft.open("r+b") as written:
            os.fsync(written.fileno())
        require_free(path, overwrite=overwrite)
        draft.replace(path)


@contextmanager
def whole_folder(path: Path, marker: str, *, overwrite: bool = False) -> Iterator[Path]:
    """Yield an empty folder to fill; it becomes `path` if the block succeeds. See `require_free` for `marker`."""
    require_free(path, overwrite=overwrite, marker=marker)
    path = path.resolve()
    with scratch_beside(path) as scratch:
        draft, previous = scratch / "new", scratch / "old"
        draft.mkdir()
        yield draft
        require_free(path, overwrite=overwrite, marker=marker)
        try:
            if path.exists():
                path.rename(previous)
            draft.rename(path)
        finally:
            if previous.exists() and not path.exists():
                previous.rename(path)


def write_document(path: Path, kind: str, version: int, content: Mapping[str, Any]) -> None:
    text = json.dumps({"format": f"wardcast-{kind}", "version": version, **content}, indent=1, allow_nan=False)
    with whole_file(path, overwrite=True) as draft:
        draft.write_text(text + "\n", encoding="utf-8")


def read_document(path: Path, kind: str, version: int) -> dict[str, Any]:
    """The content that `write_document` was given."""
    try:
        content = json.loads(path.read_text(encoding="utf-8"))
    except (OSError, ValueError) as error:
        raise WardcastError(f"{path} cannot be read: {error}. Restore it from a copy, or make it again.") from error
    if not isinstance(content, dict) or content.pop("format", None) != f"wardcast-{kind}":
        raise WardcastError(f"{path} is not a Wardcast {kind} file. Check the path.")
    if (found := content.pop("version", None)) != version:
        remedy = "Make it again" if isinstance(found, int) and found < version else "Upgrade Wardcast"
        raise WardcastError(f"{path} has format version {found}; this release reads {version}. {remedy}.")
    return content
