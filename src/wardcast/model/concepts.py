"""What a concept module takes and gives, and the decomposed one: named concepts, unnamed ones, and a residual."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import torch
from torch import Tensor, nn

from wardcast.model.kernels.dropout import Dropout
from wardcast.model.kernels.linear import Linear, linear

UNNAMED_PER_NAMED = 3


class Parts(NamedTuple):
    """What the heads read, each (positions, width). Left alone, the decomposed module's add up to the state."""

    named: Tensor
    unnamed: Tensor
    residual: Tensor

    def total(self) -> Tensor:
        return (self.named + self.unnamed).add_(self.residual)


class Readout(NamedTuple):
    """The module's own beliefs, which no override changes."""

    logits: Tensor  # (positions, concepts): has the concept triggered in this visit?
    observed: Tensor  # (positions, concepts): logits that it could be assessed
    unnamed: Tensor  # (positions, unnamed concepts) in (0, 1)


@dataclass(frozen=True)
class Intervention:
    override: Tensor | None = None  # (positions, concepts): probabilities to use, NaN for the model's own
    push: Tensor | None = None  # (width,) added to the named part
    stream: Tensor | None = None  # (width,) or (lanes, steps, width), added in the backbone's upper half
    suppress: Tensor | None = None  # (tokens,) taken from the next-event logits
    zero: tuple[Literal["named", "unnamed", "residual"], ...] = ()


class Teaching(NamedTuple):
    """The running labels, and the chance that training puts them in place of the module's own beliefs."""

    ever: Tensor  # (positions, concepts)
    observed: Tensor
    labelled: Tensor  # (positions,)
    forcing_named: float = 0  # decomposed: of all of a position's concepts
    forcing_unnamed: float = 0
    randint: float = 0  # mixture: of each concept


def overridden(probability: Tensor, intervention: Intervention | None) -> Tensor:
    if intervention is None or intervention.override is None:
        return probability
    return torch.where(intervention.override.isnan(), probability, intervention.override)


def zeroed(parts: Parts, intervention: Intervention | None) -> Parts:
    return parts._replace(**{name: torch.zeros_like(parts.named) for name in (intervention or Intervention()).zero})


class DecomposedConcepts(nn.Module):
    def __init__(self, concepts: int, width: int, residual_dropout: float, unnamed_rank: int | None = None) -> None:
        super().__init__()

        def directions(rows: int, columns: int) -> nn.Parameter:
            return nn.Parameter(nn.init.xavier_uniform_(torch.empty(rows, columns)))

        self.width = width
        self.read_named = Linear(width, 2 * concepts)
        self.read_unnamed = Linear(width, UNNAMED_PER_NAMED * concepts)
        self.named_directions = directions(concepts, width)
        self.unnamed_directions = directions(UNNAMED_PER_NAMED * concepts, unnamed_rank or width)
        self.basis_directions = directions(unnamed_rank, width) if unnamed_rank else None
        self.residual_dropout = Dropout(residual_dropout)

    @property
    def unnamed_matrix(self) -> Tensor:
        return (
            self.unnamed_directions
            if self.basis_directions is None
            else self.unnamed_directions @ self.basis_directions
        )

    def forward(
        self, state: Tensor, intervention: Intervention | None = None, teaching: Teaching | None = None
    ) -> tuple[Parts, Readout]:
        logits, observed = self.read_named(state).chunk(2, dim=1)
        with torch.no_grad():  # only the two regularisers train the unnamed part
            activity = self.read_unnamed(state).sigmoid()
            unnamed = linear(activity, self.unnamed_matrix.T)
        readout, named = Readout(logits, observed, activity), linear(logits.sigmoid(), self.named_directions.T)
        if teaching is not None and (teaching.forcing_named or teaching.forcing_unnamed):
            truth, draws = teaching.ever @ self.named_directions, torch.rand(2, len(state), 1)
            named = torch.where(teaching.labelled[:, None] & (draws[0] < teaching.forcing_named), truth, named)
            forced = teaching.labelled[:, None] & (draws[1] < teaching.forcing_unnamed)
            unnamed = torch.where(forced, (state - truth).detach(), unnamed)
        parts = Parts(named, unnamed, self.residual_dropout((state - named).sub_(unnamed)))
        if intervention is None:
            return parts, readout
        if intervention.override is not None:
            named = overridden(logits.sigmoid(), intervention) @ self.named_directions
        if intervention.push is not None:
            named = named + intervention.push
        return zeroed(parts._replace(named=named), intervention), readout

    def regularisers(self, state: Tensor, parts: Parts, truth: Tensor) -> dict[str, Tensor]:
        """Reconstruction and independence at labelled positions; the third regulariser is residual dropout.

        Reconstruction has the unnamed part explain what the true concepts leave of the state. Independence keeps it
        from covarying with the named part. Neither reaches the backbone.
        """
        state, directions, count = state.detach(), self.named_directions.detach(), max(len(state), 2)
        activity, unnamed_directions = self.read_unnamed(state).sigmoid(), self.unnamed_matrix
        error = linear(activity, unnamed_directions.T) - (state - truth @ directions)
        with torch.no_grad():
            named = self.read_named(state)[:, : len(directions)].sigmoid()
            centred = named - named.sum(0) / count  # centring one side centres the product
        covariance = unnamed_directions.T @ (activity.T @ centred) @ directions
        independence = covariance.square().sum() / (state.shape[1] ** 2 * (count - 1))
        return {"reconstruction": error.square().sum() / count, "independence": independence}
