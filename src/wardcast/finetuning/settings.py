"""The settings of fine-tuning."""

from dataclasses import dataclass, field
from typing import Literal

from wardcast.errors import WardcastError
from wardcast.model.settings import bounded
from wardcast.training.settings import Settings


@dataclass(frozen=True)
class Tuning:
    folds: int | None = bounded(None, ge=1, le=100)  # None: the cohort's, or else five
    head: Literal["mlp", "linear", "bigru"] = "mlp"
    pooling: Literal["last", "mean", "both"] = "both"
    method: Literal["full", "lora", "probe"] = "full"
    direct: bool | None = None  # None: if the model reads history, and is no probe
    lora_rank: int = bounded(8, ge=1, le=512)
    frozen_layers: int | None = bounded(None, ge=0, le=64)  # the lowest ones, and the embeddings
    unfreeze: int | Literal["never", "plateau"] = "never"  # after so many epochs
    balance: Literal["none", "weight", "effective_number", "sample"] = "none"
    epochs: int = bounded(50, ge=1, le=10_000)
    patience: int = bounded(4, ge=1)
    stop_on: Literal["loss", "auroc", "auprc"] = "loss"
    batch: int | None = bounded(None, ge=1, le=65_536)  # None: chosen from the number and length of the records
    accumulate: int = bounded(1, ge=1, le=4096)
    learning_rate: float = bounded(2e-3, gt=0, le=1)
    weight_decay: float = bounded(0.1, ge=0, le=10)
    hide_signals: float = bounded(0.3, ge=0, lt=1)
    every_step: float = bounded(0.0, ge=0, le=100)  # the weight of predicting the label at each position too
    history_sparsity: float = bounded(1e-3, ge=0)
    context: int = bounded(1024, ge=8, le=65_536)  # positions that a causal backbone reads
    baselines: bool = True
    trusted_codes: list[str] = field(default_factory=list)  # that may all but decide the label

    def __post_init__(self) -> None:
        conflicts = {
            "unfreeze: nothing is frozen. Set finetune.frozen_layers too.": self.unfreeze != "never"
            and self.frozen_layers is None,
            "unfreeze: give never, plateau, or an epoch before the last.": isinstance(self.unfreeze, int)
            and not 0 < self.unfreeze < self.epochs,
            f"frozen_layers: method={self.method} decides what is frozen. Remove one of the two.": self.method != "full"
            and self.frozen_layers is not None,
            "head: a probe is linear. Remove it, or freeze every layer with finetune.frozen_layers.": self.method
            == "probe"
            and self.head == "bigru",
        }
        for conflict in filter(conflicts.get, conflicts):
            raise WardcastError(f"Setting finetune.{conflict}")


@dataclass(frozen=True)
class TaskSettings(Settings):
    finetune: Tuning = field(default_factory=Tuning)
