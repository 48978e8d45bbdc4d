"""The outcome table: per visit and event, the onset, the end of follow-up and the reason for that end."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from wardcast.clinical.definitions import Alert, Mapping
from wardcast.clinical.visits import VISIT_GAP, Stays
from wardcast.store import NEVER, ConceptFlag, EndReason, Outcomes, Timeline


def outcome_table(
    events: Sequence[Alert],
    mapping: Mapping,
    timeline: Timeline,
    stays: Stays,
    concept_flags: dict[str, np.ndarray],
    role_times: dict[str, pl.DataFrame],
) -> Outcomes:
    """`timeline` has whole subjects. `role_times` has the `subject` (by position) and `time` of each role's codes."""
    subject_of_step = np.cumsum(timeline.starts) - 1
    subject = subject_of_step[stays.first_step]
    visits = pl.DataFrame({"subject": subject, "start": timeline.time[stays.first_step], "end": stays.end})
    visits = visits.with_columns(closed=stays.closed_at < NEVER).with_row_index("visit")

    last_step = np.flatnonzero(np.roll(timeline.starts, -1))
    record_reason = np.full(len(last_step), EndReason.LAST_EVENT, np.int8)
    record_reason[subject[stays.reason == EndReason.END_OF_DATA]] = EndReason.END_OF_DATA
    ends = {"visit": (stays.end, stays.reason), "record": (timeline.time[last_step][subject], record_reason[subject])}

    shape = (len(visits), len(events))
    table = Outcomes(np.full(shape, NEVER), np.empty(shape, np.int64), np.empty(shape, np.int8))
    for column, event in enumerate(events):
        onset = table.onset[:, column]
        if event.concept in concept_flags:
            triggered = np.flatnonzero(concept_flags[event.concept] & ConceptFlag.EVER)
            np.minimum.at(onset, timeline.visit[triggered], timeline.time[triggered])
        elif event.role in role_times and event.scope == "visit":
            onset[:] = _first_in_visit(visits, role_times[event.role])
        elif event.role in role_times:
            first = np.full(len(last_step), NEVER)
            np.minimum.at(first, *role_times[event.role].select("subject", "time").to_numpy().T)
            onset[:] = first[subject]
        table.follow_up_end[:, column], table.reason[:, column] = ends[event.scope]
    if mapping.cut_short_by:
        table.reason[_first_in_visit(visits, role_times[mapping.cut_short_by]) < NEVER] = EndReason.CUT_SHORT
    return table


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
