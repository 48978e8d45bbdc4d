"""The settings of a run."""

from dataclasses import dataclass, field, replace
from typing import Literal

from wardcast.errors import WardcastError
from wardcast.model.heads import EDGE_HOURS
from wardcast.model.settings import PRESETS, ModelSettings, bounded
from wardcast.store import LabelSettings


def require_edges(horizons_hours: list[float], where: str) -> None:
    if not set(horizons_hours) <= set(EDGE_HOURS):
        edges = ", ".join(f"{hours:g}" for hours in EDGE_HOURS if hours >= 0.25)
        raise WardcastError(f"{where}: risks exist at the edges of the time bins. Choose from {edges}.")


@dataclass(frozen=True)
class LossWeights:
    next_event: float = bounded(0.3, ge=0)
    next_time: float = bounded(0.1, ge=0)
    next_size: float = bounded(0.1, ge=0)
    hazard: float = bounded(1.0, ge=0)
    leaving: float = bounded(0.1, ge=0)
    auxiliary_hazard: float = bounded(0.0, ge=0)
    concept: float = bounded(0.5, ge=0)
    observability: float = bounded(0.1, ge=0)
    reconstruction: float = bounded(1.0, ge=0)
    independence: float = bounded(1.0, ge=0)
    history_sparsity: float = bounded(1e-3, ge=0)


@dataclass(frozen=True)
class TrainSettings:
    epochs: float | None = bounded(None, gt=0, le=10_000)  # None: chosen from the size of the data
    lanes: int = bounded(0, ge=0, le=4096)  # 0: chosen from the size of the model
    chunk_steps: int = bounded(128, ge=1, le=65_536)
    learning_rate: float = bounded(4e-3, gt=0, le=1)
    warmup_share: float = bounded(0.05, ge=0, lt=1)
    weight_decay: float = bounded(0.1, ge=0, le=10)
    hide_signals: float = bounded(0.05, ge=0, lt=1)
    checks: int = bounded(10, ge=1)
    loss: LossWeights = field(default_factory=LossWeights)


@dataclass(frozen=True)
class Settings:
    preset: Literal["tiny", "small", "base", "large"] | None = None  # None: chosen from the size of the data
    backbone: Literal["hybrid"] = "hybrid"
    values: Literal["token"] = "token"
    bottleneck: Literal["decomposed", "none"] = "decomposed"
    objective: Literal["forecast"] = "forecast"
    step: Literal["bundle", "event"] = "bundle"
    history: bool = True
    seed: int = bounded(0, ge=0, lt=2**31)
    max_steps: int | None = bounded(None, ge=1)
    task_set: str | None = None
    alerts: list[str] | None = None  # None: those of the task set, or all, that have an onset in the training split
    concepts: list[str] | None = None  # None: those of the task set, or all, that the data supports
    horizons_hours: list[float] = field(default_factory=lambda: [8.0, 24.0, 72.0])
    labels: LabelSettings = field(default_factory=LabelSettings)
    model: ModelSettings = field(default_factory=ModelSettings)
    train: TrainSettings = field(default_factory=TrainSettings)

    def __post_init__(self) -> None:
        require_edges(self.horizons_hours or [0], "Setting horizons_hours")

    def sized_for(self, positions: int) -> "Settings":
        """With every size and the length of training filled in, for a training split of so many positions."""
        preset = self.preset or ("tiny" if positions < 300_000 else "small")
        sizes = {name: size for name, size in PRESETS[preset].items() if getattr(self.model, name) is None}
        epochs = self.train.epochs or min(8, max(2, round(3.2e6 / positions, 1)))
        # Larger batches run faster per position, but leave small data too few steps.
        train = replace(self.train, epochs=epochs, lanes=self.train.lanes or (16 if preset == "tiny" else 32))
        return replace(self, preset=preset, model=replace(self.model, **sizes), train=train)
