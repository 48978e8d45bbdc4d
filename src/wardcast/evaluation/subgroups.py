"""Each row's sex, age band, site and year, as they were known at its time."""

from pathlib import Path

import numpy as np
import polars as pl

from wardcast.errors import WardcastError
from wardcast.evaluation.bench import Bench
from wardcast.history import CONTEXT
from wardcast.lineage import kind_of_dates
from wardcast.records.columns import as_ids, as_text, as_times, find_columns, without_zone
from wardcast.records.labels import label_tables

AGE_BANDS = {18: "under 18", 45: "18 to 44", 65: "45 to 64", 80: "65 to 79", np.inf: "80 and over"}
SITES = "sidecars/sites.parquet"
MOST_GROUPS = 30  # the largest; the rest are pooled
UNKNOWN, OTHERS = "unknown", "all others"


def subgroups_of(bench: Bench) -> dict[str, pl.Series]:
    """Only the divisions that the data supports, and that do divide it."""
    sex, age = (
        pl.Series(bench.panel[:, CONTEXT.index(name)], nan_to_null=True) for name in ("sex_female", "age_years")
    )
    keys = bench.rows.keys(bench.store)
    band = pl.Series(list(AGE_BANDS.values())).gather(np.searchsorted(list(AGE_BANDS), age.fill_null(0), side="right"))
    found = {
        "sex": sex.replace_strict({1: "female", 0: "male"}, return_dtype=pl.String),
        "age": band.set(age.is_null(), None),
        "site": _sites(bench, keys),
        "year": keys["prediction_time"].dt.year().cast(pl.String) if kind_of_dates(bench.store) == "real" else None,
    }
    return {by: _pooled(groups) for by, groups in found.items() if groups is not None and groups.n_unique() > 1}


def _pooled(groups: pl.Series) -> pl.Series:
    groups = groups.fill_null(UNKNOWN).alias("group")
    largest = groups.value_counts().sort("count", "group", descending=[True, False])["group"].head(MOST_GROUPS)
    return groups.set(~groups.is_in(largest.implode()), OTHERS)


def _sites(bench: Bench, keys: pl.DataFrame) -> pl.Series | None:
    """The latest site at or before each row; before any, the subject's first."""
    own = bench.data.root / SITES if bench.data and bench.data.root else None
    if (path := Path(bench.settings.sites) if bench.settings.sites else own if own and own.is_file() else None) is None:
        return None
    parts = []
    for where, table in label_tables(path):
        rows = table.select(find_columns(table.columns, where, ["subject_id", "site"], ["time"]))
        ids = as_ids(rows["subject_id"], where, bench.data.id_map if bench.data else None)
        site = as_text(rows["site"], where).str.strip_chars().replace("", None)
        parts.append(pl.DataFrame([ids, site, without_zone(as_times(rows["time"], where))]))
    sites = pl.concat(parts).drop_nulls(["subject_id", "site"]).unique().sort("time", "site")
    if sites.filter(pl.col("time").is_null())["subject_id"].is_duplicated().any():
        raise WardcastError(f"{path} gives a subject two sites. Add a column `time`, from when each holds.")
    if not keys["subject_id"].is_in(sites["subject_id"].implode()).any():
        raise WardcastError(f"{path} has none of the subjects that are scored. Check its subject_id.")
    first = sites.group_by("subject_id").agg(first=pl.first("site"))
    latest = (
        keys.with_row_index()
        .sort("prediction_time")
        .join_asof(
            sites.drop_nulls(), left_on="prediction_time", right_on="time", by="subject_id", check_sortedness=False
        )
    )
    return (
        latest.join(first, on="subject_id", how="left").sort("index").select(pl.coalesce("site", "first")).to_series()
    )
