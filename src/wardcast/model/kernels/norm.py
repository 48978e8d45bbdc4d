"""RMS normalisation over the last axis."""

import math
from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable

from wardcast.model.kernels.launch import F1, F2, check_shape, kernel, per_worker
from wardcast.model.kernels.simd import Pointer, accumulate, at, full64, load64, store, total

EPSILON = 1e-5


@kernel(F2, F1, F2, F1)
def _normalise(worker: int, first: int, last: int, args: Pointer) -> None:
    x, weight, out, scales = args[0]
    width = x.shape[1]
    for row in range(first, last):
        source, squares = at(x, row), full64(0)
        for c in range(0, width, 64):
            squares += load64(source, c) * load64(source, c)
        scale = 1 / math.sqrt(total(squares) / width + EPSILON)
        scales[row] = scale
        for c in range(0, width, 64):
            store(at(out, row), c, load64(source, c) * scale * load64(at(weight, 0), c))


@kernel(F2, F1, F1, F2, F2, F2)
def _normalise_backward(worker: int, first: int, last: int, args: Pointer) -> None:
    x, weight, scales, d_out, d_x, d_weight = args[0]
    width, gain = x.shape[1], at(weight, 0)
    for row in range(first, last):
        source, grad, scale, products = at(x, row), at(d_out, row), scales[row], full64(0)
        for c in range(0, width, 64):
            product = load64(grad, c) * load64(source, c) * scale
            accumulate(at(d_weight, worker), c, product)
            products += product * load64(gain, c)
        radial = total(products) * scale / width
        for c in range(0, width, 64):
            store(at(d_x, row), c, (load64(grad, c) * load64(gain, c) - load64(source, c) * radial) * scale)


class _Normalise(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor) -> Tensor:
        out, scales = torch.empty_like(x), x.new_empty(len(x))
        _normalise(len(x), x, weight, out, scales)
        ctx.save_for_backward(x, weight, scales)
        return out

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_out: Tensor) -> tuple[Tensor, Tensor]:
        x, weight, scales = ctx.saved_tensors
        d_x, d_weight = torch.empty_like(x), per_worker(len(weight)).zero_()
        _normalise_backward(len(x), x, weight, scales, d_out.contiguous(), d_x, d_weight)
        return d_x, d_weight.sum(0)


class RMSNorm(nn.Module):
    """`nn.RMSNorm` with eps 1e-5. The kernel takes widths that are multiples of 64."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.ones(width))

    def forward(self, x: Tensor) -> Tensor:
        check_shape("The input", x, *x.shape[:-1], len(self.weight))
        if len(self.weight) % 64:
            return nn.functional.rms_norm(x, self.weight.shape, self.weight, 1e-5)
        return _Normalise.apply(x.reshape(-1, x.shape[-1]).contiguous(), self.weight).view(x.shape)
