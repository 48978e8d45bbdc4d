"""Run a study file."""

from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

from wardcast.api.forecasts import What
from wardcast.api.inputs import Location
from wardcast.api.simulation import SIMULATORS
from wardcast.errors import WardcastError

if TYPE_CHECKING:
    from wardcast.study.summary import StudyResults


def run_study(study: Location, out: Location | None = None, *, jobs: int = 1, dry_run: bool = False) -> "StudyResults":
    """Run every stage that is out of date, and summarise them all. `out` is by default NAME-results beside the file.

    A stage that fails stops only those that need it: see `.failed`. With several `jobs`, stages run in so many new
    processes, so a script must call this under `if __name__ == "__main__"`. A `dry_run` writes nothing.
    """
    from wardcast.study.file import read_study
    from wardcast.study.inputs import Finder
    from wardcast.study.ledger import Ledger
    from wardcast.study.plan import Plan
    from wardcast.study.runner import foresee, run_jobs
    from wardcast.study.summary import StudyResults, summarise

    if jobs < 1:
        raise WardcastError(f"--jobs {jobs} would run nothing. Give 1 or more.")
    file = Path(study)
    written = read_study(file)
    ledger = Ledger(Path(file.with_name(f"{file.stem}-results") if out is None else out).resolve())
    ledger.require_own()
    find = Finder(file.absolute().parent, ledger.out, ledger.digests)
    plan = Plan(written, file, find, {"simulators": SIMULATORS, "what": get_args(What)})
    if dry_run:
        return StudyResults(ledger.out, foresee(plan.jobs, ledger))
    with ledger.held():
        return summarise(plan, run_jobs(plan.jobs, ledger, _call, jobs), ledger)


def _call(function: str, arguments: dict[str, Any]) -> object:
    import wardcast

    return getattr(wardcast, function)(**arguments)
