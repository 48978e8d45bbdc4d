"""The mixture concept module: each concept's probability mixes two embeddings (Espinosa Zarlenga et al., 2022)."""

import torch
from torch import Tensor, nn
from torch.nn.functional import leaky_relu, pad

from wardcast.model.concepts import Intervention, Parts, Readout, Teaching, overridden, zeroed
from wardcast.model.kernels.linear import Linear


class MixtureConcepts(nn.Module):
    """The last slot is unnamed. With `global_pairs` a named slot's two poles are the same for every patient."""

    def __init__(self, concepts: int, width: int, slot_width: int, global_pairs: bool) -> None:
        super().__init__()
        self.slot_width, self.width = slot_width, (concepts + 1) * slot_width
        read_slots = 1 if global_pairs else concepts + 1
        self.read_poles = Linear(width, read_slots * 2 * slot_width)
        self.scorers = nn.Parameter(torch.empty(read_slots, 2 * slot_width).normal_(std=(2 * slot_width) ** -0.5))
        self.score_bias = nn.Parameter(torch.zeros(read_slots))
        self.read_observed = Linear(width, concepts)
        self.read_named = Linear(width, concepts) if global_pairs else None
        self.pairs = nn.Parameter(0.5 * torch.randn(concepts, 2, slot_width)) if global_pairs else None

    def forward(
        self, state: Tensor, intervention: Intervention | None = None, teaching: Teaching | None = None
    ) -> tuple[Parts, Readout]:
        poles = leaky_relu(self.read_poles(state)).view(len(state), len(self.scorers), 2, self.slot_width)
        scores = (poles.flatten(2) * self.scorers).sum(2) + self.score_bias
        logits = scores[:, :-1] if self.read_named is None else self.read_named(state)
        readout = Readout(logits, self.read_observed(state), scores[:, -1:].sigmoid())
        used = logits.sigmoid()
        if teaching is not None and teaching.randint:
            used = torch.where(
                (torch.rand_like(used) < teaching.randint) & (teaching.observed > 0), teaching.ever, used
            )
        named_poles = poles[:, :-1] if self.pairs is None else self.pairs[None]
        named = torch.lerp(named_poles[:, :, 1], named_poles[:, :, 0], overridden(used, intervention)[:, :, None])
        unnamed = torch.lerp(poles[:, -1, 1], poles[:, -1, 0], readout.unnamed)
        named, unnamed = pad(named.flatten(1), (0, self.slot_width)), pad(unnamed, (self.width - self.slot_width, 0))
        return zeroed(Parts(named, unnamed, torch.zeros_like(named)), intervention), readout

    def regularisers(self, state: Tensor, parts: Parts, truth: Tensor) -> dict[str, Tensor]:
        """The mean absolute cosine between each named slot and the unnamed one."""
        named = parts.named.view(len(state), self.width // self.slot_width, self.slot_width)[:, :-1]
        cosine = torch.cosine_similarity(named, parts.unnamed[:, None, -self.slot_width :], dim=2)
        return {"orthogonality": cosine.abs().sum() / max(cosine.numel(), 1)}
