"""Causal attention over a sliding window, with a cache that is carried and reset.

One task is one head of one lane. Its cached rows and the chunk's are copied into one run, in which step t is row
`window - 1 + t`. Scores are laid out from the oldest visible row, so cutting a record changes no arithmetic.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from wardcast.model.kernels.launch import BOOL2, F3, F4, INT1, check_shape, kernel, per_worker, subroutine
from wardcast.model.kernels.simd import (
    Array,
    Pointer,
    Vector,
    accumulate,
    at,
    exp,
    full32,
    keep_first,
    largest,
    load32,
    prefetch,
    store,
    total,
)

HEAD_WIDTH = 32
SCALE = HEAD_WIDTH**-0.5
_KEYS, _VALUES, _D_KEYS, _D_VALUES = range(4)


@subroutine(forceinline=True)
def _fetch_head(row: Pointer) -> None:
    """A head's columns in successive rows lie too far apart for the hardware to foresee."""
    prefetch(row, 0)
    prefetch(row, 16)


@subroutine
def _gather(cache: Array, qkv: Array, lane: int, column: int, part: int, run: Pointer) -> None:
    """Copy one head's keys (part 1) or values (part 2) to `run`."""
    cached, width = cache.shape[1], cache.shape[2]
    for row in range(cached):
        store(run, row * HEAD_WIDTH, load32(at(cache, lane, row), column))
    for t in range(qkv.shape[1]):
        _fetch_head(at(qkv, lane, t + 16, part * width + column))
        store(run, (cached + t) * HEAD_WIDTH, load32(at(qkv, lane, t), part * width + column))


@subroutine
def _transpose(run: Pointer, rows: int, out: Pointer, stride: int) -> None:
    for row in range(rows):
        for i in range(HEAD_WIDTH):
            out[i * stride + row] = run[row * HEAD_WIDTH + i]


@subroutine(forceinline=True)
def _combine(weights: Pointer, count: int, rows: Pointer, stride: int) -> Vector:
    """The weighted sum of `count` rows."""
    s0 = s1 = s2 = s3 = full32(0)
    whole = count & -4
    for i in range(0, whole, 4):
        s0 += weights[i] * load32(rows, i * stride)
        s1 += weights[i + 1] * load32(rows, (i + 1) * stride)
        s2 += weights[i + 2] * load32(rows, (i + 2) * stride)
        s3 += weights[i + 3] * load32(rows, (i + 3) * stride)
    for i in range(whole, count):
        s0 += weights[i] * load32(rows, i * stride)
    return (s0 + s1) + (s2 + s3)


@kernel(F3, BOOL2, F3, F3, INT1, F4, F3, F4, F3, F3, F3, INT1)
def _attend(worker: int, first: int, last: int, args: Pointer) -> None:
    qkv, starts, keys, values, seen, runs, transposed, weights, out, new_keys, new_values, new_seen = args[0]
    steps, cached, heads, stride = qkv.shape[1], keys.shape[1], weights.shape[1], transposed.shape[2]
    for task in range(first, last):
        lane, head = task // heads, task % heads
        column = head * HEAD_WIDTH
        _gather(keys, qkv, lane, column, 1, at(runs, worker, _KEYS))
        _gather(values, qkv, lane, column, 2, at(runs, worker, _VALUES))
        _transpose(at(runs, worker, _KEYS), cached + steps, at(transposed, worker), stride)
        earlier = max(0, min(seen[lane], cached))
        for t in range(steps):
            visible = 1 if at(starts, lane)[t] else earlier + 1
            oldest, earlier = cached + t + 1 - visible, min(visible, cached)
            _fetch_head(at(qkv, lane, t + 4, column))
            _fetch_head(at(out, lane, t + 4, column))
            weight, peak, sums = at(weights, lane, head, t), np.float32(-np.inf), full32(0)
            for j in range(0, visible, 32):
                scores = _combine(at(qkv, lane, t, column), HEAD_WIDTH, at(transposed, worker, 0, oldest + j), stride)
                scores = keep_first(scores * SCALE, visible - j, -np.inf)
                store(weight, j, scores)
                peak = max(peak, largest(scores))
            for j in range(0, visible, 32):
                raised = exp(load32(weight, j) - peak)
                store(weight, j, raised)
                sums += raised
            share = 1 / total(sums)
            mixed = _combine(weight, visible, at(runs, worker, _VALUES, oldest), HEAD_WIDTH)
            store(at(out, lane, t), column, mixed * share)
            for j in range(0, visible, 32):
                store(weight, j, load32(weight, j) * share)
        # Rows of an earlier patient are left out of the next cache.
        for row in range(cached):
            key = value = full32(0)
            if row >= cached - earlier:
                key = load32(at(runs, worker, _KEYS, steps + row), 0)
                value = load32(at(runs, worker, _VALUES, steps + row), 0)
            store(at(new_keys, lane, row), column, key)
            store(at(new_values, lane, row), column, value)
        if head == 0:
            new_seen[lane] = earlier


@kernel(F3, BOOL2, F3, F3, INT1, F4, F3, F4, F3, F3, F3)
def _attend_backward(worker: int, first: int, last: int, args: Pointer) -> None:
    qkv, starts, keys, values, seen, runs, transposed, weights, out, d_out, d_qkv = args[0]
    steps, cached, width = qkv.shape[1], keys.shape[1], keys.shape[2]
    heads, stride = weights.shape[1], transposed.shape[2]
    d_scores = at(transposed, worker, HEAD_WIDTH)
    for task in range(first, last):
        lane, head = task // heads, task % heads
        column = head * HEAD_WIDTH
        _gather(keys, qkv, lane, column, 1, at(runs, worker, _KEYS))
        _gather(values, qkv, lane, column, 2, at(runs, worker, _VALUES))
        _transpose(at(runs, worker, _VALUES), cached + steps, at(transposed, worker), stride)
        for row in range(cached + steps):
            store(at(runs, worker, _D_KEYS, row), 0, full32(0))
            store(at(runs, worker, _D_VALUES, row), 0, full32(0))
        earlier = max(0, min(seen[lane], cached))
        for t in range(steps):
            visible = 1 if at(starts, lane)[t] else earlier + 1
            oldest, earlier = cached + t + 1 - visible, min(visible, cached)
            _fetch_head(at(qkv, lane, t + 4, column))
            _fetch_head(at(out, lane, t + 4, column))
            _fetch_head(at(d_out, lane, t + 4, column))
            for part in range(3):
                _fetch_head(at(d_qkv, lane, t, part * width + column))
            weight, grad_row = at(weights, lane, head, t), at(d_out, lane, t, column)
            query, grad = load32(at(qkv, lane, t), column), load32(grad_row, 0)
            mean = total(grad * load32(at(out, lane, t), column))
            for j in range(0, visible, 32):
                d_weights = _combine(grad_row, HEAD_WIDTH, at(transposed, worker, 0, oldest + j), stride)
                store(d_scores, j, keep_first(d_weights - mean, visible - j, 0) * load32(weight, j) * SCALE)
            store(at(d_qkv, lane, t), column, _combine(d_scores, visible, at(runs, worker, _KEYS, oldest), HEAD_WIDTH))
            d_keys, d_values = at(runs, worker, _D_KEYS, oldest), at(runs, worker, _D_VALUES, oldest)
            for j in range(visible):
                accumulate(d_keys, j * HEAD_WIDTH, d_scores[j] * query)
                accumulate(d_values, j * HEAD_WIDTH, weight[j] * grad)
        for t in range(steps):
            store(at(d_qkv, lane, t), width + column, load32(at(runs, worker, _D_KEYS, cached + t), 0))
            store(at(d_qkv, lane, t), 2 * width + column, load32(at(runs, worker, _D_VALUES, cached + t), 0))


def _scratch(rows: int) -> tuple[Tensor, Tensor]:
    """Four runs, and one transposed run with a spare row."""
    # A vector may overhang the last row. An odd number of cache lines per row spreads the rows over the cache's sets.
    stride = ((rows + 32) // 16 + 1 | 1) * 16
    return per_worker(4, rows, HEAD_WIDTH), per_worker(HEAD_WIDTH + 1, stride)


class _Attend(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, *inputs: Tensor) -> tuple[Tensor, ...]:
        qkv, _, keys, values, seen = inputs
        steps, (lanes, cached, width) = qkv.shape[1], keys.shape
        heads = width // HEAD_WIDTH
        out, weights = qkv.new_empty(lanes, steps, width), qkv.new_empty(lanes, heads, steps, (cached // 32 + 1) * 32)
        cache = torch.empty_like(keys), torch.empty_like(values), torch.empty_like(seen)
        _attend(lanes * heads, *inputs, *_scratch(cached + steps), weights, out, *cache)
        ctx.save_for_backward(*inputs, weights, out)
        ctx.mark_non_differentiable(*cache)
        ctx.set_materialize_grads(False)
        return out, *cache

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_out: Tensor, *_: None) -> tuple[Tensor | None, ...]:
        qkv, starts, keys, values, seen, weights, out = ctx.saved_tensors
        lanes, heads, steps = weights.shape[:3]
        d_qkv, scratch = torch.empty_like(qkv), _scratch(keys.shape[1] + steps)
        inputs = qkv, starts, keys, values, seen
        _attend_backward(lanes * heads, *inputs, *scratch, weights, out, d_out.contiguous(), d_qkv)
        return d_qkv, None, None, None, None


def attend(
    qkv: Tensor, starts: Tensor, keys: Tensor, values: Tensor, seen: Tensor
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The output (lanes, steps, width), then the next `keys`, `values` and `seen`. No gradient reaches the cache.

    qkv: (lanes, steps, 3 * width). starts: (lanes, steps). keys, values: (lanes, window - 1, width), oldest first.
    seen: (lanes,), how many of the last cached rows are the current patient's.
    """
    lanes, steps, columns = qkv.shape
    width = columns // (3 * HEAD_WIDTH) * HEAD_WIDTH
    check_shape("qkv", qkv, lanes, steps, 3 * width)
    check_shape("starts", starts, lanes, steps)
    check_shape("The key cache", keys, lanes, keys.shape[1], width)
    check_shape("The value cache", values, *keys.shape)
    check_shape("seen", seen, lanes)
    return _Attend.apply(*[x.contiguous() for x in (qkv, starts, keys, values, seen)])
