"""A card with every field of every kind of result filled in, built from the types, so that it follows them."""

from types import NoneType, UnionType
from typing import Literal, Union, get_args, get_origin

from wardcast.evaluation.aggregates import Aggregate
from wardcast.reporting.card import Card

DIGEST = "ab" * 32
GIVEN = {
    "digest": DIGEST, "run_digest": DIGEST, "fingerprint": DIGEST, "data_fingerprint": DIGEST, "commit": "cd" * 20,
    "wardcast": "0.1.0", "event": "death", "horizon_hours": 24.0, "undefined": None, "unread": [],
    "min_count": None, "fold": None, "folds": 2, "seed": 0, "seeds": [0], "protocol_version": 1, "rows": 4003,
    "flagged": 1204, "events": 4003, "simulated": False,
} | dict.fromkeys(("since", "before", "first", "last", "test_period"), "2020-03-04")  # fmt: skip


def filled(hint):
    kind, inner = get_origin(hint), [each for each in get_args(hint) if each is not NoneType]
    if kind in (Literal, Union, UnionType):
        return inner[0] if kind is Literal else filled(inner[0])
    if kind is dict:
        return {filled(inner[0]): filled(inner[1])}
    if kind in (list, tuple):
        return [filled(each) for each in inner]
    if issubclass(hint, Aggregate):
        fields = {name: field.annotation for name, field in hint.model_fields.items()}
        given = GIVEN | ({"scorer": "model"} if fields.get("scorer") is str else {})
        return {name: given[name] if name in given else filled(each) for name, each in fields.items()}
    return {str: "death", int: 412, float: 0.3125, bool: True}[hint]


def full_card():
    """As plain data, to be edited."""
    return Card.model_validate(filled(Card)).model_dump(mode="json")


def leaves(content, path=()):
    if isinstance(content, dict | list):
        for key, value in content.items() if isinstance(content, dict) else enumerate(content):
            yield from leaves(value, (*path, key))
    else:
        yield path, content


def at(content, path):
    for key in path:
        content = content[key]
    return content


def planted(path, value, content=None):
    content = content or full_card()
    at(content, path[:-1])[path[-1]] = value
    return content
