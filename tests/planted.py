"""Short stays with a planted signal: what is charted at hour 1 decides whether lactate is high at hour 5."""

from pathlib import Path

import numpy as np
import polars as pl
from charts import ADMISSION, DISCHARGE, at_hour, chart

import wardcast

SUBJECTS, EVENT, TREATMENT = 300, "elevated_lactate", "PROCEDURE//treatment"
QUICK = {
    "history": False, "alerts": [EVENT], "horizons_hours": [8], "max_steps": 100, "model.width": 64, "model.layers": 1,
    "train.epochs": 1000, "train.lanes": 16, "train.chunk_steps": 16, "train.checks": 1, "train.hide_signals": 0,
    "train.learning_rate": 4e-3,
}  # fmt: skip


def planted_store(folder: Path, *, in_value: bool) -> Path:
    """Subjects with odd ids fall ill, and are treated. The signal is a marker's value, or else which marker it is."""
    random, stays = np.random.default_rng(0), []
    for subject in range(SUBJECTS):
        ill = subject % 2
        marker = ("LAB//marker//u", 10 + 10 * ill + 3 * random.random()) if in_value else (f"MARKER//{'AB'[ill]}",)
        later = [(5, "lactate", 1 + 3 * ill), (6, TREATMENT if ill else "NOTE//well"), (7, "NOTE//round")]
        later += [(8, TREATMENT if ill else "NOTE//well"), (20, DISCHARGE)]
        stays.append(chart((0, ADMISSION), (1, *marker), (2, "NOTE//round"), *later, subject_id=subject))
    wardcast.prepare(pl.concat(stays), folder)
    return folder


def rows_at(hour: float) -> pl.DataFrame:
    return pl.DataFrame({"subject_id": range(SUBJECTS), "prediction_time": at_hour(hour)})


def separation(frame: pl.DataFrame, column: str) -> float:
    """The mean among those who fall ill, less that among the others."""
    ill = pl.col("subject_id") % 2 == 1
    return frame.select(pl.col(column).filter(ill).mean() - pl.col(column).filter(~ill).mean()).item()
