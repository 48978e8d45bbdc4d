"""The commands that evaluate and report."""

import json as json_module
from pathlib import Path

import wardcast
from wardcast.cli.arguments import (
    Config,
    Data,
    Json,
    Overwrite,
    Own,
    Pairs,
    RunFolder,
    app,
    given_settings,
)
from wardcast.cli.tasks import show_task_results
from wardcast.console import show_results, showing_progress


@app.command(sort_key=5)
def evaluate(
    run: RunFolder, data: Data, /, *, split: str | None = None, name: str | None = None,
    labels: Path | None = None, own: Own = None, config: Config = None, pairs: Pairs = None,
    overwrite: Overwrite = False, json: Json = False,
) -> None:  # fmt: skip
    """Score the run against a tuned GBM on the same rows.

    Parameters
    ----------
    split
        The subjects to score; by default held_out, or a cohort's test set.
    labels
        For a fine-tuned run: a folder made by `cohort`, or MEDS labels.
    name
        Keep these results apart, in RUN/results/NAME.
    """
    from wardcast.evaluation.results import Results

    with showing_progress():
        results = wardcast.evaluate(
            run,
            data,
            given_settings(config, pairs),
            split=split,
            name=name,
            labels=labels,
            definitions=own or (),
            overwrite=overwrite,
        )
    if json:
        print(results.model_dump_json())
    elif isinstance(results, Results):
        show_results(results)
    else:
        show_task_results(results)


@app.command(sort_key=6)
def report(runs: list[Path], /, *, out: Path | None = None, overwrite: Overwrite = False, json: Json = False) -> None:
    """Write one offline HTML page about the runs, and print its path.

    Parameters
    ----------
    runs
        Folders made by `train` or `finetune`.
    out
        The file to write; by default report.html in the first run.
    """
    with showing_progress():
        path = wardcast.report(runs, out, overwrite=overwrite).resolve()
    print(json_module.dumps({"report": str(path)}) if json else path)
