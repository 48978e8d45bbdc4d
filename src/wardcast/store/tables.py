"""The tables of a store: named tuples of arrays with one row per event, step, subject, visit or code.

Times are integer microseconds. A step is a bundle: all of a subject's events at one timestamp.
"""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

HOUR = 3_600_000_000
NEVER = 2**62  # later than any date, and far enough from overflow to add a horizon to
FAMILIES = ("diagnosis", "medication", "procedure", "lab", "visit", "billing", "other", "demographic")


class Role(IntEnum):
    """Bits for what a code says about the patient's stay, whatever the source calls it."""

    ADMISSION = 1
    DISCHARGE = 2
    DEATH = 4
    ICU_ADMISSION = 8
    ICU_DISCHARGE = 16
    FEMALE = 32
    MALE = 64


class ConceptFlag(IntEnum):
    """Bits for a concept's running label at one step."""

    OBSERVED = 1  # some reading in this visit could have triggered it
    EVER = 2  # it has triggered in this visit
    ACTIVE = 4  # it holds now
    EXCLUDED = 8  # the patient is not at risk of it: kidney injury on chronic dialysis


class EndReason(IntEnum):
    """Why follow-up ended. The first three are leaving, which competes with the event; the others censor."""

    DISCHARGE = 0
    DEATH = 1
    LAST_EVENT = 2
    END_OF_DATA = 3
    CUT_SHORT = 4
    WINDOW_ENDED = 5
    EXCLUDED = 6  # the visit shows, if only at its end, that the patient was never at risk; it has no outcome
    EMIGRATION = 7


class Events(NamedTuple):
    """Ordered by subject, time, code text and value. Static facts lead their subject's first step."""

    code: np.ndarray  # row of Codes
    signal: np.ndarray  # position in the signal registry, or -1
    value: np.ndarray  # unbinned, in the signal's unit where there is one; NaN if absent


class Steps(NamedTuple):
    time: np.ndarray
    first_event: np.ndarray
    size: np.ndarray
    visit: np.ndarray  # row of Visits and Outcomes, or -1 between visits
    concepts: np.ndarray  # (steps, concepts) of ConceptFlag; targets, never inputs
    bedside: np.ndarray  # (steps, bedside scores) as they stood; baselines, never inputs


class Subjects(NamedTuple):
    subject_id: np.ndarray
    group: np.ndarray  # equal for subjects who are one person; by default the subject's own id
    split: np.ndarray  # position in Store.splits
    birth: np.ndarray  # NEVER if unknown
    first_step: np.ndarray
    step_count: np.ndarray
    static_count: np.ndarray


class Visits(NamedTuple):
    subject: np.ndarray  # row of Subjects
    start: np.ndarray
    closed_at: np.ndarray  # the time of a charted discharge, death or emigration, else NEVER


class Outcomes(NamedTuple):
    """Each array is (visits, events). They look ahead, so they are targets and never inputs.

    Whether a time lies between the last two depends only on what was known by then.
    """

    onset: np.ndarray  # NEVER if there is none
    follow_up_end: np.ndarray
    reason: np.ndarray  # EndReason
    at_risk_from: np.ndarray
    at_risk_until: np.ndarray  # the first moment at which the patient no longer is


class Codes(NamedTuple):
    """What each distinct code resolves to. Everything fitted here comes from the training split."""

    family: np.ndarray  # position in FAMILIES
    roles: np.ndarray  # Role bits
    drug_classes: np.ndarray  # one bit per class
    fact: np.ndarray  # position among the static facts that history keeps, or -1
    edges: np.ndarray  # (codes, most edges), padded with infinity; a value on an edge takes the upper bin
    tokens: np.ndarray  # (codes, most edges + 2): the token without a value, then one per bin
    channel: np.ndarray  # which value scale applies, or -1
    centre: np.ndarray
    scale: np.ndarray


class Timeline(NamedTuple):
    """Consecutive steps and their events: what the folds advance over and what edits act on. It holds no targets."""

    time: np.ndarray  # (steps,)
    starts: np.ndarray  # (steps,) true where a new subject begins
    visit: np.ndarray  # (steps,) rises with each new visit; -1 between visits
    birth: np.ndarray  # (steps,)
    offsets: np.ndarray  # (steps + 1,) into the event arrays
    code: np.ndarray
    signal: np.ndarray
    value: np.ndarray


def ranges(first: np.ndarray, size: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The indices first[i] .. first[i] + size[i] - 1 for each i in turn, and the offset at which each run begins."""
    offsets = np.concatenate([[0], np.cumsum(size, dtype=np.int64)])
    return np.arange(offsets[-1]) + np.repeat(first - offsets[:-1], size), offsets
