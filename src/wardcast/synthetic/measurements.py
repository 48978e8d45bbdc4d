"""Vitals and labs: noisy readings of the hidden course, taken more often when there is reason to worry."""

from typing import NamedTuple

import numpy as np
import polars as pl

from wardcast.synthetic.course import LATENTS, SWITCHES, Columns, hypoperfusion, logistic


class Signal(NamedTuple):
    """A reading is `normal` moved by the patient's own offset, noise, and each effect times its hidden cause.

    On a log scale, the moves are relative. `panel` names the readings that are taken together.
    """

    code: str
    panel: str
    normal: float
    between_patients: float
    noise: float
    effects: dict[str, float]
    decimals: int = 0
    limits: tuple[float, float] = (1, np.inf)
    log: bool = False


SIGNALS = [
    Signal("VITALS//heart_rate//bpm", "vitals", 76, 8, 5, {"infection": 12, "shock": 15}, limits=(30, 220)),
    Signal("VITALS//resp_rate//bpm", "vitals", 16, 1.3, 1.6, {"infection": 3.5, "deficit": 2.5}, limits=(6, 60)),
    Signal("VITALS//spo2//%", "vitals", 97.4, 0.9, 1.1, {"infection": -1.6, "deficit": -1.5}, limits=(60, 100)),
    Signal("VITALS//map_noninvasive//mmHg", "vitals", 87, 5, 4.5, {"deficit": -20}, limits=(30, 160)),
    Signal("VITALS//temperature//C", "temperature", 36.7, 0.15, 0.25, {"infection": 1.1}, 1, (34, 41.5)),
    Signal(
        "LAB//creatinine//mg/dL", "routine", 0.9, 0.2, 0.04, {"kidney_injury": 0.7, "frailty": 0.08}, 2, (0.2, 15), True
    ),
    Signal("LAB//bun//mg/dL", "routine", 15, 0.25, 0.08, {"kidney_injury": 0.8, "frailty": 0.15}, 0, (2, 200), True),
    Signal("LAB//sodium//mEq/L", "routine", 139, 2.2, 1.4, {"infection": -1.5, "frailty": -0.6}),
    Signal("LAB//potassium//mEq/L", "routine", 4.1, 0.25, 0.22, {"kidney_injury": 0.7}, 1),
    Signal("LAB//bicarbonate//mEq/L", "routine", 25, 1.6, 1.2, {"deficit": -3, "kidney_injury": -2}, limits=(5, 45)),
    Signal("LAB//glucose//mg/dL", "routine", 112, 0.18, 0.14, {"infection": 0.12, "shock": 0.1}, log=True),
    Signal("LAB//wbc//K/uL", "routine", 7.4, 0.2, 0.1, {"infection": 0.5}, 1, (0.5, 80), True),
    Signal("LAB//hemoglobin//g/dL", "routine", 12.6, 1.0, 0.35, {"frailty": -0.9, "shock": -0.5}, 1, (4, 20)),
    Signal("LAB//platelets//K/uL", "routine", 240, 0.25, 0.07, {"infection": -0.12, "shock": -0.25}, log=True),
    Signal("LAB//albumin//g/dL", "liver", 3.8, 0.2, 0.12, {"frailty": -0.35, "infection": -0.25}, 1, (1, 5.5)),
    Signal("LAB//bilirubin_total//mg/dL", "liver", 0.6, 0.35, 0.12, {"deficit": 0.5}, 1, (0.2, 30), True),
    Signal("LAB//crp//mg/L", "infection", 5, 0.5, 0.25, {"infection": 2.0}, 1, (0.3, 500), True),
    Signal(
        "LAB//lactate//mmol/L", "lactate", 1.0, 0.15, 0.15, {"deficit": 0.75, "infection": 0.08}, 1, (0.3, 25), True
    ),
]
PULSE_PRESSURE = Signal("", "vitals", 50, 7, 4, {"deficit": -7, "frailty": 3}, limits=(15, 100))


def order_panels(state: Columns, hours: pl.DataFrame, random: np.random.Generator) -> Columns:
    """For each panel, the rows of `hours` in which it is taken."""
    arrival, icu = (hours["hour"] == 0).to_numpy(), state["in_icu"]
    morning = (hours["time"].dt.hour() == 5).to_numpy()
    worry = logistic(2.5 * (0.5 * state["infection"] + state["deficit"]) - 3)

    def sometimes(chance: np.ndarray | float) -> np.ndarray:
        return random.random(len(hours), np.float32) < chance

    vitals = arrival | sometimes(0.27 + 0.3 * worry + 0.35 * icu)
    routine = arrival | sometimes(0.8 * morning + 0.04 * worry + 0.03 * icu)
    ordered = {
        "vitals": vitals,
        "temperature": vitals & (arrival | sometimes(0.85 - 0.4 * icu)),
        "routine": routine,
        "liver": routine & sometimes(0.2 + 0.6 * arrival),
        "infection": routine & sometimes(logistic(2.5 * state["infection"] - 2)),
        "lactate": sometimes(routine * (0.05 + 0.8 * worry) + 0.3 * arrival + 0.08 * worry),
    }
    return {panel: np.flatnonzero(taken) for panel, taken in ordered.items()}


def measure(hours: pl.DataFrame, offsets: np.ndarray, random: np.random.Generator) -> list[pl.DataFrame]:
    """The readings of `hours`. offsets: (stays, signals + 1), standard normal, kept by a patient across stays."""
    state = {name: hours[name].to_numpy() for name in ("stay", *LATENTS, *SWITCHES)}
    state["deficit"] = hypoperfusion(state)
    panels = order_panels(state, hours, random)
    stamps = {
        panel: hours.select(
            "subject_id", "visit_id", time="vitals_time" if panel in ("vitals", "temperature") else "lab_time"
        )[rows]
        for panel, rows in panels.items()
    }

    def read(signal: Signal, number: int) -> np.ndarray:
        rows = panels[signal.panel]
        move = signal.between_patients * offsets[state["stay"][rows], number]
        move += signal.noise * random.standard_normal(len(rows))
        move += sum(effect * state[cause][rows] for cause, effect in signal.effects.items())
        values = signal.normal * np.exp(move) if signal.log else signal.normal + move
        return values.clip(*signal.limits).round(signal.decimals)

    readings = {signal.code: (signal.panel, read(signal, number)) for number, signal in enumerate(SIGNALS)}
    # The mean pressure lies a third of the way from diastolic to systolic.
    mean, pulse = readings["VITALS//map_noninvasive//mmHg"][1], read(PULSE_PRESSURE, len(SIGNALS))
    diastolic = np.maximum(mean - pulse / 3, 15).round()
    readings["VITALS//dbp_noninvasive//mmHg"] = "vitals", diastolic
    readings["VITALS//sbp_noninvasive//mmHg"] = "vitals", diastolic + pulse
    return [
        stamps[panel].with_columns(code=pl.lit(code), numeric_value=pl.Series(values, dtype=pl.Float32))
        for code, (panel, values) in readings.items()
    ]
