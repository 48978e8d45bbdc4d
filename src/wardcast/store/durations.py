"""Lengths of time as users write them. A year is 365 days, so that it leads from one day's end to another's."""

import re
from typing import Any

from wardcast.store.tables import HOUR

UNIT_HOURS = {"y": 365 * 24, "d": 24, "h": 1}
UNITS: dict[str, tuple[int, *tuple[str, ...]]] = {  # in microseconds, each with its other spellings
    "y": (UNIT_HOURS["y"] * HOUR, "yr", "year"), "mo": (30 * 24 * HOUR, "month"), "w": (7 * 24 * HOUR, "wk", "week"),
    "d": (24 * HOUR, "day"), "h": (HOUR, "hr", "hour"), "min": (HOUR // 60, "min", "minute"),
    "s": (10**6, "sec", "second"),
}  # fmt: skip
YEAR_HOURS = float(UNIT_HOURS["y"])
MONTH_HOURS = 720.0  # the longest time that a hospital counts in hours


def as_microseconds(given: Any) -> float | None:
    """Of `90d` or `-2 hours`. None for what is no number with a unit, as `1m` is not: minutes, or months?"""
    text = given.strip().lower().replace("\u2212", "-") if isinstance(given, str) else ""
    if found := re.fullmatch(r"([+-]?)\s*(\d+(?:\.\d*)?|\.\d+)\s*([a-z]+)", text):
        for unit, (size, *names) in UNITS.items():
            if found[3] == unit or found[3].removesuffix("s") in names:
                return float(found[1] + found[2]) * size
    return None


def as_hours(given: Any) -> Any:
    """`90d` is 2160. What has no unit comes back as it is."""
    return given if (length := as_microseconds(given)) is None else round(length / HOUR, 9)


def spelled(hours: float, space: str = "") -> str:
    """`24h`, `90d` or `5y`."""
    unit = next((unit for unit in "yd" if hours > MONTH_HOURS and not hours % UNIT_HOURS[unit]), "h")
    return f"{hours / UNIT_HOURS[unit]:g}{space}{unit}"
