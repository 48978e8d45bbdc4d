"""From a step's events, timing and history to one vector."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from wardcast.model.kernels.curves import MISSING, SEGMENTS, START, curves
from wardcast.model.kernels.linear import Linear
from wardcast.model.kernels.norm import RMSNorm
from wardcast.model.kernels.pool import pool
from wardcast.model.settings import Names

TIMING_FEATURES = 5
KNOT_QUANTILES = (0.002, 0.02, 0.1, 0.3, 0.5, 0.7, 0.9, 0.98, 0.998)


class Inputs(NamedTuple):
    """One chunk. Positions are lanes x steps, lane by lane; each holds a bundle, or a single event."""

    starts: Tensor  # (lanes, steps) true where a new patient begins
    log_gap: Tensor  # (lanes, steps) log(1 + hours since the previous step)
    timing: Tensor  # (positions, TIMING_FEATURES)
    history: Tensor  # (positions, history columns)
    offsets: Tensor  # (positions + 1,) into the events
    token: Tensor  # (events,)
    kind: Tensor  # (events,) its signal, or else its family
    channel: Tensor  # (events,) the scale of its value
    z: Tensor  # (events,) its standardised value; 0 without one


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
    """An event is its token, its signal, and its value along its own direction. A step pools its events by a sum."""

    def __init__(self, names: Names, width: int) -> None:
        super().__init__()
        self.first_kind, self.first_channel = len(names.tokens), len(names.tokens) + len(names.kinds)
        self.table = nn.Parameter(0.02 * torch.randn(self.first_channel + max(len(names.channels), 1), width))
        self.timing = nn.Linear(TIMING_FEATURES, width)
        self.history = HistoryEncoder(len(names.history), width) if names.history else None
        self.norm = RMSNorm(width)

    def forward(self, inputs: Inputs) -> Tensor:
        rows = torch.stack([inputs.token, inputs.kind + self.first_kind, inputs.channel + self.first_channel], dim=1)
        sizes = inputs.offsets.diff()
        weights = (
            nn.functional.pad(inputs.z[:, None], (2, 0), value=1.0) * sizes.rsqrt().repeat_interleave(sizes)[:, None]
        )
        x = pool(self.table, rows.flatten(), weights.flatten(), 3 * inputs.offsets).add_(self.timing(inputs.timing))
        if self.history is not None:
            x += self.history(inputs.history)
        return self.norm(x).view(*inputs.starts.shape, -1)
