"""Pushing a decomposed network along a concept's direction."""

from typing import Literal, get_args

import torch
from torch import Tensor

from wardcast.errors import WardcastError, suggest
from wardcast.model.concepts import DecomposedConcepts, Intervention
from wardcast.model.network import Network

Site = Literal["stream", "bottleneck"]
STRONGEST = 100


def direction(network: Network, concept: str) -> Tensor:
    """(width,) of unit length."""
    if not isinstance(network.concepts, DecomposedConcepts) or network.arm.objective != "forecast":
        raise WardcastError("Only a forecasting run with bottleneck=decomposed has directions to steer along.")
    if concept not in (names := network.names.concepts):
        raise WardcastError(f'The run has no concept named "{concept}". {suggest(concept, names)}')
    return torch.nn.functional.normalize(network.concepts.named_directions[names.index(concept)].detach(), dim=0)


def steer(network: Network, concept: str, strength: float, site: Site = "stream") -> Intervention:
    """At the bottleneck, a strength of s raises the concept's most favoured next-event logit by exactly s.

    A negative strength pushes the other way, and lowers the tokens that the concept favours by as much again.
    """
    if site not in get_args(Site) or not abs(strength) <= STRONGEST:
        raise WardcastError(
            f"Steer with a finite strength from -{STRONGEST} to {STRONGEST}, at the site stream or bottleneck."
        )
    along = direction(network, concept)
    lifts = network.heads.next_event.weight.detach() @ along
    if lifts.max() <= 0:
        raise WardcastError(
            f"The direction of {concept} raises no token, so a push cannot be calibrated. Train longer."
        )
    size = strength / lifts.max()
    suppress = -size * lifts.relu() if strength < 0 else None
    if site == "stream":
        return Intervention(stream=size * along, suppress=suppress)
    return Intervention(push=size * along, suppress=suppress)
