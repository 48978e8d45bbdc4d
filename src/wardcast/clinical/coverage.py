"""Which rules a data set's codes can support, and why the others are left out."""

from collections.abc import Collection

from wardcast.clinical.definitions import Alert, Definition, Leg, Mapping, Registry
from wardcast.clinical.wording import leg_text, readable

SIDECARS = {"culture": "microbiology", "antibiotic": "antibiotic_orders"}  # roles that a sidecar's rows have
_URINE = "signal:urine_output"
_RATE = ("mL/kg/h", [[_URINE, "signal:weight"], [_URINE, "signal:admission_weight"]])
# Each measure's unit, and the lists of which it needs one in full.
MEASURES = {
    "gcs": ("points", [["signal:gcs_eye", "signal:gcs_verbal", "signal:gcs_motor"], ["signal:gcs_total"]]),
    "pf_ratio": ("mmHg", [["signal:po2", "signal:fio2"]]),
    "urine_rate_6h": _RATE,
    "urine_rate_12h": _RATE,
    "urine_rate_24h": _RATE,
    "urine_12h": ("mL", [[_URINE]]),
    "urine_24h": ("mL", [[_URINE]]),
    "creatinine_over_baseline": ("times", [["signal:creatinine"]]),
    "sofa_rise_in_infection": ("points", [["role:culture", "role:antibiotic", "score:sofa"]]),
}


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
    groups = {name: registry.own_legs(name) for name, lack in concepts.items() if not lack}
    for name, score in registry.scores.items():
        if not judge.channel(f"score:{name}") and not score.across_visits:
            groups[f"{name} score"] = [leg for part in score.parts.values() for leg in part]
    legs = {name: {leg_text(leg): lack for leg in own if (lack := judge.leg(leg))} for name, own in groups.items()}
    return Coverage(
        concepts=[name for name, lack in concepts.items() if not lack],
        alerts=[name for name, lack in alerts.items() if not lack],
        concepts_missing={name: lack for name, lack in concepts.items() if lack},
        alerts_missing={name: lack for name, lack in alerts.items() if lack},
        legs_missing={name: lacks for name, lacks in legs.items() if lacks},
    )


class _Judge:
    """Each method says what is lacking, or nothing."""

    def __init__(self, registry: Registry, mapping: Mapping, present: Collection[str]) -> None:
        self.registry, self.mapping, self.present = registry, mapping, present
        self.roles = mapping.role_patterns(registry)

    def concept(self, name: str) -> str:
        legs = self.registry.legs(name)
        return _unless_any([self.leg(leg) for leg in legs]) if legs else "the settings turn all its legs off"

    def alert(self, alert: Alert) -> str:
        if alert.concept:
            return self.concept(alert.concept)
        if alert.end_of:
            return _unless_any([self.channel(f"course:{name}") for name in alert.end_of], most=1)
        needs_discharges = alert.discharged or alert.scope == "after_discharge"
        lack = self.channel(alert.channel) if alert.channel else ""
        return lack or (self.channel("role:discharge") if needs_discharges else "")

    def leg(self, leg: Leg) -> str:
        lack = _unless_any([self.channel(channel) for channel in leg.channels])
        return lack or (self.channel(f"course:{leg.during}") if leg.during else "")

    def channel(self, channel: str) -> str:
        kind, _, name = channel.partition(":")
        if kind == "course":
            return self.channel(f"role:{self.registry.courses[name].start}")
        if kind == "score":
            score = self.registry.scores[name]
            lacks = [_unless_any([self.leg(leg) for leg in part], most=1) for part in score.parts.values()]
            return "" if lacks.count("") >= score.fewest_parts else _unless_any(list(filter(None, lacks)))
        if kind == "signal" and name in MEASURES:
            specimen = ["role:arterial_specimen"] * (name == "pf_ratio" and "arterial_specimen" in self.roles)
            ways = ([self.channel(need) for need in [*way, *specimen]] for way in MEASURES[name][1])
            return _unless_any([next(filter(None, lacks), "") for lacks in ways], most=1)
        if (f"role:{name}" if kind == "code" else channel) in self.present:
            return ""
        if kind == "signal":
            return f"no code is mapped to {name}"
        if kind == "code":
            return f"no code matches {readable(name)}"
        if name in SIDECARS:
            return f"there is no sidecars/{SIDECARS[name]}.parquet, and no code has the role {name}"
        return f"no code has the role {name}" if name in self.roles else f"the mapping has no role {name}"


def _unless_any(lacks: list[str], most: int = 3) -> str:
    """For alternatives: nothing is lacking if one of them is whole."""
    distinct = dict.fromkeys(part for lack in lacks for part in lack.split("; "))
    return "; ".join(list(distinct)[:most]) if all(lacks) else ""
