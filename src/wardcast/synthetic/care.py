"""What the chart says of a stay besides measurements: movements, drugs, cultures and diagnoses."""

from datetime import timedelta

import numpy as np
import polars as pl

from wardcast.synthetic.course import SWITCHES, logistic

ANTIBIOTICS = ["ceftriaxone", "piperacillin-tazobactam", "vancomycin"]
ORGANISMS = ["E_COLI", "K_PNEUMONIAE", "S_AUREUS"]
CULTURE_DELAY = timedelta(hours=36)
DIAGNOSES = {
    "A419": pl.col("septic"),  # sepsis
    "J189": pl.col("peak_infection") > 0.8,  # pneumonia
    "R579": pl.col("peak_shock") > 1.0,  # shock
    "N179": pl.col("peak_kidney_injury") > 0.5,  # acute kidney failure
    "R54": pl.col("frailty") > 1.2,  # age-related debility
}


def coded(rows: pl.DataFrame, *parts: str | pl.Expr, time: str | pl.Expr = "event_time") -> pl.DataFrame:
    code = pl.concat_str([pl.lit(part) if isinstance(part, str) else part for part in parts], separator="//")
    return rows.select("subject_id", "visit_id", time=time, code=code)


def summarise_stays(hours: pl.DataFrame) -> pl.DataFrame:
    """One row per stay, in order: its last hour, and the worst of its illness."""
    peaks = hours.group_by("stay").agg(pl.max("infection", "shock", "kidney_injury").name.prefix("peak_"))
    return hours.filter(pl.col("death") | pl.col("discharge")).join(peaks, on="stay").sort("stay")


def record_care(hours: pl.DataFrame, stays: pl.DataFrame, random: np.random.Generator) -> list[pl.DataFrame]:
    """Every event of `stays` that has no value."""
    # A label may use only what is known when it is written, so the admission type follows the first hour alone.
    arrivals = hours.filter(hour=0)
    unwell = (arrivals["infection"] + arrivals["shock"]).to_numpy()
    emergency = random.random(len(arrivals)) < logistic(0.3 + 3 * unwell)
    arrivals = arrivals.with_columns(type=pl.Series(["ELECTIVE", "EMERGENCY"]).gather(emergency.astype(int)))
    events = [coded(arrivals, "HOSPITAL_ADMISSION", pl.col("type"), time="time")]

    def per_stay(choices: list[str]) -> pl.Expr:
        return pl.lit(pl.Series(choices).gather(random.integers(len(choices), size=len(stays)))).gather(pl.col("stay"))

    spells = {
        "on_antibiotic": ("MEDICATION//START", "MEDICATION//STOP", per_stay(ANTIBIOTICS)),
        "on_vasopressor": ("MEDICATION//START", "MEDICATION//STOP", pl.lit("norepinephrine")),
        "in_icu": ("ICU_ADMISSION", "ICU_DISCHARGE", per_stay(["MICU", "SICU"])),
    }
    for switch, (start_code, stop_code, name) in spells.items():
        start, stop = SWITCHES[switch]
        ended = pl.col(str(stop)) | (pl.col(switch) & (pl.col("death") | pl.col("discharge")))
        events += [coded(hours.filter(start), start_code, name), coded(hours.filter(ended), stop_code, name)]
    events.append(coded(hours.filter("sepsis"), "SEPSIS_ONSET"))
    return [*events, *record_cultures(hours, stays, random), *record_discharges(stays, random)]


def record_cultures(hours: pl.DataFrame, stays: pl.DataFrame, random: np.random.Generator) -> list[pl.DataFrame]:
    """Blood is drawn as antibiotics start. The result is charted when it is known, if the patient is still there."""
    drawn = hours.filter("antibiotic_start")
    grows = random.random(len(drawn)) < logistic(2 * drawn["infection"].to_numpy() - 3)
    outcomes = pl.Series(["NEGATIVE", *(f"POSITIVE//{organism}" for organism in ORGANISMS)])
    results = drawn.with_columns(
        result=outcomes.gather(grows * random.integers(1, len(outcomes), len(drawn))),
        event_time=pl.col("event_time") + CULTURE_DELAY,
    ).filter(pl.col("event_time") < stays["event_time"].gather(drawn["stay"]))
    culture = "MICROBIOLOGY//BLOOD_CULTURE"
    return [coded(drawn, culture, "DRAWN"), coded(results, culture, pl.col("result"))]


def record_discharges(stays: pl.DataFrame, random: np.random.Generator) -> list[pl.DataFrame]:
    needs_nursing = pl.Series(random.random(len(stays)) < logistic(stays["frailty"].to_numpy() - 1.5))
    alive = pl.when(needs_nursing).then(pl.lit("SKILLED_NURSING_FACILITY")).otherwise(pl.lit("HOME"))
    diagnoses = DIAGNOSES | {"R69": ~pl.any_horizontal(DIAGNOSES.values())}  # illness, unspecified
    return [
        coded(stays, "HOSPITAL_DISCHARGE", pl.when("death").then(pl.lit("DIED")).otherwise(alive)),
        coded(stays.filter("death"), "MEDS_DEATH"),
        *(coded(stays.filter(applies), "DIAGNOSIS//ICD//10", code) for code, applies in diagnoses.items()),
    ]
