"""Divide records into visits. A step's visit depends only on what was charted at or before it."""

from typing import NamedTuple

import numpy as np
from numba import njit

from wardcast.clinical.definitions import Definition
from wardcast.store import HOUR, NEVER, EndReason, Role

VISIT_GAP = 72 * HOUR  # a longer silence ends a visit, unless it is an admission that awaits its discharge
LATE_DISCHARGE = 128  # beside the Role bits: the discharge of an earlier visit than the latest


class VisitRule(Definition):
    """What a data set charts about its visits, judged once for the data set and never per patient.

    A new id opens a visit; without ids, an admission; without either, an event after a gap.
    """

    ids: bool
    admissions: bool
    discharges: bool


class Stays(NamedTuple):
    """One row per visit."""

    first_step: np.ndarray
    end: np.ndarray
    reason: np.ndarray  # EndReason

    @property
    def closed_at(self) -> np.ndarray:
        return np.where((self.reason <= EndReason.DEATH) | (self.reason == EndReason.EMIGRATION), self.end, NEVER)


def find_visits(
    rule: VisitRule, time: np.ndarray, starts: np.ndarray, roles: np.ndarray, new_id: np.ndarray, has_id: np.ndarray
) -> tuple[np.ndarray, np.ndarray, Stays]:
    """Each step's visit (-1 between visits), until when that would stay open if nothing followed, and the visits.

    Per step: `roles` has the Role bits of its events; `new_id`, whether one carries a visit id that the subject has
    not had before; `has_id`, whether one carries the latest such id.
    """
    opens = new_id if rule.ids else (roles & Role.ADMISSION.value) > 0
    charted = rule.ids, rule.admissions, rule.discharges
    visit, open_until, *stays = _find(time, starts, roles, opens, has_id & rule.ids, *charted)
    return visit, open_until, Stays(*stays)


def find_follow_up(
    time: np.ndarray, starts: np.ndarray, dies: np.ndarray, emigrates: np.ndarray, data_end: int
) -> tuple[np.ndarray, np.ndarray, Stays]:
    """As `find_visits`, for a registry: a subject's one visit lasts until death, emigration or the end of the data."""
    subject, first_step = np.cumsum(starts) - 1, np.flatnonzero(starts)
    leaving = np.flatnonzero(dies | emigrates)
    leaving = leaving[np.diff(subject[leaving], prepend=-1) != 0]
    end, reason = np.maximum(time[first_step], data_end), np.full(len(first_step), EndReason.END_OF_DATA, np.int8)
    end[subject[leaving]] = time[leaving]
    reason[subject[leaving]] = np.where(dies[leaving], EndReason.DEATH, EndReason.EMIGRATION)
    stays = Stays(first_step, end, reason)
    closed_at = stays.closed_at[subject]
    return np.where(time <= closed_at, subject, -1), np.where(time < closed_at, NEVER, time), stays


@njit(cache=True, nogil=True)
def _find(
    time: np.ndarray, starts: np.ndarray, roles: np.ndarray, opens: np.ndarray, has_id: np.ndarray, by_ids: bool,
    admissions_charted: bool, discharges_charted: bool,
) -> tuple[np.ndarray, ...]:  # fmt: skip
    visit, first_step, end = np.empty_like(time), np.empty_like(time), np.empty_like(time)
    reason, open_until = np.empty(len(time), np.int8), np.empty_like(time)
    by_gaps = not (by_ids or admissions_charted)
    current, seen_at, admitted_in, is_open, admitted, dead = -1, 0, -1, False, False, False
    for step in range(len(time)):
        now = time[step]
        if starts[step]:
            is_open = admitted = dead = False
        # Only an admission awaits a discharge. A clinic visit gets none, and must not stay open for years.
        inside = is_open and ((admitted and discharges_charted) or has_id[step] or now - seen_at <= VISIT_GAP)
        discharged, dies = (roles[step] & Role.DISCHARGE.value) > 0, (roles[step] & Role.DEATH.value) > 0
        if not dead and (opens[step] or (by_gaps and not inside and not dies)):
            if inside and discharged:  # a transfer: the discharge is the earlier visit's
                end[current], reason[current] = now, EndReason.DISCHARGE.value
                admitted = discharged = False
            current += 1
            first_step[current], reason[current] = step, EndReason.LAST_EVENT.value
            is_open = inside = True
        dead |= dies
        if roles[step] & Role.ADMISSION.value:
            admitted, admitted_in = True, current
        if discharged or (roles[step] & LATE_DISCHARGE and admitted_in != current):
            admitted = False
        visit[step] = current if inside else -1
        if inside:
            end[current] = now
            if has_id[step] or not by_ids:
                seen_at = now
            is_last = step + 1 == len(time) or starts[step + 1]
            if dead or discharged:
                reason[current] = EndReason.DEATH.value if dead else EndReason.DISCHARGE.value
            elif is_last and discharges_charted and (admitted or not admissions_charted):
                reason[current] = EndReason.END_OF_DATA.value  # still in hospital when the data was drawn
        is_open &= not (dead or discharged)
        open_until[step] = now if not is_open else NEVER if admitted and discharges_charted else seen_at + VISIT_GAP
    return visit, open_until, first_step[: current + 1], end[: current + 1], reason[: current + 1]
