"""Lay a store's records out as chunks of model inputs."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import torch

from wardcast.history import YEAR, History, HistoryState, Panel
from wardcast.model.embedding import Inputs
from wardcast.store import HOUR, Store, Timeline, ranges
from wardcast.training.lanes import Slots, single_pass

Edit = Callable[[Timeline, Slots], Timeline]


class Positions(NamedTuple):
    """Where slots lie in the store, flattened. A position is a step, or with `step: event` one event of a step."""

    step: np.ndarray
    first_event: np.ndarray
    size: np.ndarray
    opens_step: np.ndarray
    closes_step: np.ndarray  # everything known at this time has now been read


class Chunk(NamedTuple):
    slots: Slots
    positions: Positions
    inputs: Inputs


class Feed:
    def __init__(self, store: Store, *, by_event: bool, history: bool) -> None:
        self.store, self.by_event = store, by_event
        panel = Panel(**store.codebook["panel"])
        self.history = History(panel, store.codes) if history else None
        self.first_family = len(panel.registry)
        self.first, self.lengths = np.array(store.subjects.first_step), np.array(store.subjects.step_count)
        if by_event:
            self.first = store.steps.first_event[self.first]
            self.lengths = np.diff(self.first, append=len(store.events.code))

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

    def initial_state(self, lanes: int) -> HistoryState | None:
        return self.history.initial_state(lanes) if self.history else None

    def read(
        self, slots: Slots, state: HistoryState | None, edit: Edit | None = None
    ) -> tuple[Chunk, HistoryState | None]:
        store, at = self.store, self.locate(slots.subject, slots.offset)
        members, offsets = ranges(at.first_event, at.size)
        time, starts, visit = store.steps.time[at.step], slots.offset.ravel() == 0, store.steps.visit[at.step]
        birth = store.subjects.birth[slots.subject.ravel()]
        timeline = Timeline(time, starts, visit, birth, offsets, *(column[members] for column in store.events))
        if edit is not None:
            timeline = edit(timeline, slots)

        history = np.empty((len(time), 0), np.float32)
        if self.history is not None and state is not None:
            history, state = self.history.advance(state, timeline)
        log_gap = np.log1p(np.where(at.opens_step & ~starts, time - store.steps.time[at.step - 1], 0) / HOUR)
        in_visit = visit >= 0
        hours_in_visit = np.zeros(len(time))
        hours_in_visit[in_visit] = (time[in_visit] - store.visits.start[visit[in_visit]]) / HOUR
        age = np.where(birth <= time, ((time - birth) / YEAR - 60) / 20, 0)
        timing = [log_gap / 2, np.log1p(hours_in_visit) / 3, in_visit, age, np.log1p(np.diff(timeline.offsets)) / 2]

        code, codes = timeline.code, store.codes
        z = np.nan_to_num((timeline.value.astype(np.float64) - codes.centre[code]) / codes.scale[code])
        z = np.arcsinh(z).clip(-10, 10) * (codes.channel[code] >= 0)  # linear near the median, logarithmic in the tails
        arrays = (
            starts.reshape(slots.offset.shape),
            log_gap.reshape(slots.offset.shape).astype(np.float32),
            np.stack(timing, axis=1, dtype=np.float32),
            history,
            timeline.offsets,
            self.tokens(code, timeline.value),
            np.where(timeline.signal >= 0, timeline.signal, codes.family[code].astype(np.int64) + self.first_family),
            codes.channel[code].clip(0).astype(np.int64),
            z.astype(np.float32),
        )
        return Chunk(slots, at, Inputs(*map(torch.from_numpy, arrays))), state

    def single_pass(self, subjects: np.ndarray, lanes: int = 8, steps: int = 512) -> Iterator[Chunk]:
        """The subjects' unedited records, once. Later chunks may have fewer lanes."""
        state = self.initial_state(lanes)
        for slots in single_pass(subjects, self.lengths, lanes, steps):
            if state is not None:
                state = HistoryState(*(array[: len(slots.real)] for array in state))
            chunk, state = self.read(slots, state)
            yield chunk
