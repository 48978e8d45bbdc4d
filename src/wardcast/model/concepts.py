"""The decomposed concept module: the state as named concepts, unnamed ones, and a residual."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import torch
from torch import Tensor, nn

from wardcast.model.kernels.dropout import Dropout
from wardcast.model.kernels.linear import Linear, linear

UNNAMED_PER_NAMED = 3


class Parts(NamedTuple):
    """What the heads read, each (positions, width). Without an intervention they add up to the backbone's state."""

    named: Tensor
    unnamed: Tensor
    residual: Tensor

    def total(self) -> Tensor:
        return (self.named + self.unnamed).add_(self.residual)


class Readout(NamedTuple):
    """The module's own beliefs, which no intervention changes."""

    logits: Tensor  # (positions, concepts): has the concept triggered in this visit?
    observed: Tensor  # (positions, concepts): logits that it could be assessed
    unnamed: Tensor  # (positions, unnamed concepts) in (0, 1)


@dataclass(frozen=True)
class Intervention:
    override: Tensor | None = None  # (positions, concepts): probabilities to use, NaN for the model's own
    push: Tensor | None = None  # (width,) added to the named part
    zero: tuple[Literal["named", "unnamed", "residual"], ...] = ()


class DecomposedConcepts(nn.Module):
    def __init__(self, concepts: int, width: int, residual_dropout: float) -> None:
        super().__init__()
        self.read_named = Linear(width, 2 * concepts)
        self.read_unnamed = Linear(width, UNNAMED_PER_NAMED * concepts)
        self.named_directions = nn.Parameter(nn.init.xavier_uniform_(torch.empty(concepts, width)))
        self.unnamed_directions = nn.Parameter(
            nn.init.xavier_uniform_(torch.empty(UNNAMED_PER_NAMED * concepts, width))
        )
        self.residual_dropout = Dropout(residual_dropout)

    def forward(self, state: Tensor, intervention: Intervention | None = None) -> tuple[Parts, Readout]:
        logits, observed = self.read_named(state).chunk(2, dim=1)
        with torch.no_grad():  # only the two regularisers train the unnamed part
            activity = self.read_unnamed(state).sigmoid()
            unnamed = linear(activity, self.unnamed_directions.T)
        readout, named = Readout(logits, observed, activity), linear(logits.sigmoid(), self.named_directions.T)
        parts = Parts(named, unnamed, self.residual_dropout((state - named).sub_(unnamed)))
        if intervention is None:
            return parts, readout
        if intervention.override is not None:
            named = (
                torch.where(intervention.override.isnan(), logits.sigmoid(), intervention.override)
                @ self.named_directions
            )
        if intervention.push is not None:
            named = named + intervention.push
        zeroed = {name: torch.zeros_like(state) for name in intervention.zero}
        return parts._replace(**{"named": named} | zeroed), readout

    def regularisers(self, state: Tensor, truth: Tensor) -> tuple[Tensor, Tensor]:
        """Reconstruction and independence at labelled positions; the third regulariser is residual dropout.

        Reconstruction has the unnamed part explain what the true concepts leave of the state. Independence keeps it
        from covarying with the named part. Neither reaches the backbone.
        """
        state, directions, count = state.detach(), self.named_directions.detach(), max(len(state), 2)
        activity = self.read_unnamed(state).sigmoid()
        error = linear(activity, self.unnamed_directions.T) - (state - truth @ directions)
        with torch.no_grad():
            named = self.read_named(state)[:, : len(directions)].sigmoid()
            centred = named - named.sum(0) / count  # centring one side centres the product
        covariance = self.unnamed_directions.T @ (activity.T @ centred) @ directions
        return error.square().sum() / count, covariance.square().sum() / (state.shape[1] ** 2 * (count - 1))
