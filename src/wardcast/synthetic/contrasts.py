"""Tasks in which the class is drawn first, and the labs differ between the classes."""

from math import ceil, sqrt
from typing import Any, ClassVar, Self

import numpy as np
from pydantic import Field, model_validator
from scipy.special import expit, logit, ndtr

from wardcast.synthetic.task import Draw, Task, weighted_auroc


def one_code(positive: np.ndarray, values: np.ndarray) -> Draw:
    values = values.astype(np.float32).reshape(len(positive), -1)
    return Draw(positive, np.zeros(values.shape, np.int8), values)


def log_ratio(values: np.ndarray, mean: float, other_mean: float, sd: float) -> np.ndarray:
    """log N(values; mean, sd) - log N(values; other_mean, sd), and 0 for a missing value."""
    return np.nan_to_num((mean - other_mean) * (values.astype(np.float64) - (mean + other_mean) / 2) / sd**2)


class Base(Task):
    """The lab is the label."""

    def draw(self, subjects: int, random: np.random.Generator) -> Draw:
        positive = random.random(subjects) < self.positive_rate
        return one_code(positive, positive)

    def chance(self, draw: Draw) -> np.ndarray:
        return draw.values[:, 0].astype(np.float64)

    def optimal_auroc(self) -> float:
        return 1.0


class Shift(Task):
    """One lab, whose mean differs between the classes."""

    negative_mean: float = Field(0.48, ge=-1e6, le=1e6)
    positive_mean: float = Field(0.52, ge=-1e6, le=1e6)
    sd: float = Field(0.1, ge=1e-6, le=1e6)

    @property
    def cohens_d(self) -> float:
        return (self.positive_mean - self.negative_mean) / self.sd

    def draw(self, subjects: int, random: np.random.Generator) -> Draw:
        positive = random.random(subjects) < self.positive_rate
        return one_code(positive, random.normal(np.where(positive, self.positive_mean, self.negative_mean), self.sd))

    def chance(self, draw: Draw) -> np.ndarray:
        evidence = log_ratio(draw.values[:, 0], self.positive_mean, self.negative_mean, self.sd)
        return expit(logit(self.positive_rate) + evidence)

    def facts(self) -> dict[str, Any]:
        return {"cohens_d": round(self.cohens_d, 6)}

    def optimal_auroc(self) -> float:
        return float(ndtr(abs(self.cohens_d) / sqrt(2)))


class LabelNoise(Shift):
    """The shift task with a share of each class's labels swapped. Scores are judged against the swapped labels."""

    noise_share: float = Field(0.05, ge=0, le=0.5)

    def draw(self, subjects: int, random: np.random.Generator) -> Draw:
        clean = super().draw(subjects, random)
        return clean._replace(positive=clean.positive ^ (random.random(subjects) < self.noise_share))

    def chance(self, draw: Draw) -> np.ndarray:
        return self.noise_share + (1 - 2 * self.noise_share) * super().chance(draw)

    def optimal_auroc(self) -> float:
        rate, swapped = self.positive_rate, self.noise_share
        labelled = rate * (1 - swapped) + (1 - rate) * swapped
        # The share of true positives among those labelled positive, less that among those labelled negative.
        purity = rate * (1 - swapped) / labelled - rate * swapped / (1 - labelled)
        return 0.5 + purity * (super().optimal_auroc() - 0.5)


class MissingLabs(Shift):
    """The shift task with a share of the labs deleted, whatever their class or value.

    Everyone then has a LAB2 of 0, as a record without any event could not be scored.
    """

    negative_mean: float = Field(0.45, ge=-1e6, le=1e6)
    positive_mean: float = Field(0.55, ge=-1e6, le=1e6)
    missing_share: float = Field(0.25, ge=0, lt=1)

    @property
    def slots(self) -> int:
        return 2

    def draw(self, subjects: int, random: np.random.Generator) -> Draw:
        draw = super().draw(subjects, random)
        draw.values[random.random(subjects) < self.missing_share] = np.nan
        values = np.column_stack([draw.values, np.zeros(subjects, np.float32)])
        return draw._replace(values=values, labs=np.broadcast_to(np.arange(2), values.shape))

    def optimal_auroc(self) -> float:
        """Of a pair, both have the lab, one has or neither has. A missing lab ranks midway between the means."""
        missing, one_seen = self.missing_share, float(ndtr(abs(self.cohens_d) / 2))
        return (1 - missing) ** 2 * super().optimal_auroc() + 2 * missing * (1 - missing) * one_seen + missing**2 / 2


class Frequency(Task):
    """The count of LAB1 differs between the classes. LAB2 fills every record to one length, in a random order."""

    statistic_name: ClassVar[str] = "Count of LAB1"

    negative_mean: float = Field(14.3, ge=0, le=200)
    positive_mean: float = Field(14.7, ge=0, le=200)
    sd: float = Field(2.0, ge=1e-6, le=25)

    @property
    def slots(self) -> int:
        return ceil(max(self.negative_mean, self.positive_mean) + 4 * self.sd)

    def _shares(self, mean: float) -> np.ndarray:
        """Of each count from 0 to `slots`. The two ends take the tails."""
        return np.diff(ndtr((np.arange(1, self.slots + 1) - mean) / self.sd), prepend=0, append=1)

    def _chances(self) -> np.ndarray:
        positives = self.positive_rate * self._shares(self.positive_mean)
        return positives / (positives + (1 - self.positive_rate) * self._shares(self.negative_mean)).clip(1e-300)

    def draw(self, subjects: int, random: np.random.Generator) -> Draw:
        positive = random.random(subjects) < self.positive_rate
        count = np.floor(random.normal(np.where(positive, self.positive_mean, self.negative_mean), self.sd))
        labs = random.permuted((np.arange(self.slots) >= count[:, None]).astype(np.int8), axis=1)
        return Draw(positive, labs, random.normal(0.5, 0.1, labs.shape).astype(np.float32))

    def statistic(self, draw: Draw) -> np.ndarray:
        return (draw.labs == 0).sum(axis=1)

    def chance(self, draw: Draw) -> np.ndarray:
        return self._chances()[self.statistic(draw)]

    def facts(self) -> dict[str, Any]:
        return {"labs_per_subject": self.slots}

    def optimal_auroc(self) -> float:
        return weighted_auroc(self._chances(), self._shares(self.positive_mean), self._shares(self.negative_mean))


class Switch(Task):
    """A series starts at either mean. In positives it moves to the other, once, after at least two values."""

    statistic_name: ClassVar[str] = "Last value less the mean of the first two"

    low_mean: float = Field(0.45, ge=-1e6, le=1e6)
    high_mean: float = Field(0.55, ge=-1e6, le=1e6)
    sd: float = Field(0.1, ge=1e-6, le=1e6)
    min_labs: int = Field(3, ge=3, le=100)
    max_labs: int = Field(10, ge=3, le=100)

    @model_validator(mode="after")
    def _has_lengths(self) -> Self:
        if self.min_labs > self.max_labs:
            raise ValueError(f"min_labs is {self.min_labs} and max_labs only {self.max_labs}. Raise max_labs")
        return self

    @property
    def slots(self) -> int:
        return self.max_labs

    def draw(self, subjects: int, random: np.random.Generator) -> Draw:
        positive = random.random(subjects) < self.positive_rate
        length, slot = random.integers(self.min_labs, self.max_labs + 1, (subjects, 1)), np.arange(self.slots)
        is_high = (random.random((subjects, 1)) < 0.5) ^ (positive[:, None] & (slot >= random.integers(2, length)))
        values = np.where(is_high, self.high_mean, self.low_mean) + self.sd * random.standard_normal(is_high.shape)
        return one_code(positive, np.where(slot < length, values, np.nan))

    def statistic(self, draw: Draw) -> np.ndarray:
        last = np.isfinite(draw.values).sum(axis=1) - 1
        return draw.values[np.arange(len(last)), last] - draw.values[:, :2].mean(axis=1)

    def chance(self, draw: Draw) -> np.ndarray:
        """Likelihoods are relative to a series that stays low, and averaged over the start and the switch's place."""
        present = np.isfinite(draw.values)
        running = log_ratio(draw.values, self.high_mean, self.low_mean, self.sd).cumsum(axis=1)
        high_throughout, high_before = running[:, -1:], running[:, 1:-1]  # before a switch at slot 2, 3, ...
        paths = np.where(np.tile(present[:, 2:], 2), np.hstack([high_before, high_throughout - high_before]), -np.inf)
        likeliest = paths.max(axis=1)
        switched = likeliest + np.log(np.exp(paths - likeliest[:, None]).sum(axis=1) / (present.sum(axis=1) - 2))
        return expit(logit(self.positive_rate) + switched - np.logaddexp(0, high_throughout[:, 0]))
