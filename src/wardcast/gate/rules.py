"""What the gate does to one value. No number keeps more than three significant digits, so none can spell an id."""

import math
import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from wardcast.evaluation.aggregates import Aggregate
from wardcast.gate.words import sentence_for, shipped_words
from wardcast.reporting.card import WITHHELD
from wardcast.store import YEAR_HOURS


class Unfit(Exception):
    """A value that its field cannot have. The message never quotes it."""


@dataclass
class Passage:
    """One card's way through the gate."""

    min_count: int
    allowed: frozenset[str]  # names that the user vouches for
    vouched: set[str] = field(default_factory=set)  # those of them that were met
    aliases: dict[str, dict[str, str]] = field(default_factory=dict)  # by what is named, then by name
    withheld: Counter[str] = field(default_factory=Counter)
    within: list[Aggregate] = field(default_factory=list)  # what holds the value at hand, as it came

    def beside(self, name: str) -> Any:
        """The nearest field of that name."""
        return next(getattr(each, name) for each in reversed(self.within) if name in type(each).model_fields)

    def is_allowed(self, name: str) -> bool:
        self.vouched |= {name} & self.allowed
        return name in self.allowed

    def is_safe(self, name: str) -> bool:
        return name in shipped_words() or self.is_allowed(name)

    def rounded(self, count: float) -> int:
        """To the nearest multiple of the least count, or of ten, a hundred or more times that."""
        step = self.min_count
        while count >= 1000 * step:
            step *= 10
        return math.floor(count / step + 0.5) * step


Rule = Callable[[Any, Passage], Any]


def _within(value: float, low: float, high: float) -> float:
    if not low - 1e-6 <= value <= high + 1e-6:
        raise Unfit(f"a number outside {low:g} to {high:g}")
    return value


def _digits(value: float) -> float:
    return float(f"{value:.3g}")


def count(value: int, passage: Passage) -> int:
    return WITHHELD if _within(value, WITHHELD, 1e13) < passage.min_count else passage.rounded(value)


def warning_count(value: int, passage: Passage) -> int:
    """One that must not vanish, as a caution rests on it."""
    return value and max(count(value, passage), passage.min_count)


def figure(low: float, high: float) -> Rule:
    return lambda value, _: round(_digits(_within(value, low, high)), 4)


def share_of(whole: str) -> Rule:
    """A share would give its count back by multiplication, so it becomes the ratio of the two rounded counts."""

    def rule(value: float, passage: Passage) -> float:
        total = passage.beside(whole)
        return _digits(passage.rounded(_within(value, 0, 1) * total) / max(passage.rounded(total), 1))

    return rule


def shares_around(whole: str) -> Rule:
    """An interval's middle tells of the count too. Each end is rounded as a share is, then moved out by a step."""

    def rule(ends: tuple[float, float], passage: Passage) -> tuple[float, float]:
        low, high = (share_of(whole)(end, passage) for end in ends)
        step = passage.min_count / max(passage.rounded(passage.beside(whole)), 1)
        return _digits(max(low - step, 0)), _digits(min(high + step, 1))

    return Whole(rule)


def coarse(low: float, high: float, count: str = "rows", per_row: float = 1) -> Rule:
    """A score that tells how common the event is moves in steps: what the least count of rows could change it by."""

    def rule(value: float, passage: Passage) -> float:
        step = per_row * passage.min_count / max(passage.rounded(passage.beside(count)), passage.min_count)
        return figure(low, high)(min(round(_within(value, low, high) / step) * step, high), passage)

    return rule


def size(value: float, passage: Passage) -> Any:
    """Of the model or the method, and not of the data. A width of 1024 must not leave as 1020."""
    return value if value in range(0, 2**16 + 1, 64) else type(value)(_digits(_within(value, 0, 1e12)))


def threshold(value: float, passage: Passage) -> float:
    """That of a rare event may be far under the last decimal of a figure."""
    return round(_digits(_within(value, -1e6, 1e6)), 12)


def hours(value: float, passage: Passage) -> float:
    unit = next((unit for unit in (YEAR_HOURS, 24) if not _within(value, 0, 1e6) % unit), 1)
    return unit * _digits(value / unit)


def seed(value: int, passage: Passage) -> int:
    return value if 0 <= value < 1000 else WITHHELD


def shaped(pattern: str, what: str) -> Rule:
    """Only the pattern's group passes."""

    def rule(text: str, passage: Passage) -> str:
        if not (found := re.fullmatch(pattern, text, re.ASCII)):
            raise Unfit(f"text that is not {what}")
        return found[1]

    return rule


def named(what: str) -> Rule:
    def rule(name: str, passage: Passage) -> str:
        if passage.is_safe(name):
            return name
        known = passage.aliases.setdefault(what, {})
        passage.withheld[f"names: {what}"] += name not in known
        taken = {*known.values(), *passage.allowed}
        aliases = (f"{what} {number}" for number in range(1, len(taken) + 2))
        return known.setdefault(name, next(alias for alias in aliases if alias not in taken))

    return rule


def worded(sentences: dict[str, str]) -> Rule:
    return lambda message, _: sentence_for(message, sentences)


def never(value: Any, passage: Passage) -> None:
    return None


@dataclass(frozen=True)
class Whole:
    """A rule for a list, a pair or a mapping as a whole. Any other rule meets each member in turn."""

    rule: Rule

    def __call__(self, value: Any, passage: Passage) -> Any:
        return self.rule(value, passage)


def keyed(keys: Rule, values: Rule) -> Rule:
    return Whole(lambda found, passage: {keys(key, passage): values(each, passage) for key, each in found.items()})


unit, change, loss, real = figure(0, 1), figure(-2, 2), figure(0, 1e6), figure(-1e6, 1e6)
error, offset = coarse(0, 1), coarse(-1e6, 1e6, "positives")
digest = shaped(r"([0-9a-f]{64})", "a digest")
commit = shaped(r"([0-9a-f]{40}(?:-dirty)?)", "a commit")
release = shaped(r"(\d\.\d{1,2}\.\d{1,2})(?:\D.*)?", "a version")
year = shaped(r"(\d{4})-\d\d-\d\d(?:[T ][\d:.]+)?", "a date")
