"""The subjects and times at which predictions are wanted."""

from collections.abc import Iterator
from pathlib import Path

import polars as pl

from wardcast.errors import WardcastError
from wardcast.records.columns import as_ids, as_times, find_columns, is_zoned, refuse_nulls, without_zone
from wardcast.records.dataset import Dataset
from wardcast.records.ids import IdMap
from wardcast.records.layout import files_under, reading, scan

LABEL_ROW_SCHEMA = pl.Schema({"subject_id": pl.Int64(), "prediction_time": pl.Datetime("us")})


def read_label_rows(source: Path | pl.DataFrame, *, data: Dataset | None = None) -> pl.DataFrame:
    """`subject_id` and `prediction_time` of every label row, in the order given. Zoned times become UTC.

    With `data`, labels are refused if only one of the two has a time zone: they could be hours apart.
    """
    clocks = {data.zoned: data.name} if data is not None and data.zoned is not None else {}
    id_map = data.id_map if data is not None else IdMap()
    parts = [LABEL_ROW_SCHEMA.to_frame()]
    for where, table in label_tables(source):
        rows = table.select(find_columns(table.columns, where, LABEL_ROW_SCHEMA.names()))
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
        parts.append(pl.DataFrame([ids, without_zone(times)]))
    return pl.concat(parts)


def label_tables(source: Path | pl.DataFrame) -> Iterator[tuple[str, pl.DataFrame]]:
    if isinstance(source, pl.DataFrame):
        yield "the label frame", source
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
