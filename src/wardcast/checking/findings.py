"""What a check finds. It is counts, codes and medians; a message about an unreadable column may quote one cell."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict, computed_field

from wardcast.clinical.coverage import Coverage
from wardcast.errors import WardcastError
from wardcast.store import Timescale

Severity = Literal["error", "warning", "note"]
Dates = Literal["real", "shifted", "pseudotime", "undeclared"]
LabTimes = Literal["available", "drawn", "unknown", "no labs"]


class Aggregate(BaseModel):
    model_config = ConfigDict(frozen=True)


class Finding(Aggregate):
    severity: Severity
    slug: str
    path: str
    message: str  # the cause, then the remedy


class SuspiciousUnit(Aggregate):
    code: str
    reason: Literal["unconvertible", "implausible", "unusual"]
    values: int
    median: float  # as charted


class Profile(Aggregate):
    subjects: int
    patients: int  # groups of subjects who are one person
    splits: dict[str, int]
    events: int
    codes: int
    first_day: date | None  # births aside
    last_day: date | None
    dates: Dates
    timescale: Timescale
    simulated: bool
    mapping: str
    signals: dict[str, int]  # plausible readings of each signal that resolves
    signals_absent: list[str]
    coverage: Coverage
    suspicious_units: list[SuspiciousUnit]
    events_before_birth: int
    events_after_death: int
    subjects_with_repeated_deaths: int
    stamped_before_discharge: dict[str, int]  # events, by the first part of their code
    lab_times: LabTimes
    draw_time_only: list[str]
    counts: dict[str, int]  # what reading dropped and repaired


class Findings(Aggregate):
    data: str
    findings: list[Finding]  # errors first
    profile: Profile | None  # None if no shard can be read

    @computed_field  # type: ignore[prop-decorator]
    @property
    def ok(self) -> bool:
        return all(finding.severity != "error" for finding in self.findings)

    def text(self) -> str:
        from wardcast.checking.text import render

        return render(self)


class Ledger:
    """Collects findings: the first for each slug and path, so that a fault in every chunk is told once."""

    def __init__(self) -> None:
        self.found: dict[tuple[str, str], Finding] = {}

    def add(self, severity: Severity, slug: str, path: str | Path, message: str) -> None:
        self.found.setdefault((slug, str(path)), Finding(severity=severity, slug=slug, path=str(path), message=message))

    @contextmanager
    def attempt(self, slug: str, path: str | Path) -> Iterator[None]:
        """What reading would refuse becomes an error, and the check goes on after the block."""
        try:
            yield
        except WardcastError as error:
            message = str(error)
            if (rest := message.removeprefix(str(path))) != message and rest[:1] in " ,:":
                message = f"It{rest}" if rest[0] == " " else rest[2].upper() + rest[3:]
            self.add("error", slug, path, message)
