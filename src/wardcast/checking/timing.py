"""Events whose times are doubtful: before birth, after death, or coded at discharge but stamped before it."""

from collections import Counter
from dataclasses import dataclass, field
from datetime import date, datetime, timedelta
from typing import Any

import numpy as np
import polars as pl

from wardcast.clinical.meanings import Meanings
from wardcast.progress import track
from wardcast.records import Dataset
from wardcast.store import FAMILIES

DAY = timedelta(hours=24)
KNOWN_ON_ARRIVAL = ("ADMISSION_", "ED_")


@dataclass
class Timing:
    first_day: date | None = None
    last_day: date | None = None
    events_before_birth: int = 0
    events_after_death: int = 0
    repeated_deaths: int = 0
    out_of_range: int = 0  # times outside the years 1 to 9999
    before_discharge: Counter[str] = field(default_factory=Counter)  # by the first part of the code
    counts: Counter[str] = field(default_factory=Counter)
    first_times: list[pl.DataFrame] = field(default_factory=list)  # by batch: subject_id, first_time (births aside)


def coded_at_discharge(codes: list[str], meanings: Meanings) -> np.ndarray:
    on_arrival = np.array([code.startswith(KNOWN_ON_ARRIVAL) for code in codes], bool)
    return np.isin(meanings.family, [FAMILIES.index("diagnosis"), FAMILIES.index("billing")]) & ~on_arrival


def examine_times(data: Dataset, codes: list[str], meanings: Meanings) -> Timing:
    marks = {role: meanings.roles[role] for role in ("birth", "death", "admission", "discharge")}
    kinds = pl.DataFrame(marks | {"coded": coded_at_discharge(codes, meanings)})
    code_type, time, timing, days = pl.Enum(codes), pl.col("time"), Timing(), list[date | None]()
    for batch in track(data.batches(), "Checking times", data.batch_count):
        timing.counts.update(batch.counts)
        timed = batch.events.drop_nulls("time").drop("numeric_value")
        rows = timed.filter(time.is_between(datetime.min, datetime.max))
        timing.out_of_range += len(timed) - len(rows)
        rows = rows.hstack(kinds[rows["code"].cast(code_type).to_physical()])
        days += rows.filter(~pl.col("birth")).select(first=time.min().dt.date(), last=time.max().dt.date()).row(0)
        lived = rows.select("subject_id", "time", "birth").filter(~pl.col("birth"))
        timing.first_times.append(lived.group_by("subject_id").agg(first_time=time.min()))
        born = rows.filter("birth").group_by("subject_id").agg(born=time.min())
        timing.events_before_birth += len(lived.join(born, on="subject_id").filter(time < pl.col("born")))
        # A discharge as dead and the death itself are one death, charted twice.
        deaths = rows.filter("death", ~pl.col("discharge")).group_by("subject_id").agg(time.n_unique())
        timing.repeated_deaths += int((deaths["time"] > 1).sum())
        died = rows.filter("death").group_by("subject_id").agg(died=time.min())
        timing.events_after_death += len(
            rows.join(died, on="subject_id").filter(time > pl.col("died"), ~pl.col("death"))
        )
        early = stamped_before_discharge(rows)["code"].str.split("//").list.first()
        timing.before_discharge.update(dict(early.value_counts().iter_rows()))
    if known := [day for day in days if day is not None]:
        timing.first_day, timing.last_day = min(known), max(known)
    return timing


def stamped_before_discharge(rows: pl.DataFrame) -> pl.DataFrame:
    """The `coded` rows that precede the end of their stay. `rows` is sorted by subject and time.

    The discharge with the row's visit id decides. Without one, a row is early if it lies inside an admission, or in
    the day before one as a bare date would, unless it goes with a discharge of the day before.
    """
    time, visit = pl.col("time"), ["subject_id", "visit_id"]
    coded = rows.filter("coded").join(
        rows.filter("discharge").group_by(visit).agg(own_discharge=time.max()),
        on=visit,
        how="left",
        maintain_order="left",
    )
    keys: dict[str, Any] = {"on": "time", "by": "subject_id", "check_sortedness": False}
    for role in ("admission", "discharge"):
        times = rows.filter(role).select("subject_id", "time")
        coded = coded.join_asof(times.with_columns(time.alias(f"last_{role}")), **keys)
        coded = coded.join_asof(times.with_columns(time.alias(f"next_{role}")), strategy="forward", **keys)
    left, admitted = pl.col("last_discharge"), pl.col("last_admission")
    inside = admitted.is_not_null() & (left.is_null() | ((left <= admitted) & (left < time)))
    on_the_eve = (pl.col("next_admission") - time < DAY) & (left.is_null() | (time - left > DAY))
    return coded.filter(pl.coalesce(time < pl.col("own_discharge"), inside | on_the_eve))
