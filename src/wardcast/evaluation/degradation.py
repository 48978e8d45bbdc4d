"""The ways in which the missingness protocol degrades a record."""

from typing import Literal, NamedTuple

import numpy as np
import polars as pl

from wardcast.clinical.definitions import Mapping, Registry
from wardcast.clinical.meanings import Meanings, matches
from wardcast.preparation.rulebook import input_rows
from wardcast.store import FAMILIES, HOUR

Name = Literal[
    "clean", "drop_10", "drop_30", "drop_50", "no_labs", "no_vitals", "no_medications", "labs_4h_late", "labs_8h_late"
]
Transform = Literal["drop", "blackout", "lag"]
Family = Literal["labs", "vitals", "medications"]


class Degradation(NamedTuple):
    transform: Transform
    family: Family | None = None
    probability: float | None = None
    lag_hours: float | None = None


DEGRADATIONS: dict[Name, Degradation] = {
    "drop_10": Degradation("drop", probability=0.1),
    "drop_30": Degradation("drop", probability=0.3),
    "drop_50": Degradation("drop", probability=0.5),
    "no_labs": Degradation("blackout", "labs"),
    "no_vitals": Degradation("blackout", "vitals"),
    "no_medications": Degradation("blackout", "medications"),
    "labs_4h_late": Degradation("lag", "labs", lag_hours=4),
    "labs_8h_late": Degradation("lag", "labs", lag_hours=8),
}


def code_kinds(codes: list[str], meanings: Meanings, registry: Registry, mapping: Mapping) -> pl.DataFrame:
    """For each code: whether a model reads it, whether it may be lost, and whether it is of each `Family`."""
    family = np.array(FAMILIES)[meanings.family]
    is_input = input_rows(meanings, mapping, np.arange(len(codes)), np.zeros(len(codes), bool))
    # Who the patient is, and where, stays known. A signal is a measurement, whatever its code begins with.
    is_spared = np.isin(family, ["visit", "demographic"]) | (meanings.role_bits > 0) | meanings.roles["emigration"]
    is_measured = (family == "lab") | (meanings.signal >= 0)
    is_vital = np.array([*(signal.vital for signal in registry.signals.values()), False])[meanings.signal]
    is_vital |= matches(mapping.vitals, codes) if mapping.vitals else False
    kinds = {"code": codes, "is_input": is_input, "may_be_lost": is_input & ~is_spared}
    families = {"labs": is_measured & ~is_vital, "vitals": is_vital, "medications": family == "medication"}
    return pl.DataFrame(kinds | families)


def degraded(events: pl.DataFrame, kinds: pl.DataFrame, how: Degradation, seed: int) -> tuple[pl.DataFrame, pl.Series]:
    """Whole subjects' events after the edit, in no order; and the subject of each event that it changed.

    Static facts and the events at a subject's first time are never touched, so that every landmark keeps a past.
    """
    rows = events.join(kinds, on="code", how="left")
    if how.transform == "drop":  # the draws must not depend on the order of the file
        rows = rows.sort("subject_id", "time", pl.selectors.by_name(events.columns).exclude("subject_id", "time"))
    origin = pl.col("time").filter("is_input").min().over("subject_id")
    is_hit = (pl.col("time") > origin).fill_null(False) & pl.col("may_be_lost")
    if how.family:
        is_hit &= pl.col(how.family)
    if how.probability is not None:
        runs = rows["subject_id"].rle().struct.unnest()
        draws = [np.random.default_rng([seed, subject % 2**64]).random(count) for count, subject in runs.rows()]
        is_hit &= pl.Series(np.concatenate(draws) < how.probability)
    hit = rows.select(is_hit).to_series()
    rows = rows.select(events.columns)
    if how.lag_hours is None:
        return rows.filter(~hit), rows["subject_id"].filter(hit)
    lag = pl.duration(microseconds=pl.lit(hit).cast(pl.Int64) * round(how.lag_hours * HOUR))
    return rows.with_columns(pl.col("time") + lag), rows["subject_id"].filter(hit)
