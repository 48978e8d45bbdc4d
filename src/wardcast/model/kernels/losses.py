"""The two large losses. Each computes its gradient in the same pass as its value."""

import math
from typing import Any

import torch
from numba import types
from torch import Tensor
from torch.autograd.function import once_differentiable

from wardcast.model.kernels.launch import F1, F2, F3, F4, INT1, check_shape, kernel, per_worker
from wardcast.model.kernels.simd import (
    Pointer,
    accumulate,
    at,
    exp,
    full16,
    keep_first,
    largest,
    load16,
    store,
    total,
)

INT2 = types.Array(types.int64, 2, "C")
HAZARD_BINS = 16  # one vector; the time bins come first, and the rest are never read


@kernel(F4, INT2, INT2, F4, F3, F2)
def _competing(worker: int, first: int, last: int, args: Pointer) -> None:
    logits, survived, ending, grad, losses, scratch = args[0]
    for row in range(first, last):
        for event in range(logits.shape[1]):
            for cause in range(2):
                # In the bin where it ends, a row has faced every cause up to the one that it met.
                bins, met = survived[row, event], ending[row, event] == cause + 1
                faced = bins + (ending[row, event] > cause)
                odds = exp(load16(at(logits, row, event, cause), 0))
                store(at(grad, row, event, cause), 0, keep_first(odds / (odds + 1), faced, 0))
                if faced:
                    store(at(scratch, worker), 0, odds)
                    product = 1.0  # in float64, so that one logarithm serves all bins
                    for place in range(faced):
                        product *= 1.0 + scratch[worker, place]
                    losses[worker, event, cause] += math.log(product) - (logits[row, event, cause, bins] if met else 0)
                if met:
                    grad[row, event, cause, bins] -= 1


class _Competing(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, logits: Tensor, survived: Tensor, ending: Tensor) -> Tensor:
        events = logits.shape[1]
        grad, losses = torch.empty_like(logits), per_worker(events + 8, 2).zero_()  # spare rows part the workers' sums
        _competing(len(logits), logits, survived, ending, grad, losses, per_worker(HAZARD_BINS))
        ctx.save_for_backward(grad)
        return losses[:, :events].sum(0)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_losses: Tensor) -> tuple[Tensor | None, ...]:
        (grad,) = ctx.saved_tensors
        return grad.flatten(1).mul_(d_losses.repeat_interleave(HAZARD_BINS)).view_as(grad), None, None


def competing_hazards_loss(logits: Tensor, bins_survived: Tensor, ending: Tensor) -> Tensor:
    """(events, 2): the negative log-likelihood of each cause, summed over rows.

    logits: (rows, events, 2, HAZARD_BINS): in each bin, of the first cause, and of the second given not the first.
    A row survives `bins_survived` bins and then meets its `ending`: 1 or 2 for that cause, 0 if no more is known.
    """
    check_shape("The hazards", logits, *bins_survived.shape, 2, HAZARD_BINS)
    check_shape("The endings", ending, *bins_survived.shape)
    return _Competing.apply(logits.contiguous(), bins_survived, ending)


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
