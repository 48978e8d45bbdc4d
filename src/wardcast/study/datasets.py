"""A study's data sets: where each is, or the job that makes it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from wardcast.clinical.own_files import read_definitions
from wardcast.errors import WardcastError, suggest
from wardcast.sources.database import SQLITE, database_url
from wardcast.sources.spec import load_spec, source_names
from wardcast.study.file import DATA, Source
from wardcast.study.inputs import Finder
from wardcast.study.jobs import Input, Job, new_job
from wardcast.synthetic.numeric import TASKS, make_task


@dataclass(frozen=True)
class DataSet:
    source: Source
    events: Input
    labels: Input | None
    definitions: list[Input]
    job: Job | None

    @property
    def has_optimum(self) -> bool:
        """Its labels are those of a numeric task."""
        return self.source.synth in TASKS and self.source.labels in (None, self.source.synth)


def plan_data(name: str, source: Source, find: Finder, earlier: dict[str, DataSet], simulators: list[str]) -> DataSet:
    definitions = [find.keyed(find.path(file)) for file in source.definitions]
    if definitions:
        read_definitions([each.path for each in definitions])
    own = source.labels or (source.synth if source.synth in TASKS else None)
    if source.path is not None:
        events = find.data(source.path)
        labels = find.labels(find.path(events.path / "labels" / f"{own}.parquet")) if own else None
        return DataSet(source, events, labels, definitions, None)
    name = f"{DATA}/{name}"
    if source.extract is not None:
        job = new_job(name, "extract", _extraction(source, source.extract, find), find.out / name, resumes=True)
    else:
        job = new_job(name, "synth", _simulation(source, find, earlier, simulators), find.out / name)
    return DataSet(source, job.made(), job.made(f"labels/{own}.parquet") if own else None, definitions, job)


def _extraction(source: Source, spec: str, find: Finder) -> dict[str, Any]:
    is_file = spec not in source_names() and (find.beside / Path(spec).expanduser()).is_file()
    load_spec(find.path(spec) if is_file or Path(spec).suffix else spec)
    return {
        "source": find.keyed(find.path(spec)) if is_file else spec,
        "inputs": _tables(source.inputs, find),
    } | source.model_dump(include={"split", "seed", "by_stay"})


def _tables(written: list[str], find: Finder) -> Sequence[Input | str]:
    """A database server is known by its URL alone."""
    if (url := database_url(written)) is None:
        return [find.keyed(find.path(each)) for each in written]
    if not url.startswith(SQLITE):
        return [url]
    file = find.path(url.removeprefix(SQLITE))
    return [replace(find.keyed(file, [file, file.with_name(f"{file.name}-wal")], file.parent), scheme=SQLITE)]


def _simulation(source: Source, find: Finder, earlier: dict[str, DataSet], simulators: list[str]) -> dict[str, Any]:
    kind, host = str(source.synth), source.into
    if kind in TASKS:
        make_task(kind, source.parameters)
    elif kind not in simulators:
        raise WardcastError(f'There is no simulator named "{kind}". {suggest(kind, [*simulators, *TASKS])}')
    elif source.parameters or host:
        raise WardcastError(f"parameters and into are for the numeric tasks. Leave them out for a {kind}.")
    if host is not None and host not in earlier:
        raise WardcastError(f'No data above it is named "{host}". {suggest(host, earlier)}')
    return {"kind": kind, "into": earlier[host].events if host else None} | source.model_dump(
        include={"subjects", "seed", "parameters"}
    )
