"""A causal transformer over packed lanes. Its window slides, so no output depends on where a record or a chunk ends."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention, silu

from wardcast.model.kernels.linear import Linear
from wardcast.model.kernels.norm import RMSNorm
from wardcast.model.rotary import rotate
from wardcast.model.stack import Backbone

ROTARY_BASE = 10_000
QUERIES_AT_ONCE = 128


class Cache(NamedTuple):
    keys: Tensor  # (lanes, kept steps, heads, head width), oldest first and not yet rotated
    values: Tensor
    seen: Tensor  # (lanes,) how many of the last ones are the current patient's


class TransformerBlock(nn.Module):
    def __init__(self, width: int, heads: int, feed_forward: int, window: int) -> None:
        super().__init__()
        self.heads, self.window = heads, window
        self.attention_norm, self.mlp_norm = RMSNorm(width), RMSNorm(width)
        self.project_in, self.project_out = Linear(width, 3 * width, bias=False), Linear(width, width, bias=False)
        self.expand, self.contract = (
            Linear(width, 2 * feed_forward, bias=False),
            Linear(feed_forward, width, bias=False),
        )

    def initial_state(self, lanes: int) -> Cache:
        keys = self.project_out.weight.new_zeros(lanes, 0, self.heads, self.project_out.in_features // self.heads)
        return Cache(keys, keys.clone(), keys.new_zeros(lanes, dtype=torch.int64))

    def forward(self, x: Tensor, starts: Tensor, log_gap: Tensor, cache: Cache) -> tuple[Tensor, Cache]:
        queries, keys, values = self.project_in(self.attention_norm(x)).unflatten(2, (3, self.heads, -1)).unbind(2)
        keys, values = torch.cat([cache.keys, keys], 1), torch.cat([cache.values, values], 1)
        kept, places = cache.keys.shape[1], torch.arange(keys.shape[1])
        now = places[kept:]
        began = torch.where(starts, now, (kept - cache.seen)[:, None]).cummax(1).values
        oldest = torch.maximum(began, now - self.window + 1)  # (lanes, steps): the first place that each step sees
        queries, turned = (
            rotate(part, at, ROTARY_BASE).transpose(1, 2) for part, at in ((queries, now), (keys, places))
        )
        attended = []
        for first in range(0, len(now), QUERIES_AT_ONCE):
            some = slice(first, first + QUERIES_AT_ONCE)
            seen = slice(int(oldest[:, first].min()), kept + some.stop)
            mask = (places[seen] >= oldest[:, None, some, None]) & (places[seen] <= now[some, None])
            attended.append(
                scaled_dot_product_attention(
                    queries[:, :, some], turned[:, :, seen], values[:, seen].transpose(1, 2), mask
                )
            )
        x = x + self.project_out(torch.cat(attended, 2).transpose(1, 2).flatten(2))
        gate, up = self.expand(self.mlp_norm(x)).chunk(2, dim=2)
        own = (len(places) - began[:, -1]).clamp(max=self.window - 1)
        recent = slice(len(places) - int(own.max()), None)
        return x + self.contract(silu(gate) * up), Cache(keys[:, recent].detach(), values[:, recent].detach(), own)


class TransformerBackbone(Backbone):
    def __init__(self, width: int, layers: int, heads: int, feed_forward: int, max_context: int) -> None:
        super().__init__()
        self.blocks = nn.ModuleList(TransformerBlock(width, heads, feed_forward, max_context) for _ in range(layers))
        self.norm = RMSNorm(width)
