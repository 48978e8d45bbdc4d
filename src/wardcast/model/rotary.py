"""Rotary positions."""

from functools import lru_cache

import torch
from torch import Tensor


def rotate(x: Tensor, positions: Tensor, base: float) -> Tensor:
    """x: (..., steps, heads, head width). Component i is paired with the one half a head further."""
    size = 1 << int(positions.max()).bit_length()
    cos, sin = (table[positions, None] for table in _turns(size, x.shape[-1], base))
    return torch.addcmul(x * cos, x.roll(x.shape[-1] // 2, -1), sin)


def angles(positions: int, width: int, base: float) -> Tensor:
    """(positions, width / 2), in double precision, so that a score depends on the distance alone however far out."""
    return torch.arange(positions).double()[:, None] * base ** -(torch.arange(0, width, 2).double() / width)


@lru_cache(maxsize=16)
def _turns(positions: int, width: int, base: float) -> tuple[Tensor, Tensor]:
    angle = angles(positions, width, base)
    return angle.cos().repeat(1, 2).float(), torch.cat([-angle.sin(), angle.sin()], 1).float()
