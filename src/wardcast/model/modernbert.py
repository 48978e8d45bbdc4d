"""ModernBERT (Warner et al., 2024) on whole records that are packed end to end, without padding."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import gelu, pad, scaled_dot_product_attention

from wardcast.model.kernels.linear import Linear
from wardcast.model.rotary import rotate
from wardcast.model.stack import Backbone

GLOBAL_EVERY = 3
REACH = 64  # of a local layer, to either side
GLOBAL_BASE, LOCAL_BASE = 160_000, 10_000


class NoState(NamedTuple):
    """A bidirectional block carries nothing: every chunk begins a record."""


def attend_globally(queries: Tensor, keys: Tensor, values: Tensor, lengths: list[int]) -> Tensor:
    """Each is (positions, heads, head width), and `lengths` divides the positions into records."""
    records = zip(*(part.transpose(0, 1)[None].split(lengths, 2) for part in (queries, keys, values)), strict=True)
    return torch.cat([scaled_dot_product_attention(*record)[0].transpose(0, 1) for record in records])


def attend_locally(queries: Tensor, keys: Tensor, values: Tensor, record: Tensor) -> Tensor:
    """Each block of REACH queries meets the keys of its own block and of the two beside it."""
    count, spare = len(queries), -len(queries) % REACH
    queries = pad(queries, (0, 0, 0, 0, 0, spare)).unflatten(0, (-1, REACH)).transpose(1, 2)

    def with_neighbours(x: Tensor) -> Tensor:
        blocks = pad(x, (0, 0, 0, 0, REACH, REACH + spare)).unflatten(0, (-1, REACH))
        return torch.cat([blocks[:-2], blocks[1:-1], blocks[2:]], 1).transpose(1, 2)

    owners = pad(record, (REACH, REACH + spare), value=-1).unfold(0, 3 * REACH, REACH)
    is_near = (torch.arange(-REACH, 2 * REACH) - torch.arange(REACH)[:, None]).abs() <= REACH
    mask = (owners[:, REACH:-REACH, None] == owners[:, None]) & is_near
    attended = scaled_dot_product_attention(queries, with_neighbours(keys), with_neighbours(values), mask[:, None])
    return attended.transpose(1, 2).flatten(0, 1)[:count]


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
        record, firsts = starts.flatten().cumsum(0), starts.flatten().nonzero()[:, 0]
        positions = torch.arange(len(record)) - firsts[record - 1]
        turning, values = self.project_in(normed).view(len(record), 3 * self.heads, -1).split(2 * self.heads, 1)
        queries, keys = rotate(turning, positions, GLOBAL_BASE if self.is_global else LOCAL_BASE).chunk(2, dim=1)
        if self.is_global:
            attended = attend_globally(queries, keys, values, record.bincount()[1:].tolist())
        else:
            attended = attend_locally(queries, keys, values, record)
        x = x + self.project_out(attended.reshape(x.shape))
        hidden, gate = self.expand(self.mlp_norm(x)).chunk(2, dim=2)
        return x + self.contract(gelu(hidden) * gate), state


class ModernBertBackbone(Backbone):
    def __init__(self, width: int, layers: int, heads: int, feed_forward: int) -> None:
        super().__init__()
        self.blocks = nn.ModuleList(ModernBertBlock(width, heads, feed_forward, layer) for layer in range(layers))
        self.norm = nn.LayerNorm(width, bias=False)
