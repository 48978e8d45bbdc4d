"""The settings of a run."""

from dataclasses import dataclass, field, replace
from typing import Literal

from wardcast.model.settings import PRESETS, ModelSettings


@dataclass(frozen=True)
class LossWeights:
    next_event: float = 0.3
    next_time: float = 0.1
    next_size: float = 0.1
    hazard: float = 1.0
    auxiliary_hazard: float = 1.0
    concept: float = 1.0
    observability: float = 0.1
    reconstruction: float = 1.0
    independence: float = 1.0
    history_sparsity: float = 1e-3


@dataclass(frozen=True)
class TrainSettings:
    epochs: float | None = None  # None: chosen from the size of the data
    lanes: int = 16
    chunk_steps: int = 128
    learning_rate: float = 3e-3
    warmup_share: float = 0.05
    weight_decay: float = 0.1
    hide_signals: float = 0.15
    checks: int = 10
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
    seed: int = 0
    max_steps: int | None = None
    alerts: list[str] | None = None  # None: all that have an onset in the training split
    concepts: list[str] | None = None  # None: all that the data's signals support
    model: ModelSettings = field(default_factory=ModelSettings)
    train: TrainSettings = field(default_factory=TrainSettings)

    def sized_for(self, positions: int) -> "Settings":
        """With every size and the length of training filled in, for a training split of so many positions."""
        preset = self.preset or ("tiny" if positions < 300_000 else "small")
        sizes = {name: size for name, size in PRESETS[preset].items() if getattr(self.model, name) is None}
        epochs = self.train.epochs or min(8, max(2, round(2e7 / positions)))
        return replace(
            self, preset=preset, model=replace(self.model, **sizes), train=replace(self.train, epochs=epochs)
        )
