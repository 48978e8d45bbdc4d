"""The settings of an evaluation, under `evaluate.`."""

from dataclasses import dataclass, field
from datetime import date
from typing import Literal

from wardcast.errors import WardcastError
from wardcast.model.settings import bounded


@dataclass(frozen=True)
class Evaluating:
    baselines: list[Literal["gbm", "logistic", "bedside", "tabicl"]] = field(
        default_factory=lambda: ["gbm", "logistic", "bedside"]
    )
    alert_share: float = bounded(0.05, gt=0, lt=1)  # of the tuning rows at risk, which sets each threshold
    since: str | None = None  # a date: only landmarks from that day on, which the run must precede
    sites: str | None = None  # a table of subject_id, site and perhaps time; by default sidecars/sites.parquet
    cells: list[str] | None = None  # as death/24, for the analyses that refit or are slow; None: all
    tabicl_rows: int = bounded(4000, ge=300, le=50_000)  # of its context
    tabicl_checkpoint: str | None = None

    def __post_init__(self) -> None:
        try:
            if self.since is not None and date.fromisoformat(self.since).isoformat() != self.since:
                raise ValueError(f'"{self.since}" is not written as year-month-day')
        except ValueError as error:
            raise WardcastError(f"Setting evaluate.since: {error}. Give a date such as 2022-01-01.") from error
