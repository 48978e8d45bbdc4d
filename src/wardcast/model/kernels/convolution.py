"""Mamba-2's depthwise causal convolution and SiLU, with a context that is carried and reset.

It reads columns `offset` to `offset + channels - 1` of a wider input. `context` is (lanes, 3, channels), oldest
step first, and is advanced in place. `taps` is (4, channels), in the same order. One task is one lane.
"""

from wardcast.model.kernels.launch import BOOL2, F1, F2, F3, INT, kernel, subroutine
from wardcast.model.kernels.simd import Array, Pointer, Vector, accumulate, at, full32, load32, sigmoid, store

TAPS = 4


@subroutine(forceinline=True)
def _slide(context: Pointer, channels: int, c: int, newest: Vector, start: bool) -> tuple[Vector, Vector, Vector]:
    """The three inputs before `newest`, which then joins the context."""
    x0 = x1 = x2 = full32(0)
    if not start:
        x0, x1, x2 = load32(context, c), load32(context, channels + c), load32(context, 2 * channels + c)
    store(context, c, x1)
    store(context, channels + c, x2)
    store(context, 2 * channels + c, newest)
    return x0, x1, x2


@subroutine(forceinline=True)
def _filter(taps: Array, bias: Pointer, c: int, x0: Vector, x1: Vector, x2: Vector, x3: Vector) -> Vector:
    older = load32(bias, c) + load32(at(taps, 0), c) * x0 + load32(at(taps, 1), c) * x1
    return older + load32(at(taps, 2), c) * x2 + load32(at(taps, 3), c) * x3


@kernel(F3, INT, BOOL2, F2, F1, F3, F3)
def convolve(worker: int, first: int, last: int, args: Pointer) -> None:
    x, offset, starts, taps, bias, context, out = args[0]
    channels = taps.shape[1]
    for lane in range(first, last):
        for t in range(x.shape[1]):
            start = at(starts, lane)[t]
            for c in range(0, channels, 32):
                x3 = load32(at(x, lane, t, offset), c)
                x0, x1, x2 = _slide(at(context, lane), channels, c, x3, start)
                filtered = _filter(taps, at(bias, 0), c, x0, x1, x2, x3)
                store(at(out, lane, t), c, filtered * sigmoid(filtered))


@kernel(F3, INT, BOOL2, F2, F1, F3, F3, F3, F3)
def convolve_backward(worker: int, first: int, last: int, args: Pointer) -> None:
    """`d_filter` is (workers, 5, channels): the four taps, then the bias."""
    x, offset, starts, taps, bias, context, d_out, d_x, d_filter = args[0]
    channels = taps.shape[1]
    for lane in range(first, last):
        reach = 0  # earlier steps of this patient, in this chunk, that the filter covers
        for t in range(x.shape[1]):
            start = at(starts, lane)[t]
            reach = 0 if start or t == 0 else min(reach + 1, TAPS - 1)
            for c in range(0, channels, 32):
                x3 = load32(at(x, lane, t, offset), c)
                x0, x1, x2 = _slide(at(context, lane), channels, c, x3, start)
                filtered = _filter(taps, at(bias, 0), c, x0, x1, x2, x3)
                gate = sigmoid(filtered)
                grad = load32(at(d_out, lane, t), c) * gate * (1 + filtered * (1 - gate))
                accumulate(at(d_filter, worker, 0), c, grad * x0)
                accumulate(at(d_filter, worker, 1), c, grad * x1)
                accumulate(at(d_filter, worker, 2), c, grad * x2)
                accumulate(at(d_filter, worker, 3), c, grad * x3)
                accumulate(at(d_filter, worker, TAPS), c, grad)
                store(at(d_x, lane, t, offset), c, grad * load32(at(taps, 3), c))
                for back in range(1, TAPS):
                    if back <= reach:
                        accumulate(at(d_x, lane, t - back, offset), c, grad * load32(at(taps, 3 - back), c))
