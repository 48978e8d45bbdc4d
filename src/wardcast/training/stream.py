"""Chunks for training and tuning, and their way through a network with the state carried from each to the next."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor

from wardcast.errors import WardcastError
from wardcast.history import HistoryState
from wardcast.model.network import Network
from wardcast.model.stack import Carried, take_lanes
from wardcast.store import Timeline
from wardcast.training.edits import draws, hide_signals
from wardcast.training.feed import Chunk, Feed
from wardcast.training.lanes import ShuffledLanes, Slots
from wardcast.training.whole_records import one_pass_each, truncated

Result = TypeVar("Result")


@torch.no_grad()
def carrying(
    network: Network, chunks: Iterable[Chunk], read: Callable[[Chunk, Sequence[Carried]], tuple[Result, list[Carried]]]
) -> Iterator[tuple[Chunk, Result]]:
    """Run a single pass, whose later chunks may have fewer lanes."""
    carried: list[Carried] = []
    for chunk in chunks:
        lanes = len(chunk.slots.real)
        result, carried = read(chunk, take_lanes(carried, slice(lanes)) or network.backbone.initial_state(lanes))
        yield chunk, result


def usable_lengths(feed: Feed) -> np.ndarray:
    """How many of each subject's positions may train or tune: all, if they are enough."""
    edits, subjects, lengths = feed.settings.sequence, feed.store.subjects, feed.lengths
    return lengths * (lengths - subjects.static_count * feed.by_event >= edits.min_length)


def usable(feed: Feed, subjects: np.ndarray, purpose: str) -> np.ndarray:
    if not len(kept := subjects[usable_lengths(feed)[subjects] > 0]):
        raise WardcastError(f"No {purpose} subject is left by sequence.min_length. Lower it.")
    return kept


def hidden(feed: Feed, timeline: Timeline, slots: Slots) -> Timeline:
    """The edit that training makes."""
    settings = feed.settings
    # A value at a position of its own would outlive its hidden code, and a masked event must have a code.
    if settings.values in ("discrete", "combined") or settings.objective == "masked":
        return timeline
    subject_id = feed.store.subjects.subject_id[slots.subject.ravel()]
    return hide_signals(timeline, settings.train.hide_signals, settings.seed, slots.epoch.ravel(), subject_id)


class TrainingFeed:
    """Endless shuffled chunks, with signals hidden at random. Its state can be saved and restored.

    Where the arm reads whole records, each of `train.lanes` is one record, and a chunk packs them into a single lane.
    A step, of `chunks_per_step` chunks, then takes no more records than there are.
    """

    def __init__(self, feed: Feed, subjects: np.ndarray) -> None:
        self.feed, self.settings, self.lengths = feed, feed.settings, usable_lengths(feed)
        self.is_whole, lanes = feed.settings.reads_whole_records, feed.settings.train.lanes
        self.chunks_per_step = feed.settings.train.accumulate
        if self.is_whole:
            lanes = min(lanes, len(subjects))
            self.chunks_per_step = min(self.chunks_per_step, len(subjects) // lanes)
        self.steps_per_epoch = (
            len(subjects) if self.is_whole else int(self.lengths[subjects].sum()) / self.settings.train.chunk_steps
        ) / (lanes * self.chunks_per_step)
        self.lanes = ShuffledLanes(
            subjects, self.lengths.clip(max=1) if self.is_whole else self.lengths, lanes, self.settings.seed
        )
        self.history = feed.initial_state(lanes)
        self.chunk_lanes = 1 if self.is_whole else lanes

    def __next__(self) -> Chunk:
        slots = self.lanes.take(1 if self.is_whole else self.settings.train.chunk_steps)
        if self.is_whole:
            subject, epoch = slots.subject.ravel(), slots.epoch.ravel()
            slots = truncated(self.feed, subject, self._cut(subject, epoch), epoch)
        chunk, self.history = self.feed.read(slots, self.history, partial(hidden, self.feed))
        return chunk

    def tuning_pass(self, subjects: np.ndarray) -> Iterator[Chunk]:
        if not self.is_whole:
            return self.feed.single_pass(subjects)
        return one_pass_each(self.feed, subjects, self._cut(subjects, np.zeros_like(subjects)))

    def _cut(self, subject: np.ndarray, epoch: np.ndarray) -> np.ndarray:
        """A forecast is learned at a random step of each record. Masked modelling reads all that it may."""
        if self.settings.objective == "masked":
            return self.lengths[subject]
        subjects = self.feed.store.subjects
        share = draws(self.settings.seed, epoch, subjects.subject_id[subject], -1)
        step = subjects.first_step[subject] + (share * subjects.step_count[subject]).astype(np.int64)
        return self.feed.length_through(subject, step)

    def state_dict(self) -> dict[str, Tensor]:
        arrays = {"tickets": self.lanes.tickets, "offsets": self.lanes.offsets}
        return {
            name: torch.tensor(array)
            for name, array in (arrays | (self.history._asdict() if self.history else {})).items()
        }

    def load_state_dict(self, state: dict[str, Tensor]) -> None:
        self.lanes.tickets, self.lanes.offsets = state["tickets"].numpy(), state["offsets"].numpy()
        if self.history is not None:
            self.history = HistoryState(*(state[name].numpy() for name in HistoryState._fields))
