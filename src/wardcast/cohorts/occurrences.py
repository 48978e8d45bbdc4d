"""When each of a task's events happened to each subject of a batch."""

import operator
from typing import NamedTuple

import numpy as np
import polars as pl

from wardcast.cohorts.patterns import Patterns
from wardcast.cohorts.task import Event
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
    """By name. `first` and `last` are the times of each subject's events that a model may read."""

    def __init__(self, batch: Batch, patterns: Patterns) -> None:
        events, self.defined = batch.events, patterns.defined
        ids, code = events["subject_id"].to_numpy(), events["code"].to_physical().to_numpy()
        time = events["time"].to_physical().fill_null(STATIC).to_numpy(writable=True)
        firsts = np.flatnonzero(np.append(True, ids[1:] != ids[:-1]))
        self.subject_id, of_runs = np.unique(ids[firsts], return_inverse=True)
        patterns.learn(batch.as_written)
        wanted = np.flatnonzero(patterns.any_matches.take(code))
        code, subject = code[wanted].astype(np.intp), of_runs[np.searchsorted(firsts, wanted, side="right") - 1]
        for name, is_code in patterns.matches.items():
            found = np.flatnonzero(is_code[code])
            found = found[_has_result(events, wanted[found], self.defined[name])]
            self[name] = Times.of(subject[found], time[wanted[found]], len(self.subject_id))

        time[wanted[patterns.is_birth[code]]] = STATIC
        self.first, self.last = np.full(len(self.subject_id), NEVER), np.full(len(self.subject_id), STATIC)
        np.maximum.at(self.last, of_runs, np.maximum.reduceat(time, firsts))
        time[time == STATIC] = NEVER
        np.minimum.at(self.first, of_runs, np.minimum.reduceat(time, firsts))

    def __missing__(self, name: str) -> Times:
        event = self.defined[name]
        parts = [self[part] for part in event.parts]
        if event.within:
            subject, time = _combined(parts[0], parts[1], *event.within, event.dated_by)
        else:
            subject, time = (np.concatenate([part[column] for part in parts]) for column in range(2))
        self[name] = Times.of(subject, time, len(self.subject_id))
        return self[name]


def _has_result(events: pl.DataFrame, rows: np.ndarray, event: Event) -> np.ndarray:
    fits = np.ones(len(rows), bool)
    for key, holds in LIMITS.items():
        if (limit := getattr(event, key)) is not None:  # values are float32, in which 0.3 is not above 0.3
            fits &= holds(events["numeric_value"].gather(rows).to_numpy(), np.float32(limit))
    if event.text:
        pattern = "(?i)" * event.ignore_case + "|".join(f"(?:{each})" for each in event.text)
        fits &= events["text_value"].gather(rows).str.contains(pattern).fill_null(False).to_numpy()
    return fits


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
