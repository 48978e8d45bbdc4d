"""What the network forecasts: the next step, and the competing hazards of each event."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from wardcast.model.concepts import Parts
from wardcast.model.kernels.linear import Linear
from wardcast.model.kernels.losses import HAZARD_BINS
from wardcast.model.settings import Names

# The right edges of a hospital's time bins.
EDGE_MINUTES = (1, 5, 15, 30, *(60 * hours for hours in (1, 2, 4, 8, 12, 24, 48, 72, 168, 720)))
EDGE_HOURS = tuple(minutes / 60 for minutes in EDGE_MINUTES)
MOST_TIME_BINS = HAZARD_BINS - 1
SIZE_EDGES = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 64)
QUANTILES = tuple(tenths / 10 for tenths in range(1, 10))
VALUE_WIDTH = 64


class Forecast(NamedTuple):
    """Logits, one row per position. Those of the next events are large, and are left for whoever needs them."""

    state: Tensor  # (positions, width): what the heads read
    gap: Tensor  # (positions, gap bins): the hazard of the next step at a gap of 0, in each time bin, and beyond
    size: Tensor  # (positions, size bins): how many events it has
    # (positions, curves, HAZARD_BINS): each alert's onset; leaving without it; then each auxiliary onset.
    hazards: Tensor


class ValueHead(nn.Module):
    """Quantiles of a coming event's standardised value, given its token."""

    def __init__(self, tokens: int, width: int) -> None:
        super().__init__()
        self.read, self.tokens = Linear(width, VALUE_WIDTH), nn.Parameter(0.5 * torch.randn(tokens, VALUE_WIDTH))
        self.quantiles = Linear(VALUE_WIDTH, len(QUANTILES))
        with torch.no_grad():  # start near a standard normal
            self.quantiles.bias[:] = -1

    def forward(self, state: Tensor, position: Tensor, token: Tensor) -> Tensor:
        """(events, quantiles), in rising order."""
        hidden = self.read(state).index_select(0, position) + nn.functional.embedding(token, self.tokens)
        lowest, steps = self.quantiles(nn.functional.silu(hidden)).tensor_split([1], dim=1)
        return torch.cat([lowest, nn.functional.softplus(steps)], 1).cumsum(1)


class MaskedHeads(nn.Module):
    def __init__(self, tokens: int, width: int, hidden: int) -> None:
        super().__init__()
        self.token = nn.Sequential(Linear(width, hidden), nn.GELU(), nn.LayerNorm(hidden), Linear(hidden, tokens))
        self.value = nn.Linear(width, 1)


class Heads(nn.Module):
    """Unless hazards are `competing`, leaving counts as censoring and its curves are not used."""

    size_shares: Tensor

    def __init__(
        self, names: Names, width: int, hidden: int | None = None, has_values: bool = False, competing: bool = True,
        edge_hours: Sequence[float] = EDGE_HOURS,
    ) -> None:  # fmt: skip
        super().__init__()
        hidden, self.competing = hidden or width, competing
        self.edge_hours, self.gap_bins = list(edge_hours), len(edge_hours) + 2
        self.next_event = Linear(width, len(names.tokens), bias=False)
        self.next_event_bias = nn.Parameter(torch.zeros(self.gap_bins, len(names.tokens)))
        self.next_step = Linear(width, self.gap_bins + len(SIZE_EDGES) + 1)
        # Counted in the training split: how each token's uses divide among the sizes of a step.
        self.register_buffer("size_shares", torch.ones(len(names.tokens), len(SIZE_EDGES) + 1))
        self.alerts, self.curves = len(names.alerts), 2 * len(names.alerts) + len(names.auxiliary)
        outputs = Linear(hidden, max(self.curves, 1) * HAZARD_BINS)
        with torch.no_grad():  # start near rare events, whose hazard grows with the width of the bin
            hours = torch.tensor([0, *edge_hours]).diff()
            hourly = 0.005 if edge_hours[-1] <= EDGE_HOURS[-1] else 0.4 / edge_hours[-1]
            outputs.bias.view(-1, HAZARD_BINS)[:, : len(hours)] = (hourly * hours).log()
        self.hazards = nn.Sequential(Linear(width, hidden), nn.SiLU(), outputs)
        self.values = ValueHead(len(names.tokens), width) if has_values else None

    def forward(self, parts: Parts) -> Forecast:
        state = parts.total()
        gap, size = self.next_step(state).tensor_split([self.gap_bins], dim=1)
        hazards = self.hazards(state).unflatten(1, (-1, HAZARD_BINS))
        return Forecast(state, gap, size, hazards if self.curves else hazards[:, :0])

    def bin_chances(self, forecast: Forecast) -> tuple[Tensor, Tensor]:
        """(positions, alerts, time bins): for whoever enters a bin, the chance of onset, and of staying at risk."""
        hazards = forecast.hazards[:, : 2 * self.alerts, : len(self.edge_hours)].double().sigmoid()
        onset, leaving = hazards.tensor_split(2, dim=1)
        return onset, (1 - onset) * (1 - leaving * self.competing)

    def risks(self, forecast: Forecast) -> tuple[Tensor, Tensor]:
        """(positions, alerts, time bins): the cumulative incidence, and the chance of being event-free and observed."""
        onset, stays = self.bin_chances(forecast)
        event_free = stays.cumprod(-1)
        reached = nn.functional.pad(event_free[..., :-1], (1, 0), value=1.0)
        return (reached * onset).cumsum(-1), event_free

    def gap_probabilities(self, forecast: Forecast) -> Tensor:
        """(positions, gap bins)."""
        hazard = forecast.gap.sigmoid()[:, :-1]
        reached = nn.functional.pad((1 - hazard).cumprod(1), (1, 0), value=1.0)
        return reached * nn.functional.pad(hazard, (0, 1), value=1.0)

    def next_event_probabilities(self, forecast: Forecast, suppress: Tensor | None = None) -> Tensor:
        """(positions, tokens): the chance that a random member of the next step is each token, over all gaps.

        A forecast has seen all that shares its time, so a gap of 0 is ruled out.
        """
        forecast = forecast._replace(gap=forecast.gap.index_fill(1, torch.tensor([0]), -torch.inf))
        gap, logits = self.gap_probabilities(forecast), self.next_event(forecast.state)
        logits = logits if suppress is None else logits - suppress
        return sum(
            (gap[:, [b]] * (logits + bias).softmax(1) for b, bias in enumerate(self.next_event_bias)), torch.zeros(1)
        )
