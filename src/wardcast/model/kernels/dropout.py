"""Dropout whose mask is a hash of each element's place, so that it is neither drawn serially nor stored."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable

from wardcast.model.kernels.launch import F2, INT, kernel
from wardcast.model.kernels.simd import Pointer

LEVELS = 2**24


@kernel(F2, INT, INT, F2)
def _drop(worker: int, first: int, last: int, args: Pointer) -> None:
    x, seed, threshold, out = args[0]
    scale = np.float32(LEVELS / (LEVELS - threshold))
    for row in range(first, last):
        for c in range(x.shape[1]):
            # MurmurHash3's finaliser.
            key = np.uint32(seed + row * x.shape[1] + c)
            key = np.uint32((key ^ key >> 16) * 0x85EBCA6B)
            key = np.uint32((key ^ key >> 13) * 0xC2B2AE35)
            out[row, c] = x[row, c] * (scale if np.uint32(key >> 8) >= np.uint32(threshold) else np.float32(0))


class _Drop(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, seed: int, threshold: int) -> Tensor:
        ctx.mask, out = (seed, threshold), x.new_empty(x.shape)
        _drop(len(x), x.contiguous(), *ctx.mask, out)
        return out

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_out: Tensor) -> tuple[Tensor | None, ...]:
        return _Drop.forward(ctx, d_out, *ctx.mask), None, None


class Dropout(nn.Dropout):
    """`nn.Dropout` on the kernel. It takes one seed from torch's generator."""

    def forward(self, x: Tensor) -> Tensor:
        if not (self.training and self.p):
            return x
        return _Drop.apply(x.flatten(0, -2), int(torch.randint(2**32, ())), int(self.p * LEVELS)).view(x.shape)
