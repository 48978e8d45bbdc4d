"""Running statistics of a patient's record: the model's history input and the baseline's feature panel.

`advance` is a fold. Its output at a step uses the events at or before that step, and is the same however the record
is cut into calls. Windows are (t - w, t]. A statistic that has no reading yet is NaN.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numba import njit, prange

from wardcast.store import FAMILIES, HOUR, Codes, Role, Timeline, spelled
from wardcast.threads import share_threads

CONTEXT = (
    "hours_into_visit", "hours_since_origin", "age_years", "sex_female", "n_prior_visits", "in_icu",
    "hours_since_icu_admission", "n_events_visit",
)  # fmt: skip
SIGNAL_STATISTICS = (
    "last", "hours_since_last", "n_{long}", "mean_{long}", "min_{long}", "max_{long}", "min_{short}", "max_{short}",
    "delta_prev", "delta_visit_first", "ratio_visit_min", "delta_visit_min", "min_visit", "max_visit", "n_low_visit",
    "n_high_visit",
)  # fmt: skip
DRUG_STATISTICS = ("n_{short}", "n_{long}", "hours_since_last", "ever_visit")
FAMILY_STATISTICS = ("n_{short}", "n_{long}", "n_visit")
COUNTED_FAMILIES = len(FAMILIES) - 1  # demographic facts are not activity

# Fields of a summary row. Those from VISIT_COUNT on start again with each visit.
LAST, LAST_TIME, PREVIOUS, VISIT_COUNT, VISIT_LOW, VISIT_HIGH, VISIT_FIRST, VISIT_MIN, VISIT_MAX = range(9)
# Fields of a lane's context.
ORIGIN, FEMALE, VISIT, VISIT_START, VISITS_BEGUN, ICU_SINCE, VISIT_EVENTS, WAS_IN_VISIT = range(8)
YEAR = 365.25 * 24 * HOUR


@dataclass(frozen=True)
class Panel:
    """Which columns the history has."""

    registry: list[str]  # every signal that an event can carry
    signals: dict[str, list[float | None]]  # those with columns, each with its usual range (low, high)
    drug_classes: dict[str, int]  # those with columns, each with its bit in Codes.drug_classes
    facts: list[str]  # static ones; in a registry, also the kinds of event that a person has ever had
    windows_hours: list[float] = field(default_factory=lambda: [6.0, 24.0])

    @property
    def columns(self) -> list[str]:
        groups: list[tuple[Iterable[str], tuple[str, ...]]] = [
            (self.signals, SIGNAL_STATISTICS),
            (self.drug_classes, DRUG_STATISTICS),
            (FAMILIES[:COUNTED_FAMILIES], FAMILY_STATISTICS),
        ]
        short, long = map(spelled, self.windows_hours)
        running = [
            f"{name}.{statistic.format(short=short, long=long)}"
            for names, statistics in groups
            for name in names
            for statistic in statistics
        ]
        return [*CONTEXT, *running, *(f"fact.{fact}" for fact in self.facts)]


class HistoryState(NamedTuple):
    context: np.ndarray  # (lanes, fields)
    summary: np.ndarray  # (lanes, signals + drug classes + families + facts, fields)
    recent_count: np.ndarray  # (lanes,) the events of the long window, which the windows still have to let go
    recent_time: np.ndarray  # (lanes, capacity)
    recent_code: np.ndarray
    recent_row: np.ndarray  # the signal's summary row, or -1
    recent_value: np.ndarray


class History:
    def __init__(self, panel: Panel, codes: Codes) -> None:
        self.width = len(panel.columns)
        self.codes = codes
        self.row_of_signal = np.full(len(panel.registry) + 1, -1)  # the spare last entry serves signal -1
        self.row_of_signal[[panel.registry.index(name) for name in panel.signals]] = range(len(panel.signals))
        self.usual = np.array(list(panel.signals.values()), np.float32).reshape(-1, 2)
        self.drug_bits = np.array(list(panel.drug_classes.values()), np.int64)
        self.windows = np.array([round(hours * HOUR) for hours in reversed(panel.windows_hours)])
        self.rows = len(panel.signals) + len(panel.drug_classes) + COUNTED_FAMILIES + len(panel.facts)

    def initial_state(self, lanes: int) -> HistoryState:
        recent = (np.empty((lanes, 0), dtype) for dtype in (np.int64, np.int32, np.int16, np.float32))
        return HistoryState(np.zeros((lanes, 8)), np.zeros((lanes, self.rows, 9)), np.zeros(lanes, np.int64), *recent)

    def advance(self, state: HistoryState, timeline: Timeline) -> tuple[np.ndarray, HistoryState]:
        """The panel (steps, columns) after each step. The timeline holds each lane's steps in turn, as many each."""
        lanes, carried = len(state.context), state.recent_count.max()
        arriving = np.diff(timeline.offsets[:: len(timeline.time) // lanes]).max()
        recent = (np.pad(column[:, :carried], ((0, 0), (0, arriving))) for column in state[3:])
        state = HistoryState(state.context.copy(), state.summary.copy(), state.recent_count.copy(), *recent)
        panel = np.empty((len(timeline.time), self.width), np.float32)
        share_threads()
        _advance_lanes(state, timeline, self.codes, self.row_of_signal, self.usual, self.drug_bits, self.windows, panel)
        return panel, state


@njit(cache=True, nogil=True, parallel=True)
def _advance_lanes(
    state: HistoryState, timeline: Timeline, codes: Codes, row_of_signal: np.ndarray, usual: np.ndarray,
    drug_bits: np.ndarray, windows: np.ndarray, panel: np.ndarray,
) -> None:  # fmt: skip
    for lane in prange(len(state.context)):
        _advance_lane(np.int64(lane), state, timeline, codes, row_of_signal, usual, drug_bits, windows, panel)


@njit(cache=True, nogil=True, error_model="numpy")
def _advance_lane(
    lane: int, state: HistoryState, timeline: Timeline, codes: Codes, row_of_signal: np.ndarray, usual: np.ndarray,
    drug_bits: np.ndarray, windows: np.ndarray, panel: np.ndarray,
) -> None:  # fmt: skip
    context, summary = state.context[lane], state.summary[lane]
    times, recent_code = state.recent_time[lane], state.recent_code[lane]
    signal_rows, values = state.recent_row[lane], state.recent_value[lane]
    code_family, code_drugs, code_roles, code_fact = codes.family, codes.drug_classes, codes.roles, codes.fact
    first_drug = len(usual)
    first_family = first_drug + len(drug_bits)
    first_fact = first_family + COUNTED_FAMILIES

    counts = np.zeros((2, first_fact), np.int64)  # per window
    totals = np.zeros((2, first_drug))
    # Per signal, four monotone queues (minimum and maximum in each window), linked through the recent events.
    head, tail = np.full((first_drug, 4), -1, np.int64), np.full((first_drug, 4), -1, np.int64)
    before, after = np.empty((len(times), 4), np.int64), np.empty((len(times), 4), np.int64)
    oldest = np.zeros(2, np.int64)  # per window, the first recent event that is still inside
    entered, count = 0, state.recent_count[lane]

    steps = len(panel) // len(state.context)
    for step in range(lane * steps, (lane + 1) * steps):
        now, visit = timeline.time[step], timeline.visit[step]
        if timeline.starts[step]:
            context[:], summary[:] = np.nan, np.nan
            context[ORIGIN], context[VISITS_BEGUN] = now, 0
            counts[:], totals[:], head[:], tail[:] = 0, 0, -1, -1
            entered = count
            oldest[:] = count
        begins_visit = visit >= 0 and visit != context[VISIT]
        if context[WAS_IN_VISIT] == 1 and (begins_visit or visit < 0):
            context[ICU_SINCE] = np.nan  # an ICU stay ends with its visit, even if no discharge was charted
        context[WAS_IN_VISIT] = visit >= 0
        if begins_visit:
            context[VISIT], context[VISIT_START] = visit, now
            context[VISITS_BEGUN] += 1
        if begins_visit or timeline.starts[step]:
            context[VISIT_EVENTS] = 0
            summary[:, VISIT_COUNT:VISIT_FIRST], summary[:, VISIT_FIRST:] = 0, np.nan

        roles = 0
        for event in range(timeline.offsets[step], timeline.offsets[step + 1]):
            code, value = timeline.code[event], timeline.value[event]
            row = row_of_signal[timeline.signal[event]]
            times[count], recent_code[count], signal_rows[count], values[count] = now, code, row, value
            count += 1
            context[VISIT_EVENTS] += 1
            roles |= code_roles[code]
            if row >= 0:
                summary[row, PREVIOUS] = summary[row, LAST]
                summary[row, LAST], summary[row, LAST_TIME] = value, now
                if summary[row, VISIT_COUNT] == 0:
                    summary[row, VISIT_FIRST] = summary[row, VISIT_MIN] = summary[row, VISIT_MAX] = value
                summary[row, VISIT_MIN] = min(summary[row, VISIT_MIN], value)
                summary[row, VISIT_MAX] = max(summary[row, VISIT_MAX], value)
                summary[row, VISIT_COUNT] += 1
                summary[row, VISIT_LOW] += value < usual[row, 0]
                summary[row, VISIT_HIGH] += value > usual[row, 1]
            if code_drugs[code]:
                for drug in range(len(drug_bits)):
                    if code_drugs[code] >> drug_bits[drug] & 1:
                        summary[first_drug + drug, LAST_TIME] = now
                        summary[first_drug + drug, VISIT_COUNT] += 1
            if code_family[code] < COUNTED_FAMILIES:
                summary[first_family + code_family[code], VISIT_COUNT] += 1
            if code_fact[code] >= 0:
                summary[first_fact + code_fact[code], LAST] = 1.0 if np.isnan(value) else value
        if roles & (Role.FEMALE.value | Role.MALE.value):
            context[FEMALE] = (roles & Role.FEMALE.value) > 0
        if roles & Role.ICU_ADMISSION.value:  # wins over a discharge at the same time: a move between units
            context[ICU_SINCE] = now
        elif roles & (Role.ICU_DISCHARGE.value | Role.DISCHARGE.value):
            context[ICU_SINCE] = np.nan

        # New events enter both windows (carried ones too, on a call's first step); then the expired ones leave.
        for window in range(2):
            expired = oldest[window]
            while expired < count and times[expired] <= now - windows[window]:
                expired += 1
            for sign, first, stop in ((1, entered, count), (-1, oldest[window], expired)):
                for event in range(first, stop):
                    code, row = recent_code[event], signal_rows[event]
                    if code_family[code] < COUNTED_FAMILIES:
                        counts[window, first_family + code_family[code]] += sign
                    if code_drugs[code]:
                        for drug in range(len(drug_bits)):
                            counts[window, first_drug + drug] += sign * (code_drugs[code] >> drug_bits[drug] & 1)
                    if row < 0:
                        continue
                    counts[window, row] += sign
                    totals[window, row] = totals[window, row] + sign * values[event] if counts[window, row] else 0.0
                    for queue in range(2 * window, 2 * window + 2):
                        if sign < 0:
                            if head[row, queue] == event:
                                head[row, queue] = after[event, queue]
                            continue
                        direction = 1 - 2 * (queue & 1)
                        kept = tail[row, queue] if head[row, queue] >= 0 else -1
                        while kept >= 0 and direction * values[kept] >= direction * values[event]:
                            kept = before[kept, queue] if kept != head[row, queue] else -1
                        if kept >= 0:
                            after[kept, queue] = event
                        else:
                            head[row, queue] = event
                        before[event, queue], after[event, queue], tail[row, queue] = kept, -1, event
            oldest[window] = expired
        entered = count

        birth = timeline.birth[step]
        panel[step, 0] = (now - context[VISIT_START]) / HOUR if visit >= 0 else np.nan
        panel[step, 1] = (now - context[ORIGIN]) / HOUR
        panel[step, 2] = (now - birth) / YEAR if birth <= now else np.nan
        panel[step, 3] = context[FEMALE]
        panel[step, 4] = context[VISITS_BEGUN] - (visit >= 0)
        panel[step, 5] = not np.isnan(context[ICU_SINCE])
        panel[step, 6] = (now - context[ICU_SINCE]) / HOUR
        panel[step, 7] = context[VISIT_EVENTS]
        column = len(CONTEXT)
        for row in range(first_drug):
            last, lowest = summary[row, LAST], summary[row, VISIT_MIN]
            if np.isnan(last):
                for statistic in range(len(SIGNAL_STATISTICS)):
                    panel[step, column + statistic] = np.nan
            else:
                panel[step, column] = last
                panel[step, column + 1] = (now - summary[row, LAST_TIME]) / HOUR
                panel[step, column + 2] = counts[0, row]
                panel[step, column + 3] = totals[0, row] / counts[0, row]
                for queue in range(4):
                    panel[step, column + 4 + queue] = values[head[row, queue]] if head[row, queue] >= 0 else np.nan
                panel[step, column + 8] = last - summary[row, PREVIOUS]
                panel[step, column + 9] = last - summary[row, VISIT_FIRST]
                panel[step, column + 10] = last / lowest if lowest > 0 else np.nan
                panel[step, column + 11] = last - lowest
                panel[step, column + 12], panel[step, column + 13] = lowest, summary[row, VISIT_MAX]
                panel[step, column + 14], panel[step, column + 15] = summary[row, VISIT_LOW], summary[row, VISIT_HIGH]
            column += len(SIGNAL_STATISTICS)
        for row in range(first_drug, first_fact):
            panel[step, column], panel[step, column + 1] = counts[1, row], counts[0, row]
            if row < first_family:
                panel[step, column + 2] = (now - summary[row, LAST_TIME]) / HOUR
                panel[step, column + 3] = summary[row, VISIT_COUNT] > 0
                column += len(DRUG_STATISTICS)
            else:
                panel[step, column + 2] = summary[row, VISIT_COUNT]
                column += len(FAMILY_STATISTICS)
        for row in range(first_fact, len(summary)):
            panel[step, column + row - first_fact] = summary[row, LAST]

    state.recent_count[lane] = count - oldest[0]
    for kept in range(count - oldest[0]):
        event = oldest[0] + kept
        times[kept], recent_code[kept] = times[event], recent_code[event]
        signal_rows[kept], values[kept] = signal_rows[event], values[event]
