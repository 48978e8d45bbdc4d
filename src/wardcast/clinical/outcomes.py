"""The outcome table: per visit and event, who is at risk, the onset, the end of follow-up and the reason for it."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from wardcast.clinical.definitions import Alert
from wardcast.clinical.folds.concepts import Summary
from wardcast.clinical.rules import Labelled, Rules
from wardcast.clinical.visits import VISIT_GAP, Stays
from wardcast.store import HOUR, NEVER, EndReason, Outcomes, Timeline


class Evidence(NamedTuple):
    """What whole subjects' records show."""

    timeline: Timeline
    stays: Stays
    labelled: Labelled
    concepts: list[str]
    summary: Summary
    times_of: Callable[[str], pl.DataFrame]  # the `subject` (by position) and `time` of a role's codes
    data_end: int  # after which nobody's return could have been seen
    is_registry: bool


def outcome_table(events: Mapping[str, Alert], rules: Rules, evidence: Evidence) -> Outcomes:
    timeline, stays, labelled, concepts, summary, times_of, *_ = evidence
    subject = (np.cumsum(timeline.starts) - 1)[stays.first_step]
    visits = pl.DataFrame({"subject": subject, "start": timeline.time[stays.first_step], "end": stays.end})
    visits = visits.with_columns(closed=stays.closed_at < NEVER).with_row_index("visit")
    last_step = np.flatnonzero(np.roll(timeline.starts, -1))
    record_reason = np.full(len(last_step), EndReason.LAST_EVENT, np.int8)
    record_reason[subject[stays.reason == EndReason.END_OF_DATA]] = EndReason.END_OF_DATA

    def first_in_record(role: str) -> np.ndarray:
        first = np.full(len(last_step), NEVER)
        np.minimum.at(first, *times_of(role).select("subject", "time").to_numpy().T)
        return first[subject]

    shape, death = (len(visits), len(events)), first_in_record("death")
    table = Outcomes(*(np.empty(shape, dtype) for dtype in (np.int64, np.int64, np.int8, np.int64, np.int64)))
    for column, (name, event) in enumerate(events.items()):
        onset, end, reason = np.full(len(visits), NEVER), stays.end, stays.reason
        entry, leaves, role = visits["start"].to_numpy(), stays.closed_at, event.role or event.code
        if event.concept in concepts:
            onset, excluded_at = (times[:, concepts.index(event.concept)] for times in summary[:2])
            leaves = np.minimum(leaves, excluded_at)
            for bar in rules.registry.concepts[event.concept].unless:  # a stay is coded once it is over
                reason = np.where(first_in_record(bar) <= end + VISIT_GAP, EndReason.EXCLUDED, reason)
            reason = np.where(excluded_at < NEVER, EndReason.EXCLUDED, reason)
        elif event.end_of:
            entry, onset = _first_course(labelled, rules.course_bits(event.end_of), event.off_hours, len(visits))
            onset = np.where((entry < NEVER) & (reason == EndReason.DISCHARGE), np.minimum(onset, end), onset)
        elif event.discharged:
            onset = np.where(stays.reason == EndReason.DISCHARGE, stays.end, NEVER)
        elif role and evidence.is_registry and event.scope != "after_discharge":
            onset = first_in_record(role)
            onset[onset > stays.closed_at] = NEVER  # a death abroad, say
        elif role and event.scope == "visit":
            onset = _first_in_visit(visits, times_of(role))
        elif role and event.scope == "record":
            onset, end, reason = first_in_record(role), timeline.time[last_step][subject], record_reason[subject]
            reason = np.where(death < NEVER, EndReason.DEATH, reason)
        elif role:
            entry, leaves = np.where(stays.reason == EndReason.DISCHARGE, stays.end, NEVER), stays.end + 1
            deadline = stays.end + round((event.within_hours or 0) * HOUR)
            ends = np.stack(np.broadcast_arrays(death, deadline, np.maximum(stays.end, evidence.data_end)))
            reason = np.array([EndReason.DEATH, EndReason.WINDOW_ENDED, EndReason.END_OF_DATA])[ends.argmin(axis=0)]
            onset, end = _first_after_visit(visits, times_of(role)), ends.min(axis=0)
            onset[(onset > end) | (entry == NEVER)] = NEVER
        if event.good:
            onset = np.where(onset < death, onset, NEVER)
        if name in rules.mapping.degenerate:
            entry = np.full(len(visits), NEVER)
        for values, found in zip(table, (onset, end, reason, entry, np.minimum(leaves, onset)), strict=True):
            values[:, column] = found
    if cause := rules.mapping.cut_short_by:
        is_cut = (_first_in_visit(visits, times_of(cause)) < NEVER)[:, None]
        table.reason[is_cut & (table.reason != EndReason.EXCLUDED)] = EndReason.CUT_SHORT
    return table


def _first_course(labelled: Labelled, bits: int, off_hours: float, visits: int) -> tuple[np.ndarray, np.ndarray]:
    """Per visit, when one of the courses first ran, and the first step by which none had run for `off_hours`."""
    in_visit = labelled.readings.visit >= 0
    time, visit = labelled.readings.time[in_visit], labelled.readings.visit[in_visit]
    runs = (labelled.running[in_visit] & bits) > 0
    last_run = np.maximum.accumulate(np.where(runs, np.arange(len(runs)), -1))
    stopped = np.flatnonzero(~runs & (last_run >= 0) & (visit[last_run] == visit))
    stopped = stopped[time[stopped] - time[last_run[stopped] + 1] >= off_hours * HOUR]
    began, ended = np.full((2, visits), NEVER)
    for first, steps in ((began, np.flatnonzero(runs)), (ended, stopped)):
        firsts = steps[np.diff(visit[steps], prepend=-1) != 0]
        first[visit[firsts]] = time[firsts]
    return began, ended


def _first_after_visit(visits: pl.DataFrame, times: pl.DataFrame) -> np.ndarray:
    after = visits.select("subject", since=pl.max_horizontal("end", pl.col("start") + 1))
    found = after.join_asof(
        times, left_on="since", right_on="time", by="subject", strategy="forward", check_sortedness=False
    )
    return found["time"].fill_null(NEVER).to_numpy(writable=True)


def _first_in_visit(visits: pl.DataFrame, times: pl.DataFrame) -> np.ndarray:
    """Per visit, the earliest of `times` that belongs to it, or NEVER.

    A time belongs to the visit that holds it, or that had only just fallen silent. Failing that it belongs to a visit
    that begins soon after: the patient arrived with the condition, and is never at risk.
    """
    time = pl.col("time")
    keys: dict[str, Any] = {"left_on": "time", "right_on": "start", "by": "subject", "check_sortedness": False}
    joined = times.join_asof(visits, **keys).join_asof(visits, strategy="forward", suffix="_next", **keys)
    held = (time <= pl.col("end")) | (~pl.col("closed") & (time <= pl.col("end") + VISIT_GAP))
    visit = pl.when(held).then("visit").when(time >= pl.col("start_next") - VISIT_GAP).then("visit_next")
    placed = joined.select(time, visit=visit).drop_nulls()
    first = np.full(len(visits), NEVER)
    np.minimum.at(first, placed["visit"].to_numpy(), placed["time"].to_numpy())
    return first
