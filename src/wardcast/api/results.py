"""Evaluate runs, and report on them."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from wardcast.api.forecasts import load
from wardcast.api.inputs import Data, Files, Location, open_data, run_definitions, stored
from wardcast.errors import WardcastError
from wardcast.files import require_stamped, whole_file

if TYPE_CHECKING:
    from wardcast.evaluation.results import Results
    from wardcast.runs import Run
    from wardcast.settings import Given


def evaluate(
    run: "Location | Run",
    data: Data,
    settings: "Given" = None,
    *,
    split: str = "held_out",
    name: str | None = None,
    definitions: Files = (),
    overwrite: bool = False,
) -> "Results":
    """Score the run's alerts and a tuned GBM's on the same rows, and save the results in the run's folder."""
    from wardcast.evaluation.alerts import evaluate_alerts
    from wardcast.evaluation.results import RESULTS, results_folder, save_results
    from wardcast.settings import read_settings, scoring_horizons

    run = load(run)
    horizons, folder = (
        scoring_horizons(read_settings(settings), run.manifest.settings),
        results_folder(run.folder, name),
    )
    if (folder / RESULTS).exists() and not overwrite:
        raise WardcastError(
            f"{folder / RESULTS} already exists. Keep these results apart with --name, or pass --overwrite."
        )
    with stored(
        open_data(data), run.folder / "results", run, None, run_definitions(run, definitions), own_visits=True
    ) as store:
        results, rows = evaluate_alerts(run, store, split, horizons)
    save_results(folder, results, rows)
    return results


def report(
    runs: "Location | Run | Sequence[Location | Run]", out: Location | None = None, *, overwrite: bool = False
) -> Path:
    """Write one self-contained HTML page about the runs, by default `report.html` in the first. Returns its path."""
    from wardcast.reporting.page import render

    loaded = [load(run) for run in (runs if isinstance(runs, Sequence) and not isinstance(runs, str) else [runs])]
    if not loaded:
        raise WardcastError("There is no run to report on. Give at least one run folder.")
    path = Path(out) if out is not None else loaded[0].folder / "report.html"
    require_stamped(path, b"<title>Wardcast report", overwrite=overwrite)
    with whole_file(path, overwrite=overwrite) as draft:
        draft.write_text(render(loaded), encoding="utf-8")
    return path
