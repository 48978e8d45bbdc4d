"""Concept rules as a fold: each step's running labels come from the readings of the visit so far."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numba import njit

from wardcast.clinical.definitions import Registry
from wardcast.store import HOUR, NEVER, ConceptFlag, Timeline

ACTIVE_FOR = 24 * HOUR  # how long a qualifying reading stands when no later one replaces it


class Legs(NamedTuple):
    """One row per leg of every concept. A condition that a leg does not have is NaN."""

    concept: np.ndarray
    above: np.ndarray
    at_least: np.ndarray
    below: np.ndarray
    rise: np.ndarray
    ratio: np.ndarray
    window: np.ndarray
    recurring: np.ndarray
    of_signal: np.ndarray  # (signals, most legs), padded with -1


class RuleState(NamedTuple):
    visit: np.ndarray  # (1,)
    flags: np.ndarray  # (concepts,)
    first_met: np.ndarray  # (concepts,)
    last_met: np.ndarray  # (legs,) the time of the latest reading if it qualified, else -NEVER
    # Per leg, the readings that can still become its baseline: a queue that rises in time and in value.
    queue_span: np.ndarray  # (legs, 2) first and stop
    queue_time: np.ndarray  # (legs, capacity)
    queue_value: np.ndarray


class Rules:
    def __init__(self, registry: Registry, concepts: Sequence[str]) -> None:
        self.concept_count = len(concepts)
        legs = [(index, name, leg) for index, name in enumerate(concepts) for leg in registry.legs(name)]
        by_signal = [[row for row, (*_, leg) in enumerate(legs) if name in leg.signal] for name in registry.signals]
        most = max(map(len, by_signal))
        conditions = ("above", "at_least", "below", "rise", "ratio")
        self.legs = Legs(
            concept=np.array([index for index, *_ in legs], np.int64),
            **{key: np.array([getattr(leg, key) for *_, leg in legs], float) for key in conditions},
            window=np.array([(leg.within_hours or 0) * HOUR for *_, leg in legs], np.int64),
            recurring=np.array([registry.concepts[name].recurring_hours * HOUR for _, name, _ in legs], np.int64),
            of_signal=np.array([rows + [-1] * (most - len(rows)) for rows in by_signal], np.int64),
        )

    def initial_state(self) -> RuleState:
        legs = len(self.legs.concept)
        return RuleState(
            visit=np.full(1, -1),
            flags=np.zeros(self.concept_count, np.uint8),
            first_met=np.full(self.concept_count, NEVER),
            last_met=np.full(legs, -NEVER),
            queue_span=np.zeros((legs, 2), np.int64),
            queue_time=np.empty((legs, 16), np.int64),
            queue_value=np.empty((legs, 16)),
        )

    def advance(self, state: RuleState, timeline: Timeline) -> tuple[np.ndarray, RuleState]:
        """ConceptFlag bits (steps, concepts) after each step; all clear between visits."""
        state = RuleState(*(array.copy() for array in state))
        flags = np.zeros((len(timeline.time), self.concept_count), np.uint8)
        step = 0
        while (step := _advance(step, state, timeline, self.legs, flags)) < len(flags):
            time, value = (np.concatenate([queue, queue], axis=1) for queue in (state.queue_time, state.queue_value))
            state = state._replace(queue_time=time, queue_value=value)
        return flags, state


@njit(cache=True, nogil=True)
def _advance(first_step: int, state: RuleState, timeline: Timeline, legs: Legs, out: np.ndarray) -> int:
    """Returns the step at which it stopped: the end, or one for which a baseline queue has no room."""
    flags, first_met, last_met = state.flags, state.first_met, state.last_met
    span, queue_time, queue_value = state.queue_span, state.queue_time, state.queue_value
    capacity = queue_time.shape[1]
    lowest, met = np.empty(len(last_met)), np.zeros(len(last_met), np.bool_)
    for step in range(first_step, len(out)):
        now, visit = timeline.time[step], timeline.visit[step]
        if timeline.starts[step] or (visit >= 0 and visit != state.visit[0]):
            state.visit[0], flags[:], first_met[:], last_met[:], span[:] = visit, 0, NEVER, -NEVER, 0
        if visit < 0:
            continue
        for leg in range(len(span)):
            lowest[leg], met[leg] = np.inf, False
            while span[leg, 0] < span[leg, 1] and queue_time[leg, span[leg, 0]] < now - legs.window[leg]:
                span[leg, 0] += 1
            if span[leg, 1] == capacity:
                kept = capacity - span[leg, 0]
                if 2 * kept > capacity:
                    return step
                for place in range(kept):
                    queue_time[leg, place] = queue_time[leg, span[leg, 0] + place]
                    queue_value[leg, place] = queue_value[leg, span[leg, 0] + place]
                span[leg, 0], span[leg, 1] = 0, kept

        for event in range(timeline.offsets[step], timeline.offsets[step + 1]):
            if timeline.signal[event] < 0:
                continue
            value = np.rint(np.float64(timeline.value[event]) * 1e4) / 1e4  # as charted, without float32's error
            for place in range(legs.of_signal.shape[1]):
                leg = legs.of_signal[timeline.signal[event], place]
                if leg < 0:
                    break
                lowest[leg] = min(lowest[leg], value)
                fails = value <= legs.above[leg] or value < legs.at_least[leg] or value >= legs.below[leg]
                if legs.window[leg]:
                    if span[leg, 0] == span[leg, 1]:
                        continue
                    # Three decimals, so that 26.5 umol/L is the rise of 0.3 mg/dL that the guideline calls it.
                    baseline = queue_value[leg, span[leg, 0]]
                    fails |= np.rint((value - baseline) * 1e3) / 1e3 < legs.rise[leg]
                    fails |= np.rint(value / baseline * 1e3) / 1e3 < legs.ratio[leg]
                met[leg] |= not fails

        for leg in range(len(span)):
            concept = legs.concept[leg]
            if lowest[leg] < np.inf:
                flags[concept] |= ConceptFlag.OBSERVED.value
                last_met[leg] = now if met[leg] else -NEVER
                if met[leg]:
                    first_met[concept] = min(first_met[concept], now)
                    if now - first_met[concept] >= legs.recurring[leg]:
                        flags[concept] |= ConceptFlag.EVER.value
                if legs.window[leg]:  # only now: readings at one time are not each other's baseline
                    while span[leg, 0] < span[leg, 1] and queue_value[leg, span[leg, 1] - 1] >= lowest[leg]:
                        span[leg, 1] -= 1
                    queue_time[leg, span[leg, 1]], queue_value[leg, span[leg, 1]] = now, lowest[leg]
                    span[leg, 1] += 1
        for concept in range(len(flags)):
            out[step, concept] = flags[concept]
        for leg in range(len(span)):
            if last_met[leg] > now - ACTIVE_FOR and flags[legs.concept[leg]] & ConceptFlag.EVER.value:
                out[step, legs.concept[leg]] |= ConceptFlag.ACTIVE.value
    return len(out)
