"""Which rules a data set's codes can support, and why the others are left out."""

from collections.abc import Collection, Iterable

from wardcast.clinical.definitions import Alert, Definition, Leg, Mapping, Registry
from wardcast.clinical.meanings import Meanings
from wardcast.clinical.wording import listed, readable, subject_of

SIDECARS = {"culture": "microbiology", "antibiotic": "antibiotic_orders"}  # roles that a sidecar's rows have
_URINE = "signal:urine_output"
_RATE = ("mL/kg/h", [[_URINE, "signal:weight"], [_URINE, "signal:admission_weight"]])
# Each measure's unit, and the lists of which it needs one in full.
MEASURES = {
    "gcs": ("points", [["signal:gcs_total"], ["signal:gcs_eye", "signal:gcs_verbal", "signal:gcs_motor"]]),
    "pf_ratio": ("mmHg", [["signal:po2", "signal:fio2"]]),
    "urine_rate_6h": _RATE,
    "urine_rate_12h": _RATE,
    "urine_rate_24h": _RATE,
    "urine_12h": ("mL", [[_URINE]]),
    "urine_24h": ("mL", [[_URINE]]),
    "creatinine_over_baseline": ("times", [["signal:creatinine"]]),
    "creatinine_risen_from_baseline": ("mg/dL", [["signal:creatinine"]]),
    "sofa_rise_in_infection": ("points", [["role:culture", "role:antibiotic", "score:sofa"]]),
}


Lack = list[str]  # the signals, roles and codes whose absence stops a rule, each as `kind:name`


class Coverage(Definition):
    concepts: list[str]
    alerts: list[str]
    concepts_missing: dict[str, str]  # each with the reason
    alerts_missing: dict[str, str]
    legs_missing: dict[str, dict[str, str]]  # of the concepts that resolve, and of their scores


def coverage(registry: Registry, mapping: Mapping, present: Collection[str]) -> Coverage:
    """`present` has the signals and the roles that occur, as `signal:NAME` and `role:NAME`."""
    judge = _Judge(registry, mapping, present)
    concepts = {name: judge.concept(name) for name in registry.concepts}
    alerts = {name: mapping.degenerate.get(name) or judge.alert(alert) for name, alert in registry.alerts.items()}
    legs = {name: judge.concept_legs(name) for name, why in concepts.items() if not why}
    scores = [score for name in legs for score in scores_of(name, registry) if not judge.channel(f"score:{score}")]
    legs |= {f"{score} score": judge.score_parts(score) for score in scores}
    return Coverage(
        concepts=[name for name, why in concepts.items() if not why],
        alerts=[name for name, why in alerts.items() if not why],
        concepts_missing={name: why for name, why in concepts.items() if why},
        alerts_missing={name: why for name, why in alerts.items() if why},
        legs_missing={name: reasons for name, reasons in legs.items() if reasons},
    )


def present_in(meanings: Meanings, registry: Registry) -> set[str]:
    """The signals and the roles that some of the codes have."""
    signals = {f"signal:{name}" for place, name in enumerate(registry.signals) if place in meanings.signal}
    return signals | {f"role:{role}" for role, has in meanings.roles.items() if has.any()}


def score_gaps(
    name: str, registry: Registry, mapping: Mapping, present: Collection[str]
) -> tuple[bool, list[str], list[str]]:
    """Whether the score can be had; its parts that lack all their legs; and those that lack some."""
    judge = _Judge(registry, mapping, present)
    lost = {part: [bool(judge.leg(leg)) for leg in legs] for part, legs in registry.scores[name].parts.items()}
    missing = [part for part, legs in lost.items() if all(legs)]
    incomplete = [part for part, legs in lost.items() if any(legs) and not all(legs)]
    return not judge.channel(f"score:{name}"), missing, incomplete


def scores_of(concept: str, registry: Registry) -> list[str]:
    """The scores that the concept's legs read, themselves or through a measure."""
    channels = [channel for leg in registry.legs(concept) for channel in leg.channels]
    channels += [need for name, (_, ways) in MEASURES.items() if f"signal:{name}" in channels for need in ways[0]]
    return [channel.removeprefix("score:") for channel in channels if channel.startswith("score:")]


class _Judge:
    """Each method says what is lacking, or nothing."""

    def __init__(self, registry: Registry, mapping: Mapping, present: Collection[str]) -> None:
        self.registry, self.present, self.roles = registry, present, mapping.role_patterns(registry)

    def concept(self, name: str) -> str:
        legs = self.registry.legs(name)
        return _reason(_unless_any(map(self.leg, legs))) if legs else "the settings turn all its legs off"

    def alert(self, alert: Alert) -> str:
        if alert.concept:
            return self.concept(alert.concept)
        if alert.end_of:
            return _reason(_unless_any(self.channel(f"course:{name}") for name in alert.end_of))
        needs = [alert.channel, "role:discharge" * (alert.discharged or alert.scope == "after_discharge")]
        return _reason([lack for need in needs if need for lack in self.channel(need)])

    def concept_legs(self, name: str) -> dict[str, str]:
        return {self._named(leg): _reason(lack) for leg in self.registry.own_legs(name) if (lack := self.leg(leg))}

    def score_parts(self, name: str) -> dict[str, str]:
        """One entry for each part that lacks legs: the part itself, or what it can no longer be judged by."""
        reasons = {}
        for part, legs in self.registry.scores[name].parts.items():
            if lost := [leg for leg in legs if self.leg(leg)]:
                what = part if lost == legs else f"{part} by {listed(map(self._named, lost))}"
                reasons[what] = _reason([lack for leg in lost for lack in self.leg(leg)])
        return reasons

    def leg(self, leg: Leg) -> Lack:
        lack = _unless_any(map(self.channel, leg.channels))
        return lack or (self.channel(f"course:{leg.during}") if leg.during else [])

    def channel(self, channel: str) -> Lack:
        kind, _, name = channel.partition(":")
        if kind == "course":
            return self.channel(f"role:{self.registry.courses[name].start}")
        if kind == "score":
            score = self.registry.scores[name]
            parts = [_unless_any(map(self.leg, legs)) for legs in score.parts.values()]
            # The first lack of each part is enough to go on.
            return [] if parts.count([]) >= score.fewest_parts else [lack[0] for lack in parts if lack]
        if kind == "signal" and name in MEASURES:
            specimen = ["role:arterial_specimen"] * (name == "pf_ratio" and "arterial_specimen" in self.roles)
            ways = ([lack for need in [*way, *specimen] for lack in self.channel(need)] for way in MEASURES[name][1])
            return _unless_any(ways)
        return [] if (f"role:{name}" if kind == "code" else channel) in self.present else [channel]

    def _named(self, leg: Leg) -> str:
        only_lacks_course = leg.during and not _unless_any(map(self.channel, leg.channels))
        return f"{subject_of(leg)} during {leg.during}" if only_lacks_course else subject_of(leg)


def _unless_any(alternatives: Iterable[Lack]) -> Lack:
    """Nothing is lacking if one of them is whole."""
    lacks = list(alternatives)
    return [each for lack in lacks for each in lack] if all(lacks) else []


def _reason(lack: Lack) -> str:
    """A clause that can follow "because"."""
    signals, roles, codes = (
        [each.partition(":")[2] for each in lack if each.startswith(kind)] for kind in ("signal:", "role:", "code:")
    )
    clauses = {
        "there are no rows in": [f"sidecars/{SIDECARS[role]}.parquet" for role in roles if role in SIDECARS],
        "no code has the role": roles,
        "no code is mapped to": signals,
        "no code matches": list(map(readable, codes)),
    }
    return ", and ".join(f"{opening} {listed(names)}" for opening, names in clauses.items() if names)
