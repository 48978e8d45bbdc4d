"""One self-contained page about one or more runs, built from their logs and saved results."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, get_args

import polars as pl
from jinja2 import Environment, PackageLoader, StrictUndefined

from wardcast.cohorts.landmarks import Protocol
from wardcast.evaluation.results import ROWS, Results
from wardcast.records.layout import reading
from wardcast.reporting import charts
from wardcast.runs import Run

PREFERRED_HORIZON = 24
TRACE_LANDMARKS = 8


def render(runs: Sequence[Run], template: str = "page.html", *, simulated: bool = False, **more: Any) -> str:
    """Another `template` extends the page, and is given `more`."""
    templates = Environment(
        loader=PackageLoader(__package__, "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {"named": charts.title, "count": "{:,}".format, "duration": charts.duration}
    sections = [_run_section(run) for run in runs]
    evaluations = [evaluation for section in sections for evaluation in section["evaluations"]]
    return templates.get_template(template).render(
        more,
        runs=sections,
        simulated=simulated
        or any(run.manifest.data["simulated"] for run in runs)
        or any(e["results"].simulated for e in evaluations),
        shows_patient=any(evaluation["patient"] for evaluation in evaluations),
    )


def _run_section(run: Run) -> dict[str, Any]:
    is_registry = run.manifest.settings["timescale"] == "registry"
    return {
        "is_registry": is_registry,
        "name": run.folder.resolve().name,
        "summary": run.summary(),
        "manifest": run.manifest,
        "learning": charts.learning_curves(run.log()),
        "evaluations": [
            _evaluation(folder, results, folder.parent != run.folder, is_registry)
            for folder, results in Results.saved_in(run.folder).items()
        ],
    }


def _evaluation(folder: Path, results: Results, named: bool, is_registry: bool) -> dict[str, Any]:
    gbm = {cell.question: cell for cell in results.cells if cell.scorer == "gbm"}
    gaps = {gap.question: gap for gap in results.differences if gap.scorer == "gbm"}
    horizon = min(
        (cell.horizon_hours for cell in results.cells), key=lambda hours: abs(hours - PREFERRED_HORIZON), default=None
    )
    protocols = []
    for protocol in get_args(Protocol) if results.cells else ():
        cells = [cell for cell in results.cells if cell.protocol == protocol and cell.scorer in charts.SCORERS]
        scored = [cell for cell in cells if cell.auroc is not None]
        protocols.append({
            "name": protocol,
            "table": [(cell, gbm[cell.question], gaps.get(cell.question)) for cell in cells if cell.scorer == "model"],
            "means": [mean for mean in results.means if mean.protocol == protocol],
            "aurocs": charts.aurocs(scored) if scored else None,
            "calibration": charts.calibration(scored) if scored else None,
        })  # fmt: skip
    readouts = [readout for readout in results.concepts if readout.auroc is not None]
    with reading(folder / ROWS):
        trace = _trace(folder / ROWS, horizon) if horizon is not None and (folder / ROWS).is_file() else None
    return {
        "name": folder.name if named else None,
        "results": results,
        "protocols": protocols,
        "readouts": charts.readouts(readouts) if readouts else None,
        "horizon": horizon,
        "patient": charts.patient(trace, is_registry) if trace is not None and len(trace) else None,
    }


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
        .select("event", *charts.SCORERS, hours=hours, onset_hours=onset)
        .collect()
    )
