"""The ward simulator: patients, their admissions and readmissions, as MEDS with the true hazards beside it."""

from collections import Counter
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from wardcast.records import EVENT_SCHEMA, hashed_splits, write_dataset
from wardcast.synthetic.care import record_care, summarise_stays
from wardcast.synthetic.course import EVENTS, LATENTS, simulate_course
from wardcast.synthetic.measurements import SIGNALS, measure
from wardcast.synthetic.shards import simulated_shards

SUBJECTS_PER_SHARD = 5000
OPENING = datetime(2020, 1, 1)
READMISSION_HOURS = 30 * 24
VISIT_ID_STRIDE = 1000
MILESTONES = {
    "sepsis": "SEPSIS_ONSET",
    "vasopressor": "MEDICATION//START//norepinephrine",
    "icu_admission": "ICU_ADMISSION",
    "death": "MEDS_DEATH",
}


class WardShard(NamedTuple):
    events: pl.DataFrame
    in_hospital: pl.DataFrame  # per stay and hour: latent state and hazards
    after_discharge: pl.DataFrame  # per live discharge: the hazard of readmission


def minutes(count: np.ndarray) -> pl.Series:
    return pl.Series(count.astype(np.int64) * 60_000_000).cast(pl.Duration("us"))


def draw_patients(subject_ids: np.ndarray, random: np.random.Generator) -> tuple[pl.DataFrame, list[pl.DataFrame]]:
    """Each patient's first admission time and lasting traits; and their birth and gender events."""
    count = len(subject_ids)
    age_years = 18 + 77 * random.beta(3.2, 2.2, count)
    patients = pl.DataFrame({"subject_id": subject_ids}).with_columns(
        admitted=pl.lit(OPENING) + minutes(random.integers(0, 3 * 365 * 24 * 60, count)),
        frailty=0.6 * (age_years - 63.6) / 15 + 0.8 * random.standard_normal(count),
        offsets=random.standard_normal((count, len(SIGNALS) + 1)),
    )
    born = (pl.col("admitted") - minutes(age_years * 365.25 * 24 * 60)).dt.truncate("1d")
    gender = pl.Series(["GENDER//F", "GENDER//M"]).gather(random.integers(2, size=count))
    return patients, [
        patients.select("subject_id", code=gender),
        patients.select("subject_id", time=born, code=pl.lit("MEDS_BIRTH")),
    ]


def put_on_clock(course: pl.DataFrame, patients: pl.DataFrame, visit: int, random: np.random.Generator) -> pl.DataFrame:
    """Give each hour its ids, its start, and the times within it of readings and, after those, of events."""
    first, second, third = random.integers(0, 60, (3, len(course)))
    start = patients["admitted"].gather(course["stay"]) + minutes(60 * course["hour"].to_numpy())
    subject_ids = patients["subject_id"].gather(course["stay"])
    return course.with_columns(
        subject_id=subject_ids,
        visit_id=subject_ids * VISIT_ID_STRIDE + visit,
        time=start,
        vitals_time=start + minutes(first),
        lab_time=start + minutes(second),
        # On the half minute: a death at exactly midnight would be read as date-only.
        event_time=pl.lit(start + minutes(np.maximum(np.maximum(first, second), third))) + pl.duration(seconds=30),
    )


def readmit(
    patients: pl.DataFrame, stays: pl.DataFrame, random: np.random.Generator
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The patients who come back within 30 days, and the constant hourly hazard of each survivor."""
    survivors, stays = patients.filter(stays["discharge"]), stays.filter("discharge")
    hazard = 0.00022 * np.exp((0.5 * stays["frailty"] + 0.5 * stays["infection"] + 0.3 * stays["septic"]).to_numpy())
    hours_home = random.geometric(hazard)
    back = (pl.lit(stays["event_time"]) + minutes(60 * hours_home)).dt.truncate("1m")
    truth = stays.select("subject_id", "visit_id", time="event_time", readmission=pl.Series(hazard, dtype=pl.Float32))
    return survivors.with_columns(admitted=back).filter(hours_home <= READMISSION_HOURS), truth


def simulate_shard(subject_ids: np.ndarray, random: np.random.Generator) -> WardShard:
    patients, events = draw_patients(subject_ids, random)
    in_hospital, after_discharge = list[pl.DataFrame](), []
    while len(patients):
        course = simulate_course(patients["frailty"].to_numpy(), random)
        hours = put_on_clock(course, patients, len(in_hospital) + 1, random)
        stays = summarise_stays(hours)
        events += [*measure(hours, patients["offsets"].to_numpy(), random), *record_care(hours, stays, random)]
        hazards = {event: f"{event}_hazard" for event in EVENTS}
        in_hospital.append(hours.select("subject_id", "visit_id", "time", *LATENTS, **hazards))
        patients, readmission = readmit(patients, stays, random)
        after_discharge.append(readmission)
    tables = (
        pl.concat([EVENT_SCHEMA.to_frame(), *events], how="diagonal"),
        pl.concat(in_hospital),
        pl.concat(after_discharge),
    )
    return WardShard(*(table.sort("subject_id", "time", maintain_order=True) for table in tables))


def ward_shards(subjects: int, seed: int) -> Iterator[WardShard]:
    return simulated_shards(simulate_shard, subjects, seed, SUBJECTS_PER_SHARD)


def ward_events(subjects: int, seed: int = 0) -> pl.DataFrame:
    """In memory, the events that `simulate_ward` writes."""
    return pl.concat(shard.events for shard in ward_shards(subjects, seed))


def simulate_ward(out: Path, *, subjects: int = 2000, seed: int = 0, overwrite: bool = False) -> dict[str, Any]:
    """Write a simulated MEDS data set, with its true hazards under sidecars/, and return a summary."""
    metadata = {"dataset_name": "Simulated ward", "simulated": True}
    visits, subjects_with = 0, Counter[str]()
    with write_dataset(out, metadata, overwrite=overwrite) as writer:
        for number, shard in enumerate(ward_shards(subjects, seed)):
            writer.add(shard.events, hashed_splits(shard.events["subject_id"]))
            for name, truth in (("in_hospital", shard.in_hospital), ("after_discharge", shard.after_discharge)):
                path = writer.folder / "sidecars" / "true_hazards" / name / f"{number}.parquet"
                truth.write_parquet(path, compression="lz4", metadata=writer.parquet_metadata, mkdir=True)
            visits += shard.in_hospital["visit_id"].n_unique()
            for name, code in MILESTONES.items():
                subjects_with[name] += shard.events.filter(pl.col("code").str.starts_with(code))[
                    "subject_id"
                ].n_unique()
        writer.report.update(source="ward", simulated=True, seed=seed, visits=visits, subjects_with=dict(subjects_with))
    return writer.report
