"""Futures of one row, sampled position by position from the state that its record left."""

from collections.abc import Iterator
from itertools import count
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from wardcast.clinical.visits import VISIT_GAP, VisitRule
from wardcast.cohorts.landmarks import Rows
from wardcast.history import HistoryState
from wardcast.model.concepts import Intervention
from wardcast.model.heads import Forecast
from wardcast.model.network import Encoded
from wardcast.model.stack import Carried, take_lanes
from wardcast.preparation.codebook import Codebook
from wardcast.runs import Run
from wardcast.score import draws
from wardcast.score.batch import feed_of
from wardcast.score.repertoire import Choices, Repertoire
from wardcast.store import NEVER, Role, Store, Timeline
from wardcast.training.feed import Context
from wardcast.training.lanes import Slots
from wardcast.training.targets import bin_edges

MOST_STEPS = 1000  # timestamps in one sample
MOST_LANES = 128
CHUNK = 256
HABITS = 64  # so many of the record's latest gaps
ADMISSION, DEATH, LEAVING = Role.ADMISSION.value, Role.DEATH.value, Role.DISCHARGE.value | Role.DEATH.value


class Memory(NamedTuple):
    """All that the model keeps of each lane's past. Its size does not follow the length of that past."""

    encoded: Encoded | None  # at the last position
    carried: list[Carried]
    history: HistoryState | None

    def take(self, lanes: np.ndarray) -> "Memory":
        at = torch.from_numpy(lanes)
        history = self.history and HistoryState(*(array[lanes] for array in self.history))
        return Memory(self.encoded and self.encoded.take(at), take_lanes(self.carried, at), history)


class Place(NamedTuple):
    """Where each lane's sample stands."""

    sample: np.ndarray
    time: np.ndarray
    segment: np.ndarray
    visit: np.ndarray  # the open or the next one
    visit_start: np.ndarray  # NEVER while it has not begun
    admitted: np.ndarray
    code: np.ndarray  # the last one sampled
    has_left: np.ndarray

    def take(self, lanes: np.ndarray) -> "Place":
        return Place(*(column[lanes] for column in self))


class Origin(NamedTuple):
    """A row, as one lane."""

    subject: int
    time: int
    memory: Memory
    place: Place
    habits: np.ndarray


class Sampled(NamedTuple):
    """Events, with codes numbered as in the repertoire."""

    sample: np.ndarray
    time: np.ndarray
    code: np.ndarray
    value: np.ndarray  # as charted


class Futures(NamedTuple):
    events: Sampled  # in order of sample, time and code
    capped_at: np.ndarray  # (samples,) the time of its last step if the cap ended it, else NEVER
    left_at: np.ndarray  # (samples,) that of its discharge or death, else NEVER


class Sampler:
    def __init__(self, run: Run, store: Store, steering: Intervention | None = None) -> None:
        self.network, self.store, self.steering = run.network, store, steering
        self.repertoire = Repertoire(Codebook(**run.manifest.codebook), store)
        self.feed, self.rule = feed_of(run, self.repertoire.store), VisitRule(**store.codebook["visits"])
        self.choices = Choices(self.repertoire, self.feed, run.network.heads.values is not None)
        self.admits = self.repertoire.codes.roles[self.choices.code] & ADMISSION > 0

    def origins(self, rows: Rows) -> Iterator[Origin]:
        """Rows in order of subject and time read each record once.

        Chunks are counted from the record's start, so a row's state is the same to the bit whichever rows are asked.
        """
        blank = Memory(None, self.network.backbone.initial_state(1), self.feed.initial_state(1))
        memory, done, current = blank, 0, -1
        steps = self.feed.own_steps(rows.step)
        columns = (rows.subject, rows.step, steps, rows.time, self.feed.length_through(rows.subject, steps))
        for subject, step, own_step, time, length in zip(*(column.tolist() for column in columns), strict=True):
            if subject != current or length <= done:
                memory, done, current = blank, 0, subject
            while done + CHUNK < length:
                memory, done = self._read(memory, subject, done, done + CHUNK), done + CHUNK
            first = int(self.feed.store.subjects.first_step[subject])
            times = self.feed.store.steps.time[max(first, own_step - HABITS) : own_step + 1]
            place = self._place(subject, step, time, int(times[-1]), own_step - first)
            yield Origin(subject, time, self._read(memory, subject, done, length), place, np.sort(np.diff(times)))

    def futures(self, origin: Origin, until: int, samples: int, seed: int) -> Futures:
        none = np.empty(0, np.int64)
        batches = [Sampled(none, none, none, none.astype(np.float32))]
        capped_at, left_at = np.full((2, samples), NEVER)
        for first in range(0, samples, MOST_LANES):
            for events, place, _ in self.walk(origin, until, range(first, min(first + MOST_LANES, samples)), seed):
                batches.append(events)
                is_capped = (place.segment - origin.place.segment >= MOST_STEPS) & ~place.has_left
                capped_at[place.sample] = np.where(is_capped, place.time, NEVER)
                left_at[place.sample] = np.where(place.has_left, place.time, NEVER)
        events = Sampled(*map(np.concatenate, zip(*batches, strict=True)))
        order = np.argsort(events.sample, kind="stable")
        return Futures(Sampled(*(column[order] for column in events)), capped_at, left_at)

    @torch.no_grad()
    def walk(self, origin: Origin, until: int, samples: range, seed: int) -> Iterator[tuple[Sampled, Place, Memory]]:
        """Each position's events, and the lanes after it. A lane is dropped when its sample ends."""
        copies = np.zeros(len(samples), np.int64)
        memory, place = origin.memory.take(copies), origin.place.take(copies)._replace(sample=np.array(samples))
        key = [seed, int(self.store.subjects.subject_id[origin.subject]) % 2**64, origin.time % 2**64, samples.start]
        for position in count():
            # Every sample has numbers of its own, whichever others have ended or were asked for.
            random = np.random.default_rng([*key, position])
            uniform = random.random((MOST_LANES, 5))[place.sample - samples.start]
            assert memory.encoded is not None
            forecast = self.network.heads(memory.encoded.parts)
            longer_than = origin.time - int(place.time[0]) if not position else -1 if self.feed.by_event else 0
            gap, weights = self._gaps(forecast, place, longer_than, origin.habits, uniform[:, :2])

            is_over = place.has_left | (place.segment - origin.place.segment >= MOST_STEPS)
            is_over |= (place.visit_start < NEVER) & self._lapses(place.admitted, gap)
            going = np.flatnonzero(((gap == 0) | ~is_over) & (gap <= until - place.time) & weights.any(1))
            if not len(going):
                return
            if len(going) < len(gap):
                memory, place = memory.take(going), place.take(going)
                gap, weights, uniform = gap[going], weights[going], uniform[going]
                forecast = Forecast(*(part[torch.from_numpy(going)] for part in forecast))
            lane, code, value = self._bundles(forecast, weights, uniform[:, 2:], random, place.sample - samples.start)
            memory, place = self._advance(origin, memory, place, gap, lane, code, value)
            yield Sampled(place.sample[lane], place.time[lane], code, value), place, memory

    @torch.no_grad()
    def _read(self, memory: Memory, subject: int, first: int, stop: int) -> Memory:
        offset = np.arange(first, stop)[None]
        slots = Slots(np.full_like(offset, subject), offset, np.zeros_like(offset), np.ones(offset.shape, bool))
        chunk, history = self.feed.read(slots, memory.history)
        encoded, carried = self.network(chunk.inputs, memory.carried, self.steering)
        return Memory(encoded.take(torch.tensor([stop - first - 1])), carried, history)

    def _place(self, subject: int, step: int, time: int, last_time: int, segment: int) -> Place:
        store, steps = self.store, self.store.steps
        known = slice(store.subjects.first_step[subject], step + 1)
        events = slice(steps.first_event[known.start], steps.first_event[step] + steps.size[step])
        roles, visit = store.codes.roles[store.events.code[events]], int(steps.visit[step])
        admitted = (roles[np.repeat(steps.visit[known] == visit, steps.size[known])] & ADMISSION).any()
        if visit >= 0 and time < store.visits.closed_at[visit] and not self._lapses(admitted, time - steps.time[step]):
            start = int(store.visits.start[visit])
        else:
            visit, start, admitted = max(steps.visit[known].max() + 1, self.feed.first_visit[subject]), NEVER, False
        fields = (0, last_time, segment, visit, start, admitted, -1, (roles & DEATH).any())
        return Place(*(np.array([field]) for field in fields))

    def _lapses(self, admitted: np.ndarray, silence: np.ndarray) -> np.ndarray:
        return (silence > VISIT_GAP) & ~(admitted & self.rule.discharges) & (not self.rule.ids)

    def _gaps(
        self, forecast: Forecast, place: Place, longer_than: int, habits: np.ndarray, uniform: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each lane's gap, and the weights (lanes, choices) of what may come after it."""
        heads, token = self.network.heads, torch.from_numpy(self.choices.token)
        logits = heads.next_event(forecast.state)
        if self.steering is not None and self.steering.suppress is not None:
            logits = logits - self.steering.suppress

        def shares(bias: Tensor) -> np.ndarray:
            return (logits + bias)[:, token].double().softmax(1).numpy()

        probabilities = heads.gap_probabilities(forecast).double().numpy()
        # A timestamp's events are read in the order of their codes, so only a later code can join one.
        may_join = self.choices.code > place.code[:, None]
        if self.feed.by_event:
            probabilities[:, 0] *= (shares(heads.next_event_bias[0]) * may_join).sum(1)
        edges = bin_edges(self.feed.settings.time_bins_hours)
        gap_bin, gap = draws.draw_gaps(probabilities, edges, longer_than, habits, uniform)
        allowed = may_join | (gap > 0)[:, None]
        if not self.rule.ids:  # an admission would open another visit
            allowed &= ~(self.admits & (place.visit_start < NEVER)[:, None])
        return gap, shares(heads.next_event_bias[torch.from_numpy(gap_bin)]) * allowed

    def _bundles(
        self, forecast: Forecast, weights: np.ndarray, uniform: np.ndarray, random: np.random.Generator,
        seats: np.ndarray,
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:  # fmt: skip
        """Each event's lane, code and charted value."""
        choices, codes, head = self.choices, self.repertoire.codes, self.network.heads.values
        sizes = np.ones(len(weights), np.int64)
        if not self.feed.by_event:
            together = self.network.heads.size_shares.double().numpy()[choices.token]
            sizes, weights = draws.draw_sizes(forecast.size.softmax(1).numpy(), weights, together, uniform[:, :2])
        order = random.permutation(len(choices.first))
        lane, member = draws.draw_members(
            np.add.reduceat(weights, choices.first, axis=1), sizes, order, uniform[:, 2]
        ).nonzero()
        rank = np.arange(len(lane)) - np.searchsorted(lane, lane)
        for_bin, for_value = random.random((rank.max() + 1, MOST_LANES, 2))[rank, seats[lane]].T

        bins, first, counts = np.arange(choices.count.max()), choices.first[member], choices.count[member, None]
        own = weights[lane[:, None], first[:, None] + np.minimum(bins, counts - 1)] * (bins < counts)
        choice = first + draws.pick(own, for_bin)
        code, value = choices.code[choice], np.full(len(lane), np.nan)

        at = np.flatnonzero(~np.isnan(choices.low[choice]))
        quantiles = np.tile(draws.USUAL_QUANTILES, (len(at), 1))
        if head is not None and len(at):
            quantiles = head(forecast.state, *map(torch.from_numpy, (lane[at], choices.token[choice[at]]))).numpy()
        centre, scale = codes.centre[code[at]], codes.scale[code[at]]
        low, high = (np.arcsinh((bound[choice[at]] - centre) / scale) for bound in (choices.low, choices.high))
        value[at] = centre + scale * np.sinh(draws.draw_between(quantiles, low, high, for_value[at]))
        return lane, code, self.repertoire.charted(code, value.clip(choices.low[choice], choices.high[choice]))

    def _advance(
        self, origin: Origin, memory: Memory, place: Place, gap: np.ndarray, lane: np.ndarray, code: np.ndarray,
        value: np.ndarray,
    ) -> tuple[Memory, Place]:  # fmt: skip
        """Read one sampled position in each lane, as the feed would read it from a record."""
        lanes, time = len(gap), place.time + gap
        offsets = np.searchsorted(lane, np.arange(lanes + 1))
        roles = np.bitwise_or.reduceat(self.repertoire.codes.roles[code], offsets[:-1])
        opens = roles & ADMISSION > 0 if self.rule.admissions else roles & DEATH == 0
        place = place._replace(
            time=time,
            segment=place.segment + (gap > 0),
            visit_start=np.where(opens, np.minimum(place.visit_start, time), place.visit_start),
            admitted=place.admitted | (roles & ADMISSION > 0),
            code=code[offsets[1:] - 1],
            has_left=place.has_left | (roles & LEAVING > 0),
        )
        in_visit = place.visit_start < NEVER
        timeline = Timeline(
            time,
            np.zeros(lanes, bool),
            np.where(in_visit, place.visit, -1),
            np.full(lanes, self.store.subjects.birth[origin.subject]),
            offsets,
            (code + self.repertoire.first_row).astype(np.int32),
            *self.repertoire.meanings.readings(code, value),
        )
        context = Context(
            gap=gap,
            time_in_visit=(time - place.visit_start) * in_visit,
            opens_visit=time == place.visit_start,
            visit_number=(place.visit - self.feed.first_visit[origin.subject] + 1) * in_visit,
            segment=place.segment,
        )
        inputs, history = self.feed.encode(timeline, context, lanes, memory.history)
        encoded, carried = self.network(inputs, memory.carried, self.steering)
        return Memory(encoded, carried, history), place
