"""Resolve each distinct code, once, into arrays that the events index."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from wardcast.clinical.definitions import Mapping, Registry, builtin_mappings, builtin_registry
from wardcast.store import FAMILIES, Role


@dataclass(frozen=True)
class Meanings:
    """One row per code."""

    signal: np.ndarray  # position in the registry, or -1
    unknown_unit: np.ndarray  # the item is a signal, in a unit that cannot be converted
    conversion: np.ndarray  # (codes, 2): add, then multiply
    plausible: np.ndarray  # (codes, 2)
    may_be_fraction: np.ndarray
    family: np.ndarray
    drug_classes: np.ndarray
    roles: dict[str, np.ndarray]

    @property
    def role_bits(self) -> np.ndarray:
        return np.sum([self.roles[role.name.lower()] * role.value for role in Role], axis=0).astype(np.uint8)

    def readings(self, code: np.ndarray, value: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each event's signal, and its value in that signal's unit. An implausible reading loses both."""
        signal = self.signal[code]
        rows = np.flatnonzero(signal >= 0)
        code = code[rows]
        converted = (value[rows] + self.conversion[code, 0]) * self.conversion[code, 1]
        converted[self.may_be_fraction[code] & (converted <= 1)] *= 100
        # 100.4 F must be 38.0 C exactly, or float error decides who has a fever.
        converted = converted.round(4)
        plausible = (converted >= self.plausible[code, 0]) & (converted <= self.plausible[code, 1])
        value = value.astype(np.float32)
        value[rows] = np.where(plausible, converted, np.nan)
        signal[rows[~plausible]] = -1
        return signal, value


def matches(pattern: str, codes: Sequence[str]) -> np.ndarray:
    search = re.compile(pattern).search
    return np.fromiter((search(code) is not None for code in codes), bool, len(codes))


def resolve(codes: Sequence[str], registry: Registry, mapping: Mapping) -> Meanings:
    family = np.full(len(codes), FAMILIES.index("other"), np.int8)
    text, drug_classes = pl.Series(codes, dtype=pl.String), np.zeros(len(codes), np.int64)
    for name, pattern in reversed(registry.families.items()):
        family[text.str.contains(pattern).to_numpy()] = FAMILIES.index(name)
    is_drug = family == FAMILIES.index("medication")
    for bit, pattern in enumerate(registry.drug_classes.values()):
        drug_classes[is_drug & text.str.contains(f"(?i){pattern}").to_numpy()] |= 1 << bit
    for bit, name in enumerate(registry.drug_classes):
        if mapping.drug_item and (items := mapping.drug_items.get(name)):
            drug_classes[matches(mapping.drug_item.replace("{item}", f"({'|'.join(items)})"), codes)] |= 1 << bit

    meanings = Meanings(
        signal=np.full(len(codes), -1, np.int16),
        unknown_unit=np.zeros(len(codes), bool),
        conversion=np.zeros((len(codes), 2)),
        plausible=np.zeros((len(codes), 2)),
        may_be_fraction=np.zeros(len(codes), bool),
        family=family,
        drug_classes=drug_classes,
        roles={role: matches(pattern, codes) for role, pattern in mapping.role_patterns(registry).items()},
    )
    for role in ("birth", "death"):  # MEDS reserves these codes, whatever a mapping lists
        meanings.roles[role] |= matches(f"^MEDS_{role.upper()}(//|$)", codes)
    for course in registry.courses.values():
        if course.vasopressor and course.start in meanings.roles:
            meanings.roles["vasopressor_start"] = (
                meanings.roles.get("vasopressor_start", False) | meanings.roles[course.start]
            )
    for row, name, unit in _measurements(codes, registry, mapping):
        signal = registry.signals[name]
        if (rule := registry.conversion(name, unit)) is None:
            meanings.unknown_unit[row] = True
            continue
        meanings.signal[row] = list(registry.signals).index(name)
        meanings.conversion[row] = rule.add, rule.multiply / rule.divide
        meanings.plausible[row], meanings.may_be_fraction[row] = signal.plausible, signal.may_be_fraction
    return meanings


def recognise(codes: Sequence[str], registry: Registry, mappings: Sequence[Mapping]) -> Mapping:
    """The mapping that finds the most signals among the codes.

    A tie goes to one whose mark is there, then to one that finds the admissions and discharges, then to the first.
    Any but the first is passed over if its mark is absent: sources share item names, and differ in what codes mean.
    """

    def fit(mapping: Mapping) -> tuple[int, bool, int]:
        marked = mapping.marked_by is not None and any(map(re.compile(mapping.marked_by).search, codes))
        if mapping.marked_by and not marked and mapping is not mappings[0]:
            return -1, False, 0
        stays = sum(any(map(re.compile(mapping.roles[role]).search, codes)) for role in ("admission", "discharge"))
        return len({name for _, name, _ in _measurements(codes, registry, mapping)}), marked, stays

    return max(mappings, key=fit)


def loinc_codes(codes: list[str]) -> list[str | None]:
    """The LOINC code of each code that a built-in mapping takes for a signal."""
    registry = builtin_registry()
    found = _measurements(codes, registry, recognise(codes, registry, builtin_mappings()))
    loinc = {row: registry.signals[name].loinc for row, name, _ in found}
    return [loinc.get(row) for row in range(len(codes))]


def _measurements(codes: Sequence[str], registry: Registry, mapping: Mapping) -> list[tuple[int, str, str]]:
    """(row, signal, unit) of each code whose item is a signal."""
    signal_of = {signal.loinc: name for name, signal in registry.signals.items() if signal.loinc}
    signal_of |= {name: name for name in registry.signals if mapping.items_are_signal_names}
    signal_of |= {item: name for name, items in mapping.items.items() for item in items}
    pattern, found = re.compile(mapping.measurement), []
    listed = {code: (name, unit) for name, units in mapping.codes.items() for code, unit in units.items()}
    for row, code in enumerate(codes):
        if code in listed:
            found.append((row, *listed[code]))
        elif (parts := pattern.match(code)) and (name := signal_of.get(parts["item"])):
            signal = registry.signals[name]
            # A LOINC code alone does not settle the unit of a signal that has several.
            is_open = parts["item"] == signal.loinc and signal.convert
            assumed = mapping.item_units.get(parts["item"], "UNK" if is_open else signal.unit)
            found.append((row, name, assumed if parts["unit"] in (None, mapping.no_unit) else parts["unit"]))
    return found
