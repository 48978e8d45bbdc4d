"""The results of an evaluation. `Results` holds aggregates only; the patient-level rows are a separate file."""

import re
from pathlib import Path
from typing import Any

import polars as pl
from pydantic import BaseModel, ConfigDict

from wardcast.cohorts.landmarks import Protocol
from wardcast.errors import WardcastError
from wardcast.evaluation.question import Question
from wardcast.files import read_document, whole_file, write_document

VERSION = 1
RESULTS, ROWS = "alerts.json", "alerts.rows.parquet"
Interval = tuple[float, float]


class Aggregate(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class Counted(Aggregate):
    """An AUROC, or the reason why there is none."""

    rows: int
    positives: int
    positive_subjects: int
    undefined: str | None = None
    auroc: float | None = None
    auroc_ci: Interval | None = None
    skipped_draws: int = 0


class CalibrationBin(Aggregate):
    predicted: float
    observed: float
    rows: int


class Asked(Aggregate):
    protocol: Protocol
    event: str
    horizon_hours: float

    @property
    def question(self) -> Question:
        return Question(self.protocol, self.event, self.horizon_hours)


class Cell(Counted, Asked):
    scorer: str
    auprc: float | None = None
    brier: float | None = None
    calibration: list[CalibrationBin] = []
    tuned: dict[str, float] | None = None  # the baseline's chosen setting


class Difference(Asked):
    """Model minus GBM on the same rows and the same draws."""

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


class Provenance(Aggregate):
    wardcast: str
    protocol_version: int
    data_fingerprint: str
    is_training_data: bool
    split: str
    subjects: int
    subjects_fitted_on: int  # of those, how many trained or tuned the run
    ids_shared: int  # how many have the id of one who did, whether or not they are that patient
    landmarks: int
    draws: int
    gbm_fitted_on: str | None


class Results(Aggregate):
    simulated: bool  # the run learned from simulated records, or these records are simulated
    provenance: Provenance
    cells: list[Cell]
    differences: list[Difference]
    means: list[Mean]
    concepts: list[ConceptReadout]

    def cautions(self) -> list[str]:
        """What a reader must know before quoting a figure."""
        about, found = self.provenance, []
        if about.split in ("train", "tuning"):
            found.append(f"Not a held-out result: the {about.split} split serves to fit or choose the scorers.")
        elif about.ids_shared:
            found.append(
                f"{about.ids_shared:,} of these subjects have the id of one who trained or tuned the run, though their "
                "records begin differently. If they are the same people, the figures are too good."
            )
        if about.gbm_fitted_on and not about.is_training_data:
            found.append(f"The GBM was fitted on {about.gbm_fitted_on}.")
        return found

    def table(self) -> pl.DataFrame:
        """The cells as a frame."""
        return pl.DataFrame(
            [cell.model_dump(exclude={"calibration", "tuned"}) for cell in self.cells], infer_schema_length=None
        )


def results_folder(run: Path, name: str | None) -> Path:
    if name is not None and (not re.fullmatch(r"\w[\w.-]*", name) or name in (RESULTS, ROWS)):
        raise WardcastError(
            f'--name "{name}" cannot name a folder. Use letters, digits, dots, hyphens and underscores.'
        )
    return run / "results" / (name or "")


def save_results(folder: Path, results: Results, rows: pl.DataFrame) -> None:
    """The aggregates go first and come back last, so they never stand beside another evaluation's rows."""
    stamp: dict[str, Any] = {
        "protocol_version": str(results.provenance.protocol_version),
        "simulated": str(results.simulated).lower(),
    }
    with whole_file(folder / ROWS, overwrite=True) as draft:
        rows.write_parquet(draft, metadata=stamp)
        (folder / RESULTS).unlink(missing_ok=True)
    write_document(folder / RESULTS, "alerts", VERSION, results.model_dump(mode="json"))


def saved_results(run: Path) -> dict[Path, Results]:
    """Each evaluation of the run by its folder, the unnamed one first."""
    top = results_folder(run, None)
    paths = [*top.glob(RESULTS), *sorted(top.glob(f"[!.]*/{RESULTS}"))]
    return {path.parent: Results(**read_document(path, "alerts", VERSION)) for path in paths}
