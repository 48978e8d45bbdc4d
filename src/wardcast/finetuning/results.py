"""The results of a task. They hold aggregates only; the patient-level rows are a separate file."""

from pathlib import Path
from typing import ClassVar, Literal

import polars as pl

from wardcast.evaluation.aggregates import Aggregate, CalibrationBin, Interval, Result, Stamp
from wardcast.files import whole_file

RESULTS, ROWS = "task.json", "task.rows.parquet"
Part = Literal["validation", "test"]


class Score(Aggregate):
    """Weighted for censoring, except the counts."""

    part: Part
    scorer: str
    fold: int | None  # None: the folds' ensemble on the test set; on validation, each row by its own fold
    rows: int
    positives: int
    positive_subjects: int
    negative_subjects: int
    undefined: str | None = None
    auroc: float | None = None
    auroc_ci: Interval | None = None  # by the bootstrap over people
    delong_sd: float | None = None
    auprc: float | None = None
    brier: float | None = None
    log_loss: float | None = None
    mean_probability: float | None = None
    observed: float | None = None
    accuracy: float | None = None  # this and `confusion` at a probability of one half
    confusion: dict[str, int] | None = None
    calibration_slope: float | None = None
    calibration: list[CalibrationBin] | None = None


class AcrossFolds(Aggregate):
    part: Part
    scorer: str
    auroc_mean: float
    auroc_sd: float | None
    auprc_mean: float
    auprc_sd: float | None


class Difference(Aggregate):
    """The model's AUROC minus a baseline's, on the same rows and the same draws."""

    part: Part
    baseline: str
    auroc: float
    auroc_ci: Interval
    delong_p: float


class Importance(Aggregate):
    scorer: str
    feature: str
    gain_share: float


class TaskResults(Result):
    kind: ClassVar[str] = "task"
    version: ClassVar[int] = 2

    provenance: Stamp
    folds: int
    test_period: str | None  # from when, if the test is out of time
    dropped: dict[str, int]  # label rows, by cause
    scores: list[Score]
    across_folds: list[AcrossFolds]
    differences: list[Difference]
    importance: list[Importance]
    cautions: list[str]

    def table(self) -> pl.DataFrame:
        rows = [score.model_dump(exclude={"calibration", "confusion"}) for score in self.scores]
        return pl.DataFrame(rows, infer_schema_length=None)

    def headline(self, scorer: str = "model") -> Score:
        """On the test set if there is one."""
        return [score for score in self.scores if (score.scorer, score.fold) == (scorer, None)][-1]


def save_task_results(folder: Path, results: TaskResults, rows: pl.DataFrame) -> None:
    with whole_file(folder / ROWS, overwrite=True) as draft:
        rows.write_parquet(draft, metadata={"simulated": str(results.simulated).lower()})
        (folder / RESULTS).unlink(missing_ok=True)
    results.save(folder)
