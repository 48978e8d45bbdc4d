"""The command that runs a study."""

import json as json_module
from collections import Counter
from pathlib import Path

import wardcast
from wardcast.cli.arguments import Json, app
from wardcast.console import showing_progress


@app.command(sort_key=7)
def run(study: Path, /, *, out: Path | None = None, jobs: int = 1, dry_run: bool = False, json: Json = False) -> int:
    """Run every stage of a study that is out of date, and compare its arms.

    Parameters
    ----------
    study
        A YAML file that lists data, arms, seeds and stages.
    out
        The study's folder; by default NAME-results beside the file.
    jobs
        Run so many stages at once, with one thread each.
    dry_run
        Check the file and list what is due, but write nothing.
    """
    with showing_progress():
        results = wardcast.run_study(study, out, jobs=jobs, dry_run=dry_run)
    if json:
        print(json_module.dumps(results.to_dict()))
        return int(bool(results.failed))
    for outcome in (outcome for outcome in results.stages if not outcome.stands):
        print(f"{outcome.status} {outcome.stage}: {outcome.why}")
    counts = Counter(outcome.status for outcome in results.stages)
    print("Stages: " + ", ".join(f"{count:,} {status}" for status, count in counts.items()))
    if results.simulated:
        print("SIMULATED data: these figures say nothing about real patients.")
    for row in results.tables.get("recommendations", ()):
        print(f"{row['stage']}, {row['task']}: {row['advice']}")
    for law in results.tables.get("power_laws", ()):
        fit = "" if law["a"] is None else f"B = {law['a']:.3g} n^{law['b']:.3f}. "
        print(f"{law['stage']}, bins with {law['sweep']}, {law['tasks']}: {fit}{law['note']}")
    for page in results.published:
        print(page.read_text(encoding="utf-8"))
    if results.report:
        print(results.report)
    return int(bool(results.failed))
