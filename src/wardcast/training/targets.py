"""What each position of a chunk should have forecast. Targets come from the unedited record."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from wardcast.model.heads import EDGE_MINUTES, SIZE_EDGES
from wardcast.model.settings import Names
from wardcast.store import HOUR, NEVER, ConceptFlag, EndReason, ranges
from wardcast.training.feed import Chunk, Feed

EDGES = np.array(EDGE_MINUTES) * (HOUR // 60)
NEITHER, ONSET, LEAVES = range(3)


class Targets(NamedTuple):
    has_next: Tensor  # (positions,)
    gap_bin: Tensor  # (positions,)
    size_bin: Tensor  # (positions,)
    member_offsets: Tensor  # (positions + 1,) into `members`
    members: Tensor  # the tokens of each position's next step
    at_risk: Tensor  # (positions, events)
    bins_survived: Tensor  # (positions, events): whole time bins spent event-free and observed; 0 if not at risk
    ending: Tensor  # (positions, events): what happens in the bin after those
    labelled: Tensor  # (positions,) the position ends a step in a visit
    observed: Tensor  # (positions, concepts)
    ever: Tensor  # (positions, concepts)


def hazard_targets(
    time: np.ndarray, onset: np.ndarray, end: np.ndarray, reason: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """`bins_survived` and `ending` of rows at risk.

    An onset at exactly H counts by H, and a patient who leaves at exactly H was followed to H, as in evaluation.
    A bin that is censored partway earns nothing.
    """
    has_onset = onset < NEVER
    survived = np.searchsorted(EDGES, np.where(has_onset, onset - 1, end) - time, side="right")
    ending = np.where(has_onset, ONSET, np.where(reason < EndReason.END_OF_DATA, LEAVES, NEITHER))
    return survived, ending * (survived < len(EDGES))


class TargetReader:
    def __init__(self, feed: Feed, names: Names) -> None:
        self.feed, book = feed, feed.store.codebook
        self.events = np.array([list(book["outcomes"]).index(name) for name in names.alerts + names.auxiliary], int)
        self.concepts = np.array([book["concepts"].index(name) for name in names.concepts], int)

    def read(self, chunk: Chunk) -> Targets:
        feed, store, at = self.feed, self.feed.store, chunk.positions
        subject, offset, real = (
            column.ravel() for column in (chunk.slots.subject, chunk.slots.offset, chunk.slots.real)
        )
        time, visit = store.steps.time[at.step], store.steps.visit[at.step]

        has_next = real & (offset + 1 < feed.lengths[subject])
        if feed.by_event:
            has_next &= offset + 1 >= store.subjects.static_count[subject]  # static facts are never targets
        following = feed.locate(subject, offset + has_next)
        gap = store.steps.time[following.step] - time
        members, member_offsets = ranges(following.first_event, following.size * has_next)

        labelled = real & at.closes_step & (visit >= 0)
        at_risk = store.at_risk(at.step, self.events, time) & labelled[:, None]
        survived, ending = np.zeros((2, *at_risk.shape), np.int64)
        outcomes = (column[visit[labelled]][:, self.events] for column in store.outcomes)
        survived[labelled], ending[labelled] = hazard_targets(time[labelled, None], *outcomes)
        flags = store.steps.concepts[at.step][:, self.concepts] * labelled[:, None]
        arrays = (
            has_next,
            np.searchsorted(EDGES, gap) + (gap > 0),
            np.searchsorted(SIZE_EDGES, following.size),
            member_offsets,
            feed.tokens(store.events.code[members], store.events.value[members]),
            at_risk,
            survived * at_risk,
            ending * at_risk,
            labelled,
            (flags & ConceptFlag.OBSERVED.value > 0).astype(np.float32),
            (flags & ConceptFlag.EVER.value > 0).astype(np.float32),
        )
        return Targets(*(torch.from_numpy(np.ascontiguousarray(array)) for array in arrays))
