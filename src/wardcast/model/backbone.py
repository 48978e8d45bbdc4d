"""The hybrid backbone: in every block, Mamba-2 beside sliding-window attention."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from wardcast.errors import WardcastError
from wardcast.model.kernels.attention import attend
from wardcast.model.kernels.linear import Linear
from wardcast.model.kernels.merge import blend
from wardcast.model.kernels.norm import RMSNorm
from wardcast.model.mamba import Mamba2
from wardcast.model.stack import Backbone


class BlockState(NamedTuple):
    """What one block remembers of each lane's current patient. All zeros before the first step."""

    ssm: Tensor  # (lanes, heads, state size, 64)
    context: Tensor  # (lanes, 3, channels): the convolution's last inputs
    keys: Tensor  # (lanes, window - 1, width), oldest first
    values: Tensor  # (lanes, window - 1, width)
    seen: Tensor  # (lanes,) int64: how many of the last keys and values are filled


class WindowAttention(nn.Module):
    """Each step attends to itself and to its patient's previous `window - 1` steps, in heads of 32."""

    def __init__(self, width: int, window: int) -> None:
        super().__init__()
        self.window = window
        self.project_in = Linear(width, 3 * width, bias=False)  # queries, keys, values
        self.project_out = Linear(width, width, bias=False)

    def initial_state(self, lanes: int) -> tuple[Tensor, Tensor, Tensor]:
        keys = self.project_in.weight.new_zeros(lanes, self.window - 1, self.project_in.in_features)
        return keys, torch.zeros_like(keys), keys.new_zeros(lanes, dtype=torch.int64)

    def forward(
        self, x: Tensor, starts: Tensor, keys: Tensor, values: Tensor, seen: Tensor
    ) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        attended, keys, values, seen = attend(self.project_in(x), starts, keys, values, seen)
        return self.project_out(attended), keys, values, seen


class Merge(nn.Module):
    """Attention over the two branches, with one learned query.

    It needs no key or value map: the first folds into the query, and the second into the branches' own output maps.
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        self.query = nn.Parameter(torch.zeros(width))

    def forward(self, recurrent: Tensor, attended: Tensor) -> Tensor:
        return blend(recurrent, attended, self.query * len(self.query) ** -0.5)


class HybridBlock(nn.Module):
    def __init__(self, width: int, state_size: int, window: int) -> None:
        super().__init__()
        self.norm = RMSNorm(width)
        self.mamba = Mamba2(width, state_size)
        self.attention = WindowAttention(width, window)
        self.merge = Merge(width)

    def initial_state(self, lanes: int) -> BlockState:
        return BlockState(*self.mamba.initial_state(lanes), *self.attention.initial_state(lanes))

    def forward(self, x: Tensor, starts: Tensor, log_gap: Tensor, state: BlockState) -> tuple[Tensor, BlockState]:
        normed = self.norm(x)
        recurrent, ssm, context = self.mamba(normed, starts, log_gap, state.ssm, state.context)
        attended, keys, values, seen = self.attention(normed, starts, state.keys, state.values, state.seen)
        return x + self.merge(recurrent, attended), BlockState(ssm, context, keys, values, seen)


class HybridBackbone(Backbone):
    def __init__(self, width: int, layers: int, state_size: int, window: int = 32) -> None:
        super().__init__()
        for name, value, unit in (("width", width, 64), ("state_size", state_size, 16)):
            if value < unit or value % unit:
                nearest = max(1, round(value / unit)) * unit
                raise WardcastError(f"{name} is {value}, but must be a positive multiple of {unit}. Try {nearest}.")
        for name, value in (("layers", layers), ("window", window)):
            if value < 1:
                raise WardcastError(f"{name} is {value}. Set it to 1 or more.")
        self.blocks = nn.ModuleList(HybridBlock(width, state_size, window) for _ in range(layers))
        self.norm = RMSNorm(width)
