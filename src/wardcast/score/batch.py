"""One pass over the records, read at the rows that are wanted."""

from collections.abc import Callable, Iterator

import numpy as np
import torch
from torch import Tensor

from wardcast import progress
from wardcast.cohorts.landmarks import Rows
from wardcast.model.concepts import Intervention
from wardcast.model.network import Encoded
from wardcast.model.settings import restored
from wardcast.runs import Run
from wardcast.store import Store
from wardcast.training.feed import Chunk, Feed
from wardcast.training.settings import Settings
from wardcast.training.stream import carrying
from wardcast.training.whole_records import one_pass_each

Reading = Callable[[Encoded], dict[str, Tensor]]


def feed_of(run: Run, store: Store) -> Feed:
    return Feed(store, restored(Settings, run.manifest.settings), run.network.names.tokens)


def read_model(
    run: Run, store: Store, rows: Rows, reading: Callable[..., dict[str, Tensor]],
    intervention: Intervention | None = None, *, feed: Feed | None = None, with_steps: bool = False, **layout: int,
) -> dict[str, np.ndarray]:  # fmt: skip
    """`reading` of the network after the last event at or before each row. `layout` changes only the speed.

    A masked model's state is the mean over the record, as no position of it stands for the whole.
    `with_steps`, the reading is also given the `feed`'s own step for each position, and sees each such step once.
    """
    feed, network = feed or feed_of(run, store), run.network
    rows = rows._replace(step=feed.own_steps(rows.step))
    picker, chunks = _Picker(rows), _chunks(feed, rows, "Scoring", layout)
    with torch.no_grad():
        for chunk, encoded in carrying(
            network, chunks, lambda chunk, state: network(chunk.inputs, state, intervention)
        ):
            if network.arm.objective == "masked":
                record = chunk.inputs.starts.flatten().cumsum(0) - 1
                totals = encoded.state.new_zeros(int(record[-1]) + 1, encoded.state.shape[1]).index_add(
                    0, record, encoded.state
                )
                encoded = encoded._replace(state=(totals / record.bincount()[:, None])[record])
            places, at = picker.find(chunk)
            picker.keep(places, reading(encoded.take(at), *[picker.steps[places]] * with_steps))
    return picker.results()


def read_panel(store: Store, rows: Rows) -> np.ndarray:
    """(rows, columns): the history statistics, exactly as the model reads them."""
    picker = _Picker(rows)
    for chunk in _chunks(Feed(store, Settings()), rows, "Computing the panel", {}):
        places, at = picker.find(chunk)
        picker.keep(places, {"panel": chunk.inputs.history[at]})
    return picker.results()["panel"]


def _chunks(feed: Feed, rows: Rows, task: str, layout: dict[str, int]) -> Iterator[Chunk]:
    # With no rows, one subject is still read, so that the empty results have their shapes.
    subjects = np.unique(rows.subject) if len(rows.subject) else np.array([feed.lengths.argmin()])
    lengths, chunks = feed.lengths[subjects], feed.single_pass(subjects, **layout)
    if feed.settings.reads_whole_records:
        steps, firsts = np.unique(rows.step, return_index=True)
        subjects = rows.subject[firsts] if len(steps) else subjects
        cuts = feed.length_through(subjects, steps) if len(steps) else lengths
        lengths, chunks = np.ones_like(subjects), one_pass_each(feed, subjects, cuts)
    done = 0
    for chunk in chunks:
        yield chunk
        done += int(chunk.slots.real.sum())
        progress.report(task, done, int(lengths.sum()))


class _Picker:
    """Collects values at the rows' steps, so that memory follows the rows and not the events."""

    def __init__(self, rows: Rows) -> None:
        self.steps, self.place_of_row = np.unique(rows.step, return_inverse=True)
        self.values: dict[str, np.ndarray] = {}

    def find(self, chunk: Chunk) -> tuple[np.ndarray, Tensor]:
        """The wanted steps that end in this chunk, and their positions in it."""
        step = chunk.positions.step
        place = np.searchsorted(self.steps, step)
        wanted = np.searchsorted(self.steps, step, side="right") > place
        at = np.flatnonzero(wanted & chunk.positions.closes_step & chunk.slots.real.ravel())
        return place[at], torch.from_numpy(at)

    def keep(self, places: np.ndarray, values: dict[str, Tensor]) -> None:
        for name, tensor in values.items():
            if name not in self.values:
                self.values[name] = np.empty((len(self.steps), *tensor.shape[1:]), tensor.numpy().dtype)
            self.values[name][places] = tensor.numpy()

    def results(self) -> dict[str, np.ndarray]:
        return {name: values[self.place_of_row] for name, values in self.values.items()}
