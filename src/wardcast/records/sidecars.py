"""The tables beside the events, from which labels and note features are made."""

import polars as pl

from wardcast.errors import WardcastError
from wardcast.records.columns import as_ids, as_times, is_zoned, refuse_dates, refuse_nulls, without_zone
from wardcast.records.dataset import Dataset
from wardcast.records.layout import read_columns


def has_sidecar(data: Dataset, name: str) -> bool:
    return data.root is not None and (data.root / "sidecars" / f"{name}.parquet").is_file()


def has_rows(data: Dataset, name: str) -> bool:
    """Whether the sidecar has a row of one of the data's subjects."""
    if data.root is None or not has_sidecar(data, name):
        return False
    path = data.root / "sidecars" / f"{name}.parquet"
    if data.cut_off is not None:
        ids = sidecar_times(data, name)["subject_id"]
    else:
        ids = as_ids(read_columns(path, ["subject_id"])["subject_id"].unique(), str(path), data.id_map)
    return bool(ids.is_in(data.splits["subject_id"].implode()).any())


def sidecar_times(data: Dataset, name: str) -> pl.DataFrame:
    """`subject_id` and `time` of the rows that have a time, before any cut-off."""
    assert data.root is not None
    path = data.root / "sidecars" / f"{name}.parquet"
    rows, where = read_columns(path, ["subject_id", "time"]), str(path)
    times = on_the_clock(rows["time"], where, data)
    ids = refuse_nulls(as_ids(rows["subject_id"], where, data.id_map), where)
    timed = pl.DataFrame({"subject_id": ids, "time": times}).drop_nulls().unique()
    return timed if data.cut_off is None else timed.filter(pl.col("time") < data.cut_off)


def on_the_clock(column: pl.Series, where: str, data: Dataset) -> pl.Series:
    """A sidecar's times, as the data's events have theirs."""
    refuse_dates(column, where)
    times = as_times(column, where)
    is_utc = is_zoned(times) or data.metadata.get("time_zone") == "UTC"
    if times.count() and data.zoned not in (None, is_utc):
        raise WardcastError(
            f"Only one of {where} and the events has times with a zone, so they cannot be put on one clock. "
            "Give both a zone, or neither."
        )
    return without_zone(times)
