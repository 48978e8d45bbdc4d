"""A MEDS data set, read as batches of whole subjects in bounded memory."""

from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import polars as pl

from wardcast.errors import WardcastError
from wardcast.progress import track
from wardcast.records import layout
from wardcast.records.columns import TEXT, as_ids, as_times, conform_events, find_columns, is_zoned, refuse_nulls
from wardcast.records.splits import UNASSIGNED, folder_splits, hashed_splits, one_split_each, read_splits

BATCH_ROWS = 2_000_000


@dataclass(frozen=True)
class Batch:
    """Whole subjects in `EVENT_SCHEMA`, sorted by subject and time, static facts first.

    In `counts`, rows_read = rows_kept + every dropped_*. The repaired_* and duplicate rows are among those kept.
    """

    events: pl.DataFrame
    counts: dict[str, int]


@dataclass(frozen=True)
class Shard:
    name: str
    rows: pl.LazyFrame  # under our column names, not yet cast

    def spans(self) -> pl.DataFrame:
        """Per subject: how many rows it has here, and the numbers of the first and last."""
        row = pl.col("row").cast(pl.Int64)
        with layout.reading(self.name):
            by_subject = self.rows.select("subject_id").with_row_index("row").group_by("subject_id")
            spans = by_subject.agg(rows=pl.len().cast(pl.Int64), first=row.min(), last=row.max()).collect()
        return spans.with_columns(refuse_nulls(as_ids(spans["subject_id"], self.name), self.name))

    def zoned(self) -> bool | None:
        """Whether times carry a zone; None if there are no times."""
        with layout.reading(self.name):
            times = self.rows.select("time").drop_nulls()
            if times.collect_schema()["time"] in TEXT:
                times = times.filter(pl.col("time").cast(pl.String).str.strip_chars() != "")
            first = times.head(1).collect()["time"]
        return is_zoned(as_times(first, self.name)) if len(first) else None

    def read(self, spans: pl.DataFrame) -> tuple[pl.DataFrame, Counter[str]]:
        first, last, wanted = spans.select(pl.min("first"), pl.max("last"), pl.sum("rows")).row(0)
        rows = self.rows.slice(first, last - first + 1)
        if wanted <= last - first:
            ids = pl.col("subject_id")
            if rows.collect_schema()["subject_id"] in TEXT:
                ids = ids.cast(pl.String).str.strip_chars()
            rows = rows.filter(ids.cast(pl.Int64).is_in(spans["subject_id"].implode()))
        with layout.reading(self.name):
            found = rows.collect(engine="streaming")
        if len(found) != wanted:
            raise WardcastError(f"{self.name} changed while it was being read. Run again once it is complete.")
        return conform_events(found, self.name)


@dataclass(frozen=True, eq=False)
class Dataset:
    name: str
    metadata: dict[str, Any]
    simulated: bool
    zoned: bool | None  # True: times had a zone and are read as UTC. None: there are no times.
    splits: pl.DataFrame = field(repr=False)
    counts: dict[str, int]  # of subjects and files; each batch counts its own rows
    _shards: list[Shard] = field(repr=False)
    _spans: pl.DataFrame = field(repr=False)
    _batch_rows: int = field(repr=False)

    @property
    def batch_count(self) -> int:
        return self.count_batches()

    def count_batches(self, splits: Collection[str] | None = None) -> int:
        return self._plan(splits)["batch"].n_unique()

    def batches(self, splits: Collection[str] | None = None) -> Iterator[Batch]:
        """Each subject of `splits` (by default, of the whole data set) in exactly one batch."""
        for spans in self._plan(splits).partition_by("batch"):
            yield self._read(spans)

    def _plan(self, splits: Collection[str] | None) -> pl.DataFrame:
        """The spans to read, with their batch. Subjects follow the order of the files, so reads are contiguous."""
        spans = self._spans
        if splits is not None:
            chosen = self.splits.filter(pl.col("split").is_in([splits] if isinstance(splits, str) else list(splits)))
            spans = spans.join(chosen, on="subject_id", how="semi", maintain_order="left")
        subjects = spans.group_by("subject_id", maintain_order=True).agg(pl.sum("rows"))
        batches = subjects.select("subject_id", batch=(pl.col("rows").cum_sum() - pl.col("rows")) // self._batch_rows)
        return spans.join(batches, on="subject_id").sort("batch", "shard")

    def _read(self, spans: pl.DataFrame) -> Batch:
        parts, counts = [], Counter[str]()
        for of_shard in spans.partition_by("shard"):
            part, part_counts = self._shards[of_shard[0, "shard"]].read(of_shard)
            parts.append(part)
            counts.update(part_counts)
        events = in_order(pl.concat(parts))
        counts.update(rows_kept=len(events), duplicate_rows=len(events) - events.hash_rows().n_unique())
        return Batch(events, dict(counts))


def in_order(events: pl.DataFrame) -> pl.DataFrame:
    """A stable sort by subject and time, null times first, that does no more work than the rows need."""
    subject, time = pl.col("subject_id"), pl.col("time").to_physical().fill_null(-(2**63))
    if not events["subject_id"].is_sorted():
        events = events.sort("subject_id", maintain_order=True)
    if events.select(((subject == subject.shift()) & (time < time.shift())).any()).item():
        events = events.sort("subject_id", "time", maintain_order=True)
    return events.rechunk()


def open_shard(table: pl.LazyFrame, name: str) -> Shard:
    schema = table.collect_schema()
    if any(isinstance(schema.get(nested), pl.List) for nested in ("events", "measurements")):
        raise WardcastError(f"{name} has the nested layout of MEDS before 0.3. Convert it to one row per event.")
    columns = find_columns(schema.names(), name, ["subject_id", "time", "code"], ["numeric_value", "visit_id"])
    return Shard(name, table.select(columns))


def open_dataset(data: Path | pl.DataFrame, *, batch_rows: int = BATCH_ROWS) -> Dataset:
    """Index a MEDS folder, its data/ folder, one parquet file or a frame. Events are read later, by `batches`."""
    if isinstance(data, pl.DataFrame):
        return index_shards("the events frame", [open_shard(data.lazy(), "the events frame")], batch_rows)
    root, top, files = layout.locate(Path(data))
    metadata = layout.read_metadata(root)
    shards, simulated = {}, metadata.get("simulated") is True
    for file in files:
        with layout.reading(file):
            table = layout.scan(file)
            names = table.collect_schema().names()
            is_labels = "prediction_time" in names and "code" not in names
            if not is_labels and table.select(pl.len()).collect().item():
                shards[file] = open_shard(table, str(file))
                simulated |= layout.SIMULATED_KEY in pl.read_parquet_metadata(file)
    splits_file = layout.splits_file(root)
    declared = read_splits(splits_file) if splits_file else folder_splits(list(shards), top)
    return index_shards(
        str(data), list(shards.values()), batch_rows, declared, metadata, simulated, len(files) - len(shards)
    )


def index_shards(
    name: str,
    shards: list[Shard],
    batch_rows: int,
    declared: pl.DataFrame | list[str] | None = None,
    metadata: dict[str, Any] | None = None,
    simulated: bool = False,
    files_skipped: int = 0,
) -> Dataset:
    """`declared` gives the split of each subject (a frame) or of each shard (a list)."""
    numbered = track(enumerate(shards), "Indexing shards", len(shards))
    parts = [shard.spans().with_columns(shard=pl.lit(number, pl.Int64)) for number, shard in numbered]
    if not any(len(part) for part in parts):
        raise WardcastError(f"{name} holds no events. Give MEDS data with rows of subject_id, time and code.")
    spans = pl.concat(parts).sort("shard", "first")

    clocks = {zoned: shard.name for shard in shards if (zoned := shard.zoned()) is not None}
    if len(clocks) > 1:
        raise WardcastError(
            f"{clocks[True]} has times with a zone and {clocks[False]} has times without, so they cannot be put "
            "on one clock. Give all times a zone, or none."
        )

    subjects = spans.group_by("subject_id").agg(shards=pl.col("shard").n_unique()).sort("subject_id")
    if declared is None:
        declared = hashed_splits(subjects["subject_id"])
    elif isinstance(declared, list):
        declared = one_split_each(spans.select("subject_id", split=pl.Series(declared).gather(spans["shard"])), name)
    splits = subjects.join(declared, on="subject_id", how="left", maintain_order="left")
    splits = splits.select("subject_id", pl.col("split").fill_null(UNASSIGNED))
    counts = {
        "subjects": len(subjects),
        "subjects_unassigned": int((splits["split"] == UNASSIGNED).sum()),
        "subjects_regrouped": int((subjects["shards"] > 1).sum()),
        "shards": len(shards),
        "files_without_events": files_skipped,
    }
    return Dataset(name, metadata or {}, simulated, next(iter(clocks), None), splits, counts, shards, spans, batch_rows)
