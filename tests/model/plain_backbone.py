"""The hybrid backbone in plain torch, one step at a time. It reads a real backbone's parameters, in any precision."""

import torch
from torch.nn import functional

from wardcast.model.backbone import BlockState


def linear(layer, x):
    return functional.linear(x, layer.weight, layer.bias)


def rms_norm(norm, x):
    return x / (x.square().mean(-1, keepdim=True) + 1e-5).sqrt() * norm.weight


def forget(state, start):
    """Zero the lanes where a new patient begins."""
    return state.masked_fill(start.view(-1, *[1] * (state.dim() - 1)), 0)


def mamba(mixer, inputs, starts, log_gap, ssm, context):
    heads, size = mixer.heads, mixer.state_size
    inner = 64 * heads
    gate, unfiltered, raw_step = linear(mixer.project_in, inputs).split([inner, inner + 2 * size, heads], -1)
    step = functional.softplus(raw_step + mixer.step_bias + mixer.gap_weight * log_gap[..., None])
    outputs = []
    for t in range(inputs.shape[1]):
        recent = torch.cat([forget(context, starts[:, t]), unfiltered[:, t, None]], 1)
        context = recent[:, 1:]
        x, b, c = functional.silu((recent * mixer.taps).sum(1) + mixer.tap_bias).split([inner, size, size], -1)
        x = x.unflatten(-1, (heads, 64))
        decay = torch.exp(-step[:, t] * mixer.log_rate.exp())
        ssm = decay[..., None, None] * forget(ssm, starts[:, t]) + torch.einsum("lh,ln,lhp->lhnp", step[:, t], b, x)
        outputs.append((torch.einsum("ln,lhnp->lhp", c, ssm) + mixer.skip[:, None] * x).flatten(1))
    gated = torch.stack(outputs, 1) * functional.silu(gate)
    return linear(mixer.project_out, rms_norm(mixer.norm, gated)), ssm, context


def attention(layer, inputs, starts, keys, values, seen):
    query, key, value = linear(layer.project_in, inputs).chunk(3, -1)
    outputs = []
    for t in range(inputs.shape[1]):
        keys = torch.cat([forget(keys, starts[:, t]), key[:, t, None]], 1)
        values = torch.cat([forget(values, starts[:, t]), value[:, t, None]], 1)
        seen = forget(seen, starts[:, t]) + 1
        q, k, v = (part.unflatten(-1, (-1, 32)) for part in (query[:, t], keys, values))
        empty = torch.arange(layer.window) < layer.window - seen[:, None]
        scores = (torch.einsum("lhd,lwhd->lhw", q, k) / 32**0.5).masked_fill(empty[:, None], -torch.inf)
        outputs.append(torch.einsum("lhw,lwhd->lhd", scores.softmax(-1), v).flatten(1))
        keys, values, seen = keys[:, 1:], values[:, 1:], seen.clamp(max=layer.window - 1)
    return linear(layer.project_out, torch.stack(outputs, 1)), keys, values, seen


def merge(layer, recurrent, attended):
    branches = torch.stack([recurrent, attended], -2)
    weights = (branches @ layer.query / len(layer.query) ** 0.5).softmax(-1)
    return (weights[..., None] * branches).sum(-2)


def backbone(model, x, starts, log_gap, state):
    carried = []
    for block, (ssm, context, *cache) in zip(model.blocks, state, strict=True):
        normed = rms_norm(block.norm, x)
        recurrent, ssm, context = mamba(block.mamba, normed, starts, log_gap, ssm, context)
        attended, *cache = attention(block.attention, normed, starts, *cache)
        x = x + merge(block.merge, recurrent, attended)
        carried.append(BlockState(*(part.detach() for part in (ssm, context, *cache))))
    return rms_norm(model.norm, x), carried
