"""One pass over the records, read at the rows that are wanted."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np
import torch
from torch import Tensor

from wardcast import progress
from wardcast.cohorts.landmarks import Rows
from wardcast.model.concepts import Parts, Readout
from wardcast.model.network import Encoded
from wardcast.runs import Run
from wardcast.store import Store
from wardcast.training.feed import Chunk, Feed
from wardcast.training.stream import encode_chunks

Reading = Callable[[Encoded], dict[str, Tensor]]


def read_model(run: Run, store: Store, rows: Rows, reading: Reading, **layout: int) -> dict[str, np.ndarray]:
    """`reading` of the network after the last event at or before each row. `layout` changes only the speed."""
    settings = run.manifest.settings
    feed = Feed(store, by_event=settings["step"] == "event", history=settings["history"])
    picker = _Picker(rows)
    with torch.no_grad():
        for chunk, encoded in encode_chunks(run.network, _chunks(feed, rows, "Scoring", layout)):
            places, at = picker.find(chunk)
            readout = Readout(*(part[at] for part in encoded.readout)) if encoded.readout else None
            picker.keep(
                places, reading(Encoded(encoded.state[at], Parts(*(part[at] for part in encoded.parts)), readout))
            )
    return picker.results()


def read_panel(store: Store, rows: Rows) -> np.ndarray:
    """(rows, columns): the history statistics, exactly as the model reads them."""
    picker = _Picker(rows)
    for chunk in _chunks(Feed(store, by_event=False, history=True), rows, "Computing the panel", {}):
        places, at = picker.find(chunk)
        picker.keep(places, {"panel": chunk.inputs.history[at]})
    return picker.results()["panel"]


def _chunks(feed: Feed, rows: Rows, task: str, layout: dict[str, int]) -> Iterator[Chunk]:
    # With no rows, one subject is still read, so that the empty results have their shapes.
    subjects = np.unique(rows.subject) if len(rows.subject) else np.array([feed.lengths.argmin()])
    done, total = 0, int(feed.lengths[subjects].sum())
    chunks: Iterable[Chunk] = feed.single_pass(subjects, **layout)
    for chunk in chunks:
        yield chunk
        done += int(chunk.slots.real.sum())
        progress.report(task, done, total)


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
