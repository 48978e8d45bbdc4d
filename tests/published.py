"""Plain readings of published tables and of MEDS folders, for the tests of the built-in sources."""

import csv
import gzip
import json
from collections import Counter
from pathlib import Path

import meds
import polars as pl
import pyarrow.parquet as pq


def rows_of(path: Path) -> list[dict[str, str]]:
    with gzip.open(path, "rt", encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def save(path: Path, rows: list[dict[str, object]]) -> None:
    """A CSV file whose columns are those of the first row."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)


def events_of(folder: Path) -> pl.DataFrame:
    return pl.concat(map(pl.read_parquet, sorted(folder.glob("data/*/*.parquet"))), how="diagonal_relaxed")


def coded(events: pl.DataFrame, pattern: str) -> pl.DataFrame:
    return events.filter(pl.col("code").str.contains(pattern))


def bag(events: pl.DataFrame, *columns: str) -> Counter[tuple[object, ...]]:
    return Counter(events.select(columns).rows())


def assert_valid_meds(folder: Path) -> None:
    """By the `meds` package's own schemas."""
    for path in folder.glob("data/*/*.parquet"):
        meds.DataSchema.validate(pq.read_table(path))
    for path in folder.glob("labels/*.parquet"):
        meds.LabelSchema.validate(pq.read_table(path))
    codes, splits = (pq.read_table(folder / f"metadata/{name}.parquet") for name in ("codes", "subject_splits"))
    meds.CodeMetadataSchema.validate(codes)
    meds.SubjectSplitSchema.validate(splits)
    meds.DatasetMetadataSchema.validate(json.loads((folder / "metadata/dataset.json").read_text(encoding="utf-8")))
    events = events_of(folder)
    assert sorted(codes["code"].to_pylist()) == sorted(events["code"].unique())
    assert sorted(splits["subject_id"].to_pylist()) == sorted(events["subject_id"].unique())


def described(folder: Path, code: str) -> tuple[str | None, list[str] | None]:
    """The code's description and parents."""
    codes = pl.read_parquet(folder / "metadata/codes.parquet")
    return codes.filter(code=code).select("description", "parent_codes").row(0)
