"""Scores, such as SOFA: the points of each part's best leg that still stands, summed."""

from typing import NamedTuple

import numpy as np
from numba import njit

from wardcast.clinical.folds.legs import Hits
from wardcast.clinical.folds.readings import Readings
from wardcast.store import NEVER


class ScoreTable(NamedTuple):
    """One row per leg, in order of score and part; then one row per score."""

    score: np.ndarray
    part: np.ndarray
    points: np.ndarray
    stands: np.ndarray  # for how long
    lasts: np.ndarray  # for how long its course runs at most; 0 if it reads none
    first_leg: np.ndarray  # (scores + 1,)
    keeps_worst: np.ndarray
    fewest_parts: np.ndarray
    across_visits: np.ndarray
    first_output: int  # the first score's channel; the others follow


class ScoreState(NamedTuple):
    visit: np.ndarray  # (1,)
    stands_until: np.ndarray  # (legs,)
    measured: np.ndarray  # (legs,)


def initial_state(table: ScoreTable) -> ScoreState:
    return ScoreState(np.full(1, -1), np.full(len(table.score), -NEVER), np.zeros(len(table.score), bool))


def advance(state: ScoreState, readings: Readings, hits: Hits, table: ScoreTable) -> tuple[Readings, ScoreState]:
    """The readings, with a score at each step at which one of its legs has a reading."""
    state = ScoreState(*(array.copy() for array in state))
    return readings.joined(*_advance(state, readings, hits, table)), state


@njit(cache=True, nogil=True)
def _advance(
    state: ScoreState, readings: Readings, hits: Hits, table: ScoreTable
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    time, starts, visits = readings.time, readings.starts, readings.visit
    score_of, part, points, stands, lasts, first_leg, keeps_worst, fewest_parts, across_visits, first_output = table
    bounds, hit_leg, met = hits
    until, measured = state.stands_until, state.measured
    offsets, channel, value = np.zeros(len(time) + 1, np.int64), np.empty(len(met), np.int32), np.empty(len(met))
    touched_at, count, current = np.full(len(fewest_parts), -1), 0, state.visit[0]
    for step in range(len(time)):
        now, visit = time[step], visits[step]
        if starts[step] or (visit >= 0 and visit != current):
            current = visit
            for leg in range(len(until)):
                if starts[step] or not across_visits[score_of[leg]]:
                    until[leg], measured[leg] = -NEVER, False
        for hit in range(bounds[step], bounds[step + 1]):
            leg = hit_leg[hit]
            touched_at[score_of[leg]], measured[leg] = step, True
            if met[hit]:
                until[leg] = now + lasts[leg] + stands[leg]
            else:  # a course that has just ended stands as any reading does
                until[leg] = min(until[leg], now + stands[leg]) if keeps_worst[score_of[leg]] else -NEVER
        for score in range(len(touched_at)):
            if touched_at[score] != step:
                continue
            total = best = parts = has_reading = 0
            for leg in range(first_leg[score], first_leg[score + 1]):
                best, has_reading = max(best, points[leg] * (until[leg] > now)), has_reading | measured[leg]
                if leg + 1 == first_leg[score + 1] or part[leg + 1] != part[leg]:
                    total, parts, best, has_reading = total + best, parts + has_reading, 0, 0
            if parts >= fewest_parts[score]:
                channel[count], value[count] = first_output + score, total
                count += 1
        offsets[step + 1] = count
    state.visit[0] = current
    return offsets, channel, value


@njit(cache=True, nogil=True)
def latest(readings: Readings, column_of: np.ndarray, columns: int) -> np.ndarray:
    """(steps, columns): the visit's latest value on each channel that has a column, else 0. It takes whole records."""
    _, starts, visits, bounds, channels, values = readings
    totals, standing, current = np.empty((len(starts), columns), np.int16), np.zeros(columns, np.int16), -1
    for step in range(len(starts)):
        if starts[step] or (visits[step] >= 0 and visits[step] != current):
            current, standing[:] = visits[step], 0
        for row in range(bounds[step], bounds[step + 1]):
            if column_of[channels[row]] >= 0:
                standing[column_of[channels[row]]] = values[row]
        for column in range(columns):
            totals[step, column] = standing[column] if visits[step] >= 0 else 0
    return totals
