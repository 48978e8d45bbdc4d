"""Measures that take several readings: GCS, the P/F ratio, urine over time, and creatinine against its baseline.

It also keeps the courses, which the measures depend on.
"""

from typing import NamedTuple

import numpy as np
from numba import njit

from wardcast.clinical.folds.readings import STOP, Queues, Readings
from wardcast.store import HOUR, NEVER

INPUTS = (
    "signal:gcs_eye", "signal:gcs_verbal", "signal:gcs_motor", "signal:gcs_total", "role:intubated", "signal:po2",
    "signal:fio2", "role:arterial_specimen", "signal:urine_output", "signal:weight", "signal:admission_weight",
    "signal:creatinine", "role:other_specimen",
)  # fmt: skip
EYE, VERBAL, MOTOR, TOTAL, INTUBATED, PO2, FIO2, ARTERIAL, URINE, WEIGHT, ADMISSION_WEIGHT, CREATININE = range(12)
NOT_ARTERIAL = 12
LAST_RATIO, BASELINE = len(INPUTS), len(INPUTS) + 1  # kept after the inputs' last values
OUTPUTS = (
    "gcs", "pf_ratio", "urine_rate_6h", "urine_rate_12h", "urine_rate_24h", "urine_12h", "urine_24h",
    "creatinine_over_baseline", "creatinine_risen_from_baseline",
)  # fmt: skip
GCS, PF_RATIO, RATE_6H, RATE_12H, RATE_24H, URINE_12H, URINE_24H, OVER_BASELINE, RISEN = range(9)
STAGE_1_RATIO = 1.5  # from here on a creatinine has risen, and its level alone can make stage 3
TOGETHER = HOUR // 4  # the parts of one examination, or of one blood gas
FIO2_STANDS = 4 * HOUR
DAY, WEEK = 24 * HOUR, 168 * HOUR
URINE_ROWS, CREATININE_ROWS = range(2)


class Wiring(NamedTuple):
    input_of: np.ndarray  # per channel: its place in INPUTS, or -1
    course_of: np.ndarray  # per channel: its course, or -1
    course_lasts: np.ndarray
    icu: int  # courses
    ventilation: int
    first_output: int  # the channel of OUTPUTS[0]; the others follow
    needs_specimen: bool
    baseline_window: int


class MeasureState(NamedTuple):
    visit: np.ndarray  # (1,)
    runs_until: np.ndarray  # (courses,)
    last_time: np.ndarray  # (inputs,)
    last_value: np.ndarray  # (inputs + 2,) then the latest PaO2's P/F ratio, and the creatinine baseline
    queues: Queues  # urine, as running totals from the start of its charting; creatinine


def initial_state(wiring: Wiring) -> MeasureState:
    until, last_time = np.full(len(wiring.course_lasts), -NEVER), np.full(len(INPUTS), -NEVER)
    return MeasureState(np.full(1, -1), until, last_time, np.full(len(INPUTS) + 2, np.nan), Queues.empty(2))


def advance(state: MeasureState, readings: Readings, wiring: Wiring) -> tuple[Readings, np.ndarray, MeasureState]:
    """The readings with the measures; and for each step, one bit per course that is running."""
    counts = readings.counts(wiring.input_of, len(INPUTS))
    room = 2 * max(counts[URINE], counts[CREATININE])
    state = MeasureState._make([*(array.copy() for array in state[:4]), state.queues.with_room(room)])
    *measures, running = _advance(state, readings, wiring, counts.sum() + 4 * counts[URINE] + counts[CREATININE])
    return readings.joined(*measures), running, state


@njit(cache=True, nogil=True)
def _advance(state: MeasureState, readings: Readings, wiring: Wiring, most: int) -> tuple[np.ndarray, ...]:
    time, starts, visits, bounds, channels, values = readings
    runs_until, last_time, last = state.runs_until, state.last_time, state.last_value
    span, queue_time, queue_value = state.queues
    input_of, course_of, course_lasts = wiring.input_of, wiring.course_of, wiring.course_lasts
    offsets, running = np.zeros(len(time) + 1, np.int64), np.zeros(len(time), np.int64)
    channel, value, found = np.empty(most, np.int32), np.empty(most), np.empty(len(OUTPUTS))
    count, current = 0, state.visit[0]
    for step in range(len(time)):
        now, visit = time[step], visits[step]
        if starts[step]:
            span[CREATININE_ROWS], current = 0, -1
        if starts[step] or (visit >= 0 and visit != current):
            current, runs_until[:], last_time[:], last[:], span[URINE_ROWS] = visit, -NEVER, -NEVER, np.nan, 0
            # The lowest of the last week's readings and of the one before them.
            for row in range(span[CREATININE_ROWS, 1] - 1, span[CREATININE_ROWS, 0] - 1, -1):
                if queue_time[CREATININE_ROWS, row] < now - wiring.baseline_window:
                    break
                if not queue_value[CREATININE_ROWS, row] >= last[BASELINE]:
                    last[BASELINE] = queue_value[CREATININE_ROWS, row]
                if queue_time[CREATININE_ROWS, row] < now - WEEK:
                    break

        seen = started = 0
        was_in_icu, highest = runs_until[wiring.icu] > now, 0.0
        for row in range(bounds[step], bounds[step + 1]):
            kind, course, reading = input_of[channels[row]], course_of[channels[row]], values[row]
            if course >= 0 and visit >= 0:
                if reading != STOP:  # a start outranks a stop at the same time: that is a change of rate, or of unit
                    runs_until[course], started = now + course_lasts[course], started | 1 << course
                elif not started >> course & 1:
                    runs_until[course] = min(runs_until[course], now)
            if kind < 0 or (visit < 0 and kind != CREATININE):
                continue
            if not seen >> kind & 1:
                last[kind] = reading
            elif kind == URINE:
                last[kind] += reading
            else:  # of several at one time, the worst
                last[kind] = max(last[kind], reading) if kind == FIO2 else min(last[kind], reading)
            highest = max(highest, reading) if kind == CREATININE else highest
            last_time[kind], seen = now, seen | 1 << kind
        for course in range(len(runs_until) if visit >= 0 else 0):
            running[step] |= (runs_until[course] > now) << course
        if running[step] >> wiring.icu & 1 and not was_in_icu:
            span[URINE_ROWS] = 0  # the ward's hours were not measured
        offsets[step + 1] = count
        if not seen:
            continue

        found[:] = np.nan
        if seen & (1 << EYE | 1 << VERBAL | 1 << MOTOR | 1 << TOTAL | 1 << INTUBATED):
            ventilated, eye_at = running[step] >> wiring.ventilation & 1, last_time[EYE]
            if seen & 1 << VERBAL and ventilated and last[VERBAL] == 1:
                last_time[INTUBATED] = now
            verbal_at = max(last_time[VERBAL], last_time[INTUBATED])
            if seen & 1 << TOTAL:
                found[GCS] = 15 if ventilated else last[TOTAL]
            is_whole = abs(verbal_at - eye_at) <= TOGETHER and abs(last_time[MOTOR] - eye_at) <= TOGETHER
            if is_whole and now == max(eye_at, verbal_at, last_time[MOTOR]):
                found[GCS] = 15 if last_time[INTUBATED] == verbal_at else last[EYE] + last[VERBAL] + last[MOTOR]

        if seen & 1 << PO2:  # paired at once: a later FiO2 may be the answer to this very gas
            last[LAST_RATIO] = 100 * last[PO2] / last[FIO2] if now - last_time[FIO2] <= FIO2_STANDS else np.nan
        if seen & (1 << PO2 | 1 << ARTERIAL):
            # Where an arterial and another gas are reported together, nothing says whose the value is.
            is_arterial = not wiring.needs_specimen or now - last_time[ARTERIAL] <= TOGETHER
            is_arterial &= now - last_time[NOT_ARTERIAL] > TOGETHER
            if is_arterial and now - last_time[PO2] <= TOGETHER:
                found[PF_RATIO] = last[LAST_RATIO]

        if seen & 1 << URINE:
            # A row covers the hours since the one before; the first covers one hour.
            first, stop = span[URINE_ROWS, 0], span[URINE_ROWS, 1]
            if first == stop or now - queue_time[URINE_ROWS, stop - 1] > DAY:
                first, stop, queue_time[URINE_ROWS, 0], queue_value[URINE_ROWS, 0] = 0, 1, now - HOUR, 0
            total = queue_value[URINE_ROWS, stop - 1] + last[URINE]
            queue_time[URINE_ROWS, stop], queue_value[URINE_ROWS, stop] = now, total
            while queue_time[URINE_ROWS, first + 1] <= now - DAY:
                first += 1
            span[URINE_ROWS, 0], span[URINE_ROWS, 1] = first, stop + 1
            weight = last[ADMISSION_WEIGHT] if np.isnan(last[WEIGHT]) else last[WEIGHT]
            for rate, window in ((RATE_6H, 6 * HOUR), (RATE_12H, 12 * HOUR), (RATE_24H, DAY)):
                row = first + max(np.searchsorted(queue_time[URINE_ROWS, first:stop], now - window, "right") - 1, 0)
                covered, volume = now - queue_time[URINE_ROWS, row], total - queue_value[URINE_ROWS, row]
                if covered >= window:
                    found[rate] = volume / weight / (covered / HOUR)
                    found[URINE_12H] = volume if rate == RATE_12H else found[URINE_12H]
                if rate == RATE_24H and 22 * HOUR <= covered <= 30 * HOUR:
                    found[URINE_24H] = volume * DAY / covered

        if seen & 1 << CREATININE and wiring.baseline_window:
            found[OVER_BASELINE] = np.rint(highest / last[BASELINE] * 1e3) / 1e3
            found[RISEN] = highest if found[OVER_BASELINE] >= STAGE_1_RATIO else np.nan
            first, stop = span[CREATININE_ROWS, 0], span[CREATININE_ROWS, 1]
            queue_time[CREATININE_ROWS, stop], queue_value[CREATININE_ROWS, stop] = now, last[CREATININE]
            while queue_time[CREATININE_ROWS, first] < now - wiring.baseline_window:
                first += 1
            span[CREATININE_ROWS, 0], span[CREATININE_ROWS, 1] = first, stop + 1

        for output in range(len(found) if visit >= 0 else 0):
            if not np.isnan(found[output]):
                channel[count], value[count] = wiring.first_output + output, np.rint(found[output] * 1e6) / 1e6
                count += 1
        offsets[step + 1] = count
    state.visit[0] = current
    return offsets, channel, value, running
