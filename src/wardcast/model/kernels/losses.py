"""The two large losses. Each computes its gradient in the same pass as its value."""

import math
from typing import Any

import torch
from numba import types
from torch import Tensor
from torch.autograd.function import once_differentiable

from wardcast.model.kernels.launch import F1, F2, F3, INT1, check_shape, kernel, per_worker, subroutine
from wardcast.model.kernels.simd import (
    Pointer,
    Vector,
    accumulate,
    at,
    exp,
    full16,
    keep_first,
    larger,
    largest,
    load16,
    sigmoid,
    store,
    total,
)

INT2 = types.Array(types.int64, 2, "C")
HAZARD_BINS = 16  # one vector; the time bins come first, and the rest are never read


@kernel(F3, INT2, INT2, F3, F3)
def _hazard(worker: int, first: int, last: int, args: Pointer) -> None:
    logits, survived, hit, grad, losses = args[0]
    for row in range(first, last):
        for curve in range(logits.shape[1]):
            bins, x = survived[row, curve], load16(at(logits, row, curve), 0)
            faced = bins + hit[row, curve]
            store(at(grad, row, curve), 0, keep_first(sigmoid(x), faced, 0))
            accumulate(at(losses, worker, curve), 0, keep_first(_softplus(x), faced, 0))
            if hit[row, curve]:
                grad[row, curve, bins] -= 1
                losses[worker, curve, bins] -= logits[row, curve, bins]


@subroutine(forceinline=True)
def _softplus(x: Vector) -> Vector:
    """max(x, 0) + log(1 + e), with e = exp(-|x|). The logarithm is 2 atanh(s), a quick series as s is at most 1/3."""
    positive = larger(x, full16(0))
    e = exp(x - 2 * positive)
    s = e / (e + 2)
    q = s * s
    return positive + s * (2 + q * (2 / 3 + q * (2 / 5 + q * (2 / 7 + q * (2 / 9 + q * (2 / 11 + q * (2 / 13)))))))


class _Hazard(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, logits: Tensor, survived: Tensor, hit: Tensor) -> Tensor:
        grad, losses = torch.empty_like(logits), per_worker(*logits.shape[1:]).zero_()
        _hazard(len(logits), logits, survived, hit, grad, losses)
        ctx.save_for_backward(grad)
        return losses.sum((0, 2))

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_losses: Tensor) -> tuple[Tensor | None, ...]:
        (grad,) = ctx.saved_tensors
        return grad.flatten(1).mul_(d_losses.repeat_interleave(HAZARD_BINS)).view_as(grad), None, None


def hazard_loss(logits: Tensor, bins_survived: Tensor, hit: Tensor) -> Tensor:
    """(curves,): the negative log-likelihood of each discrete hazard curve, summed over rows.

    logits: (rows, curves, HAZARD_BINS). A row survives `bins_survived` bins; `hit` is 1 if it fails in the next one.
    """
    check_shape("The hazards", logits, *bins_survived.shape, HAZARD_BINS)
    check_shape("The hits", hit, *bins_survived.shape)
    return _Hazard.apply(logits.contiguous(), bins_survived, hit)


@kernel(F2, F2, INT1, INT1, INT1, F2, F3, F1)
def _next_event(worker: int, first: int, last: int, args: Pointer) -> None:
    logits, bias, gap_bin, offsets, members, grad, d_bias, losses = args[0]
    tokens = logits.shape[1]
    whole = tokens - tokens % 16
    for row in range(first, last):
        gap, size = gap_bin[row], offsets[row + 1] - offsets[row]
        source, shift, out = at(logits, row), at(bias, gap), at(grad, row)
        if size == 0:
            losses[row] = 0
            for c in range(tokens):
                out[c] = 0
            continue
        peak = source[0] + shift[0]
        for c in range(0, whole, 16):
            peak = max(peak, largest(load16(source, c) + load16(shift, c)))
        for c in range(whole, tokens):
            peak = max(peak, source[c] + shift[c])
        sums = full16(0)
        for c in range(0, whole, 16):
            weights = exp(load16(source, c) + load16(shift, c) - peak)
            store(out, c, weights)
            sums += weights
        norm = total(sums)
        for c in range(whole, tokens):
            out[c] = math.exp(source[c] + shift[c] - peak)
            norm += out[c]
        for c in range(tokens):
            out[c] /= norm
        loss = peak + math.log(norm)
        for member in range(offsets[row], offsets[row + 1]):
            loss -= (source[members[member]] + shift[members[member]]) / size
            out[members[member]] -= 1 / size
        losses[row] = loss
        for c in range(0, whole, 16):
            accumulate(at(d_bias, worker, gap), c, load16(out, c))
        for c in range(whole, tokens):
            d_bias[worker, gap, c] += out[c]


class _NextEvent(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, logits: Tensor, bias: Tensor, *targets: Tensor) -> Tensor:
        grad, d_bias, losses = torch.empty_like(logits), per_worker(*bias.shape).zero_(), logits.new_empty(len(logits))
        _next_event(len(logits), logits, bias, *targets, grad, d_bias, losses)
        ctx.save_for_backward(grad, d_bias)
        return losses.sum()

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_loss: Tensor) -> tuple[Tensor | None, ...]:
        grad, d_bias = ctx.saved_tensors
        return grad.mul_(d_loss), d_bias.sum(0) * d_loss, None, None, None


def next_event_loss(logits: Tensor, bias: Tensor, gap_bin: Tensor, offsets: Tensor, members: Tensor) -> Tensor:
    """The cross-entropy of a random member of each row's next step under softmax(logits + bias[gap_bin]), summed.

    Row i's members are members[offsets[i] : offsets[i + 1]]; a row that has none adds nothing.
    """
    check_shape("The bias", bias, len(bias), logits.shape[1])
    check_shape("The offsets", offsets, len(logits) + 1)
    return _NextEvent.apply(logits, bias, gap_bin, offsets, members)
