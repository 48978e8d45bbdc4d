"""The user's files that a study names: found, checked, and keyed by their content."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from wardcast.cohorts import folder as cohort_folder
from wardcast.cohorts.task import checked_task
from wardcast.documents import read_yaml
from wardcast.errors import WardcastError, suggest
from wardcast.records import layout
from wardcast.store import is_store
from wardcast.study.digests import Digests, digest, files_of, stamp
from wardcast.study.jobs import Input


@dataclass(frozen=True)
class Finder:
    beside: Path  # the folder that paths start from
    out: Path
    digests: Digests

    def path(self, written: str | Path, others: Iterable[str] = ()) -> Path:
        """`others` are the names that could have stood in its place."""
        path = Path(os.path.abspath(self.beside / Path(written).expanduser()))  # noqa: PTH100 (links keep their names)
        if not path.exists():
            hint = f", nor is it an earlier stage. {suggest(str(written), others)}" if others else "."
            raise WardcastError(f"{path} does not exist{hint} Paths start from the folder of the file that has them.")
        if path.resolve().is_relative_to(self.out):
            raise WardcastError(f"{path} lies in the study's own folder. Name its stage, or choose another --out.")
        return path

    def keyed(self, path: Path, parts: Iterable[Path] | None = None, under: Path | None = None) -> Input:
        parts = [path] if parts is None else list(parts)
        for part in (part for part in parts if self.out.is_relative_to(part.resolve())):
            raise WardcastError(f"The study's folder would lie among its inputs, in {part}. Choose another --out.")
        files, under = [file for part in parts for file in files_of(part)], under or path
        stamps = {file: stamp(file) for file in files if file.exists()}
        return Input(path, digest([path.relative_to(under), self.digests.of_files(files, under)]), None, stamps)

    def data(self, written: str) -> Input:
        """Labels beside the events count only for the stages that use them."""
        if is_store(path := self.path(written)):
            return self.keyed(path)
        root = layout.locate(path)[0]
        beside = [root / name for name in sorted(layout.NOT_EVENTS - {"labels"})]
        return self.keyed(path, [path / "data" if (path / "data").is_dir() else path, *beside], root)

    def labels(self, path: Path) -> Input:
        """A cohort's label file stands for rows that lie beside it."""
        for folder in (folder for folder in path.parents[:2] if (folder / cohort_folder.MARKER).is_file()):
            return self.keyed(path, [path, folder / cohort_folder.MARKER, folder / cohort_folder.ROWS], folder)
        return self.keyed(path)

    def task(self, given: str | dict[str, Any]) -> dict[str, Any]:
        """What the task says, so that a comment changes nothing."""
        path = self.path(given) if isinstance(given, str) else None
        written = given if isinstance(given, dict) else read_yaml(self.path(given))
        task, folder = checked_task(written, path or Path("task")), path.parent if path else self.beside
        lists = {key: self.keyed(self.path(folder / file)) for key, file in task.subjects if file}
        return written | ({"subjects": lists} if lists else {})
