"""Write a numeric task as MEDS, with its labels, its optimal scores and a plot."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from pydantic import ValidationError

from wardcast.errors import WardcastError, suggest
from wardcast.files import require_free
from wardcast.records import Dataset, write_dataset
from wardcast.records.writer import REPORT, write_table
from wardcast.synthetic import arithmetic, contrasts
from wardcast.synthetic.hosts import BareRecords, HostRecords
from wardcast.synthetic.task import Draw, Task, weighted_auroc
from wardcast.synthetic.task_plot import plot_task
from wardcast.synthetic.timetable import schedule

log = logging.getLogger(__name__)
DEFAULT_SUBJECTS = 100_000
OPTIMAL_SCORES = "sidecars/optimal_scores.parquet"
PLOT = "metadata/plot.svg"
TASKS: dict[str, type[Task]] = {
    "base": contrasts.Base,
    "shift": contrasts.Shift,
    "label-noise": contrasts.LabelNoise,
    "missing-labs": contrasts.MissingLabs,
    "frequency": contrasts.Frequency,
    "switch": contrasts.Switch,
    "addition": arithmetic.Addition,
    "multiplication": arithmetic.Multiplication,
    "polynomial": arithmetic.Polynomial,
    "nested-polynomial": arithmetic.NestedPolynomial,
    "logistic": arithmetic.Logistic,
}


def make_task(kind: str, parameters: Mapping[str, Any] | None = None) -> Task:
    """Numbers may be given as text."""
    known = TASKS[kind].model_fields
    for key in parameters or {}:
        if key not in known:
            raise WardcastError(f'The {kind} task has no parameter "{key}". {suggest(str(key), known)}')
    try:
        return TASKS[kind].model_validate(dict(parameters or {}))
    except ValidationError as error:
        problem = error.errors()[0]
        place = f"{problem['loc'][0]}={problem['input']} will not do. " if problem["loc"] else ""
        raise WardcastError(f"The {kind} task: {place}{problem['msg'].removeprefix('Value error, ')}.") from error


def with_exact_labels(windows: pl.DataFrame, positives: int, random: np.random.Generator) -> pl.DataFrame:
    if positives > len(windows):
        raise WardcastError(f"positives is {positives:,}, but only {len(windows):,} subjects take the task. Lower it.")
    return windows.with_columns(positive=random.permutation(len(windows)) < positives)


def outline(task: Task, draw: Draw) -> dict[str, np.ndarray]:
    """What is kept of each subject once its events are written."""
    has_pair = isinstance(task, arithmetic.Arithmetic) and task.k > 1
    labs = {f"LAB{lab + 1}": draw.values[:, lab].copy() for lab in (0, 1) if has_pair}
    return {"boolean_value": draw.positive, "score": task.chance(draw), "statistic": task.statistic(draw), **labs}


def summarise(task: Task, sample: pl.DataFrame) -> dict[str, Any]:
    positive = sample["boolean_value"].to_numpy()
    has_both = positive.any() and not positive.all()
    own = weighted_auroc(sample["score"].to_numpy(), positive, ~positive) if has_both else None
    parameters = task.model_dump(exclude_none=True)
    if "threshold" in parameters:
        del parameters["positive_rate"]
    return {
        "parameters": parameters,
        "subjects": len(sample),
        "positives": int(positive.sum()),
        "optimal_auroc": round(task.optimal_auroc(), 4),
        "sample_optimal_auroc": own and round(own, 4),
        **task.facts(),
    }


def simulate_task(
    kind: str,
    out: Path,
    *,
    subjects: int = DEFAULT_SUBJECTS,
    seed: int = 0,
    parameters: Mapping[str, Any] | None = None,
    into: Dataset | None = None,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Write the task alone, or planted into every subject of `into` who has room for it. Returns a summary."""
    if subjects < 1 or seed < 0:
        raise WardcastError(
            f"Cannot simulate {subjects} subjects with seed {seed}. Ask for at least 1 subject and a seed of 0 or more."
        )
    task, random = make_task(kind, parameters), np.random.default_rng([seed, 2])
    require_free(out, overwrite=overwrite, marker=REPORT)
    host = BareRecords(subjects, task.slots, seed) if into is None else HostRecords(into, task.slots)
    windows = host.windows if task.positives is None else with_exact_labels(host.windows, task.positives, random)
    marks = {"simulated": True, "holds_real_records": into is not None and not into.simulated}
    with write_dataset(out, host.metadata | marks, overwrite=overwrite) as writer:
        parts = []
        for events in host.batches():
            takers = windows.filter(pl.col("subject_id").is_in(events["subject_id"].unique().implode()))
            if len(takers):
                if task.positives is None:
                    draw = task.draw(len(takers), random)
                else:
                    draw = task.draw_exactly(takers["positive"].to_numpy(), random)
                planted, times = schedule(draw, takers, random)
                events = pl.concat([events, planted.cast({"code": events["code"].dtype})], how="diagonal")
                parts.append(takers.select("subject_id", prediction_time=times, **outline(task, draw)))
            if len(events):
                writer.add(events, host.splits)
        host.hand_over(writer)

        sample = pl.concat(parts).sort("subject_id")
        # Labels are read only if they and the events both have a zone, or neither has.
        times_as_read = pl.col("prediction_time").dt.replace_time_zone("UTC" if host.zoned else None)
        labels = sample.select("subject_id", times_as_read, "boolean_value")
        write_table(labels, writer.folder / "labels" / f"{kind}.parquet", writer.parquet_metadata)
        write_table(sample.select("subject_id", "score"), writer.folder / OPTIMAL_SCORES, writer.parquet_metadata)
        about = {"kind": kind, **summarise(task, sample), "subjects_without_room": len(host.splits) - len(sample)}
        title = f"{kind}: optimal AUROC {about['optimal_auroc']:.3f}, {len(sample):,} subjects"
        (writer.folder / PLOT).parent.mkdir(exist_ok=True)
        (writer.folder / PLOT).write_text(plot_task(sample, title, task.statistic_name), encoding="utf-8")
        writer.report.update(source=kind, **marks, seed=seed, task=about)
    if marks["holds_real_records"]:
        log.warning("%s is marked as simulated, but holds real patient data. Guard it as such.", out)
    return writer.report
