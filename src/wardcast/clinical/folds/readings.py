"""What the rules read: values on numbered channels, step by step."""

from typing import NamedTuple

import numpy as np
from numba import njit

from wardcast.store import Timeline

STOP = -1.0  # on a course's channel; a start has its dose


class Readings(NamedTuple):
    time: np.ndarray  # (steps,)
    starts: np.ndarray  # (steps,) true where a new subject begins
    visit: np.ndarray  # (steps,) -1 between visits
    offsets: np.ndarray  # (steps + 1,) into the next two
    channel: np.ndarray
    value: np.ndarray

    def counts(self, place_of: np.ndarray, places: int) -> np.ndarray:
        """The readings at each place. A channel whose place is -1 has none."""
        return _count(self.channel, place_of, places)

    def joined(self, offsets: np.ndarray, channel: np.ndarray, value: np.ndarray) -> "Readings":
        """With more readings at the same steps."""
        both = _interleave(self.offsets, self.channel, self.value, offsets, channel, value)
        return Readings(self.time, self.starts, self.visit, *both)


class Marks(NamedTuple):
    """What is no signal: codes with a role, and sidecar rows. They are in order of subject and time."""

    subject: np.ndarray  # position among the timeline's subjects
    time: np.ndarray
    channel: np.ndarray
    value: np.ndarray


class Queues(NamedTuple):
    """Rows of recent values, each in order of time."""

    span: np.ndarray  # (queues, 2) first and stop
    time: np.ndarray  # (queues, capacity)
    value: np.ndarray

    @classmethod
    def empty(cls, queues: int) -> "Queues":
        return cls(np.zeros((queues, 2), np.int64), np.empty((queues, 0), np.int64), np.empty((queues, 0)))

    def with_room(self, arriving: int) -> "Queues":
        """A copy in which each queue can take so many more."""
        sizes = self.span[:, 1] - self.span[:, 0]
        shape = len(sizes), sizes.max(initial=0) + arriving
        copy = Queues(np.stack([0 * sizes, sizes], axis=1), np.empty(shape, np.int64), np.empty(shape))
        for row, (first, stop) in enumerate(self.span):
            copy.time[row, : stop - first] = self.time[row, first:stop]
            copy.value[row, : stop - first] = self.value[row, first:stop]
        return copy


def gather(
    timeline: Timeline, open_until: np.ndarray, marks: Marks, is_read: np.ndarray
) -> tuple[Readings, np.ndarray]:
    """The signals that a rule `is_read`, with the marks; and the place of each of the timeline's steps among theirs.

    A mark at a time of its own makes a step, in the visit of the step before if it lies by that step's `open_until`.
    """
    steps = (timeline.time, timeline.starts, timeline.visit, open_until, timeline.offsets)
    *columns, place = _gather(*steps, timeline.signal, timeline.value, *marks, is_read)
    return Readings(*columns), place


@njit(cache=True, nogil=True)
def _gather(
    step_time: np.ndarray, step_starts: np.ndarray, step_visit: np.ndarray, open_until: np.ndarray, bounds: np.ndarray,
    signal: np.ndarray, charted: np.ndarray, mark_subject: np.ndarray, mark_time: np.ndarray, mark_channel: np.ndarray,
    mark_value: np.ndarray, is_read: np.ndarray,
) -> tuple[np.ndarray, ...]:  # fmt: skip
    steps, marks = len(step_time), len(mark_time)
    time, visit = np.empty(steps + marks, np.int64), np.empty(steps + marks, np.int64)
    starts, offsets = np.zeros(steps + marks, np.bool_), np.zeros(steps + marks + 1, np.int64)
    channel, value = np.empty(len(signal) + marks, np.int32), np.empty(len(signal) + marks)
    place = np.empty(steps, np.int64)
    step = mark = out = count = subject = 0
    while step < steps:
        stop, open_visit = step + 1, -1
        while stop < steps and not step_starts[stop]:
            stop += 1
        starts[out] = step_starts[step]
        while step < stop or (mark < marks and mark_subject[mark] == subject):
            has_mark = mark < marks and mark_subject[mark] == subject
            if step < stop and not (has_mark and mark_time[mark] < step_time[step]):
                time[out], visit[out], place[step] = step_time[step], step_visit[step], out
                open_visit = step_visit[step]
                for event in range(bounds[step], bounds[step + 1]):
                    if signal[event] >= 0 and is_read[signal[event]]:
                        # As charted, without float32's error.
                        channel[count], value[count] = signal[event], np.rint(np.float64(charted[event]) * 1e4) / 1e4
                        count += 1
                step += 1
            else:
                is_open = open_visit >= 0 and mark_time[mark] <= open_until[step - 1]
                time[out], visit[out] = mark_time[mark], open_visit if is_open else -1
            while mark < marks and mark_subject[mark] == subject and mark_time[mark] == time[out]:
                channel[count], value[count] = mark_channel[mark], np.rint(mark_value[mark] * 1e4) / 1e4
                count, mark = count + 1, mark + 1
            out += 1
            offsets[out] = count
        subject += 1
    return time[:out], starts[:out], visit[:out], offsets[: out + 1], channel[:count], value[:count], place


@njit(cache=True, nogil=True)
def _count(channel: np.ndarray, place_of: np.ndarray, places: int) -> np.ndarray:
    counts = np.zeros(places + 1, np.int64)
    for number in channel:
        counts[place_of[number] + 1] += 1
    return counts[1:]


@njit(cache=True, nogil=True)
def _interleave(
    offsets: np.ndarray, channel: np.ndarray, value: np.ndarray, more_offsets: np.ndarray, more_channel: np.ndarray,
    more_value: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:  # fmt: skip
    channels, values = np.empty(offsets[-1] + more_offsets[-1], np.int32), np.empty(offsets[-1] + more_offsets[-1])
    copied = 0
    for step in range(len(offsets)):  # the readings between two steps that gain some move as one run
        is_end = step == len(offsets) - 1
        if is_end or more_offsets[step] < more_offsets[step + 1]:
            stop = offsets[step if is_end else step + 1]
            for row in range(copied, stop):
                channels[row + more_offsets[step]], values[row + more_offsets[step]] = channel[row], value[row]
            for row in range(more_offsets[step], more_offsets[step if is_end else step + 1]):
                channels[row + stop], values[row + stop] = more_channel[row], more_value[row]
            copied = stop
    return offsets + more_offsets, channels, values
