"""Run the jobs that are due, each after those that it reads."""

import logging
import time
from collections.abc import Callable, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any, Literal, NamedTuple

from wardcast.errors import WardcastError
from wardcast.study.digests import files_of, stamp
from wardcast.study.jobs import Job
from wardcast.study.ledger import Ledger
from wardcast.study.workers import Workers

log = logging.getLogger(__name__)
Call = Callable[[str, dict[str, Any]], object]  # a public function, by its name


class Outcome(NamedTuple):
    stage: str
    status: Literal["done", "reused", "due", "failed", "skipped"]
    why: str | None = None
    seconds: float | None = None

    @property
    def stands(self) -> bool:
        return self.status in ("done", "reused")


def foresee(jobs: Sequence[Job], ledger: Ledger) -> list[Outcome]:
    outcomes, contents = [], dict[str, str]()
    for job in jobs:
        why = ledger.why_due(job, {name: contents[name] for name in job.after})
        contents[job.name] = "" if why else ledger.content(job.output)
        outcomes.append(Outcome(job.name, "due" if why else "reused", why))
    return outcomes


def run_jobs(jobs: Sequence[Job], ledger: Ledger, call: Call, processes: int) -> list[Outcome]:
    waiting, named = list(jobs), {job.name: job for job in jobs}
    outcomes, contents = dict[str, Outcome](), dict[str, str]()

    def settle(outcome: Outcome) -> None:
        if outcome.stands:
            contents[outcome.stage] = ledger.content(output := named[outcome.stage].output)
            outcome = outcome._replace(seconds=ledger.entry(output)["seconds"])
        outcomes[outcome.stage] = outcome
        if outcome.status != "reused":
            detail = f" in {outcome.seconds:,.0f} s" if outcome.stands else f". {outcome.why}"
            level = logging.INFO if outcome.stands else logging.WARNING
            log.log(level, "[%d/%d] %s: %s%s", len(outcomes), len(jobs), outcome.stage, outcome.status, detail)

    with closing(Workers(processes)) as workers:
        while len(outcomes) < len(jobs):
            job = next((job for job in waiting if all(name in outcomes for name in job.after)), None)
            if job is None or workers.running == processes:
                name, error = workers.next_ended()
                settle(Outcome(name, "failed" if error else "done", error))
                continue
            waiting.remove(job)
            if lacking := [name for name in job.after if name not in contents]:
                settle(Outcome(job.name, "skipped", f"It needs {lacking[0]}."))
            elif why := ledger.why_due(job, read := {name: contents[name] for name in job.after}):
                workers.start(job.name, partial(_attempt, job, ledger.out, read, call, why == "unfinished"))
            else:
                settle(Outcome(job.name, "reused"))
    return [outcomes[job.name] for job in jobs]


def _attempt(job: Job, out: Path, contents: dict[str, str], call: Call, was_begun: bool) -> str | None:
    """Returns why it failed."""
    ledger, began = Ledger(out), time.monotonic()
    try:
        with ledger.lock(job.output):  # the worker of a killed study may take a moment to end
            cached = _cached(job)
            if not (job.resumes and was_begun and _resumed(job, call)):
                ledger.begin(job.output, job.key, contents)
                call(job.function, job.arguments | job.placed | {"overwrite": True})
            for file, before in (pair for each in job.inputs for pair in each.stamps.items()):
                if not file.exists() or stamp(file) != before:
                    ledger.begin(job.output, "", contents)
                    raise WardcastError(f"{file} has changed since the study began. Run the study again.")
            ledger.finish(job.output, round(time.monotonic() - began, 1), _cached(job) - cached)
    except (WardcastError, OSError) as error:
        return str(error)
    except (KeyboardInterrupt, SystemExit):
        raise
    except BaseException as error:  # a panic in polars is no Exception
        log.exception("%s met a fault in Wardcast.", job.name)
        return f"{type(error).__name__}: {error}"
    return None


def _cached(job: Job) -> set[Path]:
    return set(files_of(job.cache) if job.cache else ())


def _resumed(job: Job, call: Call) -> bool:
    try:
        call(job.function, job.arguments | job.placed | {"resume": True})
    except WardcastError as error:
        log.info("%s cannot be continued, and begins again. %s", job.name, error)
        return False
    return True
