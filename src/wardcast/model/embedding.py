"""From a step's events, timing and history to one vector."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from wardcast.model.encodings import ContinuousValues, Time2Vec, ValueChannel
from wardcast.model.kernels.curves import MISSING, SEGMENTS, START, curves
from wardcast.model.kernels.linear import Linear
from wardcast.model.kernels.norm import RMSNorm
from wardcast.model.kernels.pool import pool
from wardcast.model.settings import CONTINUOUS, Arm, Names

TIMING_FEATURES = 5
MOST_VISITS, MOST_SEGMENTS = 512, 1000
POOL_WIDTH = 64  # the pooling kernel takes columns in such bands
KNOT_QUANTILES = (0.002, 0.02, 0.1, 0.3, 0.5, 0.7, 0.9, 0.98, 0.998)


class Inputs(NamedTuple):
    """One chunk. Positions are lanes x steps, lane by lane; each holds a bundle, or a single event."""

    starts: Tensor  # (lanes, steps) true where a new patient begins
    log_gap: Tensor  # (lanes, steps) log(1 + hours since the previous step)
    timing: Tensor  # (positions, TIMING_FEATURES)
    clock: Tensor  # (positions, 3): age, gap and calendar time, for Time2Vec
    places: Tensor  # (positions, 3): the visit's number; between visits, in one or opening one; the segment
    history: Tensor  # (positions, history columns)
    offsets: Tensor  # (positions + 1,) into the events
    token: Tensor  # (events,)
    kind: Tensor  # (events,) its signal, or else its family
    channel: Tensor  # (events,) the scale of its value
    z: Tensor  # (events,) the inverse sinh of its standardised value; NaN without one
    value: Tensor  # (events,) what a continuous encoding reads; NaN without one


class HistoryEncoder(nn.Module):
    """Each statistic passes a learned curve of its own, which starts as its rank on a normal scale."""

    knots: Tensor

    def __init__(self, columns: int, width: int) -> None:
        super().__init__()
        self.register_buffer("knots", torch.zeros(SEGMENTS + 1, columns))
        self.curves = nn.Parameter(torch.zeros(SEGMENTS + 2, columns))
        self.select = Linear(columns, width)
        self.mix = Linear(width, width, bias=False)

    @torch.no_grad()
    def fit(self, sample: Tensor) -> None:
        """Place the knots at quantiles of `sample`, (rows, columns) from the training split."""
        for column, values in enumerate(sample.T):
            values = values[values.isfinite()].sort().values
            if len(values):
                knots = values[(torch.tensor(KNOT_QUANTILES) * (len(values) - 1)).round().long()]
                rank = (torch.searchsorted(values, knots) + torch.searchsorted(values, knots, right=True)) / 2
                height = torch.special.ndtri((rank / len(values)).clamp(KNOT_QUANTILES[0], KNOT_QUANTILES[-1]))
                self.knots[:, column], self.curves[:SEGMENTS, column] = knots, height.diff()
                self.curves[START, column], self.curves[MISSING, column] = height[0], 0

    def sparsity(self) -> Tensor:
        """A group lasso: it costs the same to use a statistic a little as to share it among all units."""
        return (self.select.weight.square().sum(0) + 1e-12).sqrt().sum()

    def forward(self, history: Tensor) -> Tensor:
        return self.mix(nn.functional.silu(self.select(curves(history, self.knots, self.curves))))


class StepEmbedding(nn.Module):
    """An event is its token, its signal, and its value as the arm encodes it. A step pools its events by a sum."""

    def __init__(self, names: Names, arm: Arm) -> None:
        super().__init__()
        width, used, channel = arm.model.width or 0, arm.inputs, arm.encoding.channel
        self.width, self.has_directions, self.in_bundles = width, channel == "direction", arm.step == "bundle"
        self.first_kind, self.first_channel = len(names.tokens), len(names.tokens) + len(names.kinds)
        rows = self.first_channel + max(len(names.channels) * self.has_directions, 1)
        spread = 0.02 if arm.values == "token" and not arm.reads_whole_records else 0.3
        self.table = nn.Parameter(spread * torch.randn(rows, -(-width // POOL_WIDTH) * POOL_WIDTH))
        self.timing = nn.Linear(TIMING_FEATURES, width)
        self.history = HistoryEncoder(len(names.history), width) if names.history else None
        self.norm = RMSNorm(width)
        self.continuous = ContinuousValues(arm.values, width) if arm.values in CONTINUOUS else None
        self.channel = ValueChannel(channel, width) if channel not in ("none", "direction") else None
        clocks = (used.time2vec and used.age, used.time2vec and used.gaps, used.calendar)
        self.clocks = nn.ModuleDict({str(column): Time2Vec(width) for column, has in enumerate(clocks) if has})
        places = (MOST_VISITS * (used.visits == "order"), 3 * (used.visits == "order"), MOST_SEGMENTS * used.segments)
        self.places = nn.ParameterDict(
            {str(n): 0.02 * torch.randn(size, width) for n, size in enumerate(places) if size}
        )

    def forward(self, inputs: Inputs) -> Tensor:
        x = self._events(inputs).add_(self.timing(inputs.timing))
        if self.history is not None:
            x += self.history(inputs.history)
        for column, clock in self.clocks.items():
            x += clock(inputs.clock[:, int(column)])
        for column, table in self.places.items():
            x += nn.functional.embedding(inputs.places[:, int(column)], table)
        return self.norm(x).view(*inputs.starts.shape, -1)

    def _events(self, inputs: Inputs) -> Tensor:
        """(positions, width)."""
        z, sizes = inputs.z.nan_to_num(), inputs.offsets.diff()
        channel = inputs.channel * self.has_directions + self.first_channel
        rows = torch.stack([inputs.token, inputs.kind + self.first_kind, channel], dim=1).flatten()
        weights = nn.functional.pad(z[:, None] * self.has_directions, (2, 0), value=1.0)
        share = sizes.rsqrt().repeat_interleave(sizes)[:, None]
        if self.continuous is None and self.channel is None:
            return self._pooled(rows, weights * share, 3 * inputs.offsets)
        events = self._pooled(rows, weights, 3 * torch.arange(len(z) + 1))
        if self.continuous is not None:
            events = self.continuous(events, inputs.value)
        if self.channel is not None:
            events = events + self.channel(z.sinh(), ~inputs.z.isnan())
        if self.in_bundles:  # a plain sum would not tell whose value each one is
            events = nn.functional.silu(4 * events)
        return events.new_zeros(len(sizes), self.width).index_add(0, torch.repeat_interleave(sizes), events * share)

    def _pooled(self, rows: Tensor, weights: Tensor, offsets: Tensor) -> Tensor:
        pooled = pool(self.table, rows, weights.flatten(), offsets)
        return pooled if pooled.shape[1] == self.width else pooled[:, : self.width].contiguous()
