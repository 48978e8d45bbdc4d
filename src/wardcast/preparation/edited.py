"""Stores of edited records. An edit acts on events, before anything is derived from them."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import polars as pl

from wardcast.preparation.codebook import Codebook
from wardcast.preparation.encode import Encoder
from wardcast.preparation.survey import survey
from wardcast.records import Dataset
from wardcast.records.dataset import in_order
from wardcast.store import Store, StoreWriter, open_store


class Editor:
    """Copies some `subjects` of the `store` that was made from `data`.

    What codes mean, how visits are told and when the data ends are settled by the unedited data.
    """

    def __init__(self, data: Dataset, store: Store, subjects: np.ndarray) -> None:
        self.store, self.book = store, Codebook(**store.codebook)
        self.encoder = Encoder(self.book, survey(data, None, values=False), data, store.splits)
        ids = pl.Series(store.subjects.subject_id[subjects]).implode()
        self.data = data.divided(data.splits.filter(pl.col("subject_id").is_in(ids)))

    def write(self, folder: Path, edit: Callable[[pl.DataFrame], pl.DataFrame]) -> Store:
        """`edit` is given whole subjects. It may drop, move or change events, but bring no new code."""
        encoder, store, writer = self.encoder, self.store, StoreWriter(folder)
        for batch in self.data.batches(text=encoder.labeller.reads_text):
            writer.append(**encoder.encode(in_order(edit(batch.events)), writer.rows)[0])
        writer.append(codes=encoder.codes)
        writer.finish(store.codebook, encoder.names, store.splits, {}, store.simulated, store.source)
        return open_store(folder)
