"""The whole network: embedding, backbone, concept module, heads."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from wardcast.model.backbone import HybridBackbone
from wardcast.model.concepts import DecomposedConcepts, Intervention, Parts, Readout, Teaching
from wardcast.model.embedding import Inputs, StepEmbedding
from wardcast.model.heads import EDGE_HOURS, Heads, MaskedHeads
from wardcast.model.kernels.dropout import Dropout
from wardcast.model.mixture import MixtureConcepts
from wardcast.model.modernbert import ModernBertBackbone
from wardcast.model.settings import Arm, Names
from wardcast.model.stack import Backbone, Carried
from wardcast.model.transformer import TransformerBackbone


class Encoded(NamedTuple):
    """One row per position."""

    state: Tensor
    parts: Parts
    readout: Readout | None

    def take(self, rows: Tensor) -> "Encoded":
        readout = Readout(*(part[rows] for part in self.readout)) if self.readout else None
        return Encoded(self.state[rows], Parts(*(part[rows] for part in self.parts)), readout)


class Network(nn.Module):
    """It has `heads` if it forecasts, and `masked_heads` if it fills in masked tokens."""

    def __init__(self, arm: Arm, names: Names) -> None:
        super().__init__()
        size, width = arm.model, arm.model.width or 0
        self.arm, self.names = arm, names
        self.backbone = _backbone(arm)
        self.embedding = StepEmbedding(names, arm)
        self.dropout = Dropout(size.dropout)
        self.concepts: DecomposedConcepts | MixtureConcepts | None = None
        if names.concepts and arm.bottleneck == "mixture":
            self.concepts = MixtureConcepts(len(names.concepts), width, size.slot_width, size.global_pairs)
        elif names.concepts:
            self.concepts = DecomposedConcepts(len(names.concepts), width, size.residual_dropout, size.unnamed_rank)
        read_width = self.concepts.width if self.concepts else width
        if arm.objective == "masked":
            self.masked_heads = MaskedHeads(len(names.tokens), read_width, width)
        else:
            edges = arm.time_bins_hours or EDGE_HOURS
            self.heads = Heads(names, read_width, width, size.value_head, size.hazards == "competing", edges)

    def forward(
        self, inputs: Inputs, carried: Sequence[Carried], intervention: Intervention | None = None,
        teaching: Teaching | None = None,
    ) -> tuple[Encoded, list[Carried]]:  # fmt: skip
        push = intervention.stream if intervention else None
        x, carried = self.backbone(
            self.dropout(self.embedding(inputs)), inputs.starts, inputs.log_gap, carried, 0, push
        )
        state = self.dropout(x.flatten(0, 1))
        if self.concepts is None:
            return Encoded(state, Parts(torch.zeros_like(state), torch.zeros_like(state), state), None), carried
        return Encoded(state, *self.concepts(state, intervention, teaching)), carried


def _backbone(arm: Arm) -> Backbone:
    size = arm.model
    width, layers = size.width or 0, size.layers or 0
    if arm.backbone == "hybrid":
        return HybridBackbone(width, layers, size.state_size or 0, size.window)
    heads = size.heads or width // 32
    if arm.backbone == "transformer":
        return TransformerBackbone(width, layers, heads, size.feed_forward or 8 * width // 3, size.max_context)
    return ModernBertBackbone(width, layers, heads, size.feed_forward or 2 * width)
