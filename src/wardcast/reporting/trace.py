"""One patient's risks over time. It is read from a run's rows, so no card or export can hold it."""

from pathlib import Path

import polars as pl

from wardcast.evaluation.aggregates import results_folder
from wardcast.evaluation.results import ROWS
from wardcast.records.layout import reading
from wardcast.reporting.card import Card

PREFERRED_HORIZON = 24
TRACE_LANDMARKS = 8
Traces = dict[str | None, pl.DataFrame]  # by evaluation


def traces_of(run: Path, card: Card) -> Traces:
    found = {}
    for evaluation in card.evaluations:
        file = results_folder(run, None) / (evaluation.name or "") / ROWS
        if evaluation.alerts and evaluation.alerts.cells and file.is_file():
            horizons = (cell.horizon_hours for cell in evaluation.alerts.cells)
            with reading(file):
                found[evaluation.name] = _trace(file, min(horizons, key=lambda hours: abs(hours - PREFERRED_HORIZON)))
    return {name: trace for name, trace in found.items() if len(trace)}


def _trace(rows_file: Path, horizon_hours: float) -> pl.DataFrame:
    """One visit's risks, picked without looking at them: the first with an onset after a fair run of landmarks."""
    rows = pl.scan_parquet(rows_file, glob=False).filter(protocol="incidence", horizon_hours=horizon_hours)
    visit = ["subject_id", "visit_start"]
    by_event = rows.group_by(*visit, "event").agg(
        onset=pl.col("outcome").any(), length=pl.len().clip(0, TRACE_LANDMARKS)
    )
    chosen = by_event.sort("onset", "length", *visit, descending=[True, True, False, False]).select(visit).head(1)
    hours = (pl.col("prediction_time") - pl.col("visit_start")).dt.total_seconds() / 3600
    # A death long after discharge would flatten the axis.
    onset = pl.when(pl.col("outcome")).then(hours + pl.col("hours_to_onset"))
    return (
        rows.join(chosen, on=visit, how="semi")
        .select("event", "horizon_hours", "^(model|gbm)$", hours=hours, onset_hours=onset)
        .collect()
    )
