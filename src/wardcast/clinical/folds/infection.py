"""The measure behind Sepsis-3: how far SOFA has risen around a suspected infection, as far as is known by now.

Every culture and every antibiotic order is a suspicion, which the first of the other kind confirms if it follows soon.
"""

from typing import NamedTuple

import numpy as np
from numba import njit

from wardcast.clinical.folds.readings import Queues, Readings
from wardcast.store import HOUR, NEVER

INPUTS = ("role:culture", "role:antibiotic", "score:sofa", "score:chronic_sofa")
CULTURE, ANTIBIOTIC, SOFA, CHRONIC = range(4)
OUTPUT = "sofa_rise_in_infection"
CONFIRMED_WITHIN = (72 * HOUR, 24 * HOUR)  # a culture; an antibiotic order
BEFORE, AFTER = 48 * HOUR, 24 * HOUR  # the window around a suspicion
BASELINE_STANDS = (24 * HOUR, 8760 * HOUR)  # an assessment of SOFA; of its chronic parts


class Wiring(NamedTuple):
    input_of: np.ndarray  # per channel: its place in INPUTS, or -1
    output: int
    uses_baseline: bool


class InfectionState(NamedTuple):
    visit: np.ndarray  # (2,) and when it began
    queues: Queues  # by input; a suspicion's value is its baseline


def initial_state() -> InfectionState:
    return InfectionState(np.full(2, -1), Queues.empty(len(INPUTS)))


def advance(state: InfectionState, readings: Readings, wiring: Wiring) -> tuple[Readings, InfectionState]:
    """The readings, with the rise at each assessment of SOFA, and wherever a confirmation shows an earlier one."""
    counts = readings.counts(wiring.input_of, len(INPUTS))
    state = InfectionState(state.visit.copy(), state.queues.with_room(counts.max()))
    return readings.joined(*_advance(state, readings, wiring, counts.sum())), state


@njit(cache=True, nogil=True)
def _advance(
    state: InfectionState, readings: Readings, wiring: Wiring, most: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    time, starts, visits, bounds, channels, values = readings
    span, queue_time, queue_value = state.queues
    input_of, current, began = wiring.input_of, state.visit[0], state.visit[1]
    offsets, value, count = np.zeros(len(time) + 1, np.int64), np.empty(most), 0
    for step in range(len(time)):
        now, visit, seen = time[step], visits[step], 0
        if starts[step]:
            span[:] = 0
        if starts[step] or (visit >= 0 and visit != current):
            current, began = visit, now
        for row in range(bounds[step], bounds[step + 1]):
            kind = input_of[channels[row]]
            if kind >= 0 and not seen >> kind & 1:
                seen |= 1 << kind
                queue_time[kind, span[kind, 1]], queue_value[kind, span[kind, 1]] = now, values[row]
                span[kind, 1] += 1
                # The entry before the oldest that is needed stays: it may be a baseline, or the latest of its kind.
                oldest = now - BEFORE - CONFIRMED_WITHIN[CULTURE]
                while span[kind, 0] + 1 < span[kind, 1] and queue_time[kind, span[kind, 0] + 1] < oldest:
                    span[kind, 0] += 1

        rise = 0.0 if seen & 1 << SOFA else -np.inf
        for kind in range(2):
            if seen >> kind & 1:
                baseline = 0.0
                for score in range(SOFA, CHRONIC + 1 if wiring.uses_baseline else 0):
                    first = span[score, 0]
                    row = first + np.searchsorted(queue_time[score, first : span[score, 1]], now - BEFORE) - 1
                    if row >= first and queue_time[score, row] >= now - BEFORE - BASELINE_STANDS[score - SOFA]:
                        baseline = max(baseline, queue_value[score, row])
                queue_value[kind, span[kind, 1] - 1] = baseline
        for kind in range(2 if seen and visit >= 0 else 0):
            other = 1 - kind
            latest = span[other, 1] - 1 - (seen >> other & 1)
            confirmed_up_to = queue_time[other, latest] if latest >= span[other, 0] else -NEVER
            for row in range(span[kind, 1] - 1, span[kind, 0] - 1, -1):
                suspected, baseline = queue_time[kind, row], queue_value[kind, row]
                if suspected <= confirmed_up_to:
                    if suspected < now - AFTER or not seen & 1 << SOFA:
                        break
                    rise = max(rise, queue_value[SOFA, span[SOFA, 1] - 1] - baseline)
                elif seen >> other & 1 and suspected >= now - CONFIRMED_WITHIN[kind]:
                    for assessed in range(span[SOFA, 1] - 1, span[SOFA, 0] - 1, -1):
                        if queue_time[SOFA, assessed] < max(suspected - BEFORE, began):
                            break
                        if queue_time[SOFA, assessed] <= suspected + AFTER:
                            rise = max(rise, queue_value[SOFA, assessed] - baseline)
        if rise >= 0 and visit >= 0:
            value[count] = rise
            count += 1
        offsets[step + 1] = count
    state.visit[0], state.visit[1] = current, began
    return offsets, np.full(count, wiring.output, np.int32), value
