"""The whole network: embedding, backbone, concept module, heads."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from wardcast.model.backbone import BlockState, HybridBackbone
from wardcast.model.concepts import DecomposedConcepts, Intervention, Parts, Readout
from wardcast.model.embedding import Inputs, StepEmbedding
from wardcast.model.heads import Heads
from wardcast.model.kernels.dropout import Dropout
from wardcast.model.settings import ModelSettings, Names


class Encoded(NamedTuple):
    """One row per position."""

    state: Tensor
    parts: Parts
    readout: Readout | None


class Network(nn.Module):
    def __init__(self, settings: ModelSettings, names: Names) -> None:
        super().__init__()
        width, layers, state_size = settings.width or 0, settings.layers or 0, settings.state_size or 0
        self.names = names
        self.backbone = HybridBackbone(width, layers, state_size, settings.window)
        self.embedding = StepEmbedding(names, width)
        self.dropout = Dropout(settings.dropout)
        self.concepts = (
            DecomposedConcepts(len(names.concepts), width, settings.residual_dropout) if names.concepts else None
        )
        self.heads = Heads(names, width)

    def forward(
        self, inputs: Inputs, carried: Sequence[BlockState], intervention: Intervention | None = None
    ) -> tuple[Encoded, list[BlockState]]:
        x, carried = self.backbone(self.dropout(self.embedding(inputs)), inputs.starts, inputs.log_gap, carried)
        state = self.dropout(x.flatten(0, 1))
        if self.concepts is None:
            return Encoded(state, Parts(torch.zeros_like(state), torch.zeros_like(state), state), None), carried
        return Encoded(state, *self.concepts(state, intervention)), carried
