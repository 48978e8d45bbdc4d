"""The first pass over the data: which codes it has, and how the training split uses them."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from wardcast.ahead import ahead
from wardcast.progress import track
from wardcast.records import Dataset
from wardcast.store import HOUR, NEVER

KEYS = ("code", "train", "static", "value")
COUNTS = ("count", "with_visit_id", "with_value", "date_only")
DAY = 24 * HOUR
LARGEST = float(np.finfo(np.float32).max)  # a common sentinel, which rounding would carry to infinity


@dataclass(frozen=True)
class Survey:
    codes: list[str]  # sorted
    uses: pl.DataFrame  # code (a position in `codes`), train, static, value; the COUNTS; the first and last time
    as_written: dict[str, str]  # for each code that took on a unit or another modifier, the code without it
    last_time: np.ndarray  # of each code; -NEVER if it has none


def survey(data: Dataset, splits: list[str] | None, *, values: bool) -> Survey:
    """Values are counted at four significant digits: such counts add up exactly over shards, in bounded memory."""
    train = pl.col("subject_id").is_in(data.splits.filter(split="train")["subject_id"].implode())
    value = pl.when(train & values).then("numeric_value")
    rounded = pl.col("value").cast(pl.Float64).round_sig_figs(4).clip(-LARGEST, LARGEST)
    date_only = (pl.col("time").to_physical() + 1_000_000) % DAY <= 1_000_000  # midnight, or the second before it
    totals: list[pl.DataFrame] = []
    as_written: dict[str, str] = {}
    for batch in track(ahead(data.batches(splits, ordered=False)), "Reading", data.count_batches(splits)):
        rows = batch.events.with_columns(train=train, static=pl.col("time").is_null(), value=value, date_only=date_only)
        counted = rows.group_by(KEYS if values else KEYS[:-1]).agg(
            count=pl.len(),
            with_visit_id=pl.count("visit_id"),
            with_value=pl.count("numeric_value"),
            date_only=pl.sum("date_only"),
            first=pl.min("time"),
            last=pl.max("time"),
        )
        counted = counted.with_columns(
            rounded if values else pl.lit(None, pl.Float64).alias("value"), pl.col(COUNTS).cast(pl.Int64)
        )
        together = pl.concat([*totals, counted], how="diagonal")
        totals = [together.group_by(KEYS).agg(pl.sum(*COUNTS), pl.min("first"), pl.max("last"))]
        as_written |= batch.as_written
    codes = totals[0]["code"].unique().sort()
    uses = totals[0].with_columns(pl.col("code").cast(pl.Enum(codes)).to_physical())
    last = uses.group_by("code").agg(pl.max("last")).sort("code")["last"].to_physical().fill_null(-NEVER)
    return Survey(codes.to_list(), uses, as_written, last.to_numpy())
