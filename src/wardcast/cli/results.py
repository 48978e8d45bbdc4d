"""The commands that evaluate and compare."""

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
from wardcast.console import show_frame, show_results, showing_progress


@app.command(sort_key=5)
def evaluate(
    run: RunFolder, data: Data, /, *, split: str | None = None, name: str | None = None,
    only: str = "alerts", labels: Path | None = None, own: Own = None, config: Config = None, pairs: Pairs = None,
    overwrite: Overwrite = False, json: Json = False,
) -> None:  # fmt: skip
    """Score the run against a tuned GBM on the same rows.

    Parameters
    ----------
    split
        The subjects to score; by default held_out, or a cohort's test set.
    only
        The analysis: alerts, ablation, missingness or notes.
    labels
        For a fine-tuned run: a folder made by `cohort`, or MEDS labels.
    name
        Keep these results apart, in RUN/results/NAME.
    """
    from wardcast.evaluation.results import Results
    from wardcast.finetuning.results import TaskResults

    with showing_progress():
        results = wardcast.evaluate(
            run,
            data,
            given_settings(config, pairs),
            split=split,
            name=name,
            only=only,
            labels=labels,
            definitions=own or (),
            overwrite=overwrite,
        )
    if json:
        print(results.model_dump_json())
    elif isinstance(results, Results):
        show_results(results)
    elif isinstance(results, TaskResults):
        show_task_results(results)
    else:
        show_frame(results.table(), results.simulated)
        for caution in results.provenance.cautions():
            print(caution)


@app.command(sort_key=5.6)
def compare(
    runs: list[Path], /, *, name: str | None = None, long_from: int | None = None, overwrite: Overwrite = False,
    json: Json = False,
) -> None:  # fmt: skip
    """Give paired differences between evaluated runs, from the first. Runs that differ only in their seed form an arm.

    Parameters
    ----------
    runs
        Folders made by `train`, each evaluated on the same data.
    name
        The evaluation to use, if it was kept apart.
    long_from
        Also compare histories of more than so many steps, and the others.
    """
    with showing_progress():
        found = wardcast.compare(runs, name=name, long_from=long_from, overwrite=overwrite)
    if json:
        print(found.model_dump_json())
        return
    show_frame(found.table(), found.simulated)
    for caution in found.cautions():
        print(caution)
    for mean in found.means:
        for gap in mean.gaps:
            low, high = gap.with_seeds_ci or gap.difference_ci
            print(
                f"Mean of {mean.cells} cells, {mean.protocol}, {mean.history} histories: {gap.arm} minus "
                f"{found.arms[0].name} is {gap.difference:+.3f} ({low:+.3f} to {high:+.3f}), {gap.verdict}"
            )
    if any(len(arm.seeds) == 1 for arm in found.arms):
        print("A difference with an arm of one seed is a hypothesis: another seed may reverse it.")
