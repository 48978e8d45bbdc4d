"""Mamba-2 between its input projection and its output norm: convolution, step size, scan and gate.

Per head, with u = step * x:   S <- decay * S + B u^T,   y = C^T S,   out = (y + skip * x) * SiLU(z).

The backward pass stores no states. With G, the gradient of S, running backwards as G <- decay * G + C dy^T,
du = B^T G, dB = G u and dC = S dy are three more scans of the same form. The gradient of log(decay) at a step is
the sum of dy.y - du.u from that step to the patient's last.
"""

import math
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from wardcast.model.kernels.convolution import TAPS, convolve, convolve_backward
from wardcast.model.kernels.launch import BOOL2, F2, F3, F4, check_shape, kernel, per_worker, subroutine
from wardcast.model.kernels.simd import (
    Pointer,
    Vector,
    accumulate,
    at,
    full16,
    full64,
    load16,
    load64,
    prefetch,
    sigmoid,
    store,
    total,
)

HEAD_WIDTH = 64
# The rows of `dynamics`, which has one column per head.
STEP_BIAS, GAP_WEIGHT, LOG_RATE, SKIP = range(4)


@subroutine(forceinline=True)
def _clear(state: Pointer, size: int) -> None:
    # A decay of 0 would not do: one patient's overflow would reach the next as 0 * inf.
    for n in range(size):
        store(state, n * HEAD_WIDTH, full64(0))


@subroutine(forceinline=True)
def _advance(state: Pointer, size: int, decay: float, key: Pointer, value: Vector, query: Pointer) -> Vector:
    """Decay `state` (size, 64), add key value^T, and return query^T state."""
    even = odd = full64(0)
    for n in range(0, size, 2):
        upper = decay * load64(state, n * HEAD_WIDTH) + key[n] * value
        lower = decay * load64(state, (n + 1) * HEAD_WIDTH) + key[n + 1] * value
        store(state, n * HEAD_WIDTH, upper)
        store(state, (n + 1) * HEAD_WIDTH, lower)
        even += query[n] * upper
        odd += query[n + 1] * lower
    return even + odd


@subroutine(forceinline=True)
def _advance_row(state: Pointer, offset: int, decay: float, key: float, value: Vector) -> Vector:
    row = decay * load16(state, offset) + key * value
    store(state, offset, row)
    return row


@subroutine
def _advance_transposed(
    state: Pointer, size: int, decay: float, key: Pointer, values: Pointer, query: Pointer, out: Pointer
) -> None:
    """`_advance` for a state laid out as (size / 16, 64, 16), so that no sum runs across a vector. Adds to `out`."""
    for n in range(0, size, 16):
        value = load16(values, n)
        s0 = s1 = s2 = s3 = full16(0)
        for p in range(0, HEAD_WIDTH, 4):
            offset = n * HEAD_WIDTH + p * 16
            s0 += query[p] * _advance_row(state, offset, decay, key[p], value)
            s1 += query[p + 1] * _advance_row(state, offset + 16, decay, key[p + 1], value)
            s2 += query[p + 2] * _advance_row(state, offset + 32, decay, key[p + 2], value)
            s3 += query[p + 3] * _advance_row(state, offset + 48, decay, key[p + 3], value)
        accumulate(out, n, (s0 + s1) + (s2 + s3))


@subroutine(forceinline=True)
def _fetch_head(row: Pointer) -> None:
    """A head's columns in successive rows lie too far apart for the hardware to foresee."""
    for c in range(0, HEAD_WIDTH, 16):
        prefetch(row, c)


@kernel(F3, F3, BOOL2, F2, F2, F4, F4, F3, F3)
def _scan(worker: int, first: int, last: int, args: Pointer) -> None:
    """One task is one head of one lane. `ssm` is advanced in place, and `readout` may be `out`."""
    projected, convolved, starts, log_gap, dynamics, ssm, timing, readout, out = args[0]
    heads, size, inner = ssm.shape[1], ssm.shape[2], out.shape[2]
    for task in range(first, last):
        lane, head = task // heads, task % heads
        column, state = head * HEAD_WIDTH, at(ssm, lane, head)
        steps, decays = at(timing, lane, head, 0), at(timing, lane, head, 1)
        bias, gap_weight = at(dynamics, STEP_BIAS)[head], at(dynamics, GAP_WEIGHT)[head]
        rate, skip = math.exp(at(dynamics, LOG_RATE)[head]), at(dynamics, SKIP)[head]
        for t in range(out.shape[1]):
            raw = at(projected, lane, t, 2 * (inner + size))[head] + bias + gap_weight * at(log_gap, lane)[t]
            steps[t] = raw if raw > 20 else math.log1p(math.exp(raw))
            decays[t] = math.exp(-steps[t] * rate)
        for t in range(out.shape[1]):
            _fetch_head(at(projected, lane, t + 4, column))
            _fetch_head(at(convolved, lane, t + 4, column))
            if at(starts, lane)[t]:
                _clear(state, size)
            x, z = load64(at(convolved, lane, t), column), load64(at(projected, lane, t), column)
            b, c = at(convolved, lane, t, inner), at(convolved, lane, t, inner + size)
            y = _advance(state, size, decays[t], b, steps[t] * x, c)
            store(at(readout, lane, t), column, y)
            store(at(out, lane, t), column, (y + skip * x) * z * sigmoid(z))


@kernel(F3, F3, BOOL2, F2, F2, F4, F4, F3, F3, F3, F3, F3, F3, F4)
def _scan_backward(worker: int, first: int, last: int, args: Pointer) -> None:
    """One task is one lane, because its heads add to the same dB and dC."""
    projected, convolved, starts, log_gap, dynamics, ssm, timing, readout = args[0][:8]
    d_out, d_projected, d_convolved, d_dynamics, states, rows = args[0][8:]
    heads, size, length, inner = ssm.shape[1], ssm.shape[2], d_out.shape[1], d_out.shape[2]
    state, transposed, step_column = at(states, worker, 0), at(states, worker, 1), 2 * (inner + size)
    for lane in range(first, last):
        for t in range(length):
            for n in range(inner, inner + 2 * size, 16):
                store(at(d_convolved, lane, t), n, full16(0))
            for n in range(step_column, projected.shape[2], 16):
                store(at(d_projected, lane, t), n, full16(0))
        for head in range(heads):
            column, steps, decays = head * HEAD_WIDTH, at(timing, lane, head, 0), at(timing, lane, head, 1)
            rate, skip = math.exp(at(dynamics, LOG_RATE)[head]), at(dynamics, SKIP)[head]

            # Forwards: the gate, and dC from the states computed again.
            for n in range(size):
                for p in range(HEAD_WIDTH):
                    transposed[(n // 16 * HEAD_WIDTH + p) * 16 + n % 16] = at(ssm, lane, head, n)[p]
            for t in range(length):
                _fetch_head(at(projected, lane, t + 4, column))
                _fetch_head(at(convolved, lane, t + 4, column))
                _fetch_head(at(readout, lane, t + 4, column))
                _fetch_head(at(d_out, lane, t + 4, column))
                x, z = load64(at(convolved, lane, t), column), load64(at(projected, lane, t), column)
                gate = sigmoid(z)
                grad = load64(at(d_out, lane, t), column) * gate
                y = load64(at(readout, lane, t), column)
                store(at(d_projected, lane, t), column, grad * (y + skip * x) * (1 + z * (1 - gate)))
                store(at(rows, worker, t, 0), 0, steps[t] * x)
                store(at(rows, worker, t, 1), 0, grad * z)
            for t in range(length):
                if at(starts, lane)[t]:
                    _clear(transposed, size)
                b, d_c = at(convolved, lane, t, inner), at(d_convolved, lane, t, inner + size)
                _advance_transposed(transposed, size, decays[t], at(rows, worker, t, 0), b, at(rows, worker, t, 1), d_c)

            # Backwards: dB, then dx and the step size.
            for t in range(length - 1, -1, -1):
                if t == length - 1 or at(starts, lane)[t + 1]:
                    _clear(transposed, size)
                decay = decays[min(t + 1, length - 1)]
                c, d_b = at(convolved, lane, t, inner + size), at(d_convolved, lane, t, inner)
                _advance_transposed(transposed, size, decay, at(rows, worker, t, 1), c, at(rows, worker, t, 0), d_b)
            d_log_decay = d_bias = d_gap_weight = d_log_rate = 0.0
            d_skip = full64(0)
            for t in range(length - 1, -1, -1):
                if t == length - 1 or at(starts, lane)[t + 1]:
                    _clear(state, size)
                    d_log_decay = 0.0
                x, d_y = load64(at(convolved, lane, t), column), load64(at(rows, worker, t, 1), 0)
                b, c = at(convolved, lane, t, inner), at(convolved, lane, t, inner + size)
                d_u = _advance(state, size, decays[min(t + 1, length - 1)], c, d_y, b)
                store(at(d_convolved, lane, t), column, steps[t] * d_u + skip * d_y)
                d_skip += d_y * x
                d_step = total(d_u * x)
                d_log_decay += total(d_y * load64(at(readout, lane, t), column)) - steps[t] * d_step
                d_raw = (d_step - rate * d_log_decay) * -math.expm1(-steps[t])  # softplus' = 1 - exp(-softplus)
                at(d_projected, lane, t, step_column)[head] = d_raw
                d_bias += d_raw
                d_gap_weight += d_raw * at(log_gap, lane)[t]
                d_log_rate -= d_log_decay * rate * steps[t]
            at(d_dynamics, lane, STEP_BIAS)[head] = d_bias
            at(d_dynamics, lane, GAP_WEIGHT)[head] = d_gap_weight
            at(d_dynamics, lane, LOG_RATE)[head] = d_log_rate
            at(d_dynamics, lane, SKIP)[head] = total(d_skip)


class _Mix(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, *inputs: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        projected, taps, bias, dynamics, log_gap, starts, ssm, context = inputs
        (lanes, steps), heads = starts.shape, ssm.shape[1]
        inner = heads * HEAD_WIDTH
        convolved, out = projected.new_empty(lanes, steps, len(bias)), projected.new_empty(lanes, steps, inner)
        timing = projected.new_empty(lanes, heads, 2, steps)  # step sizes, then decays
        readout = torch.empty_like(out) if any(ctx.needs_input_grad) else out
        new_ssm, new_context = ssm.clone(), context.clone()
        convolve(lanes, projected, inner, starts, taps, bias, new_context, convolved)
        _scan(lanes * heads, projected, convolved, starts, log_gap, dynamics, new_ssm, timing, readout, out)
        ctx.save_for_backward(*inputs, convolved, timing, readout)
        ctx.mark_non_differentiable(new_ssm, new_context)
        ctx.set_materialize_grads(False)
        return out, new_ssm, new_context

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_out: Tensor, *_: None) -> tuple[Tensor | None, ...]:
        projected, taps, bias, dynamics, log_gap, starts, ssm, context, convolved, timing, readout = ctx.saved_tensors
        lanes, steps, inner = d_out.shape
        heads, size = ssm.shape[1:3]
        d_projected, d_convolved = torch.empty_like(projected), torch.empty_like(convolved)
        d_dynamics, d_filter = dynamics.new_empty(lanes, *dynamics.shape), per_worker(TAPS + 1, len(bias)).zero_()
        saved = projected, convolved, starts, log_gap, dynamics, ssm, timing, readout
        scratch = per_worker(2, size * HEAD_WIDTH), per_worker(steps, 2, HEAD_WIDTH)
        _scan_backward(lanes, *saved, d_out.contiguous(), d_projected, d_convolved, d_dynamics, *scratch)
        filtering = projected, inner, starts, taps, bias, context.clone()
        convolve_backward(lanes, *filtering, d_convolved, d_projected, d_filter)
        d_filter, d_log_gap = d_filter.sum(0), None
        if ctx.needs_input_grad[4]:
            d_log_gap = d_projected.narrow(2, inner + len(bias), heads) @ dynamics[GAP_WEIGHT]
        return d_projected, d_filter[:TAPS], d_filter[TAPS], d_dynamics.sum(0), d_log_gap, None, None, None


def mix(
    projected: Tensor,
    taps: Tensor,
    bias: Tensor,
    dynamics: Tensor,
    log_gap: Tensor,
    starts: Tensor,
    ssm: Tensor,
    context: Tensor,
) -> tuple[Tensor, Tensor, Tensor]:
    """The gated output (lanes, steps, inner), the next `ssm` and the next `context`. No gradient reaches a state.

    projected: (lanes, steps, columns) holds z, x, B, C and the raw step sizes, padded to a multiple of 16.
    taps: (4, channels) and bias: (channels,) filter x, B and C. dynamics: (4, heads).
    log_gap, starts: (lanes, steps). ssm: (lanes, heads, state size, 64). context: (lanes, 3, channels).
    """
    (lanes, steps, _), heads = projected.shape, dynamics.shape[1]
    inner = heads * HEAD_WIDTH
    size = (len(bias) - inner) // 32 * 16
    channels = inner + 2 * size
    check_shape("The projection", projected, lanes, steps, inner + channels + -(-heads // 16) * 16)
    check_shape("taps", taps, TAPS, channels)
    check_shape("dynamics", dynamics, 4, heads)
    check_shape("log_gap", log_gap, lanes, steps)
    check_shape("starts", starts, lanes, steps)
    check_shape("The SSM state", ssm, lanes, heads, size, HEAD_WIDTH)
    check_shape("The convolution's context", context, lanes, TAPS - 1, channels)
    inputs = projected, taps, bias, dynamics, log_gap, starts, ssm, context
    # `needs_input_grad` ignores no_grad, so it is told by detaching.
    return _Mix.apply(*[(x if torch.is_grad_enabled() else x.detach()).contiguous() for x in inputs])
