"""What all results share. A result holds aggregates only; patient-level rows are another file."""

import re
from importlib.metadata import version
from pathlib import Path
from typing import ClassVar, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from wardcast.cohorts.landmarks import Protocol
from wardcast.errors import WardcastError
from wardcast.evaluation.question import Question
from wardcast.files import read_document, write_document
from wardcast.runs import source_commit

# Rises whenever landmarks, outcomes or what a scorer may see change. Figures of two versions are not comparable.
PROTOCOL_VERSION = 1
Interval = tuple[float, float]


class Aggregate(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class Counted(Aggregate):
    """An AUROC, or the reason why there is none."""

    rows: int
    positives: int
    positive_subjects: int
    negative_subjects: int  # with a row without the event; a patient may have both kinds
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


class Stamp(Aggregate):
    """What was scored, on what, and by which code."""

    wardcast: str
    commit: str | None  # of Wardcast's source, where that is known
    protocol_version: int
    run: str  # its folder's name
    run_digest: str
    data_fingerprint: str

    @classmethod
    def of(cls, run: str, run_digest: str, data_fingerprint: str) -> "Stamp":
        code = {"wardcast": version("wardcast"), "commit": source_commit(), "protocol_version": PROTOCOL_VERSION}
        return Stamp.model_validate(code | {"run": run, "run_digest": run_digest, "data_fingerprint": data_fingerprint})


class Provenance(Stamp):
    is_training_data: bool
    split: str
    since: str | None  # of a calendar split
    subjects: int
    subjects_fitted_on: int  # of those, how many trained or tuned the run
    ids_shared: int  # how many have the id of one who did, whether or not they are that patient
    landmarks: int
    draws: int
    gbm_fitted_on: str | None  # and the other fitted baselines

    def cautions(self) -> list[str]:
        found = []
        if self.split in ("train", "tuning"):
            found.append(f"Not a held-out result: the {self.split} split serves to fit or choose the scorers.")
        elif self.ids_shared:
            found.append(
                f"{self.ids_shared:,} of these subjects have the id of one who trained or tuned the run, though their "
                "records begin differently. If they are the same people, the figures are too good."
            )
        if self.gbm_fitted_on and not self.is_training_data:
            found.append(f"The GBM was fitted on {self.gbm_fitted_on}.")
        return found


class Result(Aggregate):
    """One file in a run's results."""

    kind: ClassVar[str]
    version: ClassVar[int] = 1

    simulated: bool  # the run learned from simulated records, or these records are simulated

    @classmethod
    def path_in(cls, folder: Path) -> Path:
        return folder / f"{cls.kind}.json"

    def save(self, folder: Path) -> None:
        write_document(self.path_in(folder), self.kind, self.version, self.model_dump(mode="json"))

    @classmethod
    def load(cls, folder: Path) -> Self:
        try:
            return cls(**read_document(cls.path_in(folder), cls.kind, cls.version))
        except ValidationError as error:
            place = ".".join(map(str, error.errors()[0]["loc"]))
            raise WardcastError(
                f"{cls.path_in(folder)} has been edited or damaged at {place}. Make it again."
            ) from error

    @classmethod
    def saved_in(cls, run: Path) -> dict[Path, Self]:
        """By folder, the unnamed one first."""
        top, name = results_folder(run, None), f"{cls.kind}.json"
        return {path.parent: cls.load(path.parent) for path in [*top.glob(name), *sorted(top.glob(f"[!.]*/{name}"))]}


def results_folder(run: Path, name: str | None) -> Path:
    if name is not None and (not re.fullmatch(r"\w[\w.-]*", name) or name.endswith((".json", ".parquet"))):
        raise WardcastError(
            f'--name "{name}" cannot name a folder. Use letters, digits, dots, hyphens and underscores.'
        )
    return run / "results" / (name or "")
