"""Small registries, written out or simulated."""

import json
from datetime import datetime, timedelta
from pathlib import Path

import polars as pl

from wardcast.synthetic.registry import DATA_END, registry_shards

STROKE = "DIAGNOSIS//ICD//10//I639"
OPENING = datetime(2000, 1, 1, 23, 59, 59, 999999)


def day(number: int) -> datetime:
    return OPENING + timedelta(days=number)


def people(*records: list[tuple[int, str]]) -> pl.DataFrame:
    """Each record lists days and codes. Subjects count from 1."""
    rows = [(subject, day(number), code) for subject, record in enumerate(records, 1) for number, code in record]
    return pl.DataFrame(rows, ["subject_id", "time", "code"], orient="row")


def simulated(subjects: int, seed: int = 0) -> pl.DataFrame:
    return next(registry_shards(subjects, seed)).events


def as_meds(folder: Path, *shards: pl.DataFrame, data_end: str | None = DATA_END, **about: str) -> Path:
    for part in ("data", "metadata"):
        (folder / part).mkdir(parents=True)
    for number, events in enumerate(shards):
        events.write_parquet(folder / "data" / f"{number}.parquet")
    (folder / "metadata/dataset.json").write_text(json.dumps(about | ({"data_end": data_end} if data_end else {})))
    return folder


def stroke_definition(folder: Path, more: str = "") -> Path:
    (file := folder / "stroke.yaml").write_text('alerts:\n  stroke: {code: "DIAGNOSIS//ICD//10//I63*"}\n' + more)
    return file
