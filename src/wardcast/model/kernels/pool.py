"""Weighted sums of embedding rows, one sum per step."""

from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from wardcast.model.kernels.launch import F1, F2, INT1, check_shape, kernel
from wardcast.model.kernels.simd import Pointer, accumulate, at, full64, load64, store


@kernel(F2, INT1, F1, INT1, F2)
def _pool(worker: int, first: int, last: int, args: Pointer) -> None:
    table, rows, weights, offsets, out = args[0]
    for step in range(first, last):
        for c in range(0, table.shape[1], 64):
            pooled = full64(0)
            for member in range(offsets[step], offsets[step + 1]):
                pooled += load64(at(table, rows[member]), c) * weights[member]
            store(at(out, step), c, pooled)


@kernel(F2, INT1, F1, INT1, F2)
def _pool_backward(worker: int, first: int, last: int, args: Pointer) -> None:
    """A task is a band of 64 columns, so no two workers add to one place."""
    d_out, rows, weights, offsets, d_table = args[0]
    for c in range(64 * first, 64 * last, 64):
        for step in range(len(d_out)):
            grad = load64(at(d_out, step), c)
            for member in range(offsets[step], offsets[step + 1]):
                accumulate(at(d_table, rows[member]), c, grad * weights[member])


class _Pool(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, table: Tensor, rows: Tensor, weights: Tensor, offsets: Tensor) -> Tensor:
        out = table.new_empty(len(offsets) - 1, table.shape[1])
        _pool(len(out), table, rows, weights, offsets, out)
        ctx.save_for_backward(table, rows, weights, offsets)
        return out

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_out: Tensor) -> tuple[Tensor | None, ...]:
        table, *members = ctx.saved_tensors
        d_table = torch.zeros_like(table)
        _pool_backward(table.shape[1] // 64, d_out.contiguous(), *members, d_table)
        return d_table, None, None, None


def pool(table: Tensor, rows: Tensor, weights: Tensor, offsets: Tensor) -> Tensor:
    """Step i is the sum of weights[m] * table[rows[m]] over m from offsets[i] to offsets[i + 1] - 1."""
    check_shape("The weights", weights, int(offsets[-1]))
    check_shape("The rows", rows, len(weights))
    if len(rows) and not 0 <= rows.numpy().min() <= rows.numpy().max() < len(table):
        raise ValueError(f"The rows to pool must lie in the table's {len(table)}.")
    return _Pool.apply(table, rows, weights, offsets)
