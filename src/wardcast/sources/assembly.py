"""From the spilled rows of all tables to shards of events and to sidecars."""

from collections import Counter
from collections.abc import Generator
from pathlib import Path

import polars as pl
import pyarrow.parquet as pq

from wardcast.errors import WardcastError
from wardcast.records import UNASSIGNED, hashed_splits
from wardcast.records.dataset import in_order
from wardcast.records.ids import IdMap
from wardcast.records.splits import one_split_each
from wardcast.sources.cells import as_text, without_fillers
from wardcast.sources.code_numbers import CodeNumbers
from wardcast.sources.derive import by_size
from wardcast.sources.spec import Sidecar
from wardcast.sources.spill import by_subject


def fill_visits(rows: pl.DataFrame, visits: pl.DataFrame | None, time: str, visit: str) -> tuple[pl.DataFrame, int]:
    """Give rows without a visit the one whose span holds their time. The rows are by subject and time.

    Also returns how many got one.
    """
    if visits is None:
        return rows, 0
    loose = rows.select("subject_id", time=time, given=visit).with_row_index("place")
    loose = loose.filter(pl.col("given").is_null() & pl.col("time").is_not_null())
    ours = visits.filter(pl.col("subject_id").is_in(loose["subject_id"].unique().implode()))
    held = loose.join_asof(ours, left_on="time", right_on="start", by="subject_id", check_sortedness=False)
    held = held.filter(pl.col("visit").is_not_null() & (pl.col("time") <= pl.col("end")).fill_null(True))
    return rows.with_columns(rows[visit].scatter(held["place"], held["visit"]) if len(held) else []), len(held)


def event_shards(
    folders: list[Path], codes: CodeNumbers, visits: pl.DataFrame | None, counts: Counter[str]
) -> Generator[pl.DataFrame, None, None]:
    """Whole subjects, in order of time."""
    for rows in by_subject(folders, "Writing shards"):
        if len(flagged := rows["distinct"].arg_true()):
            repeats = flagged.filter(~rows[flagged].select(pl.struct(pl.all()).is_first_distinct()).to_series())
            rows = rows.filter(~pl.row_index().is_in(repeats.implode()))
            counts["repeated_events_merged"] += len(repeats)
        rows, filled = fill_visits(in_order(rows.drop("distinct")), visits, "time", "visit_id")
        counts["visits_found_by_time"] += filled
        yield rows.with_columns(code=codes.named(rows["code"]))


def write_sidecar(sidecar: Sidecar, folders: list[Path], visits: pl.DataFrame | None, path: Path) -> int:
    """Returns the number of rows. Rows that share the `one_per` columns become one, with the largest of the rest."""
    writer, count = None, 0
    for rows in by_subject(folders, f"Writing {sidecar.name}"):
        if sidecar.one_per:
            keys = list(dict.fromkeys(["subject_id", *sidecar.one_per]))
            others = [name for name in rows.columns if name not in keys]
            ranked = rows.with_columns(by_size(rows[name]).alias(f"@{name}") for name in others)
            largest = (pl.col(name).get(pl.col(f"@{name}").arg_max()) for name in others)
            rows = ranked.group_by(keys).agg(largest).select(rows.columns)
        rows = rows.sort(list(dict.fromkeys(["subject_id", *sidecar.times, *sidecar.columns])))
        if sidecar.visit and sidecar.times:
            rows = fill_visits(rows, visits, next(iter(sidecar.times)), "hadm_id")[0]
        table = rows.to_arrow()
        path.parent.mkdir(exist_ok=True)
        writer = writer or pq.ParquetWriter(path, table.schema, compression="zstd")
        writer.write_table(table, row_group_size=50_000)
        count += len(table)
    if writer:
        writer.close()
    return count


def subject_groups(subjects: pl.DataFrame | None, table: str) -> pl.DataFrame | None:
    """`subject_id` and `group_id`. A subject without a group is one of its own."""
    if subjects is None or "group" not in subjects.columns:
        return None
    group = subjects.select(
        pl.coalesce(without_fillers(as_text(subjects["group"])), pl.format("subject {}", "subject_id"))
    ).to_series()
    groups = subjects.select("subject_id", group_id=IdMap().numbers(group, table)).unique().sort("subject_id")
    if len(twice := groups.filter(pl.col("subject_id").is_duplicated())):
        raise WardcastError(f"Table {table} puts subject {twice[0, 0]} in two groups. Give each subject one.")
    return groups


class Splitter:
    """One split for all, the splits that the source supplies, or a seeded split of subjects or of their groups."""

    def __init__(self, subjects: pl.DataFrame | None, table: str, split: str | None, seed: int) -> None:
        self.split, self.seed, self.groups, self.listed = split, seed, subject_groups(subjects, table), None
        if subjects is not None and "split" in subjects.columns and split is None:
            names = as_text(subjects["split"]).str.to_lowercase().fill_null(UNASSIGNED)
            self.listed = one_split_each(subjects.select("subject_id", split=names), f"Table {table}")
            if self.groups is not None:
                by_group = self.listed.join(self.groups, on="subject_id").select(subject_id="group_id", split="split")
                one_split_each(by_group, f"Table {table}, by group")
        elif self.groups is not None and split is None:
            by_group = hashed_splits(self.groups["group_id"], seed).rename({"subject_id": "group_id"})
            self.listed = self.groups.join(by_group, on="group_id").drop("group_id")

    def splits_of(self, subject_ids: pl.Series) -> pl.DataFrame:
        if self.listed is not None:
            return self.listed
        seeded = hashed_splits(subject_ids, self.seed)
        return seeded if self.split is None else seeded.with_columns(split=pl.lit(self.split))
