"""Landmarks, rows at given times, and each row's outcome at a horizon."""

from typing import Literal, NamedTuple

import numpy as np
import polars as pl

from wardcast.errors import WardcastError, suggest
from wardcast.store import HOUR, EndReason, Store

Protocol = Literal["followed", "incidence"]


class Rows(NamedTuple):
    """Prediction times, each with the last step at or before it."""

    subject: np.ndarray  # row of the store's subjects
    step: np.ndarray
    time: np.ndarray

    def take(self, which: np.ndarray) -> "Rows":
        return Rows(*(column[which] for column in self))

    def keys(self, store: Store) -> pl.DataFrame:
        time = pl.Series(self.time).cast(pl.Datetime("us"))
        return pl.DataFrame({"subject_id": store.subjects.subject_id[self.subject], "prediction_time": time})


def landmarks(store: Store, subjects: np.ndarray, *, discharges: bool = False) -> Rows:
    """The first step in each `landmark_hours` of each visit, from its start. `discharges` adds the closing one."""
    step = store.steps_of(subjects)
    step = step[store.steps.visit[step] >= 0]
    visit, time = store.steps.visit[step], store.steps.time[step]
    bucket = (time - store.visits.start[visit]) // round(store.codebook["records"]["landmark_hours"] * HOUR)
    first = (np.diff(visit, prepend=-1) != 0) | (np.diff(bucket, prepend=-1) != 0)
    return Rows(store.visits.subject[visit], step, time).take(
        first | (discharges & (time == store.visits.closed_at[visit]))
    )


def rows_at(store: Store, wanted: pl.DataFrame) -> Rows:
    """The distinct `subject_id` and `prediction_time` pairs that have an event at or before them."""
    subjects = pl.DataFrame({"subject_id": store.subjects.subject_id}).with_row_index("subject")
    wanted = wanted.select("subject_id", pl.col("prediction_time").dt.cast_time_unit("us")).drop_nulls()
    found = wanted.unique().join(subjects, on="subject_id").sort("subject_id", "prediction_time")
    subject, time = found["subject"].to_numpy().astype(np.int64), found["prediction_time"].to_physical().to_numpy()
    # Bisect every row at once, within its own subject's steps.
    first = store.subjects.first_step[subject]
    low, high = first, first + store.subjects.step_count[subject]
    while (searching := low < high).any():
        middle = np.where(searching, (low + high) // 2, first)
        known = store.steps.time[middle] <= time
        low, high = np.where(searching & known, middle + 1, low), np.where(searching & ~known, middle, high)
    return Rows(subject, low - 1, time).take(low > first)


def outcome_within(store: Store, rows: Rows, event: str, horizon_hours: float, protocol: Protocol) -> np.ndarray:
    """1 or 0 for each row; NaN where it is not at risk, or where the protocol cannot tell.

    `followed` drops a row whose follow-up ends before the horizon. `incidence` drops it only if it is censored:
    leaving without the event is a 0. A row whose horizon lies past a registry's end is dropped even if it has the
    event, as its peers without the event must be.
    """
    events = list(store.codebook["outcomes"])
    if event not in events:
        raise WardcastError(f'The data has no event named "{event}". {suggest(event, events)}')
    column = events.index(event)
    at_risk = store.at_risk(rows.step, np.array([column]), rows.time)[:, 0]
    onset, end, reason = (table[store.steps.visit[rows.step[at_risk]], column] for table in store.outcomes[:3])
    time = rows.time[at_risk]
    deadline = time + round(horizon_hours * HOUR)
    leaves = (reason < EndReason.END_OF_DATA) & (end >= time)  # a row after the end was never followed
    known = (end >= deadline) | (leaves & (protocol == "incidence"))
    outcome = np.full(len(rows.step), np.nan)
    unknowable = (reason == EndReason.EXCLUDED) | (deadline > store.followed_until)
    # Onset is tested first: an event counts even if the record ends right after it.
    outcome[at_risk] = np.select([unknowable, onset <= deadline, known], [np.nan, 1, 0], np.nan)
    return outcome
