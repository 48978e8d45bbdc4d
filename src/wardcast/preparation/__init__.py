"""MEDS to store, one batch of subjects at a time."""

import logging
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np

from wardcast.errors import WardcastError
from wardcast.preparation.codebook import Codebook, adapt_codebook, fit_codebook
from wardcast.preparation.encode import Encoder
from wardcast.preparation.survey import survey
from wardcast.progress import track
from wardcast.records import Dataset
from wardcast.store import StoreWriter

log = logging.getLogger(__name__)


def write_store(
    data: Dataset,
    folder: Path,
    codebook: dict[str, Any] | None = None,
    split: str | None = None,
    *,
    own_visits: bool = False,
) -> None:
    """Fill `folder` with the data, or one split of it. Without a run's `codebook`, fit one on the training split."""
    splits = sorted(data.splits["split"].unique())
    if codebook is None and "train" not in splits:
        raise WardcastError(
            f"{data.name} has no training split, only {', '.join(splits)}. "
            "List some subjects as `train` in metadata/subject_splits.parquet."
        )
    chosen = [split] if split is not None and split in splits else None
    found = survey(data, None, values=codebook is None)
    book = (
        fit_codebook(found) if codebook is None else adapt_codebook(Codebook(**codebook), found, own_visits=own_visits)
    )
    if codebook is not None and book.visits.model_dump() != codebook["visits"]:
        log.info(
            "%s charts visits otherwise than the training data, and is read by its own rule (%s).",
            data.name,
            book.visits,
        )
    encoder, writer, counts = Encoder(book, found, data, splits), StoreWriter(folder), Counter[str]()
    with_visits = 0
    for batch in track(data.batches(chosen), "Preparing", data.count_batches(chosen)):
        tables, tally = encoder.encode(batch.events, writer.rows)
        writer.append(**tables)
        with_visits += len(np.unique(tables["visits"].subject))
        counts.update(batch.counts)
        counts.update(tally)
    del counts["rows_kept"]
    if not counts["events"]:
        raise WardcastError(f"{data.name} has no timed events besides births and labels. Check its `time` column.")
    writer.append(codes=encoder.codes)
    writer.finish(book.model_dump(mode="json"), splits, {name: n for name, n in counts.items() if n}, data.simulated)
    if (without := writer.rows["subjects"] - with_visits) > with_visits / 10:
        opener = "a visit id" if book.visits.ids else "an admission" if book.visits.admissions else "an event"
        log.warning("%d subjects have no visit, and so no labels or alerts: a visit begins with %s.", without, opener)
    if undated := counts["dropped_happening_without_time"]:
        log.warning("%d rows were dropped: they have no time, and may tell of what came later.", undated)
    if worded := counts["repaired_value_not_a_number"]:
        log.warning("%d results, such as 120/80 or words, are not one number; their events have no value.", worded)
    if codebook is None and book.mapping.caveat:
        log.warning(book.mapping.caveat)
    if not (encoder.meanings.signal >= 0).any():
        log.warning("No code in %s is a known vital sign or lab result, so no concept can be labelled.", data.name)
    if counts["values_in_unknown_units"]:
        codes = [code for code, unknown in zip(found.codes, encoder.meanings.unknown_unit, strict=True) if unknown]
        log.warning("No rule reads these codes, whose units cannot be converted: %s", ", ".join(codes[:10]))
    if codebook is not None and counts["events_with_unknown_tokens"] > counts["events"] / 5:
        share = counts["events_with_unknown_tokens"] / counts["events"]
        log.warning("%.0f%% of the events in %s have codes that the run has not learned.", 100 * share, data.name)
