"""Which position of which subject sits in each slot of a chunk."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from wardcast.store import ranges


class Slots(NamedTuple):
    """Each array is (lanes, steps)."""

    subject: np.ndarray  # row of the store's subjects
    offset: np.ndarray  # position within the subject's record
    epoch: np.ndarray
    real: np.ndarray  # whether its output counts: not where a pass has run out, nor inside a record that is read whole
    starts: np.ndarray | None = None  # where each record begins, if that need not be at offset 0


class ShuffledLanes:
    """Training order. A lane takes the next subject from one queue the moment its own ends, so it has no padding.

    The queue is one seeded shuffle after another. `tickets` and `offsets` are the whole state.
    """

    def __init__(self, subjects: np.ndarray, lengths: np.ndarray, lanes: int, seed: int) -> None:
        self.subjects, self.lengths, self.seed = subjects, lengths, seed
        self.tickets = np.arange(lanes)  # each lane's place in the queue
        self.offsets = np.zeros(lanes, np.int64)
        self._orders: dict[int, np.ndarray] = {}

    def _subject(self, ticket: int) -> int:
        epoch, place = divmod(ticket, len(self.subjects))
        if epoch not in self._orders:
            self._orders = {kept: order for kept, order in self._orders.items() if abs(kept - epoch) == 1}
            self._orders[epoch] = np.random.default_rng([self.seed, epoch]).permutation(self.subjects)
        return self._orders[epoch][place]

    def take(self, steps: int) -> Slots:
        runs, issued = [], int(self.tickets.max())
        for lane, (ticket, offset) in enumerate(zip(self.tickets.tolist(), self.offsets.tolist(), strict=True)):
            room = steps
            while room:
                subject = self._subject(ticket)
                if size := min(room, self.lengths[subject] - offset):
                    runs.append((subject, offset, size, ticket // len(self.subjects)))
                    room, offset = room - size, offset + size
                else:
                    issued += 1
                    ticket, offset = issued, 0
            self.tickets[lane], self.offsets[lane] = ticket, offset
        subjects, first, sizes, epochs = np.array(runs).T
        columns = (np.repeat(subjects, sizes), ranges(first, sizes)[0], np.repeat(epochs, sizes))
        subject_of, offset_of, epoch_of = (column.reshape(-1, steps) for column in columns)
        return Slots(subject_of, offset_of, epoch_of, np.ones(subject_of.shape, bool))


def single_pass(subjects: np.ndarray, lengths: np.ndarray, lanes: int, steps: int) -> Iterator[Slots]:
    """Every position of every subject once. Lanes that have finished are dropped from the end."""
    if not len(subjects):
        return
    ends = np.cumsum(lengths[subjects])
    begins = ends - lengths[subjects]
    cuts = np.unique(np.append(ends[np.searchsorted(ends, ends[-1] * np.arange(1, lanes + 1) // lanes)], 0))
    order = np.argsort(-np.diff(cuts), kind="stable")
    first, stop = cuts[:-1][order], cuts[1:][order]
    for done in range(0, stop[0] - first[0], steps):
        alive = first + done < stop
        place = first[alive, None] + np.arange(done, min(done + steps, stop[0] - first[0]))
        real = place < stop[alive, None]
        place = np.where(real, place, first[alive, None])
        index = np.searchsorted(ends, place, side="right")
        yield Slots(subjects[index], place - begins[index], np.zeros_like(place), real)
