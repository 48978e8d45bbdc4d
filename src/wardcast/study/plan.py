"""From a study to its jobs, in an order that they can run in. Whatever can be checked without work is checked here."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from wardcast import runs
from wardcast.errors import WardcastError, suggest
from wardcast.finetuning.predictions import KINDS as TASK_PREDICTIONS
from wardcast.settings import read_settings
from wardcast.study.datasets import DataSet, plan_data
from wardcast.study.file import Stage, Study
from wardcast.study.inputs import Finder
from wardcast.study.jobs import Input, Job, new_job
from wardcast.study.kinds import KINDS

OWN_KEYS = {"seed": "List the seeds under `seeds`", "init_from": "Give the stage a `run`"}


@dataclass(frozen=True)
class Place:
    """In the study's grid."""

    data: str
    arm: str | None = None
    seed: int | None = None
    earlier_data: tuple[str, ...] = ()  # that its run learned from, if that is other data

    @property
    def course(self) -> str:
        return ".".join([*self.earlier_data, self.data])

    def __str__(self) -> str:
        return self.course + (f"/{self.arm}-seed{self.seed}" if self.arm else "")


@dataclass(frozen=True)
class Cell:
    """A stage at one place. Cells that ask for the same share a job, as arms do that differ only in fine-tuning."""

    stage: str
    place: Place
    job: Job
    settings: Mapping[str, Any] | None  # in full, if it makes a run


class Plan:
    def __init__(self, study: Study, file: Path, find: Finder, choices: Mapping[str, Sequence[str]]) -> None:
        """`choices` are the public functions' `simulators` and kinds of prediction (`what`)."""
        self.study, self.file, self.find, self.choices = study, file, find, choices
        self.data: dict[str, DataSet] = {}
        self.cells: dict[str, list[Cell]] = {}
        self.shared = self._settings(study.settings, "settings")
        self.arms = {name: self._settings(given, f"arms.{name}") for name, given in study.arms.items()}
        for name, source in study.sources:
            with self._at(f"data.{name}"):
                self.data[name] = plan_data(name, source, find, self.data, list(choices["simulators"]))
        for name, stage in study.stages.items():
            own, same = self._settings(stage.settings, f"stages.{name}.settings"), dict[str, Job]()
            with self._at(f"stages.{name}"):
                places = list(self._places(stage))
            cells = self.cells[name] = []
            for place, run in places:
                with self._at(f"stages.{name}" + (f", arm {place.arm}" if place.arm and len(self.arms) > 1 else "")):
                    cell = self._cell(name, stage, own, place, run)
                cells.append(replace(cell, job=same.setdefault(cell.job.key, cell.job)))

    @property
    def jobs(self) -> list[Job]:
        of_stages = (cell.job for cells in self.cells.values() for cell in cells)
        return list({job.name: job for job in (*(each.job for each in self.data.values()), *of_stages) if job}.values())

    @contextmanager
    def _at(self, place: str) -> Iterator[None]:
        try:
            yield
        except WardcastError as error:
            raise WardcastError(f"{self.file}, {place}: {error}") from error

    def _settings(self, written: Mapping[str, Any], place: str) -> dict[str, Any]:
        with self._at(place):
            for key in OWN_KEYS.keys() & written.keys():
                raise WardcastError(f"A study does not set {key}. {OWN_KEYS[key]}.")
            return read_settings(written)

    def _earlier(self, name: str, kinds: Sequence[str]) -> list[Cell]:
        fitting = [each for each in self.cells if self.study.stages[each].do in kinds]
        if name not in fitting:
            raise WardcastError(f'"{name}" is no earlier {" or ".join(kinds)} stage. {suggest(name, fitting)}')
        return self.cells[name]

    def _places(self, stage: Stage) -> Iterator[tuple[Place, Cell | None]]:
        """A stage with a run follows it, to the run's own data unless it names other data."""
        kind, named = KINDS[stage.do], list(dict.fromkeys(stage.data or ()))
        for name in (name for name in named if name not in self.data):
            raise WardcastError(f'No data is named "{name}". {suggest(name, self.data)}')
        if stage.run is not None and (stage.run in self.study.stages or kind.inherits != "arm"):
            for run in self._earlier(stage.run, kind.runs):
                moved = replace(run.place, earlier_data=(*run.place.earlier_data, run.place.data))
                for name in sorted(named, key=run.place.data.__ne__) or [run.place.data]:  # its own first
                    yield run.place if name == run.place.data else replace(moved, data=name), run
            return
        for name in named or self.data:
            if kind.inherits == "arm":
                yield from ((Place(name, arm, seed), None) for arm in self.arms for seed in self.study.seeds)
            else:
                yield Place(name), None

    def _made_from(self, data: str, stage: str, kind: str) -> Input:
        for cell in (cell for cell in self._earlier(stage, [kind]) if cell.place.data == data):
            return cell.job.made()
        raise WardcastError(f'"{stage}" leaves out the data "{data}". Give both stages the same `data`.')

    def _run(self, stage: Stage, cell: Cell | None) -> tuple[Input | None, Mapping[str, Any] | None]:
        """With its settings."""
        if cell is not None:
            return cell.job.made(), cell.settings
        if stage.run is None:
            return None, None
        folder = self.find.path(stage.run, list(self.cells))
        settings = runs.load_run(folder).manifest.settings
        return self.find.keyed(folder, [folder / runs.MARKER, folder / runs.WEIGHTS]), settings

    def _labels(self, stage: Stage, key: str, data: str, *, is_task: bool) -> Input | None:
        if (written := getattr(stage, key)) is None:
            if is_task and self.data[data].labels is None:
                raise WardcastError(f'"{data}" has no labels of its own. Give `{key}`: a cohort stage, or a path.')
            return self.data[data].labels if is_task else None
        if key == "labels" and not is_task:
            raise WardcastError(f'"{stage.run}" is not fine-tuned, and is scored on its alerts. Remove `labels`.')
        if written in self.study.stages:
            return self._made_from(data, written, "cohort")
        return self.find.labels(self.find.path(written, list(self.cells)))

    def _reading(self, name: str, stage: Stage, place: Place, run: Input) -> Cell:
        """A stage that reads results comes after every job so far that writes into its runs."""
        kind, read = KINDS[stage.do], [run]
        if kind.gathers:
            jobs = {cell.job.name: cell.job for cell in self.cells[str(stage.run)] if cell.place.course == place.course}
            read, place = [job.made() for job in jobs.values()], replace(place, arm=None, seed=None)
        writers = tuple(job.made() for job in self.jobs if any(job.output.is_relative_to(each.path) for each in read))
        arguments: dict[str, Any] = {"run": run} if stage.do == "export" else {"runs": read}
        arguments |= {key: getattr(stage, key) for key in kind.allows if key in stage.keys}
        output = self.find.out / name / f"{place}{kind.suffix}"
        return Cell(name, place, new_job(f"{name}/{place}", stage.do, arguments, output, also=writers), None)

    def _cell(self, name: str, stage: Stage, own: dict[str, Any], place: Place, earlier: Cell | None) -> Cell:
        kind, data, (run, run_settings) = KINDS[stage.do], self.data[place.data], self._run(stage, earlier)
        label, output = f"{name}/{place}", self.find.out / name / f"{place}{kind.suffix}"
        if kind.reads_results and run:
            return self._reading(name, stage, place, run)

        arguments: dict[str, Any] = {key: getattr(stage, key) for key in ("split", "what", "only") if key in stage.keys}
        arguments["data"] = self._made_from(place.data, stage.store, "prepare") if stage.store else data.events
        is_task = "finetune" in (stage.do, *(run_settings or ()))
        if stage.what not in (None, *(kinds := TASK_PREDICTIONS if is_task else self.choices["what"])):
            raise WardcastError(f'This run has no prediction named "{stage.what}". {suggest(str(stage.what), kinds)}')
        if is_task and stage.only not in (None, "alerts"):
            raise WardcastError(f'"{stage.run}" is fine-tuned, and the analyses are for alerts. Remove `only`.')
        if stage.task is not None:
            arguments["task"] = self.find.task(stage.task)
        if kind.labelled_by:
            arguments[kind.labelled_by] = self._labels(stage, kind.labelled_by, place.data, is_task=is_task)
        settings = None
        if kind.check:
            inherited = {} if kind.inherits == "nothing" else self.shared
            if kind.inherits == "arm":
                inherited = inherited | self.arms[str(place.arm)] | {"seed": place.seed}
            given = {key: value for key, value in inherited.items() if not key.startswith(kind.ignores)} | own
            settings = kind.check(given, run_settings)
            if sites := given.get("evaluate.sites"):
                given["evaluate.sites"] = self.find.keyed(self.find.path(sites))
            arguments |= {"settings": dict(sorted(given.items())), "definitions": data.definitions}
        if stage.do == "train":
            arguments["settings"] |= {"init_from": run} if run else {}
        elif "run" in (*kind.requires, *kind.allows):
            arguments["run"] = run

        if not (kind.within_run and run and earlier):
            return Cell(name, place, new_job(label, stage.do, arguments, output, resumes=kind.resumes), settings)
        folder = name if place == earlier.place else f"{name}.{place.data}"
        output, cache = run.path / "results" / folder, run.path / "baselines"
        # Other data meets the baselines and thresholds that the run's own evaluations leave.
        at_home = (cell for cells in self.cells.values() for cell in cells if cell.place.course == earlier.place.course)
        first = {cell.job.name: cell.job.made() for cell in at_home if cell.job.cache == cache}
        also = () if is_task or place == earlier.place else tuple(first.values())
        job = new_job(label, stage.do, arguments, output, placed={"name": folder}, also=also, cache=cache)
        return Cell(name, place, job, None)
