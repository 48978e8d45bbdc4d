"""The results of scoring a run's alerts."""

from pathlib import Path
from typing import ClassVar, Literal

import polars as pl

from wardcast.clinical.definitions import Bedside
from wardcast.cohorts.landmarks import Protocol
from wardcast.evaluation.aggregates import Aggregate, Asked, CalibrationBin, Counted, Interval, Provenance, Result
from wardcast.files import whole_file

ROWS = "alerts.rows.parquet"


class Cell(Counted, Asked):
    """A scorer that gives no probability has no figure after `auprc`."""

    scorer: str
    auprc: float | None = None
    brier: float | None = None
    calibration_slope: float | None = None
    calibration_intercept: float | None = None  # with the slope held at 1: above 0, risks are too low
    calibration_error: float | None = None  # the mean gap over the bins
    calibration: list[CalibrationBin] | None = None
    tuned: dict[str, float] | None = None  # the baseline's chosen setting


class Difference(Asked):
    """The model minus another scorer, on the same rows and the same draws."""

    scorer: str
    auroc: float
    auroc_ci: Interval


class Mean(Aggregate):
    """The mean AUROC over the events that both scorers have a figure for at all these horizons."""

    protocol: Protocol
    horizons_hours: list[float]
    cells: int
    model: float
    gbm: float
    difference_ci: Interval


class ConceptReadout(Counted):
    concept: str


class Subgroup(Counted, Asked):
    by: Literal["sex", "age", "site", "year"]
    group: str
    scorer: str
    predicted: float | None = None  # the mean risk


class OperatingPoint(Asked):
    """A landmark is flagged if its score is above the threshold. An alert is a flag that follows none."""

    scorer: str
    threshold: float
    threshold_from: Literal["the tuning split", "the run's own evaluation"]
    alert_share: float  # that the threshold was set for
    rows: int  # whose outcome is known; the next three are among them
    positives: int
    flagged: int
    true_flags: int
    flagged_subjects: int
    warned_subjects: int  # with a true flag
    sensitivity: float | None
    sensitivity_ci: Interval | None
    ppv: float | None
    ppv_ci: Interval | None
    alerts: int
    alerts_per_100_days: float | None  # at risk
    onsets: int  # with a landmark within the horizon before them
    onsets_warned: int
    lead_hours: tuple[float, float, float] | None  # quartiles, from the first flag within the horizon


class Decision(Aggregate):
    threshold: float
    flagged: int
    true_flags: int
    net_benefit: float
    net_benefit_of_all: float  # of acting on every row


class DecisionCurve(Asked):
    scorer: str
    rows: int
    positives: int
    points: list[Decision]


class Recalibration(Asked):
    """The line that maps a scorer's logits to this data. Each half of the patients is judged by the other's line."""

    scorer: str
    rows: int
    positives: int
    slope: float
    intercept: float
    brier: float
    calibration_error: float


class Coverage(Aggregate):
    """How much of other data the run can read."""

    known_events: float  # shares
    known_codes: float
    signals_present: list[str]  # of those that the run was trained on
    signals_missing: list[str]


class BedsideScore(Aggregate):
    """How much of a score the data can give. What it cannot earns no points."""

    scorer: Bedside
    is_scored: bool
    parts_missing: list[str]
    parts_incomplete: list[str]  # which only some of their criteria can judge


class NextEvents(Aggregate):
    """About a random member of the next step."""

    family: str  # or "all"
    events: int
    subjects: int
    cross_entropy: float
    perplexity: float
    top_1: float
    top_5: float
    set_top_1: float  # the likeliest token is in the step, and of the member's family


class GapShare(Aggregate):
    within_hours: float
    predicted: float
    observed: float


class NextTime(Aggregate):
    rows: int
    subjects: int
    log_loss: float
    gaps: list[GapShare]


class NextValues(Aggregate):
    """On the standardised scale."""

    events: int
    subjects: int
    crps: float
    median_error: float
    coverage: list[float]  # of each decile


class Forecasts(Aggregate):
    """At the landmarks that have a next step."""

    next_events: list[NextEvents]
    next_time: NextTime
    next_values: NextValues | None


class Results(Result):
    kind: ClassVar[str] = "alerts"

    provenance: Provenance
    cells: list[Cell]
    differences: list[Difference]
    means: list[Mean]
    concepts: list[ConceptReadout]
    subgroups: list[Subgroup]  # these three are under the incidence protocol
    operating_points: list[OperatingPoint]
    decision_curves: list[DecisionCurve]
    forecasts: Forecasts | None
    coverage: Coverage | None  # this and the next are for other data than the run's own
    recalibrations: list[Recalibration]
    bedside: list[BedsideScore]

    def cautions(self) -> list[str]:
        """What a reader must know before quoting a figure."""
        found = self.provenance.cautions()
        if self.coverage and self.coverage.known_events < 0.8:
            found.append(f"Only {self.coverage.known_events:.0%} of the events have codes that the run has learned.")
        for score in (score for score in self.bedside if score.is_scored and score.parts_missing):
            found.append(f"{score.scorer} is scored without {', '.join(score.parts_missing)}, which the data lacks.")
        return found

    def table(self) -> pl.DataFrame:
        """The cells as a frame."""
        return pl.DataFrame(
            [cell.model_dump(exclude={"calibration", "tuned"}) for cell in self.cells], infer_schema_length=None
        )


def save_results(folder: Path, results: Results, rows: pl.DataFrame) -> None:
    """The aggregates go first and come back last, so they never stand beside another evaluation's rows."""
    stamp = {
        "protocol_version": str(results.provenance.protocol_version),
        "data_fingerprint": results.provenance.data_fingerprint,
        "run_digest": results.provenance.run_digest,
        "simulated": str(results.simulated).lower(),
    }
    with whole_file(folder / ROWS, overwrite=True) as draft:
        rows.write_parquet(draft, metadata=stamp)
        results.path_in(folder).unlink(missing_ok=True)
    results.save(folder)
