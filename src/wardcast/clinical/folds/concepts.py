"""From the legs that are met to each concept's running label."""

from typing import NamedTuple

import numpy as np
from numba import njit

from wardcast.clinical.folds.legs import Hits
from wardcast.clinical.folds.readings import Readings
from wardcast.store import HOUR, NEVER, ConceptFlag

ACTIVE_FOR = 24 * HOUR  # how long a qualifying reading stands when no later one replaces it
TRIGGERS, OBSERVES, EXCLUDES = range(3)
OBSERVED, EVER, ACTIVE, EXCLUDED = (flag.value for flag in ConceptFlag)


class ConceptTable(NamedTuple):
    """One row per leg, in order of concept; then one row per concept."""

    concept: np.ndarray
    purpose: np.ndarray
    first_leg: np.ndarray  # (concepts + 1,)
    recurring: np.ndarray
    at_first: np.ndarray  # its flags as a visit begins
    active_during: np.ndarray  # bits of courses, or 0


class ConceptState(NamedTuple):
    visit: np.ndarray  # (1,)
    flags: np.ndarray  # (concepts,)
    first_met: np.ndarray
    active_until: np.ndarray
    last_met: np.ndarray  # (legs,) the time of the latest reading if it qualified, else -NEVER


class Summary(NamedTuple):
    """Each is (visits, concepts)."""

    onset: np.ndarray
    excluded_at: np.ndarray
    observed: np.ndarray  # at the visit's end


def initial_state(table: ConceptTable) -> ConceptState:
    times = (np.full(len(rows), -NEVER) for rows in (table.recurring, table.recurring, table.concept))
    return ConceptState(np.full(1, -1), table.at_first.copy(), *times)


def advance(
    state: ConceptState, readings: Readings, running: np.ndarray, hits: Hits, table: ConceptTable
) -> tuple[np.ndarray, ConceptState]:
    """ConceptFlag bits (steps, concepts) after each step; all clear between visits."""
    state = ConceptState(*(array.copy() for array in state))
    return _advance(state, readings, running, hits, table), state


@njit(cache=True, nogil=True)
def _advance(
    state: ConceptState, readings: Readings, running: np.ndarray, hits: Hits, table: ConceptTable
) -> np.ndarray:
    time, starts, visits = readings.time, readings.starts, readings.visit
    concept_of, purpose, first_leg, recurring, at_first, active_during = table
    _, flags, first_met, active_until, last_met = state
    bounds, hit_leg, met = hits
    of_courses = np.flatnonzero(active_during)
    out, current = np.zeros((len(time), len(flags)), np.uint8), state.visit[0]
    for step in range(len(time)):
        now, visit = time[step], visits[step]
        if starts[step] or (visit >= 0 and visit != current):
            current, first_met[:], active_until[:], last_met[:] = visit, NEVER, -NEVER, -NEVER
            for concept in range(len(flags)):
                flags[concept] = EXCLUDED if flags[concept] & EXCLUDED and not starts[step] else at_first[concept]
        for hit in range(bounds[step], bounds[step + 1]):
            if purpose[hit_leg[hit]] == EXCLUDES:
                concept = concept_of[hit_leg[hit]]
                flags[concept] = EXCLUDED | (flags[concept] if flags[concept] & EVER else 0)
        if visit < 0:
            continue
        for hit in range(bounds[step], bounds[step + 1]):
            leg = hit_leg[hit]
            concept = concept_of[leg]
            if flags[concept] & EXCLUDED:
                continue
            flags[concept] |= OBSERVED
            if purpose[leg] != TRIGGERS:
                continue
            if met[hit]:
                last_met[leg], first_met[concept] = now, min(first_met[concept], now)
                active_until[concept] = now + ACTIVE_FOR
                if now - first_met[concept] >= recurring[concept]:
                    flags[concept] |= EVER
            elif last_met[leg] > -NEVER:
                last_met[leg], active_until[concept] = -NEVER, -NEVER
                for other in range(first_leg[concept], first_leg[concept + 1]):
                    active_until[concept] = max(active_until[concept], last_met[other] + ACTIVE_FOR)
        for coursed in of_courses:
            active_until[coursed] = NEVER if running[step] & active_during[coursed] else -NEVER
        for concept in range(len(flags)):
            out[step, concept] = flags[concept] | (flags[concept] & EVER) * (active_until[concept] > now) * (
                ACTIVE // EVER
            )
    state.visit[0] = current
    return out


def summarise(flags: np.ndarray, readings: Readings, visits: int) -> Summary:
    """`readings` number their visits from 0."""
    shape = visits, flags.shape[1]
    summary = Summary(np.full(shape, NEVER), np.full(shape, NEVER), np.zeros(shape, bool))
    _summarise(flags, readings.time, readings.visit, *summary)
    return summary


@njit(cache=True, nogil=True)
def _summarise(
    flags: np.ndarray, time: np.ndarray, visits: np.ndarray, onset: np.ndarray, excluded_at: np.ndarray,
    observed: np.ndarray,
) -> None:  # fmt: skip
    # Neither flag is ever taken back within a visit, so each is found by bisection.
    steps = np.flatnonzero(visits >= 0)
    bounds = np.searchsorted(visits[steps], np.arange(len(onset) + 1))
    for visit in range(len(onset)):
        for concept in range(flags.shape[1] if bounds[visit] < bounds[visit + 1] else 0):
            last = flags[steps[bounds[visit + 1] - 1], concept]
            observed[visit, concept] = last & OBSERVED > 0
            for flag, first in ((EVER, onset), (EXCLUDED, excluded_at)):
                if last & flag:
                    low, high = bounds[visit], bounds[visit + 1] - 1
                    while low < high:
                        middle = (low + high) // 2
                        low, high = (low, middle) if flags[steps[middle], concept] & flag else (middle + 1, high)
                    first[visit, concept] = time[steps[low]]
