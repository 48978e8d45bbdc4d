"""Attention in both directions within records that are packed end to end, with rotary positions.

One task is one head of one record. A vector holds one number for each of 64 queries, so a softmax needs no sum
across a vector. The weights are not kept: the backward pass works them out again, 64 keys at a time.
"""

import math
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from wardcast.model.kernels.launch import F1, F2, F3, F4, INT, INT1, check_shape, kernel, per_worker, subroutine
from wardcast.model.kernels.simd import (
    Array,
    Pointer,
    accumulate,
    at,
    exp,
    full16,
    full64,
    larger,
    load16,
    load64,
    store,
)
from wardcast.model.rotary import angles

BLOCK = 64
_QUERIES, _KEYS, _VALUES, _D_OUT, _D_QUERIES, _D_KEYS, _D_VALUES = range(7)


@subroutine
def _gather(qkv: Array, turns: Array, begin: int, length: int, head: int, runs: Array, worker: int) -> None:
    """Copy one head of one record to runs of its own, with the keys rotated and the queries scaled as well."""
    width = qkv.shape[3]
    half, scale = width // 2, 1 / math.sqrt(width)
    for t in range(length):
        cos, sin = at(turns, 0, t), at(turns, 1, t)
        for part in range(2):
            source, target, gain = at(qkv, begin + t, part, head), at(runs, worker, part, t), 1.0 if part else scale
            for i in range(half):
                target[i] = (source[i] * cos[i] - source[i + half] * sin[i]) * gain
                target[i + half] = (source[i + half] * cos[i] + source[i] * sin[i]) * gain
        _copy(at(qkv, begin + t, _VALUES, head), at(runs, worker, _VALUES, t), width)


@subroutine
def _scatter(d_qkv: Array, turns: Array, begin: int, length: int, head: int, runs: Array, worker: int) -> None:
    """The transpose of `_gather`."""
    width = d_qkv.shape[3]
    half, scale = width // 2, 1 / math.sqrt(width)
    for t in range(length):
        cos, sin = at(turns, 0, t), at(turns, 1, t)
        for part in range(2):
            source, target = at(runs, worker, _D_QUERIES + part, t), at(d_qkv, begin + t, part, head)
            gain = 1.0 if part else scale
            for i in range(half):
                target[i] = (source[i] * cos[i] + source[i + half] * sin[i]) * gain
                target[i + half] = (source[i + half] * cos[i] - source[i] * sin[i]) * gain
        _copy(at(runs, worker, _D_VALUES, t), at(d_qkv, begin + t, _VALUES, head), width)


@subroutine(forceinline=True)
def _copy(source: Pointer, target: Pointer, width: int) -> None:
    for i in range(0, width & -16, 16):
        store(target, i, load16(source, i))
    for i in range(width & -16, width):
        target[i] = source[i]


@subroutine
def _transpose(rows: Pointer, count: int, width: int, stride: int, out: Pointer) -> None:
    """To (width, BLOCK), with zeros after the first `count` columns."""
    for i in range(width):
        store(out, i * BLOCK, full64(0))
        for t in range(count):
            out[i * BLOCK + t] = rows[t * stride + i]


@subroutine
def _product(
    left: Pointer, rows: int, down: int, depth: int, along: int, right: Pointer, out: Pointer, add: bool
) -> None:
    """(rows, depth) with strides `down` and `along`, by (depth, BLOCK). Up to 3 spare rows are written."""
    for row in range(0, rows, 4):
        place = row * BLOCK
        s0 = s1 = s2 = s3 = full64(0)
        if add:
            s0, s1 = load64(out, place), load64(out, place + BLOCK)
            s2, s3 = load64(out, place + 2 * BLOCK), load64(out, place + 3 * BLOCK)
        for k in range(depth):
            vector, i = load64(right, k * BLOCK), row * down + k * along
            s0 += left[i] * vector
            s1 += left[i + down] * vector
            s2 += left[i + 2 * down] * vector
            s3 += left[i + 3 * down] * vector
        store(out, place, s0)
        store(out, place + BLOCK, s1)
        store(out, place + 2 * BLOCK, s2)
        store(out, place + 3 * BLOCK, s3)


@subroutine
def _add_by_key(weights: Pointer, keys: int, queries: int, rows: Pointer, stride: int, out: Pointer) -> None:
    """Add to each key's row of `out` its weighted sum of the queries' `rows`. Up to 7 spare rows are written."""
    for key in range(0, keys, 8):
        for column in range(0, stride, 16):
            s0 = s1 = s2 = s3 = s4 = s5 = s6 = s7 = full16(0)
            for t in range(queries):
                vector, i = load16(rows, t * stride + column), key * BLOCK + t
                s0 += weights[i] * vector
                s1 += weights[i + BLOCK] * vector
                s2 += weights[i + 2 * BLOCK] * vector
                s3 += weights[i + 3 * BLOCK] * vector
                s4 += weights[i + 4 * BLOCK] * vector
                s5 += weights[i + 5 * BLOCK] * vector
                s6 += weights[i + 6 * BLOCK] * vector
                s7 += weights[i + 7 * BLOCK] * vector
            sums = (s0, s1, s2, s3, s4, s5, s6, s7)
            for row in range(8):
                accumulate(out, (key + row) * stride + column, sums[row])


@kernel(F4, INT1, F3, F1, INT, F4, F4, F3, F2)
def _attend(worker: int, first: int, last: int, args: Pointer) -> None:
    qkv, bounds, turns, band, reach, runs, tiles, out, log_sums = args[0]
    records, width, stride = bounds.shape[0] - 1, qkv.shape[3], runs.shape[3]
    queries, scores = at(tiles, worker, 0), at(tiles, worker, 1)
    mixed, noted = at(tiles, worker, 2), at(tiles, worker, 3)
    for task in range(first, last):
        head, begin = task // records, bounds[task % records]
        length = bounds[task % records + 1] - begin
        _gather(qkv, turns, begin, length, head, runs, worker)
        for top in range(0, length, BLOCK):
            count, peak, sums = min(BLOCK, length - top), full64(-1e20), full64(0)
            _transpose(at(runs, worker, _QUERIES, top), count, width, stride, queries)
            for i in range(width):
                store(mixed, i * BLOCK, full64(0))
            for key in range(max(0, top - reach), min(length, top + BLOCK + reach), BLOCK):
                keys, before, centre = min(BLOCK, length - key), peak, band.shape[0] // 2 + top - key
                _product(at(runs, worker, _KEYS, key), keys, stride, width, 1, queries, scores, False)
                for j in range(keys):
                    score = load64(scores, j * BLOCK) + load64(at(band, centre - j), 0)
                    store(scores, j * BLOCK, score)
                    peak = larger(peak, score)
                shrink = exp(before - peak)
                sums *= shrink
                for j in range(keys):
                    raised = exp(load64(scores, j * BLOCK) - peak)
                    store(scores, j * BLOCK, raised)
                    sums += raised
                for i in range(width):
                    store(mixed, i * BLOCK, load64(mixed, i * BLOCK) * shrink)
                _product(at(runs, worker, _VALUES, key), width, 1, keys, stride, scores, mixed, True)
            store(noted, 0, peak)
            store(noted, BLOCK, sums)
            for t in range(count):
                target, share = at(out, begin + top + t, head), 1 / noted[BLOCK + t]
                at(log_sums, head, begin + top)[t] = noted[t] + math.log(noted[BLOCK + t])
                for i in range(width):
                    target[i] = mixed[i * BLOCK + t] * share


@kernel(F4, INT1, F3, F1, INT, F4, F4, F3, F2, F3, F4)
def _attend_backward(worker: int, first: int, last: int, args: Pointer) -> None:
    qkv, bounds, turns, band, reach, runs, tiles, out, log_sums, d_out, d_qkv = args[0]
    records, width, stride = bounds.shape[0] - 1, qkv.shape[3], runs.shape[3]
    queries, weights, d_queries = at(tiles, worker, 0), at(tiles, worker, 1), at(tiles, worker, 2)
    noted, grads, d_scores = at(tiles, worker, 3), at(tiles, worker, 4), at(tiles, worker, 5)
    for task in range(first, last):
        head, begin = task // records, bounds[task % records]
        length = bounds[task % records + 1] - begin
        _gather(qkv, turns, begin, length, head, runs, worker)
        for i in range(0, length * stride, 16):
            store(at(runs, worker, _D_KEYS), i, full16(0))
            store(at(runs, worker, _D_VALUES), i, full16(0))
        for top in range(0, length, BLOCK):
            count = min(BLOCK, length - top)
            query_rows, grad_rows = at(runs, worker, _QUERIES, top), at(runs, worker, _D_OUT)
            _transpose(query_rows, count, width, stride, queries)
            _transpose(at(out, begin + top, head), count, width, out.shape[1] * width, weights)
            for t in range(count):
                _copy(at(d_out, begin + top + t, head), at(runs, worker, _D_OUT, t), width)
            _transpose(grad_rows, count, width, stride, grads)
            _transpose(at(log_sums, head, begin + top), count, 1, 1, noted)
            log_sum, mean = load64(noted, 0), full64(0)
            for i in range(width):
                mean += load64(weights, i * BLOCK) * load64(grads, i * BLOCK)
                store(d_queries, i * BLOCK, full64(0))
            for key in range(max(0, top - reach), min(length, top + BLOCK + reach), BLOCK):
                keys, centre = min(BLOCK, length - key), band.shape[0] // 2 + top - key
                _product(at(runs, worker, _KEYS, key), keys, stride, width, 1, queries, weights, False)
                _product(at(runs, worker, _VALUES, key), keys, stride, width, 1, grads, d_scores, False)
                for j in range(keys):
                    weight = exp(load64(weights, j * BLOCK) + load64(at(band, centre - j), 0) - log_sum)
                    store(weights, j * BLOCK, weight)
                    store(d_scores, j * BLOCK, weight * (load64(d_scores, j * BLOCK) - mean))
                _product(at(runs, worker, _KEYS, key), width, 1, keys, stride, d_scores, d_queries, True)
                _add_by_key(d_scores, keys, count, query_rows, stride, at(runs, worker, _D_KEYS, key))
                _add_by_key(weights, keys, count, grad_rows, stride, at(runs, worker, _D_VALUES, key))
            for t in range(count):
                target = at(runs, worker, _D_QUERIES, top + t)
                for i in range(width):
                    target[i] = d_queries[i * BLOCK + t]
        _scatter(d_qkv, turns, begin, length, head, runs, worker)


def _setting(qkv: Tensor, bounds: Tensor, turns: Tensor, reach: int) -> tuple[Any, ...]:
    """What both kernels begin with. `band` is added to a score by its distance, and shuts out those beyond reach."""
    longest, stride = int(bounds.diff().max()), -(-qkv.shape[3] // 16) * 16
    distance = torch.arange(-longest - 2 * BLOCK, longest + 2 * BLOCK).abs()
    band, whole_blocks = torch.where(distance > reach, -1e30, 0.0), -(-reach // BLOCK) * BLOCK
    scratch = per_worker(7, longest + 8, stride), per_worker(6, max(BLOCK, stride), BLOCK)
    return qkv, bounds, turns, band, whole_blocks, *scratch


class _Attend(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, qkv: Tensor, bounds: Tensor, turns: Tensor, reach: int) -> Tensor:
        positions, _, heads, width = qkv.shape
        out, log_sums = qkv.new_empty(positions, heads, width), qkv.new_empty(heads, positions)
        _attend(heads * (len(bounds) - 1), *_setting(qkv, bounds, turns, reach), out, log_sums)
        ctx.save_for_backward(qkv, bounds, turns, out, log_sums)
        ctx.reach = reach
        return out

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_out: Tensor) -> tuple[Tensor | None, ...]:
        qkv, bounds, turns, out, log_sums = ctx.saved_tensors
        d_qkv, setting = torch.empty_like(qkv), _setting(qkv, bounds, turns, ctx.reach)
        _attend_backward(qkv.shape[2] * (len(bounds) - 1), *setting, out, log_sums, d_out.contiguous(), d_qkv)
        return d_qkv, None, None, None


def attend_both_ways(qkv: Tensor, starts: Tensor, base: float, reach: int | None = None) -> Tensor:
    """(positions, heads, head width). Each position sees its record's, or those of them within `reach` of it.

    qkv: (positions, 3, heads, head width). starts: (positions,), true where a record begins, as the first one does.
    `base` is that of the rotary positions.
    """
    positions, _, heads, width = qkv.shape
    check_shape("qkv", qkv, positions, 3, heads, width // 2 * 2)
    check_shape("starts", starts, positions)
    bounds = torch.cat([torch.tensor([0]), starts[1:].nonzero()[:, 0] + 1, torch.tensor([positions])])
    longest = int(bounds.diff().max())
    angle = angles(longest, width, base)
    turns = torch.stack([angle.cos(), angle.sin()]).float()
    return _Attend.apply(qkv.contiguous(), bounds, turns, longest if reach is None else reach)
