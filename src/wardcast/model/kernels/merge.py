"""A softmax over two branches, which is a sigmoid of their difference."""

import math
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from wardcast.model.kernels.launch import F1, F2, check_shape, kernel, per_worker
from wardcast.model.kernels.simd import Pointer, accumulate, at, full64, load64, store, total


@kernel(F2, F2, F1, F2, F1)
def _blend(worker: int, first: int, last: int, args: Pointer) -> None:
    left, right, query, out, shares = args[0]
    width = left.shape[1]
    for row in range(first, last):
        a, b, products = at(left, row), at(right, row), full64(0)
        for c in range(0, width, 64):
            products += (load64(a, c) - load64(b, c)) * load64(at(query, 0), c)
        share = 1 / (1 + math.exp(-total(products)))
        shares[row] = share
        for c in range(0, width, 64):
            store(at(out, row), c, load64(b, c) + share * (load64(a, c) - load64(b, c)))


@kernel(F2, F2, F1, F1, F2, F2, F2, F2)
def _blend_backward(worker: int, first: int, last: int, args: Pointer) -> None:
    left, right, query, shares, d_out, d_left, d_right, d_query = args[0]
    width = left.shape[1]
    for row in range(first, last):
        a, b, grad, share, products = at(left, row), at(right, row), at(d_out, row), shares[row], full64(0)
        for c in range(0, width, 64):
            products += (load64(a, c) - load64(b, c)) * load64(grad, c)
        d_score = total(products) * share * (1 - share)
        for c in range(0, width, 64):
            d_difference = share * load64(grad, c) + d_score * load64(at(query, 0), c)
            store(at(d_left, row), c, d_difference)
            store(at(d_right, row), c, load64(grad, c) - d_difference)
            accumulate(at(d_query, worker), c, d_score * (load64(a, c) - load64(b, c)))


class _Blend(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, left: Tensor, right: Tensor, query: Tensor) -> Tensor:
        out, shares = torch.empty_like(left), left.new_empty(len(left))
        _blend(len(left), left, right, query, out, shares)
        ctx.save_for_backward(left, right, query, shares)
        return out

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_out: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        left, right, query, shares = ctx.saved_tensors
        d_left, d_right, d_query = torch.empty_like(left), torch.empty_like(right), per_worker(len(query)).zero_()
        _blend_backward(len(left), left, right, query, shares, d_out.contiguous(), d_left, d_right, d_query)
        return d_left, d_right, d_query.sum(0)


def blend(left: Tensor, right: Tensor, query: Tensor) -> Tensor:
    """Mix `left` and `right`, both (..., width), by the softmax of their dot products with `query`."""
    check_shape("The right branch", right, *left.shape)
    check_shape("The query", query, left.shape[-1] // 64 * 64)
    check_shape("The left branch", left, *left.shape[:-1], len(query))
    return _Blend.apply(left.flatten(0, -2).contiguous(), right.flatten(0, -2).contiguous(), query).view(left.shape)
