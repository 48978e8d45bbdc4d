"""Evaluate runs, and compare them."""

from collections.abc import Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from wardcast.api.forecasts import AnyRun, load
from wardcast.api.inputs import Data, Files, cut, open_data, run_definitions, stored
from wardcast.api.tasks import Labels, evaluate_task
from wardcast.errors import WardcastError, suggest
from wardcast.files import require_free

if TYPE_CHECKING:
    from wardcast.evaluation.comparison import Comparison
    from wardcast.settings import Given


def evaluate(
    run: AnyRun, data: Data, settings: "Given" = None, *, split: str | None = None, name: str | None = None,
    only: str = "alerts", labels: "Labels | None" = None, definitions: Files = (), overwrite: bool = False,
) -> Any:  # fmt: skip
    """Score the run and its baselines on the same rows, by default held out, and save the result in the run's folder.

    A pretrained run gets the analysis that `only` names, and a fine-tuned one is scored on `labels`.
    """
    from wardcast.evaluation.aggregates import results_folder
    from wardcast.evaluation.analyses import ANALYSES
    from wardcast.evaluation.bench import Bench
    from wardcast.finetuning.results import RESULTS as TASK_RESULTS
    from wardcast.runs import Run
    from wardcast.settings import evaluation_settings, read_settings, scoring_horizons

    if only not in ANALYSES:
        raise WardcastError(f'There is no analysis named "{only}". {suggest(only, ANALYSES)}')
    run, given, (kind, analyse) = load(run), read_settings(settings), ANALYSES[only]
    horizons, chosen = scoring_horizons(given, run.manifest.settings), evaluation_settings(given)
    # The unnamed results of a fine-tuned run are those of its fine-tuning, which could not be made again.
    folder = results_folder(run.folder, name if isinstance(run, Run) else name or "held_out")
    for path in (kind.path_in(folder), folder / TASK_RESULTS):
        if path.exists() and not overwrite:
            raise WardcastError(f"{path} already exists. Keep these results apart with --name, or pass --overwrite.")
    if not isinstance(run, Run):
        if only != "alerts" or chosen != evaluation_settings({}):
            raise WardcastError(f"{run.folder} is fine-tuned. --only and the evaluate.* settings are for alerts.")
        return evaluate_task(run, data, labels, split, folder, definitions)
    if labels is not None:
        raise WardcastError(f"{run.folder} is scored on its alerts. To score it on labels, use `wardcast finetune`.")
    opened, rules, before = open_data(data), run_definitions(run, definitions), run.manifest.settings["before"]
    with ExitStack() as stores:
        store = stores.enter_context(stored(opened, run.folder / "results", run, None, rules, own_visits=True))
        training, meds = None, None if isinstance(opened, Path) else opened
        if meds and before and store.source == run.manifest.data["sources"][-1]["name"]:
            with suppress(WardcastError):  # nothing is left before the cut-off, so this is other data
                training = stores.enter_context(
                    stored(cut(meds, before), run.folder / "results", run, None, rules, own_visits=True)
                )
        return analyse(Bench(run, store, split or "held_out", horizons, chosen, training, meds), folder)


def compare(
    runs: Sequence[AnyRun], *, name: str | None = None, long_from: int | None = None, overwrite: bool = False
) -> "Comparison":
    """Paired differences from the first run's arm, on the evaluation of that `name`. It is saved with the first run."""
    from wardcast.evaluation.aggregates import results_folder
    from wardcast.evaluation.comparison import Comparison, compare_runs

    if isinstance(runs, Path | str) or len(runs) < 2:
        raise WardcastError("A comparison takes two runs or more.")
    if long_from is not None and long_from < 1:
        raise WardcastError("--long-from is a number of steps. Give 1 or more.")
    folders = [Path(run) if isinstance(run, Path | str) else run.folder for run in runs]
    require_free(Comparison.path_in(folder := results_folder(folders[0], name)), overwrite=overwrite)
    (comparison := compare_runs(folders, name, long_from)).save(folder)
    return comparison
