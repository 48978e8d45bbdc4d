"""What each position of a chunk should have forecast. Targets come from the unedited record."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from wardcast.model.heads import EDGE_HOURS, SIZE_EDGES
from wardcast.model.settings import Names
from wardcast.store import HOUR, NEVER, ConceptFlag, EndReason, Outcomes, ranges
from wardcast.training.feed import Chunk, Feed


class Targets(NamedTuple):
    has_next: Tensor  # (positions,)
    gap_bin: Tensor  # (positions,)
    size_bin: Tensor  # (positions,)
    member_offsets: Tensor  # (positions + 1,) into `members`
    members: Tensor  # the tokens of each position's next step
    member_z: Tensor  # their standardised values; empty without a value head
    at_risk: Tensor  # (positions, events)
    bins_survived: Tensor  # (positions, hazard curves): whole time bins passed; 0 if not at risk
    hit: Tensor  # (positions, hazard curves): 1 if the curve's event happens in the bin after those
    labelled: Tensor  # (positions,) the position ends a step in a visit
    supervised: Tensor  # (positions,) and its concepts are scored
    observed: Tensor  # (positions, concepts)
    ever: Tensor  # (positions, concepts)


def bin_edges(edge_hours: Sequence[float] | None) -> np.ndarray:
    return np.round(np.array(edge_hours or EDGE_HOURS) * HOUR).astype(np.int64)


def hazard_targets(
    time: np.ndarray, at_risk: np.ndarray, outcomes: Outcomes, alerts: int, competing: bool, edges: np.ndarray,
    followed_until: int,
) -> tuple[np.ndarray, np.ndarray]:  # fmt: skip
    """`bins_survived` and `hit`, in the order of the head's curves. The first `alerts` events have two curves.

    An onset at exactly H counts by H, and a patient who leaves at exactly H was followed to H, as in evaluation.
    A bin that is censored partway earns nothing. Nor does an onset in a bin that reaches past `followed_until`: nobody
    could be seen to survive that bin, so its onsets alone would inflate the hazard.
    """
    has_onset = outcomes.onset < NEVER
    wait = np.where(has_onset, outcomes.onset - 1, outcomes.follow_up_end) - time[:, None]
    whole_bins = np.searchsorted(edges, followed_until - time, side="right")[:, None]
    survived = np.minimum(np.searchsorted(edges, wait, side="right"), whole_bins) * at_risk
    ends = at_risk & (survived < whole_bins)
    onset, leaves = ends & has_onset, ends & ~has_onset & (outcomes.reason < EndReason.END_OF_DATA) & competing
    # Whoever leaves in a bin has had no onset in it.
    passed = survived + leaves
    return (
        np.hstack([passed[:, :alerts], survived[:, :alerts], passed[:, alerts:]]),
        np.hstack([onset[:, :alerts], leaves[:, :alerts], onset[:, alerts:]], dtype=np.int64),
    )


class TargetReader:
    def __init__(self, feed: Feed, names: Names) -> None:
        self.feed, self.alerts, book = feed, len(names.alerts), feed.store.codebook
        self.events = np.array([list(book["outcomes"]).index(name) for name in names.alerts + names.auxiliary], int)
        self.edges, self.longest_gap = (
            bin_edges(feed.settings.time_bins_hours),
            book["records"]["landmark_hours"] * HOUR,
        )
        # Data without any visit still has to be indexed by visit -1.
        blank = np.zeros((1, len(book["outcomes"])), np.int64)
        outcomes = feed.store.outcomes if len(feed.store.visits.start) else Outcomes(*[blank] * 5)
        self.outcomes = [np.ascontiguousarray(column[:, self.events]) for column in outcomes]
        self.concepts = np.array([book["concepts"].index(name) for name in names.concepts], int)

    def triggered(self, chunk: Chunk) -> Tensor:
        """(positions, concepts): the running label. Partway through a step, it is still that of the step before."""
        steps, at = self.feed.store.steps, chunk.positions
        known = at.step - ~at.closes_step
        holds = chunk.slots.real.ravel() & (known >= 0) & (steps.visit[known] == steps.visit[at.step])
        flags = steps.concepts[known][:, self.concepts] * (holds & (steps.visit[known] >= 0))[:, None]
        return torch.from_numpy(flags & ConceptFlag.EVER.value > 0)

    def read(self, chunk: Chunk, leave_out: np.ndarray | bool = False) -> Targets:
        feed, store, at = self.feed, self.feed.store, chunk.positions
        subject, offset, real = (
            column.ravel() for column in (chunk.slots.subject, chunk.slots.offset, chunk.slots.real)
        )
        real, settings = real & np.logical_not(leave_out), feed.settings
        time, visit = store.steps.time[at.step], store.steps.visit[at.step]

        has_next = real & (offset + 1 < feed.lengths[subject])
        if feed.by_event:
            has_next &= offset + 1 >= store.subjects.static_count[subject]  # static facts are never targets
        # Near a registry's end, only a short gap could be seen. Before that, a landmark ends every silence.
        has_next &= store.followed_until - time >= self.longest_gap
        following = feed.locate(subject, offset + has_next)
        gap = store.steps.time[following.step] - time
        members, member_offsets = ranges(following.first_event, following.size * has_next)

        labelled = real & at.closes_step & (visit >= 0)
        outcomes = Outcomes(*(column[visit] for column in self.outcomes))
        at_risk = (
            store.at_risk(at.step, self.events, time) & labelled[:, None] & (outcomes.reason != EndReason.EXCLUDED)
        )
        flags = store.steps.concepts[at.step][:, self.concepts] * labelled[:, None]
        code, value, supervised = store.events.code[members], store.events.value[members], labelled
        if settings.train.concepts.supervision == "visit_end":
            supervised = labelled & ((store.steps.visit[following.step] != visit) | ~has_next)
        competing = settings.model.hazards == "competing"
        arrays = (
            has_next,
            np.searchsorted(self.edges, gap) + (gap > 0),
            np.searchsorted(SIZE_EDGES, following.size),
            member_offsets,
            feed.tokens(code, value),
            feed.standardised(code, value) if settings.model.value_head else value[:0],
            at_risk,
            *hazard_targets(time, at_risk, outcomes, self.alerts, competing, self.edges, store.followed_until),
            labelled,
            supervised,
            (flags & ConceptFlag.OBSERVED.value > 0).astype(np.float32),
            (flags & ConceptFlag.EVER.value > 0).astype(np.float32),
        )
        return Targets(*(torch.from_numpy(np.ascontiguousarray(array)) for array in arrays))
