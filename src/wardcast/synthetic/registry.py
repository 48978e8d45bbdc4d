"""A simulated national registry: date-only diagnoses and prescriptions over three decades, with known hazards."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from wardcast.records import EVENT_SCHEMA, hashed_splits, write_dataset
from wardcast.synthetic.shards import simulated_shards

SUBJECTS_PER_SHARD = 20_000
MONTHS = np.arange("1995-01", "2025-02", dtype="datetime64[M]").astype("datetime64[D]")  # each one's first day
DATA_END = str(MONTHS[-1] - 1)
END_OF_DAY = np.timedelta64(86_400_000_000 - 1, "us")
ICD, ATC = "DIAGNOSIS//ICD//10//", "MEDICATION//ATC//"
# What each happening is charted as. A stem is completed with digits, of which the high ones are rare.
STEMS = {
    "hypertension": [f"{ICD}I10"],
    "diabetes": [f"{ICD}E11"],
    "atrial_fibrillation": [f"{ICD}I48"],
    "stroke": [f"{ICD}I63"],
    "antihypertensive": [ATC + stem for stem in ("C09AA", "C08CA", "C07AB", "C03AA", "C09CA")],
    "antidiabetic": [ATC + stem for stem in ("A10BA", "A10BB")],
    "anticoagulant": [ATC + stem for stem in ("B01AA", "B01AF")],
    "ailment": [ICD + stem for stem in ("M54", "J18", "N39", "S52", "K21", "H25", "F32", "M17", "L40", "G43")],
    "remedy": [ATC + stem for stem in ("N02BE", "J01CE", "M01AE", "A02BC", "N06AB", "R03AC", "D07AC")],
}
ENDINGS = {"death": "MEDS_DEATH", "emigration": "EMIGRATION"}
STATES = ("hypertension", "diabetes", "atrial_fibrillation", "stroke", "antihypertensive", "anticoagulant")
MILESTONES = ("antihypertensive", "atrial_fibrillation", "stroke", *ENDINGS)


class RegistryShard(NamedTuple):
    events: pl.DataFrame
    truth: pl.DataFrame  # per person and 1 January in the country: the state, and the hazards of stroke and death
    subjects_with: dict[str, int]


def yearly_hazards(age: np.ndarray, frailty: np.ndarray, has: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Of each happening, given what the person `has` had. Only `frailty` is never charted."""
    decades, pressure, diabetes = (age - 65) / 10, has["hypertension"], has["diabetes"]
    fibrillation, stroke, anticoagulant = has["atrial_fibrillation"], has["stroke"], has["anticoagulant"]
    stroke_ratio = 2.0**decades * 2.5**pressure * 2.0**diabetes * 5.0**fibrillation * 0.35**anticoagulant
    return {
        "hypertension": np.where(pressure, 0.1, 0.035 * 1.5**decades),
        "diabetes": np.where(diabetes, 0.25, 0.01 * 1.3**decades),
        "atrial_fibrillation": np.where(fibrillation, 0.2, 0.01 * 1.8**decades * 1.5**pressure),
        "stroke": 0.005 * stroke_ratio,
        "antihypertensive": pressure * np.where(has["antihypertensive"], 1.0, 0.7),
        "antidiabetic": diabetes * 1.0,
        "anticoagulant": fibrillation * np.where(anticoagulant, 1.0, 0.25),
        "ailment": 0.15 * frailty * 1.2**decades,
        "remedy": 0.3 * frailty * 1.2**decades,
        "emigration": 0.002 * 0.7**decades,
        "death": 0.009 * 2.4**decades * np.sqrt(0.3 + 0.7 * frailty) * 1.5**diabetes * 2.5**stroke,
    }


def draw_codes(happening: str, person: np.ndarray, random: np.random.Generator) -> pl.Series:
    """A person keeps to one drug or diagnosis of a chronic condition, though its last digits vary."""
    if happening in ENDINGS:
        return pl.repeat(ENDINGS[happening], len(person), eager=True)
    stems = STEMS[happening]
    which = random.integers(len(stems), size=len(person)) if happening in ("ailment", "remedy") else person % len(stems)
    digits = pl.Series(np.minimum(random.zipf(2.0, len(person)), 99)).cast(pl.String)
    return pl.Series(stems).gather(which) + (digits.str.zfill(2) if stems[0].startswith(ATC) else digits)


def simulate_shard(subject_ids: np.ndarray, random: np.random.Generator) -> RegistryShard:
    """Time advances by the month. Everyone lives in the country when the registry opens, and is well."""
    count = len(subject_ids)
    born = MONTHS[0] - (random.uniform(20, 75, count) * 365.25).astype(np.int64)
    frailty = random.gamma(0.8, 1 / 0.8, count)
    has, present = {state: np.zeros(count, bool) for state in STATES}, np.ones(count, bool)
    charted: dict[str, list[tuple[np.ndarray, np.ndarray]]] = {}
    truth = []
    for month, (first, days) in enumerate(zip(MONTHS, np.diff(MONTHS).astype(np.int64), strict=False)):
        age = (first - born).astype(np.int64) / 365.25
        hazards = yearly_hazards(age, frailty, has)
        if month % 12 == 0:
            rates = {f"{name}_hazard": hazards[name] for name in ("stroke", "death")}
            year = pl.DataFrame({"subject_id": subject_ids, "age": age, **has, **rates}).filter(present)
            truth.append(year.with_columns(time=pl.lit(first.item()).cast(pl.Datetime("us"))))
        # Waiting times in days. Nothing is charted after a death or an emigration.
        with np.errstate(divide="ignore"):
            waits = {name: random.exponential(365.25, count) / hazard for name, hazard in hazards.items()}
        leaves = np.minimum(waits["death"], waits["emigration"])
        for name, wait in waits.items():
            person = np.flatnonzero(present & (wait < days) & (wait <= leaves))
            charted.setdefault(name, []).append((person, first + wait[person].astype(np.int64)))
            if name in has:
                has[name][person] = True
        present &= leaves >= days

    people, subjects_with = pl.DataFrame({"subject_id": subject_ids}), {}
    events = [
        people.with_columns(code=pl.Series(["GENDER//F", "GENDER//M"]).gather(random.integers(2, size=count))),
        people.with_columns(time=born.astype("datetime64[us]"), code=pl.lit("MEDS_BIRTH")),
    ]
    for name, parts in charted.items():
        person, day = map(np.concatenate, zip(*parts, strict=True))
        rows = {"subject_id": subject_ids[person], "time": day + END_OF_DAY, "code": draw_codes(name, person, random)}
        events.append(pl.DataFrame(rows))
        subjects_with[name] = len(np.unique(person))
    tables = (pl.concat([EVENT_SCHEMA.to_frame(), *events], how="diagonal"), pl.concat(truth))
    events_in_order, truth_in_order = (table.sort("subject_id", "time", maintain_order=True) for table in tables)
    return RegistryShard(events_in_order, truth_in_order, {name: subjects_with[name] for name in MILESTONES})


def registry_shards(subjects: int, seed: int) -> Iterator[RegistryShard]:
    return simulated_shards(simulate_shard, subjects, seed, SUBJECTS_PER_SHARD)


def simulate_registry(out: Path, *, subjects: int = 20_000, seed: int = 0, overwrite: bool = False) -> dict[str, Any]:
    """Write a simulated registry as MEDS, with its true hazards under sidecars/, and return a summary."""
    metadata = {"dataset_name": "Simulated registry", "simulated": True, "data_end": DATA_END}
    subjects_with = Counter[str]()
    with write_dataset(out, metadata, overwrite=overwrite) as writer:
        for number, shard in enumerate(registry_shards(subjects, seed)):
            writer.add(shard.events, hashed_splits(shard.events["subject_id"]))
            path = writer.folder / "sidecars" / "true_hazards" / f"{number}.parquet"
            shard.truth.write_parquet(path, compression="lz4", metadata=writer.parquet_metadata, mkdir=True)
            subjects_with.update(shard.subjects_with)
        writer.report.update(source="registry", simulated=True, seed=seed, subjects_with=dict(subjects_with))
    return writer.report
