"""Lay a store's records out as chunks of model inputs."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import torch

from wardcast.errors import WardcastError
from wardcast.history import YEAR, History, HistoryState, Panel
from wardcast.model.embedding import MOST_SEGMENTS, MOST_VISITS, Inputs
from wardcast.model.settings import CONTINUOUS
from wardcast.store import HOUR, Store, Timeline, ranges
from wardcast.training.lanes import Slots, single_pass
from wardcast.training.settings import Settings
from wardcast.training.values import Scales
from wardcast.training.view import view_of

Edit = Callable[[Timeline, Slots], Timeline]


class Positions(NamedTuple):
    """Where slots lie in the store, flattened. A position is a step, or with `step: event` one event of a step."""

    step: np.ndarray
    first_event: np.ndarray
    size: np.ndarray
    opens_step: np.ndarray
    closes_step: np.ndarray  # everything known at this time has now been read


class Context(NamedTuple):
    """What each position of a timeline owes to the positions before it."""

    gap: np.ndarray
    time_in_visit: np.ndarray  # 0 between visits
    opens_visit: np.ndarray
    visit_number: np.ndarray  # in its subject's record, from 1; 0 between visits
    segment: np.ndarray  # its timestamp's number in the sequence


class Chunk(NamedTuple):
    slots: Slots
    positions: Positions
    inputs: Inputs


class Feed:
    """`store` is the arm's view of the one that it was given. `tokens` is the arm's vocabulary."""

    def __init__(self, store: Store, settings: Settings, tokens: list[str] | None = None) -> None:
        if settings.inputs.calendar and store.codebook["pseudotime"]:
            raise WardcastError(
                "Setting inputs.calendar: this data's dates are pseudotime, which can give away how a stay ends "
                "(on eICU every stay ends on 31 December). Train with inputs.calendar=false."
            )
        self.vocabulary = tokens or store.codebook["vocabulary"]["tokens"]
        store, self._step_of = view_of(store, settings, self.vocabulary)
        self.store, self.settings, self.by_event = store, settings, settings.step == "event"
        panel = Panel(**store.codebook["panel"])
        self.history = History(panel, store.codes) if settings.history else None
        self.scales, self.first_family = Scales(store, settings.encoding), len(panel.registry)
        self.first_visit = np.searchsorted(store.visits.subject, np.arange(len(store.subjects.birth)))
        self.first, self.lengths = np.array(store.subjects.first_step), np.array(store.subjects.step_count)
        if self.by_event:
            self.first = store.steps.first_event[self.first]
            self.lengths = np.diff(self.first, append=len(store.events.code))

    def own_steps(self, steps: np.ndarray) -> np.ndarray:
        """For steps of the store that it was given, the last of its own at or before each."""
        return steps if self._step_of is None else self._step_of[steps]

    def length_through(self, subject: np.ndarray, step: np.ndarray) -> np.ndarray:
        """How many positions each subject has up to the end of one of its steps."""
        steps = self.store.steps
        return (steps.first_event[step] + steps.size[step] if self.by_event else step + 1) - self.first[subject]

    def locate(self, subject: np.ndarray, offset: np.ndarray) -> Positions:
        steps, index = self.store.steps, (self.first[subject] + offset).ravel()
        if not self.by_event:
            whole = np.ones(len(index), bool)
            return Positions(index, steps.first_event[index], steps.size[index], whole, whole)
        step = np.searchsorted(steps.first_event, index, side="right") - 1
        place = index - steps.first_event[step]
        return Positions(step, index, np.ones_like(index), place == 0, place == steps.size[step] - 1)

    def tokens(self, code: np.ndarray, value: np.ndarray) -> np.ndarray:
        codes, place = self.store.codes, (~np.isnan(value)).astype(np.int64)
        for edge in codes.edges.T:
            place += value >= edge[code]
        # A code without bins keeps its plain token, whatever its value.
        return codes.tokens[code, place * (codes.channel[code] >= 0)].astype(np.int64)

    def standardised(self, code: np.ndarray, value: np.ndarray) -> np.ndarray:
        """Linear near the median and logarithmic in the tails. NaN without a value or a scale."""
        codes = self.store.codes
        z = np.arcsinh((value.astype(np.float64) - codes.centre[code]) / codes.scale[code]).clip(-10, 10)
        return np.where(codes.channel[code] >= 0, z, np.nan).astype(np.float32)

    def initial_state(self, lanes: int) -> HistoryState | None:
        return self.history.initial_state(lanes) if self.history else None

    def read(
        self, slots: Slots, state: HistoryState | None, edit: Edit | None = None
    ) -> tuple[Chunk, HistoryState | None]:
        store, at, subject = self.store, self.locate(slots.subject, slots.offset), slots.subject.ravel()
        members, offsets = ranges(at.first_event, at.size)
        time, visit = store.steps.time[at.step], store.steps.visit[at.step]
        starts = (slots.offset == 0 if slots.starts is None else slots.starts).ravel()
        birth = store.subjects.birth[subject]
        timeline = Timeline(time, starts, visit, birth, offsets, *(column[members] for column in store.events))
        if edit is not None:
            timeline = edit(timeline, slots)

        in_visit, time_in_visit = visit >= 0, np.zeros_like(time)
        time_in_visit[in_visit] = time[in_visit] - store.visits.start[visit[in_visit]]
        segment = at.step - store.subjects.first_step[subject]
        if slots.starts is not None:  # a truncated record is numbered afresh
            changes = np.cumsum(np.diff(at.step, prepend=-1) != 0)
            segment = changes - changes[starts][np.cumsum(starts) - 1]
        context = Context(
            gap=np.where(at.opens_step & (slots.offset.ravel() > 0), time - store.steps.time[at.step - 1], 0),
            time_in_visit=time_in_visit,
            opens_visit=in_visit & (visit != store.steps.visit[at.step - 1]) | in_visit & (segment == 0),
            visit_number=(visit - self.first_visit[subject] + 1) * in_visit,
            segment=segment,
        )
        inputs, state = self.encode(timeline, context, len(slots.real), state)
        return Chunk(slots, at, inputs), state

    def encode(
        self, timeline: Timeline, context: Context, lanes: int, state: HistoryState | None
    ) -> tuple[Inputs, HistoryState | None]:
        """The timeline holds each lane's positions in turn, as many each."""
        history = np.empty((len(timeline.time), 0), np.float32)
        if self.history is not None and state is not None:
            history, state = self.history.advance(state, timeline)
        code, value, codes, used = timeline.code, timeline.value, self.store.codes, self.settings.inputs
        log_gap, has_visits = np.log1p(context.gap / HOUR) * used.gaps, used.visits != "none"
        is_born = timeline.birth <= timeline.time
        age = np.where(is_born & used.age, ((timeline.time - timeline.birth) / YEAR - 60) / 20, 0)
        visit = [np.log1p(context.time_in_visit / HOUR) / 3 * has_visits, (timeline.visit >= 0) * has_visits]
        timing = [log_gap / 2, *visit, age, np.log1p(np.diff(timeline.offsets)) / 2]
        clock = [age / 5, context.gap / HOUR, (timeline.time / HOUR - 200_000) / 1e4]
        phase = (timeline.visit >= 0).astype(np.int64) + context.opens_visit
        places = [
            np.minimum(context.visit_number, MOST_VISITS - 1),
            phase,
            np.minimum(context.segment, MOST_SEGMENTS - 1),
        ]
        arrays = (
            timeline.starts.reshape(lanes, -1),
            log_gap.reshape(lanes, -1).astype(np.float32),
            np.stack(timing, axis=1, dtype=np.float32),
            np.stack(clock, axis=1, dtype=np.float32),
            np.stack(places, axis=1),
            history,
            timeline.offsets,
            self.tokens(code, value),
            np.where(timeline.signal >= 0, timeline.signal, codes.family[code].astype(np.int64) + self.first_family),
            codes.channel[code].clip(0).astype(np.int64),
            self.standardised(code, value),
            self._continuous(code, value),
        )
        return Inputs(*map(torch.from_numpy, arrays)), state

    def _continuous(self, code: np.ndarray, value: np.ndarray) -> np.ndarray:
        kind = self.settings.values
        if kind == "combined":  # the view has scaled those of its own positions
            return np.where(code >= len(self.store.code_names), value, np.float32(np.nan))
        if kind in CONTINUOUS:
            return self.scales.scaled(self.store.codes.channel[code], value, binned=self.settings.encoding.binned)
        return np.full(len(code), np.nan, np.float32)

    def single_pass(self, subjects: np.ndarray, lanes: int = 8, steps: int = 512) -> Iterator[Chunk]:
        """The subjects' unedited records, once. Later chunks may have fewer lanes."""
        state = self.initial_state(lanes)
        for slots in single_pass(subjects, self.lengths, lanes, steps):
            if state is not None:
                state = HistoryState(*(array[: len(slots.real)] for array in state))
            chunk, state = self.read(slots, state)
            yield chunk
