"""Lengths of time as users write them. A year is 365 days, so that it leads from one day's end to another's."""

import re
from typing import Any

UNIT_HOURS = {"y": 365 * 24, "w": 7 * 24, "d": 24, "h": 1}
YEAR_HOURS = float(UNIT_HOURS["y"])
MONTH_HOURS = 720.0  # the longest time that a hospital counts in hours


def as_hours(given: Any) -> Any:
    """`90d` is 2160. What has no unit comes back as it is."""
    found = re.fullmatch(r"(\d+\.?\d*) ?([ywdh])", given) if isinstance(given, str) else None
    return round(float(found[1]) * UNIT_HOURS[found[2]], 9) if found else given


def spelled(hours: float, space: str = "") -> str:
    """`24h`, `90d` or `5y`."""
    unit = next((unit for unit in "yd" if hours > MONTH_HOURS and not hours % UNIT_HOURS[unit]), "h")
    return f"{hours / UNIT_HOURS[unit]:g}{space}{unit}"
