"""A MEDS data set, read as batches of whole subjects in bounded memory."""

import logging
from collections import Counter
from collections.abc import Collection, Generator
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from wardcast.errors import WardcastError
from wardcast.progress import track
from wardcast.records import layout
from wardcast.records.conventions import Conventions, read_conventions
from wardcast.records.ids import ID_MAP_SCHEMA, IdMap
from wardcast.records.shards import FRAME, Shard, event_table, open_shard, shards_of_subjects
from wardcast.records.splits import (
    UNASSIGNED,
    conventional_names,
    folder_splits,
    hashed_splits,
    one_split_each,
    read_splits,
)
from wardcast.records.subjects import GROUP_SCHEMA, read_groups, read_source_ids, refuse_divided_groups, with_groups
from wardcast.store import ranges

log = logging.getLogger(__name__)
BATCH_ROWS = 2_000_000


@dataclass(frozen=True)
class Batch:
    """Whole subjects in `EVENT_SCHEMA`, by default sorted by subject and time, static facts first."""

    events: pl.DataFrame
    as_written: dict[str, str]  # for each code that took on a unit or another modifier, the code without it
    _counts: Counter[str]

    @property
    def counts(self) -> dict[str, int]:
        """rows_read = rows_kept + every dropped_*. The repaired_* and duplicate rows are among those kept."""
        kept = len(self.events)
        return {**self._counts, "rows_kept": kept, "duplicate_rows": kept - self.events.hash_rows().n_unique()}


@dataclass(frozen=True, eq=False)
class Declared:
    """What a data set says about itself, beside its events."""

    metadata: dict[str, Any] = field(default_factory=dict)
    simulated: bool = False
    splits: pl.DataFrame | list[str] | None = None  # of each subject (a frame) or of each shard (a list)
    groups: pl.DataFrame = field(default_factory=GROUP_SCHEMA.to_frame)
    source_ids: pl.DataFrame = field(default_factory=ID_MAP_SCHEMA.to_frame)
    id_map: IdMap = field(default_factory=IdMap)
    files_without_events: int = 0
    root: Path | None = None


@dataclass(frozen=True, eq=False)
class Dataset:
    name: str
    root: Path | None  # the folder that holds its metadata and sidecars
    metadata: dict[str, Any]
    simulated: bool
    zoned: bool | None  # True: times had a zone and are read as UTC. None: there are no times.
    splits: pl.DataFrame = field(repr=False)
    groups: pl.DataFrame = field(repr=False)  # subject_id, group_id: the subjects of one group are one person
    source_ids: pl.DataFrame = field(repr=False)  # id, source_id: the subjects whose id is a hash of the source's
    id_map: IdMap = field(repr=False)
    counts: dict[str, int]  # of subjects and files; each batch counts its own rows
    _shards: list[Shard] = field(repr=False)
    _spans: pl.DataFrame = field(repr=False)
    _batch_rows: int = field(repr=False)
    cut_off: datetime | None = None

    @property
    def declared_end(self) -> datetime | None:
        """Until when the data says that it is complete. A bare date counts whole."""
        if (declared := self.metadata.get("data_end")) is None:
            return None
        try:
            end = datetime.fromisoformat(declared).replace(tzinfo=None)
        except (TypeError, ValueError) as error:
            raise WardcastError(
                f'{self.name}: "data_end" in dataset.json is not a date. Write it as "2024-12-31".'
            ) from error
        end += timedelta(days=1, microseconds=-1) * (len(declared) <= len("2024-12-31"))
        return min(end, self.cut_off - timedelta(microseconds=1)) if self.cut_off else end

    def before(self, cut_off: datetime) -> "Dataset":
        """The data as it stood then."""
        return replace(self, cut_off=cut_off)

    def complete_until(self, moment: Any) -> "Dataset":
        """With that end, unless it declares one. Whoever asks for a forecast at a time has given all until then."""
        if self.metadata.get("data_end") is not None or not isinstance(moment, datetime):
            return self
        return replace(self, metadata=self.metadata | {"data_end": moment.isoformat()})

    def divided(self, splits: pl.DataFrame) -> "Dataset":
        """Only these subjects, each in the `split` given here."""
        kept = splits.select("subject_id", "split").join(self.splits, on="subject_id", how="semi").sort("subject_id")
        return replace(
            self, splits=kept, _spans=self._spans.join(kept, on="subject_id", how="semi", maintain_order="left")
        )

    def lean(self, codes: pl.Categories, *, values: bool) -> "Dataset":
        """Quicker to read: its codes are categories, and it has no visit ids, nor values unless asked."""
        return replace(self, _shards=[shard.lean(pl.Categorical(codes), values) for shard in self._shards])

    @property
    def batch_count(self) -> int:
        return self.count_batches()

    def count_batches(self, splits: Collection[str] | None = None) -> int:
        return self._plan(splits)["batch"].n_unique()

    def batches(
        self, splits: Collection[str] | None = None, *, text: bool = False, ordered: bool = True
    ) -> Generator[Batch, None, None]:
        """Each subject of `splits` (by default, all) in exactly one batch. `text` adds text_value."""
        for spans in self._plan(splits).partition_by("batch"):
            yield self._read(spans, text, ordered)

    def _plan(self, splits: Collection[str] | None) -> pl.DataFrame:
        """The spans to read, with their batch. Subjects follow the order of the files, so reads are contiguous."""
        spans = self._spans
        if splits is not None:
            chosen = self.splits.filter(pl.col("split").is_in([splits] if isinstance(splits, str) else list(splits)))
            if len(chosen) < len(self.splits):
                spans = spans.join(chosen, on="subject_id", how="semi", maintain_order="left")
        batch = (pl.col("rows").cum_sum() - pl.col("rows")) // self._batch_rows
        if len(self._spans) == len(self.splits):  # one span each
            return spans.with_columns(batch=batch)
        subjects = spans.group_by("subject_id", maintain_order=True).agg(pl.sum("rows"))
        return spans.join(subjects.select("subject_id", batch=batch), on="subject_id").sort("batch", "shard")

    def _read(self, spans: pl.DataFrame, text: bool, ordered: bool) -> Batch:
        parts, counts, as_written = [], Counter[str](), dict[str, str]()
        for of_shard in spans.partition_by("shard"):
            part = self._shards[of_shard[0, "shard"]].read(of_shard, self.id_map, text=text)
            parts.append(part.events)
            counts.update(part.counts)
            as_written |= part.as_written
        events = pl.concat(parts)
        if self.cut_off is not None:
            counts["dropped_after_cut_off"] = int((events["time"] >= self.cut_off).sum())
            events = events.filter((pl.col("time") < self.cut_off).fill_null(True))
        return Batch(in_order(events) if ordered else events, as_written, counts)


def in_order(events: pl.DataFrame) -> pl.DataFrame:
    """A stable sort by subject and time, null times first. Only the runs that share both are sorted."""
    subject, ticks = events["subject_id"].to_numpy(), events["time"].to_physical().fill_null(-(2**63)).to_numpy()
    continues = subject[1:] == subject[:-1]
    if (subject[1:] >= subject[:-1]).all() and not (continues & (ticks[1:] < ticks[:-1])).any():
        return events.rechunk()
    firsts = np.flatnonzero(np.append(True, ~continues | (ticks[1:] != ticks[:-1])))
    order = np.lexsort((ticks[firsts], subject[firsts]))
    return events.rechunk()[ranges(firsts[order], np.diff(firsts, append=len(events))[order])[0]]


def open_dataset(data: Path | pl.DataFrame, *, batch_rows: int = BATCH_ROWS) -> Dataset:
    """Index a MEDS folder, its data/ folder, one parquet file or a frame. Events are read later, by `batches`."""
    if isinstance(data, pl.DataFrame):
        return index_shards(FRAME, [open_shard(data.lazy(), FRAME, Conventions())], Declared(), batch_rows)
    root, top, files = layout.locate(Path(data))
    metadata = layout.read_metadata(root)
    conventions = read_conventions(metadata, str(root / layout.ABOUT))
    tables = {file: table for file in files if (table := event_table(file)) is not None}
    id_map, splits_file = IdMap(), layout.splits_file(root)
    declared = Declared(
        metadata=metadata,
        simulated=layout.is_simulated(metadata, tables),
        splits=read_splits(splits_file, id_map) if splits_file else folder_splits(list(tables), top),
        groups=read_groups(root, id_map),
        source_ids=read_source_ids(root),
        id_map=id_map,
        files_without_events=len(files) - len(tables),
        root=root,
    )
    shards = [open_shard(table, str(file), conventions) for file, table in tables.items()]
    dataset = index_shards(str(data), shards, declared, batch_rows)
    # The splits file also knows the subjects outside the part that was opened.
    listed = declared.splits if isinstance(declared.splits, pl.DataFrame) else dataset.splits
    refuse_divided_groups(listed, declared.groups, dataset.name)
    return dataset


def index_shards(name: str, shards: list[Shard], declared: Declared, batch_rows: int = BATCH_ROWS) -> Dataset:
    numbered = track(enumerate(shards), "Indexing shards", len(shards))
    parts = [shard.spans(declared.id_map).with_columns(shard=pl.lit(number, pl.Int64)) for number, shard in numbered]
    if not any(len(part) for part in parts):
        raise WardcastError(f"{name} holds no events. Give MEDS data with rows of subject_id, time and code.")
    spans = pl.concat(parts, rechunk=True)

    clocks = {zoned: shard.name for shard in shards if (zoned := shard.zoned()) is not None}
    if len(clocks) > 1:
        raise WardcastError(
            f"{clocks[True]} has times with a zone and {clocks[False]} has times without, so they cannot be put "
            "on one clock. Give all times a zone, or none."
        )

    subjects = shards_of_subjects(spans)
    groups = with_groups(subjects.select("subject_id"), declared.groups)
    if declared.splits is None:
        of_groups = hashed_splits(groups["group_id"]).rename({"subject_id": "group_id"})
        listed = groups.join(of_groups, on="group_id").drop("group_id")
    elif isinstance(declared.splits, list):
        of_spans = pl.Series(declared.splits).gather(spans["shard"])
        listed = one_split_each(spans.select("subject_id", split=of_spans), name)
    else:
        listed = declared.splits
    for given, read_as in conventional_names(listed["split"].unique().to_list()).items():
        log.info('The split "%s" is read as "%s".', given, read_as)
        listed = listed.with_columns(pl.col("split").replace(given, read_as))
    splits = subjects.join(listed, on="subject_id", how="left", maintain_order="left")
    splits = splits.select("subject_id", pl.col("split").fill_null(UNASSIGNED))
    counts = {
        "subjects": len(subjects),
        "subjects_unassigned": int((splits["split"] == UNASSIGNED).sum()),
        "subjects_regrouped": int((subjects["shards"] > 1).sum()),
        "shards": len(shards),
        "files_without_events": declared.files_without_events,
    }
    source_ids = pl.concat([declared.source_ids, declared.id_map.table()]).unique("id", keep="first")
    return Dataset(
        name=name,
        root=declared.root,
        metadata=declared.metadata,
        simulated=declared.simulated,
        zoned=next(iter(clocks), None),
        splits=splits,
        groups=groups,
        source_ids=source_ids.filter(pl.col("id").is_in(subjects["subject_id"].implode())).sort("id"),
        id_map=declared.id_map,
        counts=counts,
        _shards=shards,
        _spans=spans,
        _batch_rows=batch_rows,
    )
