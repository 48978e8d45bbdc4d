"""A cohort: its rows with their weights and folds, and the account of everyone who is not in it."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from wardcast.cohorts.folds import deal_folds
from wardcast.cohorts.follow_up import CENSORED, EVENT_FREE, OUTCOME, STATUSES, censoring_weights
from wardcast.cohorts.selection import KEPT, Selection
from wardcast.cohorts.task import Task
from wardcast.errors import WardcastError
from wardcast.records import Dataset
from wardcast.records.subjects import with_source_ids
from wardcast.store import NEVER

PARTS = ("development", "test")
HEAVIEST = 10  # a row that stands for more than so many deserves a caution


@dataclass(frozen=True)
class Cohort:
    rows: pl.DataFrame  # one for each index that was kept
    subjects: pl.DataFrame  # subject_id and `excluded`, the reason or null, of everyone in the data
    attrition: pl.DataFrame  # step, subjects_excluded, and what is left: subjects, rows, outcomes, non_outcomes
    about: dict[str, Any]  # aggregates, and how the labels are to be used

    def labels(self, part: str | None = None) -> pl.DataFrame:
        """MEDS label rows. A censored row has no label."""
        rows = self.rows.filter(pl.col("weight") > 0, pl.col("part") == part if part else True)
        return rows.select("subject_id", "prediction_time", "^boolean_value$")


def select_cohort(data: Dataset, task: Task, beside: Path) -> Cohort:
    """The task's lists of subjects are files `beside` it."""
    selection = Selection(data, task, beside)
    candidates, steps = selection.candidates(), selection.steps
    ids, firsts = np.unique(candidates["subject_id"].to_numpy(), return_index=True)
    reached = pl.DataFrame(
        {"subject_id": ids, "lost_at": np.maximum.reduceat(candidates["lost_at"].to_numpy(), firsts)}
    )
    reason = pl.col("lost_at").replace_strict(dict(enumerate(steps)), default=None, return_dtype=pl.String)
    kept = (candidates.filter(lost_at=KEPT, is_test=is_test) for is_test in (False, True))
    rows = pl.concat([_weighted(some, task, bool(is_test)) for is_test, some in enumerate(kept)])
    attrition = _attrition(candidates, reached, steps, task)
    parts = {
        part: {"subjects": some["subject_id"].n_unique(), "rows": len(some)}
        | {status: int((some["status"] == status).sum()) for status in STATUSES if task.outcome}
        for part in PARTS
        for some in [rows.filter(part=part)]
    }
    period, subjects = task.test_period, reached.select("subject_id", excluded=reason)
    unmatched = [name for name, count in selection.matched.items() if not count and name in task.events]
    about = {
        "simulated": data.simulated,
        "outcome": task.outcome,
        "parts": parts,
        "folds": task.folds,
        "delays": task.input.delays,
        "test_period": None if period is None else str(np.datetime64(period, "us")),
        "problems": _problems(rows, attrition, parts, task)
        + [f'The event "{name}" matches no row of the data. Check its codes.' for name in unmatched],
    }
    if len(data.source_ids):
        rows, subjects = (with_source_ids(table, data.source_ids) for table in (rows, subjects))
    return Cohort(rows, subjects, attrition, about)


def _weighted(rows: pl.DataFrame, task: Task, is_test: bool) -> pl.DataFrame:
    """Each part has its own weights: a later period is censored otherwise, and the test set shapes nothing."""
    status, index, end = (rows[name].to_numpy() for name in ("status", "index_time", "end"))
    is_labelled, fold = status != CENSORED, np.full(len(rows), -1)
    weight = censoring_weights(np.where(end < NEVER, end - index, NEVER), ~is_labelled)
    if CENSORED in status and EVENT_FREE not in status:  # nobody stands for those who would have stayed free
        raise WardcastError(
            f"Nobody in the {PARTS[is_test]} set is followed to the end of the window: {(~is_labelled).sum():,} of "
            f"{len(rows):,} rows are censored before it. Shorten follow_up, or check follow_up.known_until."
        )
    if not is_test and task.outcome:
        group = rows["group_id"].to_numpy()[is_labelled]
        fold[is_labelled] = deal_folds(group, status[is_labelled] == OUTCOME, task.folds, task.seed)
    time = pl.Datetime("us")
    labelled: dict[str, Any] = {
        "status": pl.Series(STATUSES).gather(status),
        "follow_up_end": pl.when(pl.col("end") < NEVER).then("end").cast(time),
        "boolean_value": pl.when(pl.Series(is_labelled)).then(pl.col("status") == OUTCOME),
        "fold": pl.Series(fold).replace(-1, None),
    }
    return rows.select(
        "subject_id",
        pl.col("index_time").cast(time),
        *(["exposed"] if task.index.unexposed == "sampled" else []),
        prediction_time=(pl.col("index_time") + task.input.until).cast(time),
        part=pl.repeat(PARTS[is_test], len(rows), dtype=pl.String, eager=True),
        **(labelled if task.outcome else {}),
        weight=pl.Series(weight, dtype=pl.Float64),
    )


def _attrition(candidates: pl.DataFrame, reached: pl.DataFrame, steps: list[str], task: Task) -> pl.DataFrame:
    """Rows are counted from the step at which subjects get their index."""

    def left(rows: pl.DataFrame) -> np.ndarray:
        lost = np.bincount(rows["lost_at"].to_numpy().clip(max=len(steps)), minlength=len(steps) + 1)
        return len(rows) - np.append(0, lost[:-1].cumsum())

    status, subjects = pl.col("status"), left(reached)
    kinds = {"rows": status.is_not_null()}
    kinds |= {"outcomes": status == OUTCOME, "non_outcomes": ~status.is_in([OUTCOME, CENSORED])} if task.outcome else {}
    return pl.DataFrame(
        {
            "step": ["all subjects", *steps],
            "subjects_excluded": -np.diff(subjects, prepend=subjects[0]),
            "subjects": subjects,
        }
        | {
            name: pl.Series(left(candidates.select(pl.col("lost_at").filter(kind)))).scatter([0, 1], None)
            for name, kind in kinds.items()
        }
    )


def _problems(rows: pl.DataFrame, attrition: pl.DataFrame, parts: dict[str, dict[str, int]], task: Task) -> list[str]:
    def losing(column: str) -> str | None:
        gone = attrition.filter(pl.col(column) == 0)["step"]
        return gone[0] if len(gone) else None

    if step := losing("subjects"):
        return [f'The cohort is empty. Its last subjects were excluded at the step "{step}".']
    problems = []
    for column, who in (("outcomes", "with"), ("non_outcomes", "known to be without")) if task.outcome else ():
        if step := losing(column):
            cause = f'The last were excluded at the step "{step}"'
            if step == attrition["step"][2]:
                cause = "None was there even before the exclusions: check the outcome's codes, the index and follow_up"
            problems.append(f'The cohort has one class: nobody is {who} "{task.outcome}" in follow-up. {cause}.')
    for part, counts in parts.items() if task.outcome and not problems else ():
        if counts["rows"] and counts["outcome"] in (0, counts["rows"] - counts["censored"]):
            problems.append(f"The {part} set has one class, since the division into development and test sets.")
    if (heaviest := rows["weight"].to_numpy().max()) > HEAVIEST:
        problems.append(f"So many are censored that one row stands for {heaviest:.0f}. Shorten follow_up.")
    return problems
