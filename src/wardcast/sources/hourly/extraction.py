"""From a source's files to a MEDS folder, a few thousand records at a time."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path, PurePath
from typing import Any

import polars as pl

from wardcast.errors import WardcastError
from wardcast.records import hashed_splits, write_dataset
from wardcast.sources.hourly.archives import File, read_files
from wardcast.sources.hourly.events import check_rows, rows_to_events
from wardcast.sources.hourly.spec import Files, SourceSpec, load_spec
from wardcast.sources.hourly.tables import parse_tables

FILES_PER_SHARD = 2500


def extract(
    source: str, inputs: Sequence[Path], out: Path, *, split: str | None = None, seed: int = 0, overwrite: bool = False
) -> dict[str, Any]:
    """Write the pooled records of `inputs` as MEDS, and return a report that accounts for every row.

    `split` puts everyone in one split. Otherwise a subject's split depends only on its number and `seed`.
    """
    spec = load_spec(source)
    inputs = [Path(given) for given in inputs]
    if overwrite and (inside := [given for given in inputs if given.resolve().is_relative_to(Path(out).resolve())]):
        raise WardcastError(f"Replacing {out} would delete the input {inside[0]}. Choose another path.")
    records = numbered(read_files(inputs, spec.files.suffix), spec.files)
    counts, codes, ignored = Counter[str](), Counter[str](), set[str]()
    with write_dataset(out, spec.metadata, spec.code_table(), overwrite=overwrite) as writer:
        while files := dict(islice(records, FILES_PER_SHARD)):
            parsed = parse_tables(list(files.values()), spec.columns, spec.files.missing)
            events, shard_counts = read_records(parsed.rows, files, spec)
            splits = hashed_splits(pl.Series(list(files)), seed)
            writer.add(events, splits if split is None else splits.with_columns(split=pl.lit(split)))
            counts.update(shard_counts, blank_lines=parsed.blank_lines)
            ignored |= parsed.ignored_columns
            codes.update(dict(events["code"].value_counts().rows()))
        writer.report.update(source=source, seed=seed, **counts, ignored_columns=sorted(ignored))
        writer.report.update(events_by_code=dict(sorted(codes.items())))
    return writer.report


def numbered(files: Iterable[File], naming: Files) -> Iterator[tuple[int, File]]:
    """Each file with the record number in its name."""
    seen: dict[int, str] = {}
    for file in files:
        match = re.fullmatch(naming.record_number, PurePath(file.name).stem, re.IGNORECASE)
        if match is None:
            raise WardcastError(
                f"{file.name} is not named after a record number, as {naming.example} is. Rename or remove the file."
            )
        number = int(match[1])
        if number in seen:
            raise WardcastError(f"Record {number} is given twice: {seen[number]} and {file.name}. Give only one.")
        seen[number] = file.name
        yield number, file


def read_records(rows: pl.DataFrame, files: dict[int, File], spec: SourceSpec) -> tuple[pl.DataFrame, dict[str, int]]:
    numbers = {file.name: number for number, file in files.items()}
    rows = rows.with_columns(subject_id=pl.col("file").replace_strict(numbers, return_dtype=pl.Int64))
    rows = rows.sort("subject_id", spec.hours, maintain_order=True)
    check_rows(rows, spec)
    measured = rows.select(pl.sum_horizontal(pl.col(each.column).is_not_null() for each in spec.measurements))
    values = measured.to_series()
    counts = {
        "files": len(files),
        "rows_read": len(rows),
        "rows_with_measurements": int((values > 0).sum()),
        "rows_without_measurements": int((values == 0).sum()),
        "measurements": int(values.sum()),
    }
    return rows_to_events(rows, spec), counts
