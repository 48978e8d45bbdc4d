"""A hospital's own definition files: they add to the built-in ones, or replace entries of the same name."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path
from typing import Any

import polars as pl
from pydantic import Field, TypeAdapter, ValidationError

from wardcast.clinical import definitions as schema
from wardcast.clinical.coverage import MEASURES
from wardcast.clinical.definitions import Leg, Mapping, Registry, builtin_mappings, builtin_registry, extended
from wardcast.clinical.meanings import recognise
from wardcast.clinical.refusals import refusal
from wardcast.clinical.rules import MOST_COURSES
from wardcast.documents import read_yaml
from wardcast.errors import WardcastError, suggest
from wardcast.store import FAMILIES, LabelSettings, RecordSettings

LIMITS = ("above", "at_least", "below", "at_most")
MOST_DRUG_CLASSES = 63  # each is a bit


class OwnMapping(Mapping):
    """What it leaves out comes from the mapping that it `extends`, by default the one that fits the data."""

    extends: str | None = None
    name: str = ""
    measurement: schema.Pattern = ""
    roles: dict[str, schema.CodePattern] = Field(default_factory=dict)
    label_only: schema.Names = Field(default_factory=list)


class OwnFile(schema.Definition):
    signals: dict[str, schema.Signal] = Field(default_factory=dict)
    unit_spellings: dict[str, schema.Names] = Field(default_factory=dict)
    courses: dict[str, schema.Course] = Field(default_factory=dict)
    scores: dict[str, schema.Score] = Field(default_factory=dict)
    concepts: dict[str, schema.Concept] = Field(default_factory=dict)
    alerts: dict[str, schema.Alert] = Field(default_factory=dict)
    task_sets: dict[str, schema.TaskSet] = Field(default_factory=dict)
    families: dict[str, schema.CodePattern] = Field(default_factory=dict)
    code_systems: dict[schema.CodeSystem, schema.Pattern] = Field(default_factory=dict)
    drug_classes: dict[str, schema.Pattern] = Field(default_factory=dict)
    mapping: OwnMapping | None = None


@dataclass(frozen=True)
class Definitions:
    registry: Registry = field(default_factory=builtin_registry)
    mapping: OwnMapping | None = None
    records: RecordSettings = field(default_factory=RecordSettings)

    def mapping_for(self, codes: Sequence[str], preferred: Mapping | None = None) -> Mapping:
        """The user's own, or else the one that fits best. `preferred` wins a tie."""
        if self.mapping is None:
            return recognise(codes, self.registry, [*filter(None, [preferred]), *builtin_mappings()])
        bases = [mapping for mapping in builtin_mappings() if self.mapping.extends in (None, mapping.name)]
        base = recognise(codes, self.registry, bases)
        own = self.mapping.model_dump(exclude_unset=True, exclude={"extends"})
        return Mapping(**extended(base.model_dump(), {"name": f"{base.name}, extended"} | own))


def read_definitions(
    paths: Sequence[Path], settings: LabelSettings | None = None, base: Registry | None = None
) -> Definitions:
    registry, mapping = base or builtin_registry(), None
    file_of: dict[tuple[str, str], Path] = {}
    for path in dict.fromkeys(paths):
        own = _parse(path, registry)
        sections = {name: entries for name, entries in own if name != "mapping"}
        keys = [(section, name) for section, entries in sections.items() for name in entries]
        for key in keys + [("mapping", "")] * (own.mapping is not None):
            if file_of.setdefault(key, path) != path:
                raise WardcastError(f"{path}, {'.'.join(key).rstrip('.')}: {file_of[key]} defines it too. Keep one.")
        spellings = registry.unit_spellings
        sections["unit_spellings"] = {
            unit: list(dict.fromkeys(spellings.get(unit, []) + more)) for unit, more in own.unit_spellings.items()
        }
        registry = registry.model_copy(update={name: getattr(registry, name) | new for name, new in sections.items()})
        # The first family that matches wins, and the user's must.
        registry = registry.model_copy(update={"families": own.families | registry.families})
        mapping = own.mapping or mapping
    for (section, name), path in file_of.items():
        for place, fault in _Inspector(registry, mapping).faults(section, name):
            raise WardcastError(f"{path}, {'.'.join(filter(None, (section, name, place)))}: {fault}")
    return Definitions(_in_own_units(registry).model_copy(update={"settings": settings or registry.settings}), mapping)


def label_settings(given: dict[str, Any], base: LabelSettings | None = None) -> LabelSettings:
    """`given` has the user's settings, by dotted key."""
    own = {key.removeprefix("labels."): value for key, value in given.items() if key.startswith("labels.")}
    return TypeAdapter(LabelSettings).validate_python(asdict(base or LabelSettings()) | own)


def record_settings(given: dict[str, Any]) -> RecordSettings:
    own = {each.name: given.get(each.name) for each in fields(RecordSettings)}
    return TypeAdapter(RecordSettings).validate_python(own)


def with_same_rules(
    book: dict[str, Any], paths: Sequence[Path], given: dict[str, Any], holder: Path, *, same_mapping: bool = False
) -> Definitions:
    """The definitions in a run's or a store's codebook. Files and settings may repeat them, and bring a mapping."""
    kept, mapping = Registry(**book["registry"]), Mapping(**book["mapping"])
    asked = read_definitions(paths, label_settings(given, kept.settings), kept)
    changed = [name for name, section in asked.registry if section != getattr(kept, name)]
    if same_mapping and asked.mapping:
        own = asked.mapping.model_dump(exclude_unset=True, exclude={"extends"})
        changed += ["mapping"] * (Mapping(**extended(mapping.model_dump(), own)) != mapping)
    if changed:
        raise WardcastError(
            f"{holder} was made with other definitions of {' and '.join(changed).replace('settings', 'labels.*')}. "
            "Leave those out, or make it again with them."
        )
    whole = OwnMapping(**mapping.model_dump(), extends="meds")
    return Definitions(kept, whole) if same_mapping else asked


def _parse(path: Path, registry: Registry) -> OwnFile:
    content = _filled(read_yaml(path, room=20))  # a mapping may list every code of a hospital
    if not content:
        raise WardcastError(f"{path} defines nothing. Give it a section, such as `concepts`, `alerts` or `mapping`.")
    if isinstance(mapping := content.get("mapping"), dict):
        # A heading whose lines are all commented out is no entry.
        content["mapping"] = _filled(mapping) | {
            key: _filled(mapping[key]) for key in ("codes", "roles") if isinstance(mapping.get(key), dict)
        }
    if isinstance(signals := content.get("signals"), dict):
        content["signals"] = {name: _amended(registry.signals.get(name), own) for name, own in signals.items()}
    try:
        return OwnFile.model_validate(content)
    except ValidationError as error:
        raise refusal(error, path, OwnFile, content) from error


def _filled(entries: dict[str, Any]) -> dict[str, Any]:
    return {key: entry for key, entry in entries.items() if entry is not None}


def _amended(known: schema.Signal | None, own: Any) -> Any:
    """A known signal keeps what the file leaves out, so that one more conversion takes one line."""
    if known is None or not isinstance(own, dict) or not isinstance(more := own.get("convert", {}), dict):
        return own
    return known.model_dump() | own | {"convert": known.convert | more}


def _in_own_units(registry: Registry) -> Registry:
    def converted(leg: Leg) -> Leg:
        if leg.unit is None:
            return leg
        rule = registry.conversion(leg.signal[0], leg.unit) or schema.Conversion()
        factor, limits = rule.multiply / rule.divide, {key: getattr(leg, key) for key in LIMITS}
        limits = {key: round(rule.applied(limit), 4) for key, limit in limits.items() if limit is not None}
        return leg.model_copy(update=limits | {"rise": leg.rise and round(leg.rise * factor, 3), "unit": None})

    concepts = {
        name: c.model_copy(update={"when": list(map(converted, c.when))}) for name, c in registry.concepts.items()
    }
    scores = {
        name: score.model_copy(
            update={"parts": {part: list(map(converted, legs)) for part, legs in score.parts.items()}}
        )
        for name, score in registry.scores.items()
    }
    return registry.model_copy(update={"concepts": concepts, "scores": scores})


Faults = Iterator[tuple[str, str]]  # a key within the entry, and what is wrong with it


def _unknown(key: str, kind: str, names: Any, known: Collection[str]) -> Faults:
    for name in [names] if isinstance(names, str) else names or ():
        if name not in known:
            yield key, f'there is no {kind} named "{name}". {suggest(name, known)}'


class _Inspector:
    """Finds the names and units in an entry that nothing defines."""

    def __init__(self, registry: Registry, mapping: OwnMapping | None) -> None:
        self.registry, self.mapping = registry, mapping
        self.usual_roles = {role for each in builtin_mappings() for role in each.role_patterns(builtin_registry())}
        self.usual_roles |= {role for course in registry.courses.values() for role in (course.start, course.stop)}
        self.roles = self.usual_roles | set(mapping.roles if mapping else ())

    def faults(self, section: str, name: str) -> Faults:
        registry = self.registry
        if section != "mapping" and not name.strip():
            yield "", "an entry has no name. Give it one."
        if section == "mapping" and self.mapping:
            yield from self._mapping(self.mapping)
        elif section == "concepts":
            yield from self._concept(name)
        elif section == "alerts":
            alert = registry.alerts[name]
            yield from _unknown("concept", "concept", alert.concept, registry.concepts)
            yield from _unknown("role", "role", alert.role, self.roles)
            yield from _unknown("end_of", "course", alert.end_of, registry.courses)
            if name in registry.concepts and alert.concept != name:
                yield "", "a concept has that name, and this is not its onset. Choose another name."
        elif section == "scores":
            for part, legs in registry.scores[name].parts.items():
                for leg in legs:
                    yield from self._leg(f"parts.{part}", leg)
                    if leg.score or "sofa_rise_in_infection" in leg.signal:
                        yield f"parts.{part}", "a score that reads scores could form a cycle. List their legs instead."
        elif section == "task_sets":
            yield from _unknown("concepts", "concept", registry.task_sets[name].concepts, registry.concepts)
            yield from _unknown("alerts", "alert event", registry.task_sets[name].alerts, registry.alerts)
        elif section == "signals":
            builtin = builtin_registry().signals.get(name)
            if name in MEASURES:
                yield "", "that is the name of a measure, which is worked out from other signals. Choose another."
            if builtin and builtin.unit != registry.signals[name].unit:
                yield "unit", f"the rules read it in {builtin.unit}. Keep that unit, and list yours under `convert`."
            loinc = registry.signals[name].loinc
            for other, signal in registry.signals.items():
                if loinc and signal.loinc == loinc and other != name:
                    yield "loinc", f"{other} has it too. Map your codes to {other}, or remove `loinc`."
        elif section in ("families", "drug_classes"):
            yield from self._code_group(section, name)
        elif section == "courses" and len(registry.courses) > MOST_COURSES:
            yield "", f"there can be {MOST_COURSES} courses at most. Remove some."

    def _code_group(self, section: str, name: str) -> Faults:
        if section == "families":
            yield from _unknown("", "family", name, FAMILIES)
        elif len(self.registry.drug_classes) > MOST_DRUG_CLASSES:
            yield "", f"there can be {MOST_DRUG_CLASSES} drug classes at most, with the built-in ones. Remove some."
        try:
            pl.Series([""]).str.contains(getattr(self.registry, section)[name])
        except pl.exceptions.ComputeError:
            yield "", "this pattern cannot look ahead, look behind or refer back. List the codes instead."

    def _concept(self, name: str) -> Faults:
        concepts, chain = self.registry.concepts, [name]
        rule = concepts[name]
        for leg in rule.when:
            yield from self._leg("when", leg)
            if unused := leg.model_fields_set & {"points", "for_hours"}:
                yield f"when.{min(unused)}", "only a score's leg has it. Remove it, or define a score."
        yield from _unknown("implied_by", "concept", rule.implied_by, concepts)
        yield from _unknown("observed_by", "role", rule.observed_by, self.roles)
        yield from _unknown("unless", "role", rule.unless, self.roles)
        yield from _unknown("active_during", "course", rule.active_during, self.registry.courses)
        while (severer := concepts[chain[-1]].implied_by) in concepts and severer and severer not in chain:
            chain.append(severer)
        if severer == name:
            yield "implied_by", f"{' → '.join([*chain, name])} is a cycle. Remove one `implied_by`."

    def _leg(self, key: str, leg: Leg) -> Faults:
        registry = self.registry
        yield from _unknown(f"{key}.signal", "signal", leg.signal, [*registry.signals, *MEASURES])
        yield from _unknown(f"{key}.score", "score", leg.score, registry.scores)
        yield from _unknown(f"{key}.course", "course", leg.course, registry.courses)
        yield from _unknown(f"{key}.during", "course", leg.during, registry.courses)
        yield from _unknown(f"{key}.role", "role", leg.role, self.roles)
        units = {registry.signals[name].unit if name in registry.signals else MEASURES[name][0] for name in leg.signal}
        if len(units) > 1:
            yield f"{key}.signal", f"these are in different units ({', '.join(sorted(units))}). Give each its own leg."
        if leg.unit and not (leg.signal and set(leg.signal) <= set(registry.signals)):
            yield f"{key}.unit", "only a charted signal's limits can be converted. Remove `unit`."
        for name in leg.signal if leg.unit else ():
            yield from self._unit(f"{key}.unit", name, leg.unit or "")
        for name in filter(registry.signals.__contains__, leg.signal):
            yield from self._limits(key, name, leg)

    def _limits(self, key: str, name: str, leg: Leg) -> Faults:
        """A hemoglobin below 70, meant in g/L and read in g/dL, would label everyone."""
        signal = self.registry.signals[name]
        rule, (low, high) = self.registry.conversion(name, leg.unit or signal.unit), signal.plausible
        for word in LIMITS:
            if rule and (limit := getattr(leg, word)) is not None and not low <= rule.applied(limit) <= high:
                span = f"{name} is read from {low:g} to {high:g} {signal.unit}"
                yield f"{key}.{word}", f"{span}, and {limit:g} lies outside. Correct it, or give its `unit`."

    def _unit(self, key: str, name: str, unit: str) -> Faults:
        if self.registry.conversion(name, unit) is None:
            signal = self.registry.signals[name]
            known = " or ".join([signal.unit, *signal.convert])
            remedy = f"Use {known}; or add it under `unit_spellings`, or under `convert` of the signal."
            yield key, f'{name} cannot be converted from "{unit}". {remedy}'

    def _mapping(self, mapping: OwnMapping) -> Faults:
        registry = self.registry
        yield from _unknown("extends", "mapping", mapping.extends, [each.name for each in builtin_mappings()])
        yield from _unknown("items", "signal", mapping.items, registry.signals)
        yield from _unknown("codes", "signal", mapping.codes, registry.signals)
        signal_of: dict[str, str] = {}
        for name, units in mapping.codes.items():
            for code, unit in units.items():
                yield from self._unit(f"codes.{name}.{code}", name, unit)
                if signal_of.setdefault(code, name) != name:
                    yield f"codes.{name}.{code}", f"it is listed under {signal_of[code]} too. Keep one."
        for name, items in mapping.items.items():
            for item in filter(mapping.item_units.__contains__, items):
                yield from self._unit(f"item_units.{item}", name, mapping.item_units[item])
        if mapping.measurement and not {"item", "unit"} <= set(re.compile(mapping.measurement).groupindex):
            yield "measurement", "it must pick out both parts. Give it the groups (?P<item>...) and (?P<unit>...)."
        used = {leg.role for leg in registry.every_leg()} | {alert.role for alert in registry.alerts.values()}
        used |= {role for rule in registry.concepts.values() for role in (rule.observed_by, *rule.unless)}
        known = {role for role in [*used, *self.usual_roles, *mapping.label_only] if role}
        yield from _unknown("roles", "role", mapping.roles, known)
        for role in sorted({"admission", "discharge", "death"} & set(mapping.label_only)):
            yield "label_only", f"visits begin and end by the codes of {role}, so they must be read. Remove it."
        for key in ("role_texts", "label_only", "cut_short_by"):
            yield from _unknown(key, "role", getattr(mapping, key), self.roles)
        yield from _unknown("course_hours", "course", mapping.course_hours, registry.courses)
        yield from _unknown(
            "infusions.drugs", "course", mapping.infusions and mapping.infusions.drugs, registry.courses
        )
        yield from _unknown("drug_items", "drug class", mapping.drug_items, registry.drug_classes)
        joined = [("drug_items", f"({'|'.join(items)})") for items in mapping.drug_items.values()]
        for key, pattern in joined + [("infusions", each) for each in mapping.role_patterns(registry).values()]:
            try:
                re.compile(pattern)
            except re.error as error:
                yield key, f"together these give {pattern}, which is not a regular expression ({error}). Correct them."
        yield from _unknown("degenerate", "alert event", mapping.degenerate, registry.alerts)
