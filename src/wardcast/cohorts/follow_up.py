"""What became of each index row, and the weights that make up for those who were lost."""

from typing import NamedTuple

import numpy as np

from wardcast.cohorts.occurrences import STATIC, Occurrences, Times
from wardcast.cohorts.task import DAY, Task
from wardcast.store import NEVER

STATUSES = ("outcome", "event_free", "death", "censored")
OUTCOME, EVENT_FREE, DEATH, CENSORED = range(4)
ZONE_STEP = DAY // 96  # in UTC, any zone's day ends with some quarter of an hour


class Fate(NamedTuple):
    status: np.ndarray  # position in STATUSES
    end: np.ndarray  # when that was settled
    deadline: np.ndarray
    is_dead: np.ndarray  # before follow-up begins; likewise the next four
    is_abroad: np.ndarray
    is_closed: np.ndarray  # by the event that was to end it
    had_outcome: np.ndarray
    is_too_late: np.ndarray  # for the data to show any of it


def _ends_a_day(time: np.ndarray) -> np.ndarray:
    return time % ZONE_STEP == ZONE_STEP - 1


def follow(found: Occurrences, task: Task, subject: np.ndarray, index: np.ndarray, known: np.ndarray | int) -> Fate:
    """`known` is the last moment at which an outcome would be in the data."""
    start = index + task.start
    # The first instant counts only if the model cannot see it, and if it is no date without a time.
    begins = start + ((task.input.reach == task.start) | (start % DAY == 0) | _ends_a_day(start))

    def first_and_prior(times: Times) -> tuple[np.ndarray, np.ndarray]:
        first = times.first_from(subject, begins)
        is_same_day = _ends_a_day(first) & (first < start + DAY)  # date-only, so it may have come first
        first = np.where(is_same_day, times.first_from(subject, first + 1), first)
        return first, is_same_day | (times.within(subject, STATIC, begins - 1) > 0)

    death, is_dead = first_and_prior(found["death"])
    onset, had_outcome = first_and_prior(found[task.outcome]) if task.outcome else (NEVER + 0 * index, index < STATIC)
    is_dead |= (death <= index) & (onset > index)
    left = found["emigration"].last_before(subject, begins)
    is_abroad = left > found["immigration"].last_before(subject, begins)

    to = task.follow_up.to if task.follow_up else 0
    if task.closing_event:
        deadline = found[task.closing_event].first_from(subject, begins)
        # Whoever has already been discharged would be labelled by the next stay.
        opened = index - max(task.index.offset, 0) + (task.closing_event == task.index.event)
        is_closed = found[task.closing_event].first_from(subject, opened) < begins
    else:
        deadline, is_closed = index + to if isinstance(to, int) else known + 0 * index, index < STATIC
    lost = np.minimum(found["emigration"].first_from(subject, begins), known)
    # An outcome is tested first: one that is charted just after the death, as a discharge diagnosis is, still counts.
    is_outcome = (onset <= np.minimum(deadline, lost)) & (onset < NEVER)
    is_death = (death <= np.minimum(deadline, lost)) & (death < NEVER)
    is_complete = (deadline <= lost) & ((deadline < NEVER) | (task.closing_event is None))
    status = np.select([is_outcome, is_death, is_complete], [OUTCOME, DEATH, EVENT_FREE], CENSORED)
    end = np.minimum.reduce([onset, death, deadline, lost])
    return Fate(status, end, deadline, is_dead, is_abroad, is_closed, had_outcome, begins > known)


def censoring_weights(duration: np.ndarray, is_censored: np.ndarray) -> np.ndarray:
    """One over the Kaplan-Meier chance of still being followed when a row was settled; 0 for a censored row.

    Whoever is settled at the very time that another is lost was followed long enough, and is no longer at risk of it.
    """
    times, lost = np.unique(duration[is_censored], return_counts=True)
    later = len(duration) - np.searchsorted(np.sort(duration), times, side="right")
    followed = np.append(1, np.cumprod(later / (later + lost)))
    return np.where(is_censored, 0, 1 / followed[np.searchsorted(times, duration)])
