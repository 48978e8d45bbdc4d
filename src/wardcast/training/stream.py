"""Chunks through a network, with the state carried from each to the next."""

from collections.abc import Iterable, Iterator

import numpy as np
import torch
from torch import Tensor

from wardcast.history import HistoryState
from wardcast.model.backbone import BlockState
from wardcast.model.network import Encoded, Network
from wardcast.store import Timeline
from wardcast.training.edits import hide_signals
from wardcast.training.feed import Chunk, Feed
from wardcast.training.lanes import ShuffledLanes, Slots
from wardcast.training.settings import Settings


@torch.no_grad()
def encode_chunks(network: Network, chunks: Iterable[Chunk]) -> Iterator[tuple[Chunk, Encoded]]:
    """Run a single pass, whose later chunks may have fewer lanes."""
    carried: list[BlockState] = []
    for chunk in chunks:
        lanes = len(chunk.slots.real)
        carried = [BlockState(*(part[:lanes] for part in block)) for block in carried]
        encoded, carried = network(chunk.inputs, carried or network.backbone.initial_state(lanes))
        yield chunk, encoded


class TrainingFeed:
    """Endless shuffled chunks, with signals hidden at random. Its state can be saved and restored."""

    def __init__(self, feed: Feed, subjects: np.ndarray, settings: Settings) -> None:
        self.feed, self.settings = feed, settings
        self.lanes = ShuffledLanes(subjects, feed.lengths, settings.train.lanes, settings.seed)
        self.history = feed.initial_state(settings.train.lanes)

    def __next__(self) -> Chunk:
        chunk, self.history = self.feed.read(self.lanes.take(self.settings.train.chunk_steps), self.history, self._hide)
        return chunk

    def _hide(self, timeline: Timeline, slots: Slots) -> Timeline:
        subject_id = self.feed.store.subjects.subject_id[slots.subject.ravel()]
        return hide_signals(
            timeline, self.settings.train.hide_signals, self.settings.seed, slots.epoch.ravel(), subject_id
        )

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
