"""The docs page of the built-in definitions. `make docs` writes it."""

import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from wardcast.clinical.coverage import MEASURES, Coverage, scores_of
from wardcast.clinical.definitions import Alert, Leg, Registry, Score, builtin_mappings, builtin_registry
from wardcast.clinical.wording import leg_text, listed
from wardcast.reporting.source_coverage import channels_of, source_coverage

SOURCES = {
    "mimic-iv": "MIMIC-IV",
    "eicu": "eICU",
    "gemini": "GEMINI",
    "physionet-2012": "PhysioNet 2012",
    "physionet-2019": "PhysioNet 2019",
    "ward": "Simulator",
}
UNITLESS = ("score", "points", "ratio", "pH")
INTRODUCTION = """<!-- Written by `make docs` from src/wardcast/clinical/*.yaml. Edit those, not this page. -->
# The registry

Every built-in rule, and the data sources that support it. [Labels](labels.md) explains the windows, measures and
settings; [your own definitions](definitions.md) add to the registry.

Coverage is that of a source with all its tables, as `wardcast extract` writes it, under the default settings. An
extract may support less, as the eICU demo does; `wardcast check DATA` says what yours supports. "Part" means that the
source lacks some legs of the rule, or of its score, so it triggers less often there."""


def page() -> str:
    registry, covered = builtin_registry(), {title: source_coverage(name) for name, title in SOURCES.items()}
    sections = {
        "Concepts": _concepts(registry),
        "Alert events": _table(
            ["Event", "Onset", "Followed"], ([f"`{name}`", *_alert(alert)] for name, alert in registry.alerts.items())
        ),
        "Coverage": _coverage(registry, covered),
        **{f"Gaps: {title}": _gaps(name, covered[title]) for name, title in SOURCES.items()},
        "Scores": "\n\n".join(_score(name, score, registry) for name, score in registry.scores.items()),
        "Task sets": _task_sets(registry),
        "Signals": _signals(registry),
    }
    headed = (f"{'###' if title.startswith('Gaps') else '##'} {title}\n\n{text}" for title, text in sections.items())
    return "\n\n".join([INTRODUCTION, *headed]) + "\n"


def _concepts(registry: Registry) -> str:
    def rule(name: str) -> str:
        concept = registry.concepts[name]
        legs = [_leg(leg, registry) for leg in registry.own_legs(name)] + [f"`{concept.implied_by}`"] * bool(
            concept.implied_by
        )
        text = "<br>or ".join(legs)
        if concept.recurring_hours:
            text += f", twice, {concept.recurring_hours:g} h or more apart"
        return text + (f"<br>unless a code has had the role {listed(concept.unless)}" if concept.unless else "")

    rows = ([f"`{name}`", rule(name), each.source or "customary"] for name, each in registry.concepts.items())
    return _table(["Concept", "Rule", "Source"], rows)


def _leg(leg: Leg, registry: Registry) -> str:
    if leg.role:
        return f"a code with the role {leg.role}"
    if leg.course:
        return leg_text(leg, "mcg/kg/min") if leg.reads_values else f"any {leg.course}"
    units = [MEASURES[name][0] if name in MEASURES else registry.signals[name].unit for name in leg.signal]
    return leg_text(leg, next((unit for unit in units if unit not in UNITLESS), ""))


def _alert(alert: Alert) -> list[str]:
    if alert.concept:
        onset = "the concept's"
    elif alert.end_of:
        onset = f"the end of the course of {listed(alert.end_of)}"
        onset += f", after {alert.off_hours:g} h without" * bool(alert.off_hours)
    else:
        onset = "a discharge alive" if alert.discharged else f"the first code with the role {alert.role}"
    followed = {"visit": "in the visit", "record": "to the record's end"}.get(alert.scope)
    notes = [onset, *filter(None, [alert.source, "a good outcome" * alert.good])]
    return ["; ".join(notes), followed or f"for {alert.within_hours:g} h from a discharge"]


def _coverage(registry: Registry, covered: dict[str, Coverage]) -> str:
    def is_partial(concept: str, own: Coverage) -> bool:
        scores, severer = scores_of(concept, registry), registry.concepts[concept].implied_by
        lacks = any(name in own.legs_missing for name in (concept, *(f"{score} score" for score in scores)))
        return lacks or bool(severer and is_partial(severer, own))

    def table(kind: str, concept_of: dict[str, str | None], supported: list[list[str]]) -> str:
        def marks(name: str, concept: str | None) -> Iterator[str]:
            for names, own in zip(supported, covered.values(), strict=True):
                yield "no" if name not in names else "part" if concept and is_partial(concept, own) else "yes"

        rows = [[f"`{name}`", *marks(name, concept)] for name, concept in concept_of.items()]
        return _table([kind, *covered], [*rows, [f"**Of {len(rows)}**", *(f"**{len(names)}**" for names in supported)]])

    concepts = table("Concept", {name: name for name in registry.concepts}, [own.concepts for own in covered.values()])
    alerts = {name: alert.concept for name, alert in registry.alerts.items()}
    return f"{concepts}\n\n{table('Alert event', alerts, [own.alerts for own in covered.values()])}"


def _gaps(source: str, own: Coverage) -> str:
    lost = defaultdict(list)
    for name, why in own.concepts_missing.items():
        lost[why].append(f"`{name}`")
    for name, why in own.alerts_missing.items():
        if own.concepts_missing.get(name) != why:
            lost[why].append(f"the event `{name}`")
    for name, legs in own.legs_missing.items():
        for leg, why in legs.items():
            lost[why].append(f"{name} ({leg})")
    caveat = next(mapping.caveat for mapping in builtin_mappings() if mapping.name == source)
    table = _table(["Left out", "Because"], ([", ".join(names), why] for why, names in lost.items()))
    return "\n\n".join(filter(None, [table, caveat]))


def _score(name: str, score: Score, registry: Registry) -> str:
    def cell(legs: list[Leg], points: int) -> str:
        def text(leg: Leg) -> str:
            return _leg(leg, registry) + (f", for {leg.for_hours:g} h" if leg.for_hours else "")

        return "<br>or ".join(text(leg) for leg in legs if leg.points == points)

    levels = sorted({leg.points for legs in score.parts.values() for leg in legs})
    header = ["Part", *(f"{points} point{'s' * (points > 1)}" for points in levels)]
    table = _table(header, ([part, *(cell(legs, points) for points in levels)] for part, legs in score.parts.items()))
    where = "in any visit" if score.across_visits else "in the visit"
    rule = f"Each part counts its {score.reading} reading of the last {score.hours:,g} h, {where}."
    return f"### `{name}`\n\n{rule} Source: {score.source}.\n\n{table}"


def _task_sets(registry: Registry) -> str:
    def named(names: list[str], every: Iterable[str]) -> str:
        return f"all {len(names)}" if set(names) == set(every) else f"{len(names)}: {', '.join(names)}"

    rows = (
        [f"`{name}`", named(each.concepts, registry.concepts), named(each.alerts, registry.alerts)]
        for name, each in registry.task_sets.items()
    )
    return _table(["Task set", "Concepts", "Alert events"], rows)


def _signals(registry: Registry) -> str:
    channels = {title: channels_of(name) for name, title in SOURCES.items()}
    rows = (
        [
            f"`{name}`",
            signal.loinc or "",
            signal.unit,
            ", ".join(signal.convert),
            "{:g} to {:g}".format(*signal.plausible),
            ", ".join(title for title, own in channels.items() if f"signal:{name}" in own),
        ]
        for name, signal in registry.signals.items()
    )
    spellings = ([unit, ", ".join(f"`{each}`" for each in others)] for unit, others in registry.unit_spellings.items())
    signals = _table(["Signal", "LOINC", "Unit", "Converted from", "Plausible", "In"], rows)
    return (
        f"{signals}\n\nLetter case and spaces in a unit never matter.\n\n{_table(['Unit', 'Also spelled'], spellings)}"
    )


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    first, *others = (f"| {' | '.join(cells)} |" for cells in [header, *rows])
    return "\n".join([first, "|---" * len(header) + "|", *others])


if __name__ == "__main__":
    Path(sys.argv[1]).write_text(page(), encoding="utf-8")
