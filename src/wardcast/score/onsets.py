"""When each alert event begins in sampled futures, by the rules that label the records."""

import numpy as np

from wardcast.clinical.coverage import SIDECARS, coverage
from wardcast.clinical.definitions import Alert
from wardcast.clinical.folds.readings import Marks, gather
from wardcast.clinical.meanings import resolve
from wardcast.clinical.rules import Labelled, Rules, RuleState
from wardcast.preparation.codebook import Codebook
from wardcast.preparation.roles import wires_of
from wardcast.score.sampler import Futures, Sampled, Sampler
from wardcast.store import NEVER, ConceptFlag, Timeline, ranges


class Judge:
    """`events` are those of the run's alerts that a sampled future can show."""

    def __init__(self, sampler: Sampler) -> None:
        self.store, self.repertoire = store, repertoire = sampler.store, sampler.repertoire
        book, choices = Codebook(**store.codebook), sampler.choices
        self.rules, self.concepts = Rules(book.registry, book.mapping, book.concepts), book.concepts
        # Neither a store nor a future has sidecars, labels or text.
        hidden = set(SIDECARS)
        for mapping in (book.mapping, repertoire.book.mapping):
            hidden |= {*mapping.label_only, *mapping.role_texts}
        own, sampled = resolve(store.code_names, book.registry, book.mapping).roles, repertoire.meanings.roles
        self.roles = {role: has for role, has in sampled.items() if role not in hidden and has[choices.code].any()}
        self.wires = [wire for wire in wires_of(self.rules) if wire.role not in hidden]
        self.is_wired = np.zeros((len(repertoire.store.code_names), len(self.wires)), bool)
        for column, wire in enumerate(self.wires):
            self.is_wired[: repertoire.first_row, column] = own.get(wire.role, False)
            self.is_wired[repertoire.first_row :, column] = sampled.get(wire.role, False)

        signals = set(repertoire.meanings.signal[choices.code[~np.isnan(choices.low)]].tolist())
        present = {f"signal:{name}" for place, name in enumerate(book.registry.signals) if place in signals}
        present |= {f"role:{role}" for role in self.roles}
        shown = set(coverage(book.registry, repertoire.book.mapping, present).concepts) & set(book.concepts)
        alerts = ((name, book.outcomes[name]) for name in sampler.network.names.alerts)
        self.events = {
            name: event
            for name, event in alerts
            if event.concept in shown or (_role_of(event) in self.roles and event.scope != "after_discharge")
        }
        self._subject, self._step, self._state = -1, 0, self.rules.initial_state()

    def state_at(self, subject: int, step: int) -> RuleState:
        """The rules' state after a step of the record. Calls in order of time read each record once."""
        steps, first = self.store.steps, int(self.store.subjects.first_step[subject])
        if subject != self._subject or step < self._step:
            self._subject, self._step, self._state = subject, first - 1, self.rules.initial_state()
        if len(new := np.arange(self._step + 1, step + 1)):
            members, offsets = ranges(steps.first_event[new], steps.size[new])
            time, events = steps.time[new], (column[members] for column in self.store.events)
            timeline = Timeline(time, new == first, steps.visit[new], time, offsets, *events)
            self._step, self._state = step, self._label(self._state, timeline)[1]
        return self._state

    def onsets(self, subject: int, step: int, futures: Futures) -> np.ndarray:
        """(samples, events), NEVER without one. The row must be at risk, and so in a visit."""
        events, samples = futures.events, len(futures.left_at)
        onsets = np.full((samples, len(self.events)), NEVER)

        def first(role: str | None) -> np.ndarray:
            times = np.full(samples, NEVER)
            if role in self.roles:
                has = self.roles[role][events.code]
                np.minimum.at(times, events.sample[has], events.time[has])
            return times

        concept_onsets = None
        for column, event in enumerate(self.events.values()):
            if event.concept is None:
                onset = first(_role_of(event))
            else:
                if concept_onsets is None:
                    concept_onsets = self._concept_onsets(subject, step, events, samples)
                onset = concept_onsets[:, self.concepts.index(event.concept)]
            onsets[:, column] = np.where(onset < first("death"), onset, NEVER) if event.good else onset
        return onsets

    def _concept_onsets(self, subject: int, step: int, events: Sampled, samples: int) -> np.ndarray:
        state, onsets = self.state_at(subject, step), np.full((samples, len(self.concepts)), NEVER)
        code = (events.code + self.repertoire.first_row).astype(np.int32)
        signal, value = self.repertoire.meanings.readings(events.code, events.value)
        for sample in np.unique(events.sample):
            own = slice(*np.searchsorted(events.sample, [sample, sample + 1]))
            time, firsts = np.unique(events.time[own], return_index=True)
            starts, visit = np.zeros(len(time), bool), np.full(len(time), self.store.steps.visit[step], np.int64)
            offsets = np.append(firsts, own.stop - own.start)
            timeline = Timeline(time, starts, visit, time, offsets, code[own], signal[own], value[own])
            has_begun = self._label(state, timeline)[0].flags & ConceptFlag.EVER.value > 0
            onsets[sample] = np.where(has_begun, time[:, None], NEVER).min(0)
        return onsets

    def _label(self, state: RuleState, timeline: Timeline) -> tuple[Labelled, RuleState]:
        event, wire = self.is_wired[timeline.code].nonzero()
        charted = timeline.value[event].astype(np.float64)
        channel = np.array([each.channel for each in self.wires], np.int32)[wire]
        fixed = np.array([each.value for each in self.wires], float)[wire]
        is_dose = np.array([each.reads_dose for each in self.wires], bool)[wire] & (charted > 0)
        time = np.repeat(timeline.time, np.diff(timeline.offsets))[event]
        marks = Marks(np.zeros_like(time), time, channel, np.where(is_dose | np.isnan(fixed), charted, fixed))
        return self.rules.advance(state, gather(timeline, timeline.time, marks, self.rules.is_read)[0])


def _role_of(event: Alert) -> str | None:
    return "discharge" if event.discharged else event.role or event.code


def share_begun(onset: np.ndarray, futures: Futures, deadline: int) -> float:
    """The share of samples with an onset by the deadline.

    One that the cap ended first hands its weight to those still running (Aalen-Johansen). If none is, it is NaN.
    """
    weight, ends = np.ones(len(onset)), np.minimum(onset, futures.left_at)
    is_unknown = (futures.capped_at < deadline) & (ends == NEVER)
    for sample in sorted(np.flatnonzero(is_unknown).tolist(), key=futures.capped_at.__getitem__):
        heirs = np.minimum(ends, futures.capped_at) > futures.capped_at[sample]
        if not heirs.any():
            return np.nan
        weight[heirs] += weight[sample] / heirs.sum()
    return float(weight[onset <= deadline].sum() / len(onset))
