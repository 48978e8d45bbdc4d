"""What every numeric task gives: labs and labels, each subject's chance of a positive label, and the best AUROC."""

from typing import Any, ClassVar, NamedTuple

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, field_validator

REFERENCE_SUBJECTS = 200_000
REFERENCE_SEED = 2**40


class Draw(NamedTuple):
    positive: np.ndarray  # (subjects,)
    labs: np.ndarray  # (subjects, slots), in order of time: which lab, from 0
    values: np.ndarray  # (subjects, slots), float32; NaN where a slot has no lab


def weighted_auroc(score: np.ndarray, positives: np.ndarray, negatives: np.ndarray) -> float:
    """Each score stands for so many positives and negatives, whole or not. A tie counts half."""
    rank = np.unique(score, return_inverse=True)[1]
    above, below = np.bincount(rank, positives), np.bincount(rank, negatives)
    return float(above @ (below.cumsum() - below / 2) / (above.sum() * below.sum()))


class Task(BaseModel):
    """The fields are the parameters that a user can set."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)
    statistic_name: ClassVar[str] = "LAB1"

    positive_rate: float = Field(0.5, ge=0.001, le=0.999)
    positives: int | None = Field(None, ge=0)  # an exact count

    @field_validator("*", mode="before")
    @classmethod
    def _is_no_switch(cls, value: Any) -> Any:
        if isinstance(value, bool):
            raise ValueError("It should be a number")
        return value

    @property
    def slots(self) -> int:
        """The most labs that a subject can have."""
        return 1

    def draw(self, subjects: int, random: np.random.Generator) -> Draw:
        raise NotImplementedError

    def chance(self, draw: Draw) -> np.ndarray:
        """P(positive | the labs). No other score of the labs has a higher AUROC."""
        raise NotImplementedError

    def statistic(self, draw: Draw) -> np.ndarray:
        """One number per subject that shows the signal to the eye."""
        return draw.values[:, 0]

    def facts(self) -> dict[str, Any]:
        """What follows from the parameters, beside the optimum."""
        return {}

    def optimal_auroc(self) -> float:
        """Where there is no formula. Each subject counts in both classes, by its chance, which spares most noise."""
        chance = self.chance(self.draw(REFERENCE_SUBJECTS, np.random.default_rng(REFERENCE_SEED)))
        return weighted_auroc(chance, chance, 1 - chance)

    def draw_exactly(self, positive: np.ndarray, random: np.random.Generator) -> Draw:
        """Subjects with just these labels. Each class keeps its distribution, so the optimum stays the same."""
        kept, waiting = self.draw(len(positive), random), [np.flatnonzero(~positive), np.flatnonzero(positive)]
        while any(map(len, waiting)):
            fresh = self.draw(max(len(positive), 10_000), random)
            for label, places in enumerate(waiting):
                rows = np.flatnonzero(fresh.positive == label)[: len(places)]
                for ours, theirs in zip(kept, fresh, strict=True):
                    ours[places[: len(rows)]] = theirs[rows]
                waiting[label] = places[len(rows) :]
        return kept
