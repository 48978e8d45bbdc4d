"""A float32 matrix product for AVX-512, and the linear layer on it.

On AMD processors torch's BLAS reaches under half of what the cores can do.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable

from wardcast.model.kernels.launch import F1, F2, F4, INT, STRIDED2, check_shape, kernel, per_worker, subroutine
from wardcast.model.kernels.simd import Array, Pointer, Vector, at, full64, load16, load64, prefetch, store

# A tile of the result fills 24 of the 32 registers, and a packed block of the right factor stays in the L2 cache.
TILE_ROWS, TILE_COLUMNS = 6, 64
BLOCK_DEPTH, BLOCK_PANELS = 256, 4
# With fewer rows, packing the weights costs more than it saves.
MIN_ROWS = 96
_HAS_REGISTERS = torch.backends.cpu.get_cpu_capability() == "AVX512"


@subroutine
def _pack(right: Array, top: int, depth: int, column: int, panel: Pointer) -> None:
    """Copy `right[top : top + depth, column : column + 64]` to `panel`, padded with zeros."""
    columns = min(TILE_COLUMNS, right.shape[1] - column)
    step = right.strides[1] // 4
    for k in range(depth):
        source = at(right, top + k, column)
        if step == 1 and columns == TILE_COLUMNS:
            store(panel, k * TILE_COLUMNS, load64(source, 0))
        else:
            store(panel, k * TILE_COLUMNS, full64(0))
            for j in range(columns):
                panel[k * TILE_COLUMNS + j] = source[j * step]


@subroutine(forceinline=True)
def _emit(out: Pointer, sums: Vector, columns: int, base: Pointer, spare: Pointer) -> None:
    """Write the first `columns` elements of `base + sums`."""
    if columns == TILE_COLUMNS:
        store(out, 0, load64(base, 0) + sums)
        return
    store(spare, 0, sums)
    if columns < 16:
        for j in range(columns):
            out[j] = base[j] + spare[j]
        return
    # The last vector overlaps the one before, and `base` may be `out`: it is read before anything is written.
    end = load16(base, columns - 16) + load16(spare, columns - 16)
    for j in range(0, columns - 16, 16):
        store(out, j, load16(base, j) + load16(spare, j))
    store(out, columns - 16, end)


@kernel(STRIDED2, STRIDED2, F1, F2, F4, INT)
def _multiply(worker: int, first: int, last: int, args: Pointer) -> None:
    left, right, bias, out, packed, by_rows = args[0]
    row_from, row_to, column_from, column_to = 0, out.shape[0], 0, out.shape[1]
    if by_rows:
        row_from, row_to = first * TILE_ROWS, min(last * TILE_ROWS, row_to)
    else:
        column_from, column_to = first * TILE_COLUMNS, min(last * TILE_COLUMNS, column_to)
    step = left.strides[1] // 4
    ahead = 3 * TILE_ROWS * (left.strides[0] // 4)
    spare = at(packed, worker, BLOCK_PANELS)
    for top in range(0, left.shape[1], BLOCK_DEPTH):
        depth = min(BLOCK_DEPTH, left.shape[1] - top)
        for block in range(column_from, column_to, BLOCK_PANELS * TILE_COLUMNS):
            panels = min(BLOCK_PANELS, (column_to - block + TILE_COLUMNS - 1) // TILE_COLUMNS)
            for p in range(panels):
                _pack(right, top, depth, block + p * TILE_COLUMNS, at(packed, worker, p))
            for row in range(row_from, row_to, TILE_ROWS):
                # A tile that overhangs the last row repeats that row, and does not write the repeats.
                rows = min(TILE_ROWS, row_to - row)
                end = row + rows - 1
                a0, a1, a2 = at(left, row, top), at(left, min(row + 1, end), top), at(left, min(row + 2, end), top)
                a3, a4, a5 = at(left, min(row + 3, end), top), at(left, min(row + 4, end), top), at(left, end, top)
                for p in range(panels):
                    panel, column = at(packed, worker, p), block + p * TILE_COLUMNS
                    for r in range(TILE_ROWS):  # the result is seldom in the cache: fetch it during the sums
                        for c in range(0, TILE_COLUMNS, 16):
                            prefetch(at(out, row + r, column), c)
                    s0 = s1 = s2 = s3 = s4 = s5 = full64(0)
                    for k in range(depth):
                        b, i = load64(panel, k * TILE_COLUMNS), k * step
                        prefetch(a0, i + ahead)
                        s0 += a0[i] * b
                        s1 += a1[i] * b
                        s2 += a2[i] * b
                        s3 += a3[i] * b
                        s4 += a4[i] * b
                        s5 += a5[i] * b
                    columns = min(TILE_COLUMNS, column_to - column)
                    sums = (s0, s1, s2, s3, s4, s5)
                    for r in range(TILE_ROWS):
                        if r < rows:
                            target = at(out, row + r, column)
                            _emit(target, sums[r], columns, target if top else at(bias, column), spare)


def matmul(left: Tensor, right: Tensor, bias: Tensor | None = None) -> Tensor:
    """`left @ right + bias` for non-empty matrices with any strides. Not differentiable."""
    rows, columns = left.shape[0], right.shape[1]
    bias = left.new_zeros(columns) if bias is None else bias.contiguous()
    check_shape("The right factor", right, left.shape[1], columns)
    check_shape("The bias", bias, columns)
    out = left.new_empty(rows, columns)
    by_rows = rows >= columns
    tasks = -(-rows // TILE_ROWS) if by_rows else -(-columns // TILE_COLUMNS)
    _multiply(tasks, left, right, bias, out, per_worker(BLOCK_PANELS + 1, BLOCK_DEPTH, TILE_COLUMNS), by_rows)
    return out


class _Linear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.save_for_backward(x, weight)
        return matmul(x, weight.T, bias)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        x, weight = ctx.saved_tensors
        for_x, for_weight, for_bias = ctx.needs_input_grad
        return (
            matmul(grad, weight) if for_x else None,
            matmul(grad.T, x) if for_weight else None,
            grad.sum(0) if for_bias else None,
        )


def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`torch.nn.functional.linear`, which it calls wherever the kernel would not be faster."""
    suits = _HAS_REGISTERS and x.is_cpu and x.dtype is torch.float32 and min(weight.shape) >= 16
    if not suits or x.numel() < MIN_ROWS * weight.shape[1]:
        return nn.functional.linear(x, weight, bias)
    return _Linear.apply(x.flatten(0, -2), weight, bias).view(*x.shape[:-1], -1)


class Linear(nn.Linear):
    """`nn.Linear` on the faster product."""

    def forward(self, x: Tensor) -> Tensor:
        return linear(x, self.weight, self.bias)
