"""What a patient's notes, as embeddings, say at each row."""

import logging

import numpy as np
import polars as pl

from wardcast.cohorts.landmarks import Rows
from wardcast.errors import WardcastError
from wardcast.records import Dataset
from wardcast.records.columns import as_ids, refuse_nulls
from wardcast.records.layout import read_columns
from wardcast.records.sidecars import has_sidecar, on_the_clock
from wardcast.store import HOUR, Store

log = logging.getLogger(__name__)
HOURS_SINCE_LAST = 2  # its column


def read_notes(data: Dataset | None) -> pl.DataFrame:
    """`subject_id`, `embedding`, and the `time` at which the note could be read, which is null if unknown."""
    if data is None or data.root is None or not has_sidecar(data, "note_embeddings"):
        raise WardcastError(
            "The notes probe needs a MEDS folder with sidecars/note_embeddings.parquet. "
            "`wardcast embed-notes DATA` makes it from sidecars/notes.parquet."
        )
    where = str(path := data.root / "sidecars" / "note_embeddings.parquet")
    rows = read_columns(path, ["subject_id", "embedding"], ["charttime", "storetime"])
    charted, stored = (pl.lit(on_the_clock(rows[name], where, data)) for name in ("charttime", "storetime"))
    time: pl.Expr = pl.when(stored.is_not_null()).then(pl.max_horizontal(charted, stored))
    if not rows["storetime"].count():
        log.warning("%s has no storetime. Notes are joined by charttime, and may tell of what came after it.", where)
        time = charted
    notes = rows.select(
        refuse_nulls(as_ids(rows["subject_id"], where, data.id_map), where),
        _vectors(rows["embedding"], where),
        time=time.to_physical(),
    ).join(data.splits, on="subject_id", how="semi")
    if not notes["time"].count():
        raise WardcastError(f"{where} has no timed note of the data's subjects. Check subject_id and storetime.")
    return notes


def note_features(notes: pl.DataFrame, store: Store, rows: Rows) -> np.ndarray:
    """(rows, 3 + 2 * width): notes in 24 hours and in the visit, hours since the last, the week's mean, the latest.

    Windows are (t - w, t]. Notes at one time have no order, so the latest vector is their mean.
    """
    ids, subject = np.unique(store.subjects.subject_id[rows.subject], return_inverse=True)
    notes = notes.drop_nulls("time").filter(pl.col("subject_id").is_in(pl.Series(ids).implode()))
    notes = notes.sort("subject_id", "time")
    owner, time = np.searchsorted(ids, notes["subject_id"].to_numpy()), notes["time"].to_numpy()
    moments, width = np.unique(time), notes["embedding"].dtype.size  # type: ignore[attr-defined]
    sums = np.zeros((len(notes) + 1, width))
    np.cumsum(notes["embedding"].to_numpy().reshape(-1, width), axis=0, dtype=np.float64, out=sums[1:])

    def key(subject: np.ndarray, time: np.ndarray) -> np.ndarray:
        return subject * (len(moments) + 1) + np.searchsorted(moments, time, side="right")

    def through(moment: np.ndarray) -> np.ndarray:
        """How many of the sorted notes are an earlier subject's, or the row's own at or before the moment."""
        return np.searchsorted(keys, key(subject, moment), side="right")

    def mean_after(moment: np.ndarray) -> np.ndarray:
        first = through(moment)
        return ((sums[stop] - sums[first]) / np.where(stop > first, stop - first, np.nan)[:, None]).astype(np.float32)

    keys = key(owner, time)
    stop = through(rows.time)
    has_note = stop > np.searchsorted(owner, subject)
    last = np.where(has_note, np.append(time, 0)[stop - 1], rows.time)
    start = store.visits.start[store.steps.visit[rows.step]]
    counts = [stop - through(rows.time - 24 * HOUR), stop - through(start - 1)]
    since = np.where(has_note, (rows.time - last) / HOUR, np.nan)
    simple = np.column_stack([*counts, since]).astype(np.float32)
    return np.hstack([simple, mean_after(rows.time - 168 * HOUR), mean_after(last - 1)])


def _vectors(column: pl.Series, where: str) -> pl.Series:
    try:
        lists = column.cast(pl.List(pl.Float32))
        vectors = lists.list.to_array(int(lists.list.len().max() or 1))  # type: ignore[arg-type]
        if np.isfinite(vectors.to_numpy()).all():
            return vectors
    except pl.exceptions.PolarsError:
        pass
    raise WardcastError(
        f'{where}, column "embedding": not every row has as many finite numbers. Embed the notes again.'
    )
