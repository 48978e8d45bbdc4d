"""One batch of MEDS subjects as a timeline of steps and visits."""

from typing import NamedTuple

import numpy as np
import polars as pl

from wardcast.clinical.meanings import Meanings
from wardcast.clinical.visits import LATE_DISCHARGE, Stays, find_follow_up, find_visits
from wardcast.preparation.order import order_within, run_starts
from wardcast.preparation.rulebook import Rulebook, input_rows
from wardcast.store import NEVER, Role, Timeline

LOWEST = -(2**63)  # stands in for null, which sorts first


class Chart(NamedTuple):
    timeline: Timeline
    open_until: np.ndarray  # of each step's visit, as far as was known at that step
    stays: Stays
    subject_id: np.ndarray
    first_step: np.ndarray  # of each subject
    static_count: np.ndarray
    visit_id: np.ndarray  # the data's own, or else counted from 1 in each subject
    counts: dict[str, int]  # of the rows that are no inputs, and of the values that no rule reads

    @property
    def subject_of_visit(self) -> np.ndarray:
        return np.searchsorted(self.first_step, self.stays.first_step, side="right") - 1


def chart_of(rows: pl.DataFrame, book: Rulebook, meanings: Meanings, data_end: int, *, fixed_order: bool) -> Chart:
    """`rows` has codes and times as numbers. Static facts join their subject's first step.

    `fixed_order` sorts the events of each step, whatever their order in the file. Labels do not depend on that.
    """
    subject, code = rows["subject_id"].to_numpy(), rows["code"].to_numpy(writable=True)
    static, stamp = rows["time"].is_null().to_numpy(), rows["time"].fill_null(LOWEST).to_numpy()
    ids, charted = rows["visit_id"].fill_null(LOWEST).to_numpy(writable=True), rows["numeric_value"].to_numpy()
    is_input, firsts = input_rows(meanings, book.mapping, code, static), run_starts(subject)
    has_timed = np.repeat(np.logical_or.reduceat(is_input & ~static, firsts), np.diff(firsts, append=len(rows)))
    if fixed_order:
        values = np.where(np.isnan(charted), np.float32(-np.inf), charted)
        order = order_within(np.append(run_starts(subject, stamp), len(rows)), code, values, ids)
        kept = order[(is_input & has_timed)[order]]
    else:
        kept = np.flatnonzero(is_input & has_timed)
    counts = {
        "births_and_labels": int((~is_input & ~static).sum()),
        "dropped_happening_without_time": int((~is_input & static).sum()),
        "dropped_subject_without_timed_events": int(is_input.sum()) - len(kept),
    }
    subject, code, static, stamp, ids, charted = (
        column[kept] for column in (subject, code, static, stamp, ids, charted)
    )
    firsts = run_starts(subject)
    static_count = np.add.reduceat(static, firsts, dtype=np.int64)
    stamp[static], ids[static] = np.repeat(stamp[firsts + static_count], static_count), LOWEST

    steps = run_starts(subject, stamp)
    offsets, time, first_step = np.append(steps, len(code)), stamp[steps], np.searchsorted(steps, firsts)
    starts, step_count = np.zeros(len(time), bool), np.diff(first_step, append=len(time))
    starts[first_step] = True
    latest_id, new_id = _latest_ids(subject, ids, offsets)
    is_latest = ids == np.repeat(latest_id, np.diff(offsets))
    has_id = np.logical_or.reduceat(is_latest & (ids != LOWEST), steps)
    bits = meanings.role_bits[code]
    # Stays overlap by minutes or hours. The earlier one's late discharge must not close the one that has begun.
    late = np.flatnonzero((bits & Role.DISCHARGE.value > 0) & ~is_latest & (ids != LOWEST) & book.visits.ids)
    bits[late[~new_id[np.searchsorted(steps, late, side="right") - 1]]] ^= Role.DISCHARGE.value | LATE_DISCHARGE
    roles = np.bitwise_or.reduceat(bits, steps)
    if book.is_registry:
        dies, emigrates = (
            np.logical_or.reduceat(meanings.roles[role][code], steps) for role in ("death", "emigration")
        )
        visit, open_until, stays = find_follow_up(time, starts, dies, emigrates, data_end)
    else:
        visit, open_until, stays = find_visits(book.visits, time, starts, roles, new_id, has_id)

    births = rows.filter(meanings.roles["birth"][rows["code"].to_numpy()]).group_by("subject_id").agg(pl.min("time"))
    birth = pl.Series(subject[firsts]).replace_strict(
        births["subject_id"], births["time"], default=None, return_dtype=pl.Int64
    )
    born = np.repeat(birth.fill_null(NEVER).to_numpy(), step_count)
    timeline = Timeline(time, starts, visit, born, offsets, code, *meanings.readings(code, charted))
    has_value = ~np.isnan(charted)
    counts["values_implausible"] = int((has_value & np.isnan(timeline.value)).sum())
    counts["values_in_unknown_units"] = int((has_value & meanings.unknown_unit[code]).sum())
    owner = subject[steps[stays.first_step]]
    numbered = np.arange(len(owner)) - np.searchsorted(owner, owner) + 1
    visit_id = latest_id[stays.first_step] if book.visits.ids and not book.is_registry else numbered
    return Chart(timeline, open_until, stays, subject[firsts], first_step, static_count, visit_id, counts)


def _latest_ids(subject: np.ndarray, ids: np.ndarray, offsets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Per step: the visit id that was last new to its subject, and whether it is new here. Of several, the largest."""
    changes = run_starts(subject, ids)
    changes = changes[ids[changes] != LOWEST]
    rows = {
        "subject": subject[changes],
        "id": ids[changes],
        "step": np.searchsorted(offsets, changes, side="right") - 1,
    }
    new = pl.DataFrame(rows).unique(["subject", "id"], keep="first").group_by("step").agg(pl.max("id"))
    latest = pl.repeat(None, len(offsets) - 1, dtype=pl.Int64, eager=True).scatter(new["step"], new["id"])
    return latest.forward_fill().fill_null(LOWEST).to_numpy(), latest.is_not_null().to_numpy()
