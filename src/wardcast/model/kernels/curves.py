"""A piecewise-linear curve for each column of a table."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from wardcast.model.kernels.launch import F2, F3, check_shape, kernel, per_worker
from wardcast.model.kernels.simd import Pointer

SEGMENTS = 8
START, MISSING = SEGMENTS, SEGMENTS + 1  # the rows of `shape` after each segment's rise
ZERO, ONE = np.float32(0), np.float32(1)


@kernel(F2, F2, F2, F2, F2)
def _apply(worker: int, first: int, last: int, args: Pointer) -> None:
    x, knots, slopes, shape, out = args[0]
    for row in range(first, last):
        for c in range(x.shape[1]):
            out[row, c] = shape[START, c]
        for k in range(SEGMENTS):
            for c in range(x.shape[1]):
                out[row, c] += shape[k, c] * min(ONE, max(ZERO, (x[row, c] - knots[k, c]) * slopes[k, c]))
        for c in range(x.shape[1]):
            value, missing = out[row, c], shape[MISSING, c]
            out[row, c] = value if x[row, c] == x[row, c] else missing


@kernel(F2, F2, F2, F2, F3)
def _apply_backward(worker: int, first: int, last: int, args: Pointer) -> None:
    x, knots, slopes, d_out, d_shape = args[0]
    for row in range(first, last):
        for k in range(SEGMENTS):
            for c in range(x.shape[1]):
                along = (x[row, c] - knots[k, c]) * slopes[k, c]
                d_shape[worker, k, c] += d_out[row, c] * (min(ONE, along) if along > ZERO else ZERO)
        for c in range(x.shape[1]):
            grad = d_out[row, c]
            present = grad if x[row, c] == x[row, c] else ZERO
            d_shape[worker, START, c] += present
            d_shape[worker, MISSING, c] += grad - present


class _Curves(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, knots: Tensor, slopes: Tensor, shape: Tensor) -> Tensor:
        out = torch.empty_like(x)
        _apply(len(x), x, knots, slopes, shape, out)
        ctx.save_for_backward(x, knots, slopes)
        return out

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_out: Tensor) -> tuple[Tensor | None, ...]:
        x, knots, slopes = ctx.saved_tensors
        d_shape = per_worker(SEGMENTS + 2, x.shape[1]).zero_()
        _apply_backward(len(x), x, knots, slopes, d_out.contiguous(), d_shape)
        return None, None, None, d_shape.sum(0)


def curves(x: Tensor, knots: Tensor, shape: Tensor) -> Tensor:
    """x: (rows, columns), NaN where missing. knots: (SEGMENTS + 1, columns), in order; beyond them a curve is flat.

    shape: (SEGMENTS + 2, columns): the rise over each segment, the value at the first knot, and the value for NaN.
    """
    check_shape("The knots", knots, SEGMENTS + 1, x.shape[1])
    check_shape("The curves", shape, SEGMENTS + 2, x.shape[1])
    lengths = knots.diff(dim=0)
    return _Curves.apply(x, knots, torch.where(lengths > 1e-12, 1 / lengths, 0), shape)
