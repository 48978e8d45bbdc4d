"""The settings that decide how records are read. They are fixed when a store is prepared."""

from dataclasses import dataclass, replace
from typing import Any, Literal, TypeAlias

from wardcast.errors import WardcastError
from wardcast.store.durations import MONTH_HOURS, YEAR_HOURS

Timescale: TypeAlias = Literal["hospital", "registry"]
DEFAULTS: dict[str, dict[str, Any]] = {
    "hospital": {"windows_hours": [6.0, 24.0], "landmark_hours": 4.0, "roll_up_below": 5},
    "registry": {"windows_hours": [YEAR_HOURS, 5 * YEAR_HOURS], "landmark_hours": YEAR_HOURS, "roll_up_below": 20},
}


@dataclass(frozen=True)
class RecordSettings:
    """The timescale is recognised from the training split, and gives the defaults of the others."""

    timescale: Timescale | None = None
    windows_hours: list[float] | None = None  # of the history: a short one and a long one
    landmark_hours: float | None = None
    roll_up_below: int | None = None  # a code with fewer uses has no token of its own
    icd_letters: int | None = None  # every code is cut to so many
    atc_letters: int | None = None

    def __post_init__(self) -> None:
        windows = self.windows_hours
        if windows is not None and not (len(windows) == 2 and 0.01 <= windows[0] < windows[1] <= 1e6):
            raise WardcastError("Setting windows_hours: give a short and a long one, such as 6,24 or 1y,5y.")
        shortest, example = (MONTH_HOURS, "30d to 100y") if self.timescale == "registry" else (0.01, "0.01 to 100y")
        if self.landmark_hours is not None and not shortest <= self.landmark_hours <= 100 * YEAR_HOURS:
            raise WardcastError(f"Setting landmark_hours: give from {example}.")
        if self.roll_up_below is not None and self.roll_up_below < 1:
            raise WardcastError("Setting roll_up_below: give a number of uses, 1 or more.")
        if self.icd_letters is not None and self.icd_letters < 1:
            raise WardcastError("Setting icd_letters: give 1 or more; 3 keeps the category, as in I63.")
        if self.atc_letters not in (None, 1, 3, 4, 5, 7):
            raise WardcastError("Setting atc_letters: the five levels of ATC have 1, 3, 4, 5 and 7. Give one of those.")

    def filled(self, recognised: Timescale) -> "RecordSettings":
        timescale = self.timescale or recognised
        defaults = {key: value for key, value in DEFAULTS[timescale].items() if getattr(self, key) is None}
        return replace(self, timescale=timescale, **defaults)
