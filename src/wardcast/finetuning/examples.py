"""Label rows placed in a store: each is a subject, and the last step that its prediction may see."""

from dataclasses import replace
from typing import NamedTuple, TypeVar

import numpy as np
import polars as pl

from wardcast.cohorts.landmarks import Rows, rows_at
from wardcast.finetuning.questions import KEYS, Questions
from wardcast.history import YEAR
from wardcast.preparation.anniversaries import STILL_FOLLOWED
from wardcast.store import HOUR, NEVER, Store, ranges

Table = TypeVar("Table", bound=tuple[np.ndarray, ...])


class Examples(NamedTuple):
    questions: Questions
    store: Store  # what they may see
    rows: Rows  # in that store, one for each question
    subject: np.ndarray  # in the store that they were placed in
    group: np.ndarray

    @property
    def outcome(self) -> np.ndarray:
        return self.questions.rows["boolean_value"].to_numpy().astype(np.float32)

    @property
    def weight(self) -> np.ndarray:
        return self.questions.rows["weight"].to_numpy().astype(np.float64)

    def take(self, which: np.ndarray) -> "Examples":
        questions = replace(self.questions, rows=self.questions.rows[which])
        return Examples(questions, self.store, self.rows.take(which), self.subject[which], self.group[which])

    def part(self, name: str) -> "Examples":
        return self.take(np.flatnonzero(self.questions.rows["part"] == name))


def place(questions: Questions, store: Store) -> Examples:
    keys = (rows := rows_at(store, questions.rows)).keys(store).with_row_index("place")
    found = questions.rows.select(KEYS).join(keys, on=KEYS, how="left", maintain_order="left")["place"]
    questions = questions.keeping(found.is_not_null(), "come before the subject's first event. Check the times")
    rows = rows.take(found.drop_nulls().to_numpy())
    seen = _with_delays(store, rows, questions.delays) if questions.delays else (store, rows)
    return Examples(questions, *seen, rows.subject, store.subjects.group[rows.subject])


def clocks(store: Store, rows: Rows) -> np.ndarray:
    """(rows, 2): the age in years, NaN if unknown, and the hours since the last event."""
    birth = store.subjects.birth[rows.subject]
    age = np.where(birth <= rows.time, (rows.time - birth) / YEAR, np.nan)
    return np.stack([age, (rows.time - store.steps.time[rows.step]).clip(0) / HOUR], axis=1, dtype=np.float32)


def _gathered(table: Table, rows: np.ndarray) -> Table:
    return type(table)(*(column[rows] for column in table))


def _with_delays(store: Store, rows: Rows, delays: dict[str, int]) -> tuple[Store, Rows]:
    """A store with one subject for each row, who has the record up to its time and the delayed codes after it."""
    names, delay = pl.Series(store.code_names), np.zeros(len(store.code_names), np.int64)
    for pattern, length in delays.items():
        delay = np.maximum(delay, length * (names.str.contains(pattern) & (names != STILL_FOLLOWED)).to_numpy())
    steps, bounds = ranges(store.subjects.first_step[rows.subject], store.subjects.step_count[rows.subject])
    row = np.repeat(np.arange(len(rows.step)), np.diff(bounds))
    lateness = store.steps.time[steps] - rows.time[row]
    steps, row, lateness = (column[lateness <= delay.max()] for column in (steps, row, lateness))
    events, of_step = store.events_of(steps), np.repeat(np.arange(len(steps)), store.steps.size[steps])
    is_seen = lateness[of_step] <= delay[store.events.code[events]]
    size = np.bincount(of_step[is_seen], minlength=len(steps))
    steps, row, size = (column[size > 0] for column in (steps, row, size))
    step_count = np.bincount(row, minlength=len(rows.step))

    first_visit, next_visit = (np.searchsorted(store.visits.subject, rows.subject, side) for side in ("left", "right"))
    visits, visit_bounds = ranges(first_visit, next_visit - first_visit)
    # A late step's own visit would tell of the admissions, discharges and deaths that are hidden around it.
    visit = store.steps.visit[np.minimum(steps, rows.step[row])]
    visit = np.where(visit >= 0, visit + (visit_bounds[:-1] - first_visit)[row], -1)
    own = np.arange(len(rows.step))
    owner, closed_at = np.repeat(own, np.diff(visit_bounds)), store.visits.closed_at[visits]
    closed_at = np.where(closed_at <= rows.time[owner], closed_at, NEVER)
    edited = replace(
        store,
        events=_gathered(store.events, events[is_seen]),
        steps=_gathered(store.steps, steps)._replace(first_event=size.cumsum() - size, size=size, visit=visit),
        subjects=_gathered(store.subjects, rows.subject)._replace(
            first_step=step_count.cumsum() - step_count, step_count=step_count
        ),
        visits=_gathered(store.visits, visits)._replace(subject=owner, closed_at=closed_at),
        outcomes=_gathered(store.outcomes, visits),
    )
    return edited, Rows(own, step_count.cumsum() - 1, rows.time)
