"""Fine-tune on a task's labels, and use the result."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

from wardcast.api.cohorts import TaskFile, cohort
from wardcast.api.inputs import (
    Data,
    Files,
    Location,
    located,
    open_data,
    own_definitions,
    run_definitions,
    stored,
    with_ids_as_written,
)
from wardcast.errors import WardcastError, suggest
from wardcast.files import require_apart, require_free, whole_folder

if TYPE_CHECKING:
    import polars as pl

    from wardcast.clinical.own_files import Definitions
    from wardcast.cohorts.cohort import Cohort
    from wardcast.finetuning.questions import Questions
    from wardcast.finetuning.results import TaskResults
    from wardcast.finetuning.run import TaskRun
    from wardcast.records import Dataset
    from wardcast.runs import Run
    from wardcast.settings import Given
    from wardcast.store import Store

log = logging.getLogger(__name__)
Labels: TypeAlias = "Data | Cohort"


def finetune(
    run: "Location | Run | TaskRun | None", data: Data, out: Location, settings: "Given" = None, *,
    labels: "Labels | None" = None, task: TaskFile | None = None, definitions: Files = (), overwrite: bool = False,
) -> "TaskRun":  # fmt: skip
    """Fit a model and the baselines in K folds, and score the test set. Without a `run`, begin from scratch.

    Give `labels` (a cohort, or MEDS labels), or a `task` whose cohort is then kept in the new run.
    """
    from wardcast import runs
    from wardcast.cohorts.folder import save_cohort
    from wardcast.finetuning.examples import place
    from wardcast.finetuning.job import finetune_run
    from wardcast.finetuning.questions import DEVELOPMENT, in_parts
    from wardcast.finetuning.run import load_task_run
    from wardcast.settings import meant_for_tuning, read_settings, task_settings

    if (labels is None) == (task is None):
        raise WardcastError("Say what to predict with one of --task FILE and --labels PATH.")
    out, given = Path(out), read_settings(settings)
    if run is not None and not isinstance(run, runs.Run):
        run = runs.load_run(Path(run) if isinstance(run, Path | str) else run.folder)
    source = run
    chosen = task_settings(given, inherited := source.manifest.settings if source else None)
    for name in meant_for_tuning(given, inherited):
        log.warning("Setting train.%s is for pretraining. Fine-tuning reads finetune.%s.", name, name)
    require_apart(out, data, labels, task, source.folder if source else None)
    require_free(out, overwrite=overwrite, marker=runs.MARKER)
    rules = run_definitions(source, definitions) if source else own_definitions(definitions, given)
    opened = open_data(data)
    if task is not None:
        if isinstance(opened, Path):
            raise WardcastError(f"{opened} is a store, and a task is put to MEDS data. Give that folder.")
        labels = cohort(data, task)
    assert labels is not None
    questions = in_parts(_questions(labels, opened))
    questions.require_answers()
    questions.require_classes(DEVELOPMENT, 2, "fine-tuning takes at least")
    with (
        _advising_on_signals(chosen.history),
        _stored_for(questions, opened, out, source, rules) as store,
        whole_folder(out, runs.MARKER, overwrite=overwrite) as folder,
    ):
        examples = place(questions, store)
        if account := examples.questions.account():
            log.info(account)
        finetune_run(store, examples, chosen, source, folder, Path(out).resolve().name)
        if task is not None and questions.cohort is not None:
            (folder / "cohort").mkdir()
            save_cohort(questions.cohort, folder / "cohort")
    return load_task_run(out)


def evaluate_task(
    run: "TaskRun", data: Data, labels: "Labels | None", split: str | None, folder: Path, definitions: Files
) -> "TaskResults":
    from wardcast.finetuning import job
    from wardcast.finetuning.examples import place

    if labels is None:
        raise WardcastError(f"{run.folder} is fine-tuned for one task. Give the labels to test it on with --labels.")
    opened = open_data(data)
    questions = _questions(labels, opened)
    questions.require_answers()
    questions = _asked(run, questions, split or ("test" if questions.cohort else "held_out"))
    rules = run_definitions(run, definitions)
    with _advising_on_signals(run.settings.history), _stored_for(questions, opened, folder, run, rules) as store:
        return job.evaluate_task(run, store, place(questions, store), folder)


def predict_task(
    run: "TaskRun", data: Data, at: "Labels | None", what: str, split: str | None, beside: Path | None, files: Files
) -> "tuple[pl.DataFrame, bool]":
    """And whether they rest on simulated records."""
    from wardcast.finetuning.examples import place
    from wardcast.finetuning.predictions import require_kind, task_predictions

    require_kind(run, what)
    if at is None:
        raise WardcastError(f"{run.folder} is fine-tuned for one task. Give the rows to predict with --at.")
    opened = open_data(data)
    questions = _asked(run, _questions(at, opened), split)
    rules = run_definitions(run, files)
    with _advising_on_signals(run.settings.history), _stored_for(questions, opened, beside, run, rules) as store:
        examples = place(questions, store)
        if account := examples.questions.account():
            log.warning("%s They have no prediction.", account)
        frame, simulated = task_predictions(run, store, examples, what), store.simulated
    frame = frame if isinstance(opened, Path) else with_ids_as_written(frame, opened)
    return frame, simulated or run.manifest.data["simulated"]


def _questions(labels: Labels, data: "Dataset | Path") -> "Questions":
    import polars as pl

    from wardcast.cohorts.cohort import Cohort
    from wardcast.finetuning.questions import read_questions
    from wardcast.store import open_store

    given = labels if isinstance(labels, Cohort) else located(labels)
    if not isinstance(data, Path):
        return read_questions(given, data).of_subjects(data.splits)
    store = open_store(data)
    splits = {"subject_id": store.subjects.subject_id, "split": pl.Series(store.splits).gather(store.subjects.split)}
    return read_questions(given, None).of_subjects(pl.DataFrame(splits))


def _asked(run: "TaskRun", questions: "Questions", split: str | None) -> "Questions":
    """The rows of one split of the data, or of one part of a cohort."""
    import polars as pl

    from wardcast.cohorts.cohort import PARTS
    from wardcast.store import SPLIT_NAMES

    if questions.delays != run.manifest.data["delays"]:
        log.warning("These labels let other codes be seen late than those that %s was fitted on did.", run.folder)
    if split is None:
        return questions
    if questions.cohort is not None and split in PARTS:
        return questions.only(pl.col("part") == split, f"The cohort has no {split} set.")
    names = questions.rows["split"].unique().to_list()
    spellings = [split] if split in names else [name for name in names if split.lower() in SPLIT_NAMES.get(name, ())]
    return questions.only(
        pl.col("split").is_in(spellings), f'No row is in the split "{split}". {suggest(split, names)}'
    )


@contextmanager
def _advising_on_signals(reads_history: bool) -> Iterator[None]:
    """A model without history loses little if no code is a known signal, so it is not warned of that."""

    def is_wanted(record: logging.LogRecord) -> bool:
        return reads_history or "known vital sign" not in record.msg

    (preparation := logging.getLogger("wardcast.preparation")).addFilter(is_wanted)
    try:
        yield
    finally:
        preparation.removeFilter(is_wanted)


@contextmanager
def _stored_for(
    questions: "Questions", data: "Dataset | Path", beside: Path | None, run: "Run | TaskRun | None",
    definitions: "Definitions | None",
) -> Iterator["Store"]:  # fmt: skip
    """A store of the people who are asked about. Without a run, its vocabulary owes nothing to the test set."""
    import polars as pl

    from wardcast.finetuning.questions import DEVELOPMENT, TEST

    rows, period = questions.rows, questions.test_period
    if isinstance(data, Path):
        with stored(data, beside, run) as store:
            if run is None and (period is not None or len(rows.filter(part=TEST, split="train"))):
                raise WardcastError(f"The vocabulary of {data} was fitted on the test set. Give the MEDS folder.")
            yield store
        return
    asked = data.groups.join(rows, on="subject_id", how="semi")
    people = data.groups.join(asked, on="group_id", how="semi")

    def splits(among: pl.DataFrame, some: pl.DataFrame, inside: str, outside: str) -> pl.DataFrame:
        is_inside = pl.col("subject_id").is_in(some["subject_id"].implode())
        return among.with_columns(split=pl.when(is_inside).then(pl.lit(inside)).otherwise(pl.lit(outside)))

    if run is None:
        data, written = data.divided(splits(people, rows.filter(part=DEVELOPMENT), "train", "held_out")), None
    else:  # the source and its visits are recognised from everyone, so that no answer depends on who else is asked
        data, written = data.divided(splits(data.groups, people, "held_out", "not asked")), "held_out"
    codebook = None
    if run is None and period is not None:
        with stored(data.before(datetime.fromisoformat(str(period))), beside, definitions=definitions) as early:
            codebook = early.codebook
    data = data.complete_until(rows["prediction_time"].max())
    with stored(data, beside, run, written, definitions, codebook=codebook) as store:
        yield store
