"""Tasks in which the labs are drawn first, and the label is whether a function of them passes a threshold."""

from functools import cached_property
from itertools import combinations_with_replacement
from math import comb
from typing import Any, ClassVar, Self

import numpy as np
from pydantic import Field, model_validator
from scipy.special import expit, ndtr

from wardcast.synthetic.task import REFERENCE_SEED, REFERENCE_SUBJECTS, Draw, Task

MOST_TERMS = 1000
RAREST_CLASS = 0.0005


class Arithmetic(Task):
    """Each of k labs is measured once. The label is f(labs) * N(1, noise) > threshold."""

    statistic_name: ClassVar[str] = "f(labs)"

    k: int = Field(2, ge=1, le=20)
    mean: float = Field(0.3, ge=-1e6, le=1e6)
    sd: float = Field(0.1, ge=1e-6, le=1e6)
    noise: float = Field(0.0, ge=0, le=100)
    threshold: float | None = None  # None: the one that gives `positive_rate`

    @model_validator(mode="after")
    def _has_two_classes(self) -> Self:
        if self.threshold is not None and "positive_rate" in self.model_fields_set:
            raise ValueError("threshold and positive_rate each fix the other. Set only one of them")
        if not RAREST_CLASS < np.mean(self._reference > self.cut) < 1 - RAREST_CLASS:
            low, high = np.quantile(self._reference, [0.01, 0.99])
            raise ValueError(
                f"nearly everyone falls on one side of the threshold {self.cut:g}, as f(labs) lies between "
                f"{low:.4g} and {high:.4g}. Set a threshold in that range, or a positive_rate"
            )
        return self

    @property
    def slots(self) -> int:
        return self.k

    def function(self, values: np.ndarray) -> np.ndarray:
        """values: (subjects, k)."""
        raise NotImplementedError

    def _measure(self, subjects: int, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """The labs as stored, and their noisy function: rounding to float32 afterwards could change a label."""
        values = random.normal(self.mean, self.sd, (subjects, self.k)).astype(np.float32)
        return values, self.function(values.astype(np.float64)) * random.normal(1, self.noise, subjects)

    @cached_property
    def _reference(self) -> np.ndarray:
        return self._measure(REFERENCE_SUBJECTS, np.random.default_rng(REFERENCE_SEED))[1]

    @cached_property
    def cut(self) -> float:
        """The threshold in force."""
        return float(np.quantile(self._reference, 1 - self.positive_rate)) if self.threshold is None else self.threshold

    def draw(self, subjects: int, random: np.random.Generator) -> Draw:
        values, noisy = self._measure(subjects, random)
        return Draw(noisy > self.cut, np.tile(np.arange(self.k, dtype=np.int8), (subjects, 1)), values)

    def statistic(self, draw: Draw) -> np.ndarray:
        return self.function(draw.values.astype(np.float64))

    def chance(self, draw: Draw) -> np.ndarray:
        """The noise grows with |f|, so where f changes sign, f itself is not the best score."""
        exact = self.statistic(draw)
        if not self.noise:
            return (exact > self.cut).astype(np.float64)
        return ndtr((exact - self.cut) / (self.noise * np.abs(exact)).clip(1e-150))

    def facts(self) -> dict[str, Any]:
        return {"threshold": self.cut}

    def optimal_auroc(self) -> float:
        return super().optimal_auroc() if self.noise else 1.0


class Addition(Arithmetic):
    statistic_name: ClassVar[str] = "Sum of the labs"

    k: int = Field(3, ge=1, le=20)
    noise: float = Field(0.1, ge=0, le=100)

    @cached_property
    def cut(self) -> float:
        is_open = self.threshold is None and "positive_rate" not in self.model_fields_set
        return round(self.k * self.mean, 12) if is_open else super().cut

    def function(self, values: np.ndarray) -> np.ndarray:
        return values.sum(axis=1)


class Multiplication(Arithmetic):
    statistic_name: ClassVar[str] = "Product of the labs"

    k: int = Field(4, ge=1, le=20)

    def function(self, values: np.ndarray) -> np.ndarray:
        return values.prod(axis=1)


class Polynomial(Arithmetic):
    """A constant and every monomial up to `degree`, each with a coefficient from U(-1, 1)."""

    degree: int = Field(4, ge=1, le=12)
    coefficient_seed: int = Field(0, ge=0)  # apart from the records' seed, so that two data sets can share a function

    @cached_property
    def terms(self) -> dict[tuple[int, ...], float]:
        """The coefficient of each product of labs. The empty product comes first."""
        if (count := comb(self.k + self.degree, self.k)) > MOST_TERMS:
            raise ValueError(f"the polynomial has {count:,} terms, and {MOST_TERMS:,} is the most. Lower k or degree")
        powers = range(self.degree + 1)
        products = [labs for power in powers for labs in combinations_with_replacement(range(self.k), power)]
        coefficients = self._coefficients(count, np.random.default_rng(self.coefficient_seed))
        return dict(zip(products, coefficients.tolist(), strict=True))

    def _coefficients(self, count: int, random: np.random.Generator) -> np.ndarray:
        return random.uniform(-1, 1, count)

    def function(self, values: np.ndarray) -> np.ndarray:
        columns, total = np.ascontiguousarray(values.T), np.zeros(len(values))
        for labs, coefficient in self.terms.items():
            total += coefficient * columns[list(labs)].prod(axis=0)
        return total

    def facts(self) -> dict[str, Any]:
        named = {"*".join(f"LAB{lab + 1}" for lab in labs) or "constant": c for labs, c in self.terms.items()}
        return super().facts() | {"coefficients": named}


class NestedPolynomial(Polynomial):
    """A constant plus a weighted sum of several polynomials, which is again a polynomial of their degree."""

    degree: int = Field(2, ge=1, le=12)
    polynomials: int = Field(3, ge=1, le=100)

    def _coefficients(self, count: int, random: np.random.Generator) -> np.ndarray:
        mixed = random.uniform(-1, 1, self.polynomials) @ random.uniform(-1, 1, (self.polynomials, count))
        mixed[0] += random.uniform(-1, 1)
        return mixed


class Logistic(Polynomial):
    """The sigmoid of a linear function. It is compared with the threshold, not used as a probability."""

    degree: int = Field(1, ge=1, le=12)

    def function(self, values: np.ndarray) -> np.ndarray:
        return expit(super().function(values))
