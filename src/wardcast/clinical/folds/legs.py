"""Which legs have a reading at each step, and whether one of those readings meets them."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numba import njit

from wardcast.clinical.definitions import Leg
from wardcast.clinical.folds.readings import STOP, Queues, Readings
from wardcast.store import HOUR


class LegTable(NamedTuple):
    """One row per leg. A condition that a leg does not have is NaN."""

    limits: np.ndarray  # (legs, 6): above, at_least, below, at_most, rise, ratio
    reads_values: np.ndarray
    is_course: np.ndarray
    during: np.ndarray  # the course's bit, or 0
    across_visits: np.ndarray
    window: np.ndarray
    queue: np.ndarray  # of the readings that can still become its baseline, or -1; they rise in time and in value
    of_channel: np.ndarray  # (channels, most legs + 1), ended by -1


class Hits(NamedTuple):
    offsets: np.ndarray  # (steps + 1,)
    leg: np.ndarray
    met: np.ndarray


class LegState(NamedTuple):
    visit: np.ndarray  # (1,)
    queues: Queues


def leg_table(
    legs: Sequence[Leg], across_visits: Sequence[bool], channels: Mapping[str, int], courses: Sequence[str]
) -> LegTable:
    readers: list[list[int]] = [[] for _ in channels]
    for row, leg in enumerate(legs):
        for channel in set(leg.channels):
            readers[channels[channel]].append(row)
    width = max(map(len, readers)) + 1
    limits = [(leg.above, leg.at_least, leg.below, leg.at_most, leg.rise, leg.ratio) for leg in legs]
    window = np.array([round((leg.within_hours or 0) * HOUR) for leg in legs], np.int64)
    return LegTable(
        limits=np.array(limits, float).reshape(-1, 6),
        reads_values=np.array([leg.reads_values for leg in legs], bool),
        is_course=np.array([leg.course is not None for leg in legs], bool),
        during=np.array([1 << courses.index(leg.during) if leg.during else 0 for leg in legs], np.int64),
        across_visits=np.array(across_visits, bool),
        window=window,
        queue=np.where(window > 0, np.cumsum(window > 0) - 1, -1),
        of_channel=np.array([rows + [-1] * (width - len(rows)) for rows in readers], np.int64),
    )


def initial_state(table: LegTable) -> LegState:
    return LegState(np.full(1, -1), Queues.empty(int((table.queue >= 0).sum())))


def advance(state: LegState, readings: Readings, running: np.ndarray, table: LegTable) -> tuple[Hits, LegState]:
    counts = readings.counts(np.arange(len(table.of_channel)), len(table.of_channel))
    has_baseline = np.append(table.queue >= 0, False)[table.of_channel].any(axis=1)
    state = LegState(state.visit.copy(), state.queues.with_room(counts[has_baseline].sum()))
    return Hits(*_advance(state, readings, running, table, counts @ (table.of_channel >= 0).sum(axis=1))), state


@njit(cache=True, nogil=True, error_model="numpy")
def _advance(
    state: LegState, readings: Readings, running: np.ndarray, table: LegTable, most: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    time, starts, visits, bounds, channels, values = readings
    limits, reads_values, is_course, during, across_visits, window, queue_of, of_channel = table
    span, queue_time, queue_value = state.queues
    offsets, legs, met = np.zeros(len(time) + 1, np.int64), np.empty(most, np.int32), np.empty(most, np.bool_)
    hit_of, lowest = np.full(len(window), -1), np.empty(len(window))
    count, current = 0, state.visit[0]
    for step in range(len(time)):
        now, visit = time[step], visits[step]
        if starts[step] or (visit >= 0 and visit != current):
            current = visit
            for leg in range(len(window)):
                if queue_of[leg] >= 0 and (starts[step] or not across_visits[leg]):
                    span[queue_of[leg], 0] = span[queue_of[leg], 1] = 0
        for row in range(bounds[step], bounds[step + 1]):
            value = values[row]
            for place in range(of_channel.shape[1]):
                leg = of_channel[channels[row], place]
                if leg < 0:
                    break
                if (visit < 0 and not across_visits[leg]) or (during[leg] and not running[step] & during[leg]):
                    continue
                if reads_values[leg] and np.isnan(value):
                    continue
                if hit_of[leg] < offsets[step]:
                    hit_of[leg], legs[count], met[count], lowest[leg] = count, leg, False, np.inf
                    count += 1
                fails = (value <= limits[leg, 0]) | (value < limits[leg, 1]) | (is_course[leg] & (value == STOP))
                fails |= (value >= limits[leg, 2]) | (value > limits[leg, 3])
                queue = queue_of[leg]
                if queue >= 0:
                    lowest[leg] = min(lowest[leg], value)
                    while span[queue, 0] < span[queue, 1] and queue_time[queue, span[queue, 0]] < now - window[leg]:
                        span[queue, 0] += 1
                    if span[queue, 0] == span[queue, 1]:
                        continue
                    # Three decimals, so that 26.5 umol/L is the rise of 0.3 mg/dL that the guideline calls it.
                    baseline = queue_value[queue, span[queue, 0]]
                    fails |= np.rint((value - baseline) * 1e3) / 1e3 < limits[leg, 4]
                    if not np.isnan(limits[leg, 5]):
                        fails |= (baseline <= 0) | (np.rint(value / baseline * 1e3) / 1e3 < limits[leg, 5])
                met[hit_of[leg]] |= not fails
        for hit in range(offsets[step], count):  # only now: readings at one time are not each other's baseline
            leg = legs[hit]
            queue = queue_of[leg]
            if queue >= 0:
                while span[queue, 0] < span[queue, 1] and queue_value[queue, span[queue, 1] - 1] >= lowest[leg]:
                    span[queue, 1] -= 1
                queue_time[queue, span[queue, 1]], queue_value[queue, span[queue, 1]] = now, lowest[leg]
                span[queue, 1] += 1
        offsets[step + 1] = count
    state.visit[0] = current
    return offsets, legs[:count], met[:count]
