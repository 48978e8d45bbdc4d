"""The settings of a run."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from typing import Any, Literal, Self

from wardcast.errors import WardcastError
from wardcast.model.heads import EDGE_HOURS, MOST_TIME_BINS
from wardcast.model.settings import Arm, bounded
from wardcast.store import HOUR, YEAR_HOURS, LabelSettings, RecordSettings, Store, spelled
from wardcast.training.conflicts import conflicts

Preset = Literal["tiny", "small", "base", "large", "odyssey-mixture", "odyssey-decomposed", "bonsai"]
SIZES = {
    "tiny": {"width": 64, "layers": 2, "state_size": 16},
    "small": {"width": 128, "layers": 2, "state_size": 32},
    "base": {"width": 256, "layers": 8, "state_size": 64},
    "large": {"width": 512, "layers": 12, "state_size": 128},
}
TIME_BINS = {
    "hospital": list(EDGE_HOURS),
    "registry": [
        *(24.0 * days for days in (1, 7, 30, 90, 180)),
        *(YEAR_HOURS * n for n in (1, 2, 3, 5, 7, 10, 15, 20)),
    ],
}
HORIZONS = {"hospital": [8.0, 24.0, 72.0], "registry": [YEAR_HOURS * years for years in (1, 2, 5)]}


def require_edges(horizons_hours: list[float], edges: Sequence[float], where: str) -> None:
    if not set(horizons_hours) <= set(edges):
        listed = ", ".join(spelled(hours).removesuffix("h") for hours in sorted(set(edges)) if hours >= 0.25)
        raise WardcastError(
            f"{where}: risks exist at the edges of the time bins. Choose from {listed}, or train with other "
            "time_bins_hours."
        )


@dataclass(frozen=True)
class LossWeights:
    next_event: float = bounded(0.3, ge=0)
    next_time: float = bounded(0.1, ge=0)
    next_size: float = bounded(0.1, ge=0)
    next_value: float = bounded(0.3, ge=0)
    hazard: float = bounded(1.0, ge=0)
    leaving: float = bounded(0.1, ge=0)
    auxiliary_hazard: float = bounded(0.0, ge=0)
    masked_token: float = bounded(1.0, ge=0)
    masked_value: float = bounded(1.0, ge=0)
    concept: float = bounded(0.5, ge=0)
    observability: float = bounded(0.1, ge=0)
    reconstruction: float = bounded(1.0, ge=0)
    independence: float = bounded(1.0, ge=0)
    orthogonality: float = bounded(0.1, ge=0)
    respond: float = bounded(1.0, ge=0)
    express: float = bounded(1.0, ge=0)
    history_sparsity: float = bounded(1e-3, ge=0)


@dataclass(frozen=True)
class TeachingSettings:
    supervision: Literal["steps", "visit_end"] = "steps"
    forcing_start: float = bounded(0.0, ge=0, le=1)
    forcing_end: float = bounded(0.0, ge=0, le=1)
    forcing_steps: int = bounded(4500, ge=1)
    randint: float = bounded(0.25, ge=0, le=1)
    first_stage: float = bounded(0.0, ge=0, lt=1)  # the share of the steps in which only the concepts are trained
    unfrozen_blocks: int = bounded(0, ge=0)  # of the backbone's top, in the second stage


@dataclass(frozen=True)
class SteeringSettings:
    phases: int = bounded(0, ge=0, le=1000)
    steps: int = bounded(250, ge=1)  # in each
    learning_rate: float = bounded(1e-4, gt=0, le=1)
    strength: float | None = bounded(None, gt=0, le=100)  # None: a push of unit length
    score_pushed: bool = False  # forecasts are trained at the pushed positions too


@dataclass(frozen=True)
class TrainSettings:
    epochs: float | None = bounded(None, gt=0, le=10_000)  # None: chosen from the size of the data
    lanes: int = bounded(0, ge=0, le=4096)  # 0: chosen from the size of the model
    chunk_steps: int = bounded(128, ge=1, le=65_536)
    accumulate: int = bounded(1, ge=1, le=4096)  # chunks in one step
    learning_rate: float = bounded(4e-3, gt=0, le=1)
    schedule: Literal["cosine", "constant"] = "cosine"
    warmup_share: float = bounded(0.05, ge=0, lt=1)
    weight_decay: float = bounded(0.1, ge=0, le=10)
    hide_signals: float = bounded(0.05, ge=0, lt=1)
    mask_share: float = bounded(0.15, gt=0, lt=1)
    checks: int = bounded(10, ge=1)
    loss: LossWeights = field(default_factory=LossWeights)
    concepts: TeachingSettings = field(default_factory=TeachingSettings)
    steering: SteeringSettings = field(default_factory=SteeringSettings)


@dataclass(frozen=True)
class SequenceSettings:
    """How the model's copy of the records is edited. Labels and baselines see them unedited."""

    exclude: str | None = None  # a regular expression
    aggregate: str | None = None  # likewise
    aggregate_by: Literal["first", "last", "mean", "median", "sum", "min", "max"] = "mean"
    aggregate_hours: float = bounded(0.0, ge=0, le=1e6)  # 0: at each timestamp
    code_map: dict[str, str] = field(default_factory=dict)
    cut_offs: dict[str, int] = field(default_factory=dict)  # by prefix: how many letters of the code stay
    separators: bool = False
    min_length: int = bounded(0, ge=0)  # positions beyond the background, for a subject to train

    def __post_init__(self) -> None:
        for key in ("exclude", "aggregate"):
            try:
                re.compile(getattr(self, key) or "")
            except re.error as error:
                raise WardcastError(f"Setting sequence.{key}: {error}. Give a regular expression.") from error
        if short := [prefix for prefix, length in self.cut_offs.items() if length < max(len(prefix), 1)]:
            raise WardcastError(
                f'Setting sequence.cut_offs: "{short[0]}" must keep its prefix, which the length includes.'
            )


@dataclass(frozen=True)
class Settings(RecordSettings, Arm):
    preset: Preset | None = None  # None: chosen from the size of the data
    init_from: str | None = None  # given as a finished run's folder, and kept as its name
    before: str | None = None  # a date: the run learns from nothing on or after it
    purpose: str | None = None  # a note, for the registry of runs
    history: bool = True
    seed: int = bounded(0, ge=0, lt=2**31)
    max_steps: int | None = bounded(None, ge=1)
    task_set: str | None = None
    alerts: list[str] | None = None  # None: those of the task set, or all, that have an onset in the training split
    concepts: list[str] | None = None  # None: those of the task set, or all, that the data supports
    horizons_hours: list[float] | None = None  # None: those of the data's timescale
    labels: LabelSettings = field(default_factory=LabelSettings)
    sequence: SequenceSettings = field(default_factory=SequenceSettings)
    train: TrainSettings = field(default_factory=TrainSettings)

    def __post_init__(self) -> None:
        super().__post_init__()
        if (bins := self.time_bins_hours) is not None and not (
            1 <= len(bins) <= MOST_TIME_BINS and bins == sorted(set(bins)) and all(1e-4 <= end <= 1e6 for end in bins)
        ):
            raise WardcastError(
                f"Setting time_bins_hours: give up to {MOST_TIME_BINS} ends in rising order, such as 90d,1y,5y,20y."
            )
        if self.horizons_hours is not None:
            usual = [end for scale, ends in TIME_BINS.items() if self.timescale in (None, scale) for end in ends]
            require_edges(self.horizons_hours or [0], bins or usual, "Setting horizons_hours")
        try:
            if self.before is not None and date.fromisoformat(self.before).isoformat() != self.before:
                raise ValueError(f'"{self.before}" is not written as year-month-day')
        except ValueError as error:
            raise WardcastError(f"Setting before: {error}. Give a date such as 2022-01-01.") from error
        for conflict in conflicts(self):
            raise WardcastError(f"Setting {conflict}")

    def read_as(self, store: Store) -> Self:
        """With the settings that the store was prepared with."""
        prepared = store.codebook["records"]
        for key, value in prepared.items():
            if getattr(self, key) not in (None, value):
                raise WardcastError(
                    f"Setting {key}: the store was prepared with {value or 'the default'}. Remove it, or prepare the "
                    "store with it."
                )
        return replace(self, **prepared)

    def timed_for(self, store: Store) -> Self:
        """Read as the store was, and with the time bins and horizons of its timescale."""
        read, timescale = self.read_as(store), store.codebook["records"]["timescale"]
        longest = (store.followed_until - int(store.visits.start.min())) / HOUR if store.is_registry else float("inf")
        bins = self.time_bins_hours or [end for end in TIME_BINS[timescale] if end <= longest]
        if not bins or bins[-1] > longest:  # its hazard would never be trained
            raise WardcastError(
                f"Setting time_bins_hours: nobody is followed for more than {max(longest, 0) / 24:,.0f} days. "
                "Give ends within that."
            )
        usual = [hours for hours in HORIZONS[timescale] if hours in bins] or bins[-1:]
        return replace(read, time_bins_hours=bins, horizons_hours=self.horizons_hours or usual)

    def sized_for(self, positions: int) -> Self:
        """With every size and the length of training filled in, for a training split of so many positions."""
        preset = self.preset or ("tiny" if positions < 300_000 else "small")
        sizes: dict[str, Any] = {
            name: size for name, size in SIZES.get(preset, {}).items() if getattr(self.model, name) is None
        }
        sizes.setdefault("state_size", self.model.state_size or 64)
        epochs = self.train.epochs or min(8, max(2, round(3.2e6 / positions, 1)))
        # Larger batches run faster per position, but leave small data too few steps.
        train = replace(self.train, epochs=epochs, lanes=self.train.lanes or (16 if preset == "tiny" else 32))
        return replace(self, preset=preset, model=replace(self.model, **sizes), train=train)
