"""The kinds of stage. Each is the public function of its name, and its keys are that function's arguments."""

from collections.abc import Callable, Mapping
from dataclasses import asdict
from typing import Any, Literal, NamedTuple

from wardcast.settings import evaluation_settings, resolve_settings, scoring_horizons, task_settings

Flat = Mapping[str, Any]


class Kind(NamedTuple):
    requires: tuple[str, ...] = ()
    allows: tuple[str, ...] = ()
    # Refuses unsound settings, given those of the stage's run. Returns them in full, if it makes a run.
    check: Callable[[Flat, Flat | None], Any] | None = None
    inherits: Literal["nothing", "shared", "arm"] = "nothing"  # with an arm's settings it runs once per arm and seed
    ignores: tuple[str, ...] = ()  # inherited settings that begin so
    runs: tuple[str, ...] = ("train", "finetune")  # the kinds that its `run` may be
    labelled_by: str | None = None  # the key for the labels of a fine-tuned run
    suffix: str = ""  # of its output, if that is a file
    within_run: bool = False  # its results go into its run's folder, under a name
    reads_results: bool = False  # it takes a run with all its results, and no data
    gathers: bool = False  # it takes all the runs of one data set at once
    resumes: bool = False


def _training(given: Flat, run: Flat | None) -> Flat:
    return asdict(resolve_settings(given, None, run))


def _tuning(given: Flat, run: Flat | None) -> Flat:
    return asdict(task_settings(given, run))


def _scoring(given: Flat, run: Flat | None) -> None:
    scoring_horizons(given, run or {})
    evaluation_settings(given)


KINDS = {
    "prepare": Kind((), ("data", "settings"), _training, "shared", ("finetune.",)),
    "train": Kind((), ("data", "settings", "store", "run"), _training, "arm", ("finetune.",), ("train",), resumes=True),
    "cohort": Kind(("task",), ("data",)),
    "finetune": Kind((), ("data", "settings", "store", "run", "labels"), _tuning, "arm", (), ("train",), "labels"),
    "evaluate": Kind(
        ("run",), ("data", "settings", "labels", "split", "only"), _scoring, labelled_by="labels", within_run=True
    ),
    "predict": Kind(
        ("run",), ("data", "settings", "at", "split", "what"), _scoring, labelled_by="at", suffix=".parquet"
    ),
    "report": Kind(("run",), suffix=".html", reads_results=True),
    "tables": Kind(("run",), ("published",), reads_results=True, gathers=True),
    "export": Kind(("run",), ("min_count", "allow", "max_bytes"), reads_results=True),
}
