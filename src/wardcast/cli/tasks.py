"""The commands that select a cohort and fine-tune on it."""

import json as json_module
import os
from pathlib import Path
from typing import TYPE_CHECKING

from rich.table import Table

import wardcast
from wardcast.cli.arguments import Config, Json, Meds, NewFolder, Overwrite, Own, Pairs, app, given_settings
from wardcast.console import show_summary, show_table, showing_progress
from wardcast.errors import WardcastError

if TYPE_CHECKING:
    from wardcast.finetuning.results import TaskResults


@app.command(sort_key=5.2)
def cohort(data: Meds, /, *, task: Path, out: NewFolder, overwrite: Overwrite = False, json: Json = False) -> None:
    """Select and label a task's subjects, and account for everyone else.

    Parameters
    ----------
    task
        A YAML file that states the question.
    """
    # Its batches are small, so polars gains nothing from keeping freed memory for each thread.
    os.environ["_RJEM_MALLOC_CONF"] = "dirty_decay_ms:200,muzzy_decay_ms:0,narenas:1"
    with showing_progress():
        found = wardcast.cohort(data, task, out, overwrite=overwrite)
    if json:
        print(json_module.dumps({"cohort": str(out)} | found.about | {"attrition": found.attrition.to_dicts()}))
        return
    table = Table(*(name.replace("_", " ") for name in found.attrition.columns), box=None)
    for step, *counts in found.attrition.rows():
        table.add_row(step, *("" if count is None else f"{count:,}" for count in counts))
    show_table(table)
    show_summary({"cohort": str(out)} | found.about["parts"])


@app.command(sort_key=5.4)
def finetune(
    run_and_data: list[Path], /, *, out: NewFolder, task: Path | None = None, labels: Path | None = None,
    own: Own = None, config: Config = None, pairs: Pairs = None, overwrite: Overwrite = False, json: Json = False,
) -> None:  # fmt: skip
    """Fit a task's model and two GBMs in K folds, and score them on the test set.

    Parameters
    ----------
    run_and_data
        A folder made by `train`, then a MEDS folder or a store. With the data alone, it begins from scratch.
    task
        A task file, as for `cohort`.
    labels
        In its place: a folder made by `cohort`, or MEDS labels.
    """
    *run, data = run_and_data
    if len(run) > 1:
        raise WardcastError("Give a run and the data, or the data alone. Labels go after --labels.")
    with showing_progress():
        tuned = wardcast.finetune(
            run[0] if run else None, data, out, given_settings(config, pairs), labels=labels, task=task,
            definitions=own or (), overwrite=overwrite,
        )  # fmt: skip
    print(tuned.results.model_dump_json()) if json else show_task_results(tuned.results)


def show_task_results(results: "TaskResults") -> None:
    if results.simulated:
        print("SIMULATED data: these figures say nothing about real patients.")
    gaps = {(gap.part, gap.baseline): gap for gap in results.differences}
    table = Table("set", "scorer", "rows", "positives", "AUROC (95% CI)", "AUPRC", "Brier", "model minus it", box=None)
    for score in (score for score in results.scores if score.fold is None):
        figures = [score.undefined or ""]
        if score.auroc is not None and score.auroc_ci:
            figures = ["{:.3f} ({:.3f} to {:.3f})".format(score.auroc, *score.auroc_ci)]
            figures += [f"{score.auprc:.3f}", f"{score.brier:.3f}"]
        if gap := gaps.get((score.part, score.scorer)):
            figures += ["{:+.3f} ({:+.3f} to {:+.3f})".format(gap.auroc, *gap.auroc_ci)]
        table.add_row(score.part, score.scorer, f"{score.rows:,}", f"{score.positives:,}", *figures)
    show_table(table)
    for caution in results.cautions:
        print(caution)
