"""What `label` gives: one row for each visit and concept, or for each visit and alert event."""

import logging
from collections import Counter

import numpy as np
import polars as pl

from wardcast.ahead import ahead
from wardcast.clinical.own_files import Definitions
from wardcast.errors import WardcastError
from wardcast.preparation.labeller import Labeller, Labels
from wardcast.preparation.rulebook import meanings_of, rulebook_for, warn_of_losses
from wardcast.preparation.survey import survey
from wardcast.progress import track
from wardcast.records import Dataset
from wardcast.store import NEVER, EndReason, choose_tasks

log = logging.getLogger(__name__)
STAMP = "wardcast.labels"


def label_table(
    data: Dataset, definitions: Definitions, what: str, task_set: str | None, wanted: list[str] | None
) -> pl.DataFrame:
    found, registry = survey(data, None, values=False), definitions.registry
    mapping = definitions.mapping_for(found.codes)
    meanings = meanings_of(found, registry, mapping)
    book = rulebook_for(data, found.uses, meanings, registry, mapping, records=definitions.records)
    missing = book.coverage.concepts_missing if what == "concepts" else book.coverage.alerts_missing
    names, left_out = choose_tasks(book.model_dump(), what, task_set, wanted, missing)
    if not names:
        raise WardcastError(
            f"{data.name} supports none of the {what}. `wardcast check` says why, and `wardcast map` proposes a "
            "mapping for its codes."
        )
    if left_out:
        log.info("The data cannot show %s. `wardcast check` says why.", ", ".join(left_out))
    if what == "concepts":  # which rows a patient has must not depend on the others
        book = rulebook_for(data, found.uses, meanings, registry, mapping, whole_mapping=True, records=book.records)
        names = [name for name in book.concepts if name in names or name in left_out]
    labeller, parts, counts = Labeller(book, found, data, meanings), [], Counter[str]()
    for batch in track(ahead(data.batches(text=labeller.reads_text)), "Labelling", data.batch_count):
        labels = labeller.label(batch.events, fixed_order=False)
        columns = _concepts(labels, names) if what == "concepts" else _alerts(labels, labeller, names)
        visit, name = np.indices((len(labels.chart.visit_id), len(names))).reshape(2, -1)
        keys = {
            "subject_id": labels.chart.subject_id[labels.chart.subject_of_visit[visit]],
            "visit_id": labels.chart.visit_id[visit],
            "concept" if what == "concepts" else "event": pl.Series(names).gather(name),
        }
        parts.append(pl.DataFrame(keys | columns))
        counts.update(labels.chart.counts)
    warn_of_losses(counts, found.codes, labeller.meanings, mapping)
    table = pl.concat(parts).sort("subject_id", maintain_order=True)
    if what == "concepts":  # where nobody could have it, its absence says nothing
        table = table.with_columns(pl.col("observed") & ~pl.col("concept").is_in(list(left_out)))
    return table


def _concepts(labels: Labels, names: list[str]) -> dict[str, pl.Series]:
    summary, chosen = labels.evidence.summary, [labels.evidence.concepts.index(name) for name in names]
    return {"observed": pl.Series(summary.observed[:, chosen].ravel()), "onset": _times(summary.onset[:, chosen])}


def _alerts(labels: Labels, labeller: Labeller, names: list[str]) -> dict[str, pl.Series]:
    chosen = [list(labeller.book.outcomes).index(name) for name in names]
    onset, end, reason, entry, leaves = (table[:, chosen] for table in labeller.outcomes(labels))
    is_at_risk = (entry < leaves) & (reason != EndReason.EXCLUDED)
    return {
        "at_risk_from": _times(np.where(is_at_risk, entry, NEVER)),
        "onset": _times(onset),
        "follow_up_end": _times(end),
        "end_reason": pl.Series([each.name.lower() for each in EndReason]).gather(reason.ravel()),
    }


def _times(times: np.ndarray) -> pl.Series:
    return pl.Series(times.ravel()).replace(NEVER, None).cast(pl.Datetime("us"))
