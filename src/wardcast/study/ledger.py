"""What a study has written: for each output, the key that it was made for and the digest of each of its files."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from wardcast.errors import WardcastError
from wardcast.files import read_document, write_document
from wardcast.study.digests import Digests, digest, files_of
from wardcast.study.file import SET_ASIDE
from wardcast.study.jobs import Job

log = logging.getLogger(__name__)
LEDGER, VERSION = ".study", 1


class Ledger:
    def __init__(self, out: Path) -> None:
        self.out, self.digests = out, Digests(out / LEDGER / "digests.json")

    def require_own(self) -> None:
        if self.out.exists() and not (self.out / LEDGER).is_dir() and (self.out.is_file() or any(self.out.iterdir())):
            raise WardcastError(f"{self.out} is not a study's folder, and is not empty. Choose another with --out.")

    @contextmanager
    def held(self) -> Iterator[None]:
        """The system lets go of the lock if the process is killed."""
        try:
            (self.out / LEDGER / "outputs").mkdir(parents=True, exist_ok=True)
            lock = FileLock(self.out / LEDGER / "lock").acquire(timeout=0)
        except Timeout as error:
            raise WardcastError(f"A study is running in {self.out}. Wait for it, or choose another --out.") from error
        except OSError as error:
            raise WardcastError(f"{self.out} cannot be written: {error.strerror}. Choose another --out.") from error
        with lock:
            self.digests.save()
            yield
            self.digests.save()

    def lock(self, output: Path) -> Any:
        return FileLock(self._place(output).with_suffix(".lock"))

    def entry(self, output: Path) -> dict[str, Any]:
        return _read(self._place(output))

    def why_due(self, job: Job, contents: dict[str, str]) -> str | None:
        """None if its output stands. `contents` are those of the outputs that it reads."""
        if not (entry := self.entry(job.output)):
            return "new"
        if entry["key"] != job.key:
            return "its settings or inputs have changed"
        if entry["contents"] != contents:
            return "a stage before it is made anew"
        if "files" not in entry:
            return "unfinished"
        return None if all(self._is_as_written(*pair) for pair in entry["files"].items()) else "its output has changed"

    def content(self, output: Path) -> str:
        return digest(self.entry(output)["files"])

    def begin(self, output: Path, key: str, contents: dict[str, str]) -> None:
        self._clear(output)
        write_document(self._place(output), "output", VERSION, {"key": key, "contents": contents})

    def finish(self, output: Path, seconds: float, cached: set[Path]) -> None:
        """`cached` files are the study's to delete, but the output stands without them."""
        files, spare = (self.digests.of_files(sorted(each), self.out) for each in (files_of(output), cached))
        entry = self.entry(output) | {"files": files, "cached": spare, "seconds": seconds}
        write_document(self._place(output), "output", VERSION, entry)

    def _place(self, output: Path) -> Path:
        return self.out / LEDGER / "outputs" / f"{digest(output.relative_to(self.out).as_posix())[:32]}.json"

    def _is_as_written(self, name: str, content: str) -> bool:
        return (self.out / name).is_file() and self.digests.of_file(self.out / name) == content

    def _clear(self, output: Path) -> None:
        """Delete the files that are as the study wrote them, and move any others out of the way."""
        present = {file.relative_to(self.out).as_posix() for file in files_of(output)}
        for entry in map(_read, (self.out / LEDGER / "outputs").glob("*.json") if present else ()):
            for name, content in (entry.get("files", {}) | entry.get("cached", {})).items():
                if name in present and self._is_as_written(name, content):
                    (self.out / name).unlink()
        for folder in [*sorted(output.rglob("*"), reverse=True), output]:
            with suppress(OSError):
                folder.rmdir()
        if output.exists() or output.is_symlink():
            places = (self.out / SET_ASIDE / str(number) / output.relative_to(self.out) for number in count(1))
            aside = next(place for place in places if not (place.exists() or place.is_symlink()))
            aside.parent.mkdir(parents=True, exist_ok=True)
            output.rename(aside)
            log.warning("%s had files that are unfinished, changed or not the study's. They are in %s.", output, aside)


def _read(path: Path) -> dict[str, Any]:
    try:
        return read_document(path, "output", VERSION)
    except WardcastError:
        return {}
