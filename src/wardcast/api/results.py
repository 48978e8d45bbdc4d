"""Evaluate runs, and report on them."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from wardcast.api.forecasts import AnyRun, load
from wardcast.api.inputs import Data, Files, Location, open_data, run_definitions, stored
from wardcast.api.tasks import Labels, evaluate_task
from wardcast.errors import WardcastError
from wardcast.files import require_stamped, whole_file

if TYPE_CHECKING:
    from wardcast.evaluation.results import Results
    from wardcast.finetuning.results import TaskResults
    from wardcast.settings import Given


def evaluate(
    run: AnyRun, data: Data, settings: "Given" = None, *, split: str | None = None, name: str | None = None,
    labels: "Labels | None" = None, definitions: Files = (), overwrite: bool = False,
) -> "Results | TaskResults":  # fmt: skip
    """Score the run and its GBM on the same rows, by default held out, and save the results in the run's folder.

    A pretrained run is scored on its alerts, and a fine-tuned one on `labels`.
    """
    from wardcast.evaluation.alerts import evaluate_alerts
    from wardcast.evaluation.results import RESULTS, results_folder, save_results
    from wardcast.finetuning.results import RESULTS as TASK_RESULTS
    from wardcast.runs import Run
    from wardcast.settings import read_settings, scoring_horizons

    run = load(run)
    horizons = scoring_horizons(read_settings(settings), run.manifest.settings)
    # The unnamed results of a fine-tuned run are those of its fine-tuning, which could not be made again.
    folder = results_folder(run.folder, name if isinstance(run, Run) else name or "held_out")
    for path in (folder / RESULTS, folder / TASK_RESULTS):
        if path.exists() and not overwrite:
            raise WardcastError(f"{path} already exists. Keep these results apart with --name, or pass --overwrite.")
    if not isinstance(run, Run):
        return evaluate_task(run, data, labels, split, folder, definitions)
    if labels is not None:
        raise WardcastError(f"{run.folder} is scored on its alerts. To score it on labels, use `wardcast finetune`.")
    with stored(
        open_data(data), run.folder / "results", run, None, run_definitions(run, definitions), own_visits=True
    ) as store:
        results, rows = evaluate_alerts(run, store, split or "held_out", horizons)
    save_results(folder, results, rows)
    return results


def report(runs: "AnyRun | Sequence[AnyRun]", out: Location | None = None, *, overwrite: bool = False) -> Path:
    """Write one self-contained HTML page about the runs, by default `report.html` in the first. Returns its path."""
    from wardcast.reporting.task_page import render_runs

    loaded = [load(run) for run in (runs if isinstance(runs, Sequence) and not isinstance(runs, str) else [runs])]
    if not loaded:
        raise WardcastError("There is no run to report on. Give at least one run folder.")
    path = Path(out) if out is not None else loaded[0].folder / "report.html"
    require_stamped(path, b"<title>Wardcast report", overwrite=overwrite)
    with whole_file(path, overwrite=overwrite) as draft:
        draft.write_text(render_runs(loaded), encoding="utf-8")
    return path
