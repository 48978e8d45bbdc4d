"""Examples as batches of whole records, each cut at its prediction time."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from wardcast.cohorts.landmarks import Rows
from wardcast.finetuning.examples import clocks
from wardcast.finetuning.settings import TaskSettings
from wardcast.model.embedding import Inputs
from wardcast.training.feed import Feed
from wardcast.training.stream import hidden
from wardcast.training.whole_records import one_pass_each, truncated


class Batch(NamedTuple):
    inputs: Inputs
    clocks: Tensor
    rows: np.ndarray


class Reader:
    def __init__(self, feed: Feed, settings: TaskSettings, rows: Rows) -> None:
        rows = rows._replace(step=feed.own_steps(rows.step))
        self.feed, self.subject, self.length = feed, rows.subject, feed.length_through(rows.subject, rows.step)
        self.most = settings.model.max_context if settings.reads_whole_records else settings.finetune.context
        age, silence = clocks(feed.store, rows).T
        scaled = [np.nan_to_num((age - 60) / 20) * settings.inputs.age, np.log1p(silence) / 4 * settings.inputs.gaps]
        self.clocks = torch.from_numpy(np.stack(scaled, axis=1))

    def for_training(self, rows: np.ndarray, epoch: np.ndarray) -> Batch:
        slots = truncated(self.feed, self.subject[rows], self.length[rows], epoch, self.most)
        chunk, _ = self.feed.read(slots, self.feed.initial_state(1), partial(hidden, self.feed))
        return Batch(chunk.inputs, self.clocks[rows], rows)

    def one_pass(self, rows: np.ndarray) -> Iterator[Batch]:
        done = 0
        for chunk in one_pass_each(self.feed, self.subject[rows], self.length[rows], self.most):
            some = rows[done : (done := done + int(chunk.slots.real.sum()))]
            yield Batch(chunk.inputs, self.clocks[some], some)

    @torch.no_grad()
    def read(self, rows: np.ndarray, reading: Callable[[Batch], Tensor]) -> np.ndarray:
        return torch.cat([reading(batch) for batch in self.one_pass(rows)]).numpy()


class ShuffledBatches:
    """Endless batches of `rows`. Each epoch shuffles them, or draws them with replacement by `chances`."""

    chunk_lanes = 1

    def __init__(self, reader: Reader, rows: np.ndarray, size: int, chances: np.ndarray | None, seed: int) -> None:
        self.reader, self.rows, self.size, self.seed = reader, rows, size, seed
        self.chances = None if chances is None else chances / chances.sum()
        self.settings, self.chunks_per_step = reader.feed.settings, reader.feed.settings.train.accumulate
        self.taken, self._order = 0, (-1, rows)

    def __next__(self) -> Batch:
        epoch, place = np.divmod(np.arange(self.taken, self.taken + self.size), len(self.rows))
        self.taken += self.size
        rows = np.concatenate([self._shuffled(each)[place[epoch == each]] for each in np.unique(epoch).tolist()])
        return self.reader.for_training(rows, epoch)

    def _shuffled(self, epoch: int) -> np.ndarray:
        if self._order[0] != epoch:
            random = np.random.default_rng([self.seed, epoch])
            self._order = epoch, random.choice(self.rows, len(self.rows), self.chances is not None, self.chances)
        return self._order[1]

    def state_dict(self) -> dict[str, Tensor]:
        return {"taken": torch.tensor(self.taken)}

    def load_state_dict(self, state: dict[str, Tensor]) -> None:
        self.taken = int(state["taken"])
