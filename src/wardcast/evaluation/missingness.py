"""How the frozen model and baselines fare when the record loses events, or gets its results late."""

from typing import ClassVar, Literal

import polars as pl

from wardcast.evaluation.aggregates import Aggregate, Asked, Counted, Interval, Provenance, Result
from wardcast.evaluation.bench import Bench

Name = Literal[
    "clean", "drop_10", "drop_30", "drop_50", "no_labs", "no_vitals", "no_medications", "labs_4h_late", "labs_8h_late"
]


class Copy(Aggregate):
    """One degraded copy of the split. It was made from the data that the provenance names."""

    name: Name
    transform: Literal["drop", "blackout", "lag"]
    family: Literal["labs", "vitals", "medications"] | None
    probability: float | None
    lag_hours: float | None
    seed: int
    data_fingerprint: str
    events: int  # of the clean split
    events_changed: int  # with none, the copy has no cells
    subjects_changed: int


class DegradedCell(Counted, Asked):
    """Each change is from the same scorer on the clean data."""

    degradation: Name
    scorer: Literal["model", "gbm", "logistic"]
    auprc: float | None = None
    calibration_error: float | None = None
    auroc_change: float | None = None
    auroc_change_ci: Interval | None = None
    auprc_change: float | None = None
    auprc_change_ci: Interval | None = None
    calibration_error_change: float | None = None
    calibration_error_change_ci: Interval | None = None
    minus_gbm: float | None = None  # in AUROC, on the same copy
    minus_gbm_ci: Interval | None = None


class Missingness(Result):
    kind: ClassVar[str] = "missingness"

    provenance: Provenance
    copies: list[Copy]
    cells: list[DegradedCell]

    def table(self) -> pl.DataFrame:
        return pl.DataFrame([cell.model_dump() for cell in self.cells], infer_schema_length=None)


def degrade(bench: Bench) -> Missingness:
    raise NotImplementedError
