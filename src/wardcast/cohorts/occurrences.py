"""When each of a task's events happened to each subject of a batch. Patterns are matched on distinct codes."""

import operator
from collections import Counter
from typing import NamedTuple

import numpy as np
import polars as pl

from wardcast.cohorts.task import BUILT_IN, Event, Task
from wardcast.records import Batch
from wardcast.store import NEVER

STATIC = -NEVER  # the time of a fact that has none
LIMITS = {"above": operator.gt, "at_least": operator.ge, "below": operator.lt, "at_most": operator.le}


class Times(NamedTuple):
    """Distinct pairs of subject and time, in order. Subjects are numbered from 0."""

    subject: np.ndarray
    time: np.ndarray
    bounds: np.ndarray  # (subjects + 1,)

    @classmethod
    def of(cls, subject: np.ndarray, time: np.ndarray, subjects: int) -> "Times":
        same = subject[1:] == subject[:-1]
        if (subject[1:] < subject[:-1]).any() or (same & (time[1:] < time[:-1])).any():
            order = np.lexsort((time, subject))
            return cls.of(subject[order], time[order], subjects)
        is_new = np.append(True, ~same | (time[1:] != time[:-1]))[: len(time)]
        return cls(subject[is_new], time[is_new], np.searchsorted(subject[is_new], np.arange(subjects + 1)))

    def place(self, subject: np.ndarray, time: np.ndarray | int) -> np.ndarray:
        """Of each subject's first entry at or after the time, or else the end of its entries."""
        low, high = self.bounds[subject], self.bounds[subject + 1]
        while (searching := low < high).any():
            middle = (low + high) // 2 * searching
            is_early = self.time[middle] < time
            low, high = np.where(searching & is_early, middle + 1, low), np.where(searching & ~is_early, middle, high)
        return low

    def first_from(self, subject: np.ndarray, time: np.ndarray | int = STATIC + 1) -> np.ndarray:
        """NEVER if there is none. By default, the first that has a time."""
        place = self.place(subject, time)
        return np.where(place < self.bounds[subject + 1], np.append(self.time, 0)[place], NEVER)

    def last_before(self, subject: np.ndarray, time: np.ndarray | int) -> np.ndarray:
        """Less than STATIC if there is none."""
        place = self.place(subject, time)
        return np.where(place > self.bounds[subject], np.append(self.time, 0)[place - 1], STATIC - 1)

    def within(self, subject: np.ndarray, first: np.ndarray | int, last: np.ndarray | int) -> np.ndarray:
        return self.place(subject, last + 1) - self.place(subject, first)


class Occurrences(dict[str, Times]):
    """By name, worked out when first asked for. `matched` counts the rows that each pattern has found."""

    def __init__(self, batch: Batch, task: Task, matched: Counter[str]) -> None:
        self.events, self.defined, self.matched = batch.events, task.defined, matched
        ids = self.events["subject_id"].to_numpy()
        firsts = np.flatnonzero(np.append(True, ids[1:] != ids[:-1]))
        self.subject_id, of_runs = np.unique(ids[firsts], return_inverse=True)
        self.subject = np.repeat(of_runs.astype(np.int32), np.diff(firsts, append=len(ids)))
        self.time = self.events["time"].to_physical().fill_null(STATIC).to_numpy()
        numbered = self.events["code"].cast(pl.Categorical(categories := pl.Categories.random()))
        self.code, codes = numbered.to_physical().to_numpy(), categories.to_series().fill_null("")
        self.spellings = [codes, codes.replace(batch.as_written)] if batch.as_written else [codes]

    def __missing__(self, name: str) -> Times:
        event = self.defined[name]
        if event.any_of:
            parts = [self[part] for part in event.any_of]
            subject, time = (np.concatenate([part[column] for part in parts]) for column in range(2))
        elif event.within:
            subject, time = _combined(self[event.parts[0]], self[event.parts[1]], *event.within, event.dated_by)
        else:
            rows = self._rows(event)
            self.matched[name] += len(rows)
            subject, time = self.subject[rows], self.time[rows]
        self[name] = Times.of(subject, time, len(self.subject_id))
        return self[name]

    def inputs(self) -> Times:
        """The times of all that a model may read."""
        is_birth = self.defined["birth"] is not BUILT_IN["birth"] and self._is_code(self.defined["birth"])
        rows = np.flatnonzero((self._is_code(BUILT_IN["any_event"]) & np.logical_not(is_birth))[self.code])
        return Times.of(self.subject[rows], self.time[rows], len(self.subject_id))

    def _is_code(self, event: Event) -> np.ndarray:
        """A code that took on a unit also goes by the name that it was written with."""

        def fits(patterns: list[str]) -> np.ndarray:
            found = [
                codes.str.contains(f"{'(?i)' * event.ignore_case}{p}") for codes in self.spellings for p in patterns
            ]
            return np.any([np.zeros(len(self.spellings[0]), bool), *(each.to_numpy() for each in found)], axis=0)

        def listed(names: list[str]) -> np.ndarray:
            wanted = [name.lower() for name in names] if event.ignore_case else names
            spellings = (codes.str.to_lowercase() if event.ignore_case else codes for codes in self.spellings)
            return np.any([codes.is_in(wanted).to_numpy() for codes in spellings], axis=0)

        prefixes = ["^(?:" + "|".join(map(pl.escape_regex, event.starts_with)) + ")"] * bool(event.starts_with)
        return ((listed(event.codes) | fits([*prefixes, *event.regex])) != event.negate) & ~listed(event.but)

    def _rows(self, event: Event) -> np.ndarray:
        if not (is_code := self._is_code(event)).any():
            return np.empty(0, np.int64)
        rows = np.flatnonzero(is_code[self.code])
        for key, holds in LIMITS.items():
            if (limit := getattr(event, key)) is not None:  # values are float32, in which 0.3 is not above 0.3
                rows = rows[holds(self.events["numeric_value"].gather(rows).to_numpy(), np.float32(limit))]
        if event.text:
            pattern = "(?i)" * event.ignore_case + "|".join(f"(?:{each})" for each in event.text)
            rows = rows[self.events["text_value"].gather(rows).str.contains(pattern).fill_null(False).to_numpy()]
        return rows


def _combined(primary: Times, secondary: Times, first: int, last: int, dated_by: str) -> tuple[np.ndarray, np.ndarray]:
    subject, time = (column[primary.time > STATIC] for column in primary[:2])
    earliest = secondary.first_from(subject, time + first)
    subject, time, earliest = (column[earliest <= time + last] for column in (subject, time, earliest))
    if dated_by != "secondary":
        return subject, time if dated_by == "primary" else np.maximum(time, earliest)
    centre = time + np.clip(0, first, last)
    before, after = secondary.last_before(subject, centre), secondary.first_from(subject, centre)
    is_before = (before >= time + first) & ((after > time + last) | (centre - before <= after - centre))
    return subject, np.where(is_before, before, after)
