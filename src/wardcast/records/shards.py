"""One table of events: where its subjects lie, and their rows."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import polars as pl

from wardcast.errors import WardcastError
from wardcast.records import layout
from wardcast.records.columns import (
    IDS_AS_TEXT,
    TEXT,
    Conformed,
    as_ids,
    as_times,
    conform_events,
    find_columns,
    is_zoned,
    refuse_nulls,
)
from wardcast.records.conventions import Conventions
from wardcast.records.ids import IdMap

NEEDED, OPTIONAL = ("subject_id", "time", "code"), ("numeric_value", "visit_id")
FRAME = "the events frame"
IDS_AT_ONCE = 500_000  # polars 2.2's streaming rle panics on a frame in several chunks
EXTENT = (pl.sum("rows"), pl.min("first"), pl.max("last"))


@dataclass(frozen=True)
class Shard:
    name: str
    rows: pl.LazyFrame  # under our column names, not yet cast
    conventions: Conventions
    numbering: pl.Categorical | None = None  # the type of its codes, if they are not to be text

    def lean(self, numbering: pl.Categorical, values: bool) -> "Shard":
        unread = {name: None for name in OPTIONAL if not (values and name == "numeric_value")}
        rows = self.rows.with_columns(**unread)
        if rows.collect_schema()["code"] == pl.String:  # then the file's own dictionary is read, and no text is
            rows = rows.with_columns(pl.col("code").cast(numbering))
        return replace(self, rows=rows, numbering=numbering)

    def spans(self, id_map: IdMap) -> pl.DataFrame:
        """Per subject and `spelling` of its id: how many rows it has here, and the numbers of the first and last.

        They come in the order of the file.
        """
        rows, end, parts = pl.col("len").cast(pl.Int64), pl.col("len").cast(pl.Int64).cum_sum(), []
        with layout.reading(self.name):
            for start in range(0, self.rows.select(pl.len()).collect().item() or 1, IDS_AT_ONCE):
                ids = self.rows.select("subject_id").slice(start, IDS_AT_ONCE).collect().to_series()
                runs = ids.rechunk().to_frame().lazy().select(pl.first().rle()).unnest("subject_id")
                runs = runs.select(subject_id="value", rows=rows, first=start + end - rows, last=start + end - 1)
                parts.append(runs.group_by("subject_id").agg(EXTENT).collect(engine="in-memory"))
        found = pl.concat(parts).group_by("subject_id").agg(EXTENT) if len(parts) > 1 else parts[0]
        found = found.sort("first")
        written = found["subject_id"]
        spelling = written.cast(pl.String) if written.dtype in IDS_AS_TEXT else pl.lit(None, pl.String)
        return found.with_columns(refuse_nulls(as_ids(written, self.name, id_map), self.name), spelling=spelling)

    def zoned(self) -> bool | None:
        """Whether times carry a zone; None if there are no times."""
        with layout.reading(self.name):
            for rows in (self.rows.head(100), self.rows):
                times = rows.select("time").drop_nulls()
                if times.collect_schema()["time"] in TEXT:
                    times = times.filter(pl.col("time").cast(pl.String).str.strip_chars() != "")
                if len(first := times.head(1).collect()["time"]):
                    break
        return (self.conventions.utc or is_zoned(as_times(first, self.name))) if len(first) else None

    def read(self, spans: pl.DataFrame, id_map: IdMap, *, text: bool = False) -> Conformed:
        first, last, wanted = spans.select(pl.min("first"), pl.max("last"), pl.sum("rows")).row(0)
        rows = self.rows.slice(first, last - first + 1)
        rows = rows if text or "text_value" in self.conventions.modifiers else rows.drop("text_value")
        if wanted <= last - first:
            ids = spans["subject_id" if spans["spelling"].has_nulls() else "spelling"]
            rows = rows.filter(pl.col("subject_id").cast(ids.dtype).is_in(ids.implode()))
        with layout.reading(self.name):
            found = rows.collect(engine="streaming")
        if len(found) != wanted:
            raise WardcastError(f"{self.name} changed while it was being read. Run again once it is complete.")
        return conform_events(found, self.name, self.conventions, id_map, text=text, numbering=self.numbering)


def shards_of_subjects(spans: pl.DataFrame) -> pl.DataFrame:
    """Each `subject_id`, in order, and in how many `shards` it lies."""
    ids = np.sort(spans["subject_id"].to_numpy())
    if (ids[1:] != ids[:-1]).all():
        return pl.DataFrame({"subject_id": ids}).with_columns(shards=1)
    return spans.group_by("subject_id").agg(shards=pl.col("shard").n_unique()).sort("subject_id")


def event_table(file: Path) -> pl.LazyFrame | None:
    """The file's rows; None if it has none, or if they are labels."""
    with layout.reading(file):
        table = layout.scan(file)
        names = table.collect_schema().names()
        is_labels = "prediction_time" in names and "code" not in names
        return table if not is_labels and table.select(pl.len()).collect().item() else None


def refuse_nested(schema: pl.Schema, name: str) -> None:
    if any(isinstance(schema.get(nested), pl.List) for nested in ("events", "measurements")):
        raise WardcastError(f"{name} has the nested layout of MEDS before 0.3. Convert it to one row per event.")


def open_shard(table: pl.LazyFrame, name: str, conventions: Conventions) -> Shard:
    schema = table.collect_schema()
    refuse_nested(schema, name)
    columns = find_columns(
        schema.names(), name, NEEDED, list(dict.fromkeys([*OPTIONAL, "text_value", *conventions.modifiers]))
    )
    return Shard(name, table.select(columns), conventions)
