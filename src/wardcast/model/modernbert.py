"""ModernBERT (Warner et al., 2024) on whole records that are packed end to end, without padding."""

from typing import NamedTuple

from torch import Tensor, nn
from torch.nn.functional import gelu

from wardcast.model.kernels.bidirectional import attend_both_ways
from wardcast.model.kernels.linear import Linear
from wardcast.model.stack import Backbone

GLOBAL_EVERY = 3
REACH = 64  # of a local layer, to either side
GLOBAL_BASE, LOCAL_BASE = 160_000, 10_000


class NoState(NamedTuple):
    """A bidirectional block carries nothing: every chunk begins a record."""


class ModernBertBlock(nn.Module):
    def __init__(self, width: int, heads: int, feed_forward: int, layer: int) -> None:
        super().__init__()
        self.heads, self.is_first, self.is_global = heads, layer == 0, layer % GLOBAL_EVERY == 0
        self.attention_norm, self.mlp_norm = nn.LayerNorm(width, bias=False), nn.LayerNorm(width, bias=False)
        self.project_in, self.project_out = Linear(width, 3 * width, bias=False), Linear(width, width, bias=False)
        self.expand, self.contract = (
            Linear(width, 2 * feed_forward, bias=False),
            Linear(feed_forward, width, bias=False),
        )
        for linear in (self.project_in, self.project_out, self.expand, self.contract):
            nn.init.trunc_normal_(linear.weight, std=0.02, a=-0.04, b=0.04)

    def initial_state(self, lanes: int) -> NoState:
        return NoState()

    def forward(self, x: Tensor, starts: Tensor, log_gap: Tensor, state: NoState) -> tuple[Tensor, NoState]:
        normed = self.attention_norm(x)
        x = normed if self.is_first else x  # the first norm is the embeddings', and lies on the residual path
        qkv = self.project_in(normed).view(starts.numel(), 3, self.heads, -1)
        base, reach = (GLOBAL_BASE, None) if self.is_global else (LOCAL_BASE, REACH)
        x = x + self.project_out(attend_both_ways(qkv, starts.flatten(), base, reach).view(x.shape))
        hidden, gate = self.expand(self.mlp_norm(x)).chunk(2, dim=2)
        return x + self.contract(gelu(hidden) * gate), state


class ModernBertBackbone(Backbone):
    def __init__(self, width: int, layers: int, heads: int, feed_forward: int) -> None:
        super().__init__()
        self.blocks = nn.ModuleList(ModernBertBlock(width, heads, feed_forward, layer) for layer in range(layers))
        self.norm = nn.LayerNorm(width, bias=False)
