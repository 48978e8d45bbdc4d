"""The settings that decide labels. They are fixed when a store is prepared."""

from dataclasses import dataclass
from typing import Literal

from wardcast.errors import WardcastError


@dataclass(frozen=True)
class LabelSettings:
    aki_creatinine: bool = True
    aki_urine: Literal["icu", "everywhere", "never"] = "icu"
    aki_dialysis: bool = True
    aki_baseline_days: float = 0  # how far before the visit a creatinine baseline may lie
    sofa_baseline: Literal["known", "zero"] = "known"

    def __post_init__(self) -> None:
        if not 0 <= self.aki_baseline_days <= 3660:
            raise WardcastError("Setting labels.aki_baseline_days: give from 0 to 3660 days; 365 is usual.")
