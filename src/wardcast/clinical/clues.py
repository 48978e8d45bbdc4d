"""Which signal or role a code may have, judged from its LOINC parents, its words, its unit and its values."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, cached_property
from importlib.resources import files

import numpy as np
import yaml
from pydantic import Field

from wardcast.clinical.definitions import Conversion, Definition, Registry, Signal

UNITLESS = ("ratio", "pH", "score")
NO_UNIT = ("", "unk", "unknown", "n/a", "none", "null", "nan")
MOST_IMPOSSIBLE, MOST_IN_ANOTHER_UNIT = 0.1, 0.01  # shares of a code's values
FAR = 2  # times beyond the usual range


class Synonyms(Definition):
    loinc: list[str] = Field(default_factory=list)
    unsure_loinc: dict[str, str] = Field(default_factory=dict)
    words: list[str]
    names: list[str] = Field(default_factory=list)
    never: list[str] = Field(default_factory=list)
    allowed: list[str] = Field(default_factory=list)


class Thesaurus(Definition):
    never: list[str]
    signals: dict[str, Synonyms]
    roles: dict[str, Synonyms]


@cache
def thesaurus() -> Thesaurus:
    return Thesaurus(**yaml.safe_load(files(__package__).joinpath("synonyms.yaml").read_text(encoding="utf-8")))


@dataclass(frozen=True)
class Clues:
    """All that the data says about one code."""

    code: str
    description: str
    loinc: list[str]
    units: list[str]  # from a unit column, of the events or else of the metadata
    rows: int
    values: np.ndarray  # distinct, in order
    counts: np.ndarray  # of each value

    @property
    def median(self) -> float:
        return float(self.values[np.searchsorted(self.counts.cumsum(), self.counts.sum() / 2)])

    @cached_property
    def text(self) -> str:
        return _plain(f"{self.code} {self.description}")


@dataclass(frozen=True)
class Match:
    clues: Clues
    signal: str
    unit: str
    doubts: list[str]  # with none, the match is switched on


def match_signal(clues: Clues, registry: Registry, *, by_words: bool) -> Match | None:
    """None for a code without values, or with nothing that points to a signal."""
    if not len(clues.values):
        return None
    known = thesaurus().signals
    coded = [name for name, own in known.items() if {registry.signals[name].loinc, *own.loinc} & set(clues.loinc)]
    if coded:
        name, doubts = coded[0], list(_doubts_of_loinc(clues, coded[0], registry))
    elif by_words and (worded := next((name for name in known if _is_called(clues, name)), None)):
        name, doubts = worded, ["only its words fit" + ", and not its LOINC code" * bool(clues.loinc)]
    else:
        return None
    signal, stated = registry.signals[name], _stated_units(clues, name, registry)
    if not stated and signal.unit not in UNITLESS:
        return Match(clues, name, _likeliest_unit(signal, clues.median), [*doubts, "it has no unit; this is a guess"])
    unit = stated[0] if stated else signal.unit
    if (rule := registry.conversion(name, unit)) is None:
        doubts.append(f"its unit cannot be converted to {signal.unit}; add it under `signals` or `unit_spellings`")
    elif any(registry.conversion(name, other) != rule for other in stated):
        doubts.append(f"it has several units: {', '.join(stated)}")
    else:
        doubts += _doubts_of_values(clues, signal, rule)
    return Match(clues, name, unit, doubts)


def fits_role(text: str, role: str) -> bool:
    own, plain = thesaurus().roles[role], _plain(text)
    return bool(_found(own.words, plain)) and not _found(own.never, plain)


def _plain(text: str) -> str:
    """Lower-case words. `HeartRateAlarm` is three, and `pH` is one."""
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z]{2})(?=[A-Z])", " ", text).lower()))


def _found(words: list[str], text: str) -> str | None:
    found = re.search(rf"\b({'|'.join(words)})\b", text) if words else None
    return found[0] if found else None


def _contrary_word(clues: Clues, name: str) -> str | None:
    own = thesaurus().signals[name]
    return _found([*(word for word in thesaurus().never if word not in own.allowed), *own.never], clues.text)


def _is_called(clues: Clues, name: str) -> bool:
    own, parts = thesaurus().signals[name], clues.code.split("//")
    # A last part such as `mg` or `hr` is more likely a unit than a name.
    titles = (re.sub(r"[(\[].*", "", title) for title in [*(parts[:-1] if parts[2:] else parts), clues.description])
    is_named = _found(own.words, clues.text) or (own.names and any(_plain(title) in own.names for title in titles))
    return bool(is_named) and not _contrary_word(clues, name)


def _doubts_of_loinc(clues: Clues, name: str, registry: Registry) -> Iterator[str]:
    own = thesaurus().signals[name]
    if set(clues.loinc) - {registry.signals[name].loinc, *own.loinc}:
        yield "it has other LOINC codes too"
    if word := _contrary_word(clues, name):
        yield f'it says "{word}"'
    yield from (doubt for code, doubt in own.unsure_loinc.items() if code in clues.loinc)


def _stated_units(clues: Clues, name: str, registry: Registry) -> list[str]:
    """The code's last part if it looks like a unit, those of a unit column, and a known one in a closing bracket."""
    last = clues.code.split("//")[-1]
    ends_in_unit = "//" in clues.code and (re.fullmatch(r"\S*\s?[/%]\s?\S*", last) or registry.conversion(name, last))
    brackets = (re.search(r"\s[(\[]([^()\[\]]+)[)\]]$", text) for text in (last, clues.description))
    bracketed = [found[1] for found in brackets if found and registry.conversion(name, found[1])]
    units = [last] * bool(ends_in_unit) + clues.units + bracketed
    return list(dict.fromkeys(unit for unit in units if unit.strip().lower() not in NO_UNIT))


def _conversions(signal: Signal) -> dict[str, Conversion]:
    return {signal.unit: Conversion()} | signal.convert


def _times_off(signal: Signal, value: float) -> float:
    """How many times larger or smaller than a typical reading it is."""
    low, high = signal.usual
    typical = (
        (low + high) / 2 if low and high else high / 2 if high else low or float(np.sqrt(np.prod(signal.plausible)))
    )
    return max(value / typical, typical / value) if value > 0 and typical > 0 else np.inf


def _likeliest_unit(signal: Signal, median: float) -> str:
    rules = _conversions(signal)
    return min(rules, key=lambda unit: _times_off(signal, rules[unit].applied(median)))


def _doubts_of_values(clues: Clues, signal: Signal, rule: Conversion) -> Iterator[str]:
    def converted(values: np.ndarray) -> np.ndarray:
        values = rule.applied(values)
        return np.where(signal.may_be_fraction & (values <= 1), values * 100, values).round(4)

    def share(chosen: np.ndarray) -> float:
        return float(clues.counts[chosen].sum() / clues.counts.sum())

    values, median, (low, high) = converted(clues.values), float(converted(np.array(clues.median))), signal.usual
    if (impossible := share((values < signal.plausible[0]) | (values > signal.plausible[1]))) > MOST_IMPOSSIBLE:
        yield f"{impossible:.0%} of its values are impossible in this unit"
        return
    if signal.unit == "score" or signal.plausible[0] < 0:  # a wrong unit is a factor, and these have no ratio scale
        return
    likeliest = _likeliest_unit(signal, clues.median)
    if _times_off(signal, median) > FAR**2 and _conversions(signal)[likeliest] != rule:
        yield f"its median fits {likeliest} better"
    elif low and (median < low / FAR or (high and median > high * FAR)):
        yield "its median is far from the usual range"
    elif low and high:
        # Hemoglobins in g/dL among those in g/L are possible values, and each is a false anemia.
        is_far = (values < low / FAR**2) | (values > high * FAR**2)
        for unit, other in _conversions(signal).items():
            as_other = other.applied(clues.values)
            if (mixed := share(is_far & (as_other >= low) & (as_other <= high))) > MOST_IN_ANOTHER_UNIT:
                yield f"{mixed:.0%} of its values look like {unit}"
