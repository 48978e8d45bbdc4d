"""A registry's rules as one fold: each step's running labels come from what was known by then.

Readings gain measures, then scores, then the measure behind Sepsis-3, and the concepts read them all.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from wardcast.clinical.definitions import BEDSIDE, Concept, Leg, Mapping, Registry
from wardcast.clinical.folds import concepts, infection, legs, measures, scores
from wardcast.clinical.folds.readings import Readings
from wardcast.store import HOUR, ConceptFlag

MOST_COURSES = 63  # each is a bit


class RuleState(NamedTuple):
    measures: measures.MeasureState
    score_legs: legs.LegState
    scores: scores.ScoreState
    infection: infection.InfectionState
    concept_legs: legs.LegState
    concepts: concepts.ConceptState


class Labelled(NamedTuple):
    flags: np.ndarray  # (steps, concepts) of ConceptFlag
    running: np.ndarray  # (steps,) one bit per course
    readings: Readings  # with the measures and scores


class Rules:
    """`channels` numbers all that a rule can read, the signals first. `is_read` marks those that one does.

    A bedside score that no rule reads is worked out only with `bedside`.
    """

    def __init__(self, registry: Registry, mapping: Mapping, names: Sequence[str], *, bedside: bool = False) -> None:
        self.registry, self.mapping, self.courses = registry, mapping, list(registry.courses)
        purposed = [_purposed(registry, name) for name in names]
        concept_legs = [leg for own in purposed for leg, _ in own]
        needed = {*infection.INPUTS, *(channel for leg in concept_legs for channel in leg.channels)}
        self.assessed = {
            name: score
            for name, score in registry.scores.items()
            if bedside or name not in BEDSIDE or f"score:{name}" in needed
        }
        scored = [(score, leg) for score in self.assessed.values() for part in score.parts.values() for leg in part]
        read = [*measures.INPUTS, *infection.INPUTS, *(f"course:{name}" for name in self.courses)]
        read += [channel for leg in [*concept_legs, *(leg for _, leg in scored)] for channel in leg.channels]
        made = [f"signal:{name}" for name in (*registry.signals, *measures.OUTPUTS, infection.OUTPUT)]
        ordered = dict.fromkeys([*made, *(f"score:{name}" for name in self.assessed), *read])
        self.channels = {name: number for number, name in enumerate(ordered)}
        self.is_read = np.isin(list(ordered), read)

        self.measures = measures.Wiring(
            input_of=self._places(measures.INPUTS),
            course_of=self._places([f"course:{name}" for name in self.courses]),
            course_lasts=_durations([mapping.hours_of(name, registry) for name in self.courses]),
            icu=self.courses.index("icu"),
            ventilation=self.courses.index("ventilation"),
            first_output=len(registry.signals),
            needs_specimen="arterial_specimen" in mapping.roles,
            baseline_window=round(registry.settings.aki_baseline_days * 24 * HOUR),
        )
        self.score_legs = legs.leg_table(
            [leg for _, leg in scored], [score.across_visits for score, _ in scored], self.channels, self.courses
        )
        self.scores = self._score_table()
        self.infection = infection.Wiring(
            self._places(infection.INPUTS),
            self.channels[f"signal:{infection.OUTPUT}"],
            registry.settings.sofa_baseline == "known",
        )
        purpose = np.array([purpose for own in purposed for _, purpose in own], np.int64)
        self.concept_legs = legs.leg_table(
            concept_legs, list(purpose == concepts.EXCLUDES), self.channels, self.courses
        )
        self.concepts = self._concept_table(
            [registry.concepts[name] for name in names], list(map(len, purposed)), purpose
        )

    def initial_state(self) -> RuleState:
        return RuleState(
            measures.initial_state(self.measures),
            legs.initial_state(self.score_legs),
            scores.initial_state(self.scores),
            infection.initial_state(),
            legs.initial_state(self.concept_legs),
            concepts.initial_state(self.concepts),
        )

    def advance(self, state: RuleState, readings: Readings) -> tuple[Labelled, RuleState]:
        readings, running, measured = measures.advance(state.measures, readings, self.measures)
        hits, score_legs = legs.advance(state.score_legs, readings, running, self.score_legs)
        readings, scored = scores.advance(state.scores, readings, hits, self.scores)
        readings, infected = infection.advance(state.infection, readings, self.infection)
        hits, concept_legs = legs.advance(state.concept_legs, readings, running, self.concept_legs)
        flags, flagged = concepts.advance(state.concepts, readings, running, hits, self.concepts)
        state = RuleState(measured, score_legs, scored, infected, concept_legs, flagged)
        return Labelled(flags, running, readings), state

    def bedside_scores(self, labelled: Labelled) -> np.ndarray:
        """(steps, BEDSIDE): each score's latest assessment in the visit, and 0 before the first."""
        return scores.latest(labelled.readings, self._places([f"score:{name}" for name in BEDSIDE]), len(BEDSIDE))

    def course_bits(self, names: Sequence[str]) -> int:
        return sum(1 << self.courses.index(name) for name in set(names))

    def _places(self, inputs: Sequence[str]) -> np.ndarray:
        return np.array([inputs.index(name) if name in inputs else -1 for name in self.channels], np.int64)

    def _score_table(self) -> scores.ScoreTable:
        every = list(self.assessed.values())
        rows = [
            (n, part, leg)
            for n, score in enumerate(every)
            for part, own in enumerate(score.parts.values())
            for leg in own
        ]
        score = np.array([n for n, *_ in rows], np.int64)
        return scores.ScoreTable(
            score=score,
            part=np.array([part for _, part, _ in rows], np.int64),
            points=np.array([leg.points for *_, leg in rows], np.int64),
            stands=_durations([leg.for_hours or every[n].hours for n, _, leg in rows]),
            lasts=_durations(
                [self.mapping.hours_of(leg.course, self.registry) if leg.course else 0 for *_, leg in rows]
            ),
            first_leg=np.searchsorted(score, np.arange(len(every) + 1)),
            keeps_worst=np.array([score.reading == "worst" for score in every]),
            fewest_parts=np.array([score.fewest_parts for score in every], np.int64),
            across_visits=np.array([score.across_visits for score in every]),
            first_output=self.channels[f"score:{next(iter(self.assessed))}"],
        )

    def _concept_table(self, rules: list[Concept], sizes: list[int], purpose: np.ndarray) -> concepts.ConceptTable:
        roles = self.mapping.role_patterns(self.registry)
        charted = [name for name, course in self.registry.courses.items() if course.start in roles]
        # A concept that is only a code has no reading that could show its absence, so the chart's silence does.
        is_a_code = [not rule.observed_by and not any(leg.reads_values for leg in rule.when) for rule in rules]
        return concepts.ConceptTable(
            concept=np.repeat(np.arange(len(rules)), np.array(sizes, np.int64)),
            purpose=purpose,
            first_leg=np.cumsum([0, *sizes]),
            recurring=_durations([rule.recurring_hours for rule in rules]),
            at_first=np.array(is_a_code, np.uint8) * np.uint8(ConceptFlag.OBSERVED),
            active_during=np.array(
                [self.course_bits([name for name in rule.active_during if name in charted]) for rule in rules], np.int64
            ),
        )


def _purposed(registry: Registry, name: str) -> list[tuple[Leg, int]]:
    rule = registry.concepts[name]
    # `observed_by` stands in for the legs that are codes, so it goes when a setting turns one off.
    observer = rule.observed_by if all(leg.reads_values or leg in registry.own_legs(name) for leg in rule.when) else ""
    others = ((observer, concepts.OBSERVES), *((role, concepts.EXCLUDES) for role in rule.unless))
    return [(leg, concepts.TRIGGERS) for leg in registry.legs(name)] + [(Leg(role=r), why) for r, why in others if r]


def _durations(hours: Sequence[float]) -> np.ndarray:
    return np.rint(np.array(hours, float) * HOUR).astype(np.int64)
