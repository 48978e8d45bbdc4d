"""A network's embedding and backbone, under a head that gives one logit for each record."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils import parametrize

from wardcast.finetuning.direct import DirectPath
from wardcast.finetuning.settings import TaskSettings
from wardcast.metrics import log_odds
from wardcast.model.embedding import Inputs
from wardcast.model.kernels.dropout import Dropout
from wardcast.model.kernels.linear import Linear
from wardcast.model.network import Network
from wardcast.model.settings import Names

CLOCKS = 2  # the age at the prediction time, and the silence before it
FEWEST_RECORDS = 8  # for a batch to be standardised by its own moments


class TaskNetwork(Network):
    moments: Tensor  # the variance and mean of the pooled features, in the training rows
    line: Tensor  # what calibrates it: the slope of its logit, that of any direct path, and an intercept

    def __init__(self, settings: TaskSettings, names: Names, direct: DirectPath | None = None) -> None:
        super().__init__(settings, replace(names, concepts=[], alerts=[], auxiliary=[]))
        delattr(self, "masked_heads" if settings.objective == "masked" else "heads")
        chosen, width = settings.finetune, settings.model.width or 0
        self.pooling = chosen.pooling
        # Labels alone teach too little for small embeddings to rise above the timing's.
        nn.init.normal_(self.embedding.table, std=0.3)
        self.gru = nn.GRU(width, width // 2, bidirectional=True) if chosen.head == "bigru" else None
        pooled = width * (2 if chosen.pooling == "both" and not self.gru else 1)
        hidden = 512 if self.gru else 2 * width
        self.pooled_norm = nn.LayerNorm(width) if self.gru else nn.Identity()
        layers = [Linear(pooled + CLOCKS, hidden), nn.ReLU() if self.gru else nn.SiLU(), Dropout(0.1)]
        is_linear = chosen.head == "linear" or chosen.method == "probe"
        self.head = nn.Sequential(
            *([] if is_linear else layers), nn.Linear(pooled + CLOCKS if is_linear else hidden, 1)
        )
        self.step_head = nn.Linear(width, 1) if chosen.every_step else None
        self.direct = direct
        self.register_buffer("moments", torch.ones(2, pooled))
        self.register_buffer("line", torch.zeros(3 if direct else 2))

    @torch.no_grad()
    def begin_at(self, rate: float) -> None:
        """Give every record this probability."""
        weight, bias = self.head[-1].parameters()
        weight.zero_()
        bias.fill_(log_odds(rate))
        if self.step_head is not None:
            self.step_head.bias.fill_(log_odds(rate))

    def states(self, inputs: Inputs) -> Tensor:
        return self(inputs, self.backbone.initial_state(len(inputs.starts)))[0].state

    def embed(self, inputs: Inputs, state: Tensor | None = None) -> Tensor:
        """(records, features), for whole records that are packed end to end."""
        state = self.states(inputs) if state is None else state
        record = inputs.starts.flatten().cumsum(0) - 1
        lengths = record.bincount()
        if self.gru is not None:
            packed = nn.utils.rnn.pack_sequence(list(state.split(lengths.tolist())), enforce_sorted=False)
            return self.pooled_norm(torch.cat(self.gru(packed)[1].unbind(), 1))
        last = state.index_select(0, lengths.cumsum(0) - 1)
        if self.pooling == "last":
            return last
        mean = torch.zeros_like(last).index_add(0, record, state) / lengths[:, None]
        return mean if self.pooling == "mean" else torch.cat([last, mean], 1)

    def logits(self, inputs: Inputs, clocks: Tensor, state: Tensor | None = None) -> Tensor:
        """The features are standardised, as one that is a mean over a long record varies little between records."""
        features = self.embed(inputs, state)
        if self.gru is None:
            is_sample = self.training and len(features) >= FEWEST_RECORDS
            variance, mean = torch.var_mean(features, 0) if is_sample else self.moments
            features = (features - mean) * (variance + 1e-3).rsqrt()
        return self.head(torch.cat([features, clocks], 1))[:, 0]

    def calibrated(self, logits: np.ndarray) -> np.ndarray:
        """From its own logits and any direct path's, (paths, rows)."""
        return self.line[:-1].numpy() @ logits + float(self.line[-1])


class _LowRank(nn.Module):
    """Hu et al. (2021). The update begins at zero."""

    def __init__(self, weight: Tensor, rank: int) -> None:
        super().__init__()
        self.up = nn.Parameter(torch.zeros(weight.shape[0], rank))
        self.down = nn.Parameter(torch.randn(rank, weight.shape[1]) / weight.shape[1] ** 0.5)

    def forward(self, weight: Tensor) -> Tensor:
        return torch.addmm(weight, self.up, self.down)


def add_adapters(network: TaskNetwork, rank: int) -> tuple[str, ...]:
    """Give each linear map of the backbone a low-rank update. Returns the names of the weights that stay fixed."""
    for layer in [module for module in network.backbone.modules() if isinstance(module, nn.Linear)]:
        parametrize.register_parametrization(layer, "weight", _LowRank(layer.weight, rank))
    body = (name for name, _ in network.named_parameters() if name.startswith(("embedding.", "backbone.")))
    return tuple(name for name in body if not name.endswith((".up", ".down")))


def merge_adapters(network: TaskNetwork) -> None:
    for layer in [module for module in network.modules() if parametrize.is_parametrized(module)]:
        parametrize.remove_parametrizations(layer, "weight")
