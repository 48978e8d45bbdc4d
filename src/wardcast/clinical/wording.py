"""Rules in words, for messages and for the registry's page."""

import re
from collections.abc import Iterable

from wardcast.clinical.definitions import Leg


def listed(names: Iterable[str], conjunction: str = "or") -> str:
    """The distinct names, as "a, b or c"."""
    *others, last = dict.fromkeys(names)
    return f"{', '.join(others)} {conjunction} {last}" if others else last


def readable(pattern: str) -> str:
    """The codes that a pattern was made from, or else the pattern."""
    if not re.fullmatch(r"\^\((\\.|\.\*|[^\\()\[\].?+*{^$])*\)\$", pattern):
        return pattern
    return re.sub(r"\\(.)|\.(\*)|\|", lambda found: found[1] or found[2] or " or ", pattern[2:-2])


def subject_of(leg: Leg) -> str:
    """What the leg reads."""
    if leg.signal:
        return listed(leg.signal)
    return f"{leg.score} score" if leg.score else leg.course or leg.role or readable(leg.code or "")


def leg_text(leg: Leg, unit: str = "") -> str:
    """`unit` follows each limit."""
    unit = f" {unit}" if unit else ""
    limits = {">": leg.above, "≥": leg.at_least, "<": leg.below, "≤": leg.at_most}
    conditions = [f"{sign} {limit:g}{unit}" for sign, limit in limits.items() if limit is not None]
    changes = [f"rises by ≥ {leg.rise:g}{unit}"] if leg.rise else []
    changes += [f"rises to ≥ {leg.ratio:g} times"] if leg.ratio else []
    conditions += [f"{change} within {leg.within_hours:g} h" for change in changes]
    words = (subject_of(leg), " and ".join(conditions), f"during {leg.during}" * bool(leg.during))
    return " ".join(filter(None, words))
