"""Build a card anew, field by field, from what the schema's rules let through."""

from collections.abc import Iterable
from functools import cache
from types import NoneType
from typing import Any, Literal, get_args, get_origin

from wardcast.errors import WardcastError
from wardcast.evaluation.aggregates import Aggregate, Counted
from wardcast.finetuning.results import Score
from wardcast.gate import rules
from wardcast.gate.rules import Passage, Rule, Unfit, Whole
from wardcast.gate.schema import SCHEMA
from wardcast.gate.small_cells import THINNED, is_small
from wardcast.gate.words import TOO_FEW
from wardcast.reporting.card import WITHHELD, Card

LEAST_MIN_COUNT, MOST_MIN_COUNT = 5, 1000
LABELS = ("horizon_hours", "fold")  # the numbers that say which cell it is


def clear(card: Card, min_count: int, allowed: Iterable[str] = ()) -> tuple[Card, Passage]:
    """The card that may leave, and an account of what did not."""
    if not LEAST_MIN_COUNT <= min_count <= MOST_MIN_COUNT:
        raise WardcastError(
            f"--min-count {min_count} is out of range. Give from {LEAST_MIN_COUNT} to {MOST_MIN_COUNT}."
        )
    for file in card.unread:
        raise WardcastError(
            f"{card.name}: the gate has no schema for {file}. Move it out of the run, and export again."
        )
    passage = Passage(min_count, frozenset(allowed))
    return _aggregate(card.model_copy(update={"min_count": min_count}), passage, card.name), passage


@cache
def rules_of(kind: type[Aggregate]) -> dict[str, Rule | None]:
    """None for a field that its type closes."""
    if kind not in SCHEMA:
        raise WardcastError(
            f"The gate has no schema for {kind.__name__}, so it cannot leave. List it in gate/schema.py."
        )
    listed = {name: rule for base in reversed(kind.__mro__) for name, rule in SCHEMA.get(base, {}).items()}
    for name in (
        name for name, field in kind.model_fields.items() if name not in listed and _is_open(field.annotation)
    ):
        raise WardcastError(f"The gate has no rule for {kind.__name__}.{name}. Give it one in gate/schema.py.")
    return {name: listed.get(name) for name in kind.model_fields}


def _is_open(hint: Any) -> bool:
    if get_origin(hint) not in (None, Literal):
        return get_origin(hint) is dict or any(map(_is_open, get_args(hint))) or not get_args(hint)
    return get_origin(hint) is None and hint not in (bool, NoneType) and not issubclass(hint, Aggregate)


def _aggregate(found: Aggregate, passage: Passage, place: str) -> Any:
    kind, fields, settled = type(found), dict(found), dict[str, Any]()
    if isinstance(found, Counted | Score) and is_small(found, passage.min_count):
        settled = _emptied(found)
        passage.withheld[f"small cells: {kind.__name__}"] += 1
    elif kind in THINNED:
        for name, kept in THINNED[kind](found, passage).items():
            # A count that becomes 0 here is withheld, and counted, below.
            was = fields[name]
            lost = len(was) - len(kept or ()) if isinstance(was, list) else kept not in (was, 0)
            passage.withheld[f"{kind.__name__}.{name}"] += lost
            fields[name] = kept
    passage.within.append(found)
    for name, rule in rules_of(kind).items():
        if name not in settled:
            settled[name] = _value(fields[name], rule, passage, f"{place}.{name}")
            if fields[name] is not None and settled[name] in (None, WITHHELD) and type(settled[name]) is not float:
                passage.withheld[f"{kind.__name__}.{name}"] += name != "skipped_draws"
    passage.within.pop()
    return kind(**settled)


def _emptied(cell: Aggregate) -> dict[str, Any]:
    """A small cell keeps its labels, and no count or figure."""
    emptied: dict[str, Any] = {"undefined": TOO_FEW}
    for name, rule in rules_of(type(cell)).items():
        if rule is rules.count:
            emptied[name] = WITHHELD
        elif name not in LABELS and not isinstance(value := getattr(cell, name), str | bool | None):
            emptied[name] = [] if isinstance(value, list) and type(cell).model_fields[name].is_required() else None
    return emptied


def _value(value: Any, rule: Rule | None, passage: Passage, place: str) -> Any:
    if isinstance(value, Aggregate):
        return _aggregate(value, passage, place)
    if isinstance(value, list | tuple) and not isinstance(rule, Whole):
        return [_value(each, rule, passage, f"{place}.{n}") for n, each in enumerate(value)]
    try:
        return value if value is None or rule is None else rule(value, passage)
    except Unfit as error:
        raise WardcastError(f"{place} holds {error}, so nothing was exported. Make that result again.") from error
