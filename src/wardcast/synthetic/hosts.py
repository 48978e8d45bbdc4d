"""The records that a task is planted into: bare ones made for it, or a MEDS data set's."""

import shutil
from collections.abc import Iterator
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from wardcast.errors import WardcastError
from wardcast.progress import track
from wardcast.records import EVENT_SCHEMA, Dataset, DatasetWriter, hashed_splits
from wardcast.records.codes import BIRTH
from wardcast.records.columns import DISCHARGED_DEAD
from wardcast.records.layout import files_under, reading, scan
from wardcast.records.subjects import GROUPS, SOURCE_IDS
from wardcast.records.writer import CODE_SCHEMA, write_table
from wardcast.synthetic.timetable import DAY, LABEL_CODES, LEAD, longest_run_up, task_codes

SUBJECTS_PER_SHARD = 50_000
OPENING, CLOSING = datetime(2016, 1, 1), datetime(2025, 1, 1)
YEAR_DAYS = 365
SEXES = ["GENDER//F", "GENDER//M"]


def in_minutes(time: datetime) -> int:
    return (time - datetime(1970, 1, 1)) // timedelta(minutes=1)


class BareRecords:
    """Adults with a birth and a sex. `windows` has subject_id, and the `earliest` and `latest` prediction time."""

    zoned = False

    def __init__(self, subjects: int, slots: int, seed: int) -> None:
        self.seed, self.codes = seed, pl.Enum([*SEXES, BIRTH, *task_codes(slots + 1)])  # quicker than text
        self.metadata: dict[str, Any] = {"dataset_name": "Simulated numeric task"}
        earliest = in_minutes(OPENING) + longest_run_up(slots)
        self.windows = pl.DataFrame({"subject_id": np.arange(subjects, dtype=np.int64) + 1}).with_columns(
            earliest=earliest, latest=max(earliest, in_minutes(CLOSING) - LEAD - 1)
        )
        self.splits = hashed_splits(self.windows["subject_id"])

    def batches(self) -> Iterator[pl.DataFrame]:
        random = np.random.default_rng([self.seed, 1])
        shards = list(self.windows.select("subject_id").iter_slices(SUBJECTS_PER_SHARD))
        for subjects in track(shards, "Simulating", len(shards)):
            age = pl.duration(days=pl.lit(random.integers(18 * YEAR_DAYS, 80 * YEAR_DAYS, len(subjects))))
            sex = pl.Series(SEXES).gather(random.integers(2, size=len(subjects)))
            births = subjects.with_columns(time=pl.lit(OPENING) - age, code=pl.lit(BIRTH))
            events = pl.concat([EVENT_SCHEMA.to_frame(), subjects.with_columns(code=sex), births], how="diagonal")
            yield events.cast({"code": self.codes})

    def hand_over(self, writer: DatasetWriter) -> None:
        """There is nothing beside the events."""


class HostRecords:
    """A data set, read twice: for where each subject has room for the task, and to be copied."""

    def __init__(self, data: Dataset, slots: int) -> None:
        self.data, self.splits, self.zoned = data, data.splits, bool(data.zoned)
        # Reading has applied these two to the codes already.
        applied = ("birth_code", "code_modifier_columns")
        self.metadata = {key: value for key, value in data.metadata.items() if key not in applied}
        self.metadata |= {"time_zone": "UTC"} if self.zoned else {}
        self.as_written = dict[str, str]()
        batches = track(data.batches(ordered=False), "Reading the records", data.batch_count)
        self.windows = pl.concat(self._windows(batch.events, slots) for batch in batches).sort("subject_id")
        if self.windows.is_empty():
            raise WardcastError(
                f"No subject of {data.name} has room for the task, which needs a timed event and up to "
                f"{(longest_run_up(slots) + LEAD) // DAY + 1} days of life. Give other data, or a task with fewer labs."
            )

    def _windows(self, events: pl.DataFrame, slots: int) -> pl.DataFrame:
        """A prediction falls within the record, unless death comes too soon for that: then it precedes the record."""
        if events["code"].is_in(LABEL_CODES).any():
            raise WardcastError(f"{self.data.name} already holds a numeric task. Give the data that it was made from.")
        time, code = pl.col("time").dt.epoch("us") // 60_000_000, pl.col("code")
        is_birth, is_death = code.str.contains(f"^{BIRTH}($|//)"), code.str.contains(f"^MEDS_DEATH|{DISCHARGED_DEAD}")
        lives = events.group_by("subject_id").agg(
            birth=time.filter(is_birth).max(),
            first=time.filter(~is_birth).min(),
            last=time.max(),
            death=pl.when(is_death.any()).then(time.filter(is_death).min().fill_null(time.max())),
        )
        end = pl.lit(in_minutes(self.data.declared_end) if self.data.declared_end else None, pl.Int64)
        # A death that is known only by its date is stamped at the end of that day.
        latest = pl.min_horizontal("last", pl.col("death") - DAY - LEAD - 1, end - LEAD - 1)
        old_enough = pl.col("birth") + longest_run_up(slots) + 1
        fitting = lives.drop_nulls("first").filter((old_enough <= latest).fill_null(True))
        earliest = pl.min_horizontal(pl.max_horizontal(pl.col("first") + 1, old_enough), latest)
        return fitting.select("subject_id", earliest=earliest, latest=latest)

    def batches(self) -> Iterator[pl.DataFrame]:
        for batch in track(self.data.batches(text=True, ordered=False), "Planting", self.data.batch_count):
            self.as_written |= batch.as_written
            yield batch.events

    def hand_over(self, writer: DatasetWriter) -> None:
        """Copy what lies beside the events."""
        if len(self.data.source_ids):
            write_table(self.data.source_ids, writer.folder / SOURCE_IDS)
        if (root := self.data.root) is None:
            return
        folders = [folder for name in ("sidecars", "labels") if (folder := root / name).is_dir()]
        files = [file for folder in folders for file in files_under(folder, "")]
        for file in filter(Path.is_file, [*files, root / GROUPS, root / "metadata" / "visit_ids.parquet"]):
            (copy := writer.folder / file.relative_to(root)).parent.mkdir(parents=True, exist_ok=True)
            with reading(file):
                shutil.copyfile(file, copy)
        if (path := root / "metadata" / "codes.parquet").is_file():
            with reading(path):
                given = pl.concat([CODE_SCHEMA.to_frame(), scan(path).collect()], how="diagonal_relaxed")
                known = given.select(CODE_SCHEMA.names()).cast(CODE_SCHEMA)
            joined = pl.DataFrame(list(self.as_written.items()), {"whole": pl.String, "code": pl.String}, orient="row")
            with_units = joined.join(known, on="code", maintain_order="left").drop("code").rename({"whole": "code"})
            writer.descriptions = pl.concat([known, with_units]).unique("code", keep="first")
