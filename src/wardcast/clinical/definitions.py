"""The schema of the definition files, and the ones that ship with the package."""

from functools import cache
from importlib.resources import files
from typing import Annotated, Any, Literal, Self

import yaml
from pydantic import BaseModel, BeforeValidator, ConfigDict, model_validator

Listed = BeforeValidator(lambda given: given if isinstance(given, list) else [given])


class Definition(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)


class Conversion(Definition):
    """(value + add) * multiply / divide is in the signal's unit."""

    add: float = 0
    multiply: float = 1
    divide: float = 1


class Signal(Definition):
    loinc: str
    unit: str
    plausible: tuple[float, float]
    usual: tuple[float | None, float | None]
    convert: dict[str, Conversion] = {}
    may_be_fraction: bool = False


class Leg(Definition):
    """One way to meet a concept. Every condition given must hold for the same reading."""

    signal: Annotated[list[str], Listed]
    above: float | None = None
    at_least: float | None = None
    below: float | None = None
    rise: float | None = None
    ratio: float | None = None
    within_hours: float | None = None

    @model_validator(mode="after")
    def baseline_has_a_window(self) -> Self:
        if (self.rise is None and self.ratio is None) != (self.within_hours is None):
            raise ValueError("`rise` and `ratio` go with `within_hours`")
        return self


class Concept(Definition):
    when: Annotated[list[Leg], Listed]
    recurring_hours: float = 0
    implied_by: str | None = None
    source: str | None = None


class Alert(Definition):
    concept: str | None = None
    role: str | None = None
    scope: Literal["visit", "record"] = "visit"


class Registry(Definition):
    """What is the same in every hospital."""

    signals: dict[str, Signal]
    unit_spellings: dict[str, list[str]]
    concepts: dict[str, Concept]
    alerts: dict[str, Alert]
    families: dict[str, str]
    drug_classes: dict[str, str]

    def legs(self, concept: str) -> list[Leg]:
        """The concept's own legs, and those of the more severe concepts that imply it."""
        rule = self.concepts[concept]
        return rule.when + (self.legs(rule.implied_by) if rule.implied_by else [])


class Mapping(Definition):
    """What one source's codes mean."""

    name: str
    marked_by: str | None = None  # the data is not this source's unless some code matches
    caveat: str | None = None  # a warning for whoever prepares such data
    measurement: str
    items: dict[str, list[str]] = {}
    items_are_signal_names: bool = False
    no_unit: str | None = None
    item_units: dict[str, str] = {}
    drug_item: str | None = None
    drug_items: dict[str, list[str]] = {}
    roles: dict[str, str]
    label_only: list[str]
    cut_short_by: str | None = None


def _read(name: str) -> dict[str, Any]:
    return yaml.safe_load(files(__package__).joinpath(name).read_text(encoding="utf-8"))


@cache
def builtin_registry() -> Registry:
    return Registry(**_read("signals.yaml"), **_read("concepts.yaml"), **_read("codes.yaml"))


@cache
def builtin_mappings() -> list[Mapping]:
    """The general mapping first, then each source's, which adds to it or to the one that it `extends`."""
    names = [entry.name.removesuffix(".yaml") for entry in files(__package__).joinpath("sources").iterdir()]
    return [Mapping(name=name, **_inherited(name)) for name in sorted(names, key=lambda name: (name != "meds", name))]


def _inherited(name: str) -> dict[str, Any]:
    own = _read(f"sources/{name}.yaml")
    if name == "meds":
        return own
    base = _inherited(own.pop("extends", "meds"))
    return base | own | {"roles": base["roles"] | own.get("roles", {})}
