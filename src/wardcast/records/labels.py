"""The subjects and times at which predictions are wanted, and their labels."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import polars as pl

from wardcast.errors import WardcastError
from wardcast.records.columns import (
    as_ids,
    as_times,
    find_columns,
    is_zoned,
    refuse_nulls,
    refuse_values,
    trimmed,
    without_zone,
)
from wardcast.records.dataset import Dataset
from wardcast.records.ids import IdMap, canonical_ids
from wardcast.records.layout import files_under, reading, scan

FRAME = "the label frame"
LABEL_ROW_SCHEMA = pl.Schema({"subject_id": pl.Int64(), "prediction_time": pl.Datetime("us")})
LABEL_VALUES = pl.Schema(
    {
        "boolean_value": pl.Boolean(),
        "integer_value": pl.Int64(),
        "float_value": pl.Float32(),
        "categorical_value": pl.String(),
    }
)
TRUTHS = {"true": True, "1": True, "false": False, "0": False}


def read_label_rows(source: Path | pl.DataFrame, *, data: Dataset | None = None) -> pl.DataFrame:
    """`subject_id` and `prediction_time` of every label row, in the order given. Zoned times become UTC.

    With `data`, labels are refused if only one of the two has a time zone: they could be hours apart.
    """
    return _read(source, data, [])


def read_labels(source: Path | pl.DataFrame, *, data: Dataset | None = None) -> pl.DataFrame:
    """The rows of `read_label_rows`, with the value columns that are filled. Tools pad the others with nulls."""
    rows = _read(source, data, LABEL_VALUES.names())
    spare = [name for name in LABEL_VALUES if rows[name].null_count() == len(rows)]
    for column in rows.drop(spare):
        refuse_nulls(column, FRAME if isinstance(source, pl.DataFrame) else str(source))
    return rows.drop(spare)


def label_account(labels: pl.DataFrame, first_times: pl.DataFrame) -> dict[str, int]:
    """Each label row, under one heading. `first_times` has every `subject_id`, and its `first_time` or null."""
    distinct = labels.select(LABEL_ROW_SCHEMA.names()).unique()
    known = distinct.join(first_times, on="subject_id")
    usable = len(known.filter(pl.col("first_time") <= pl.col("prediction_time")))
    return {
        "usable": usable,
        "repeated": len(labels) - len(distinct),
        "unknown_subject": len(distinct) - len(known),
        "no_prior_events": len(known) - usable,
    }


def _as_label(column: pl.Series, where: str) -> pl.Series:
    dtype = LABEL_VALUES[column.name]
    column = column.fill_nan(None) if column.dtype.is_float() else column
    if column.dtype == dtype:
        return column
    text = trimmed(column)
    if dtype == pl.Boolean:
        values = canonical_ids(text).str.to_lowercase().replace_strict(TRUTHS, default=None, return_dtype=dtype)
    else:
        values = (canonical_ids(text) if dtype == pl.Int64 else text).cast(dtype, strict=False)
    remedy = "Correct them, or use the value column of their type."
    refuse_values(text, text.is_not_null() & values.is_null(), where, f"are not of the type {dtype}", remedy)
    return values


def _read(source: Path | pl.DataFrame, data: Dataset | None, values: Sequence[str]) -> pl.DataFrame:
    clocks = {data.zoned: data.name} if data is not None and data.zoned is not None else {}
    id_map = data.id_map if data is not None else IdMap()
    parts = [pl.DataFrame(schema={**LABEL_ROW_SCHEMA, **{name: LABEL_VALUES[name] for name in values}})]
    for where, table in label_tables(source):
        rows = table.select(find_columns(table.columns, where, LABEL_ROW_SCHEMA.names(), values))
        if rows.is_empty():
            continue
        times = refuse_nulls(as_times(rows["prediction_time"], where), where)
        clocks.setdefault(is_zoned(times), where)
        if len(clocks) > 1:
            raise WardcastError(
                f"{clocks[True]} has times with a zone and {clocks[False]} has times without, so predictions "
                "could be made hours early or late. Give both a zone, or neither."
            )
        ids = refuse_nulls(as_ids(rows["subject_id"], where, id_map), where)
        with reading(where):
            parts.append(pl.DataFrame([ids, without_zone(times), *(_as_label(rows[name], where) for name in values)]))
    return pl.concat(parts)


def label_tables(source: Path | pl.DataFrame) -> Iterator[tuple[str, pl.DataFrame]]:
    if isinstance(source, pl.DataFrame):
        yield FRAME, source
        return
    source = Path(source)
    if not source.exists():
        raise WardcastError(f"{source} does not exist. Give a parquet or CSV file of labels, or a folder of them.")
    files = (files_under(source, ".parquet") or files_under(source, ".csv")) if source.is_dir() else [source]
    if not files:
        raise WardcastError(f"{source} holds no parquet or CSV files. Give the folder that holds the label files.")
    for file in files:
        with reading(file):
            if file.suffix.lower() == ".csv":
                table = pl.read_csv(file, infer_schema=False, glob=False).filter(~pl.all_horizontal(pl.all().is_null()))
            else:
                table = scan(file).collect()
        yield str(file), table
