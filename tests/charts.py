"""Small MEDS records for tests, written by hand or drawn at random, and their stores."""

from dataclasses import replace
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from wardcast.clinical.definitions import builtin_registry
from wardcast.preparation import write_store
from wardcast.records import EVENT_SCHEMA, open_dataset
from wardcast.store import HOUR, NEVER, Store, Timeline, open_store

ORIGIN = datetime(2020, 1, 1)
ADMISSION, DISCHARGE, DEATH = "HOSPITAL_ADMISSION//EMERGENCY", "HOSPITAL_DISCHARGE//HOME", "MEDS_DEATH"
# Mean, spread and decimals: wide enough to cross the rules' thresholds, and coarse enough to land on them.
READINGS = {
    "heart_rate": (85, 14, 0),
    "resp_rate": (18, 3, 0),
    "map_noninvasive": (76, 9, 0),
    "map_arterial": (76, 9, 0),
    "temperature": (37.1, 0.7, 1),
    "creatinine": (1.1, 0.2, 1),
    "lactate": (1.4, 0.4, 1),
    "potassium": (4.3, 0.7, 1),
}
OTHER_CODES = [
    "MEDICATION//START//norepinephrine", "MEDICATION//Vancomycin 1 g IV//Administered//00409",
    "MEDICATION//Furosemide 40 mg Tab//Administered//UNK", "MEDICATION//Heparin in Sodium Chloride//Administered",
    "DIAGNOSIS//ICD//10//I509", "DIAGNOSIS//ICD//10//N179", "PROCEDURE//START//dialysis", "DRG//HCFA//871",
    "ICU_ADMISSION//MICU", "ICU_DISCHARGE//MICU", "NOTE//nursing",
]  # fmt: skip
# Sums of these fall exactly on the edges of the 1, 6, 24, 48 and 72 hour windows.
GAP_HOURS, GAP_SHARES = [0.25, 0.5, 1, 2, 6, 24, 72, 100], [0.1, 0.15, 0.3, 0.2, 0.15, 0.07, 0.02, 0.01]


def code_of(name: str) -> str:
    """A signal's code, in its own unit; any other name is a code already."""
    signal = builtin_registry().signals.get(name)
    return f"LAB//{name}//{signal.unit}" if signal else name


def at_hour(hour: float) -> datetime:
    return ORIGIN + timedelta(hours=float(hour))


def hours(time: Any) -> Any:
    """A store's time, or an array of them, as hours after ORIGIN in plain Python numbers; NEVER is None."""
    if np.ndim(time):
        return [hours(each) for each in time]
    return None if time == NEVER else (int(time) - (ORIGIN - datetime(1970, 1, 1)) // timedelta(microseconds=1)) / HOUR


def chart(*entries: tuple[Any, ...], subject_id: int = 1) -> pl.DataFrame:
    """One subject's rows from (hour, signal or code[, value[, visit id]]). An hour of None makes a static fact."""
    padded = ((*entry, None, None)[:4] for entry in entries)
    rows = [
        (subject_id, None if hour is None else at_hour(hour), code_of(name), value, visit_id)
        for hour, name, value, visit_id in padded
    ]
    return pl.DataFrame(rows, schema=EVENT_SCHEMA, orient="row")


def random_records(seed: int, subjects: int = 30, *, visit_ids: bool = True, admissions: bool = True) -> pl.DataFrame:
    """Varied records of subjects 1, 2, ..., about 100 rows each. The two switches only take information away.

    Without `admissions` there are no admission or discharge codes. A subject's record depends on its id and the seed.
    """
    records = pl.concat(
        chart(*_random_entries(np.random.default_rng([seed, subject])), subject_id=subject)
        for subject in range(1, subjects + 1)
    )
    if not admissions:
        records = records.filter(~pl.col("code").is_in([ADMISSION, DISCHARGE]))
    return records if visit_ids else records.with_columns(visit_id=pl.lit(None, pl.Int64))


def _random_entries(random: np.random.Generator) -> list[tuple[Any, ...]]:
    facts = [
        (None, random.choice(["GENDER//F", "GENDER//M"])),
        (None, random.choice(["RACE//A", "RACE//B"])),
        (None, "HEIGHT", float(random.integers(150, 200))),
        (-8766 * int(random.integers(20, 90)), "MEDS_BIRTH"),
    ]
    entries: list[tuple[Any, ...]] = [fact for fact in facts if random.random() < 0.85]
    hour, visits = float(random.integers(200)), int(random.integers(1, 4))
    for visit_id in random.permutation(9)[:visits].tolist():
        if random.random() < 0.3:  # seen as an outpatient, or in the emergency department
            entries += _random_bundle(random, hour, None)
            hour += random.choice([2, 200])
        entries.append((hour, ADMISSION, None, visit_id))
        for _ in range(random.integers(1, 28)):
            entries += _random_bundle(random, hour, visit_id if random.random() < 0.9 else None)
            hour += random.choice(GAP_HOURS, p=GAP_SHARES)
        if (ending := random.random()) < 0.12:
            return [*entries, (hour, DEATH), *([(hour + 2, "DRG//HCFA//871", None, visit_id)] * (ending < 0.06))]
        if ending < 0.88:
            entries.append((hour, DISCHARGE, None, visit_id))
            entries += _random_bundle(random, hour + 1, visit_id) if random.random() < 0.3 else []
        hour += random.choice([0, 12, 100, 2000])
    return entries + [(hour + 30, DEATH)] * (random.random() < 0.1)


def _random_bundle(random: np.random.Generator, hour: float, visit_id: int | None) -> list[tuple[Any, ...]]:
    bundle: list[tuple[Any, ...]] = []
    for name in random.choice(list(READINGS), random.integers(1, 6)):
        mean, spread, decimals = READINGS[name]
        value, slip = round(random.normal(mean, spread), decimals), random.random()
        bundle.append((hour, name, None if slip < 0.04 else 999999 if slip < 0.06 else value, visit_id))
    if random.random() < 0.4:
        bundle.append((hour, random.choice(OTHER_CODES), None, visit_id))
    if random.random() < 0.3:
        bundle.append((hour, "LAB//pain_score//points", float(random.integers(11)), visit_id))
    return bundle


def store_of(
    data: pl.DataFrame | Path, folder: Path, codebook: dict[str, Any] | None = None, *, split: str | None = None,
    batch_rows: int = 2_000_000,
) -> Store:  # fmt: skip
    """Prepare `data` into a new `folder`. A frame is split by id, 80/10/10, unless everyone is put in one `split`."""
    dataset = open_dataset(data, batch_rows=batch_rows)
    if split is not None:
        dataset = replace(dataset, splits=dataset.splits.with_columns(split=pl.lit(split)))
    folder.mkdir(parents=True, exist_ok=True)
    write_store(dataset, folder, codebook)
    return open_store(folder)


def timeline_of(store: Store, steps: np.ndarray) -> Timeline:
    """The given steps of a store, with their events."""
    subject = np.searchsorted(store.subjects.first_step, steps, side="right") - 1
    first, size = store.steps.first_event[steps], store.steps.size[steps]
    events = np.concatenate([np.arange(start, start + count) for start, count in zip(first, size, strict=True)])
    return Timeline(
        store.steps.time[steps],
        steps == store.subjects.first_step[subject],
        store.steps.visit[steps],
        store.subjects.birth[subject],
        np.concatenate([[0], np.cumsum(size)]),
        *(column[events] for column in store.events),
    )
