"""MEDS to store, one batch of subjects at a time."""

import logging
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np

from wardcast.clinical.own_files import Definitions
from wardcast.errors import WardcastError
from wardcast.preparation.codebook import Codebook, adapt_codebook, fit_codebook
from wardcast.preparation.encode import Encoder
from wardcast.preparation.rulebook import warn_of_losses
from wardcast.preparation.survey import survey
from wardcast.preparation.timescale import undeclared_end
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
    definitions: Definitions | None = None,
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
    if codebook is None:
        book = fit_codebook(found, data, definitions or Definitions())
    else:
        book = adapt_codebook(Codebook(**codebook), found, data, definitions, own_visits=own_visits)
    if codebook is None and book.is_registry:
        log.info("%s is read as a registry: people are followed until death, emigration or the data's end.", data.name)
    if book.registry_end is not None and data.declared_end is None:
        log.warning(undeclared_end(book.registry_end))
    if codebook is not None and not book.is_registry and book.visits.model_dump() != codebook["visits"]:
        log.info(
            "%s charts visits otherwise than the training data, and is read by its own rule (%s).",
            data.name,
            book.visits,
        )
    encoder, writer, counts = Encoder(book, found, data, splits), StoreWriter(folder), Counter[str]()
    with_visits = 0
    for batch in track(data.batches(chosen, text=encoder.labeller.reads_text), "Preparing", data.count_batches(chosen)):
        counts.update(batch.counts)
        if batch.events.is_empty():
            continue
        tables, tally = encoder.encode(batch.events, writer.rows)
        writer.append(**tables)
        with_visits += len(np.unique(tables["visits"].subject))
        counts.update(tally)
    del counts["rows_kept"]
    if not counts["events"]:
        raise WardcastError(f"{data.name} has no timed events besides births and labels. Check its `time` column.")
    writer.append(codes=encoder.codes)
    writer.finish(
        book.model_dump(mode="json"),
        encoder.names,
        splits,
        {name: n for name, n in counts.items() if n},
        data.simulated,
        str(data.metadata.get("dataset_name") or "unnamed data"),
    )
    if (without := writer.rows["subjects"] - with_visits) > with_visits / 10:
        opener = "a visit id" if book.visits.ids else "an admission" if book.visits.admissions else "an event"
        log.warning("%d subjects have no visit, and so no labels or alerts: a visit begins with %s.", without, opener)
    warn_of_losses(counts, list(encoder.names), encoder.meanings, book.mapping if codebook is None else None)
    if worded := counts["repaired_value_not_a_number"]:
        log.warning("%d results, such as 120/80 or words, are not one number; their events have no value.", worded)
    if not (encoder.meanings.signal >= 0).any() and not book.is_registry:
        log.warning("No code in %s is a known vital sign or lab result. `wardcast map` proposes some.", data.name)
    if codebook is not None and "sepsis3" in book.concepts and not encoder.labeller.roles.knows_infections:
        log.warning("%s has no cultures or no antibiotic orders, so nobody in it is labelled with sepsis3.", data.name)
    if codebook is not None and counts["events_with_unknown_tokens"] > counts["events"] / 5:
        share = counts["events_with_unknown_tokens"] / counts["events"]
        log.warning("%.0f%% of the events in %s have codes that the run has not learned.", 100 * share, data.name)
