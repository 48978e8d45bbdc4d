"""The Mamba-2 mixer, with resets at any step and a decay that sees elapsed time."""

import math

import torch
from torch import Tensor, nn

from wardcast.model.kernels.convolution import TAPS
from wardcast.model.kernels.linear import Linear, linear
from wardcast.model.kernels.mixer import HEAD_WIDTH, mix
from wardcast.model.kernels.norm import RMSNorm


class Mamba2(nn.Module):
    """One group, heads of 64, and an inner width of twice `width`."""

    def __init__(self, width: int, state_size: int) -> None:
        super().__init__()
        inner = 2 * width
        self.heads, self.state_size = inner // HEAD_WIDTH, state_size
        channels = inner + 2 * state_size
        self.project_in = Linear(width, inner + channels + self.heads, bias=False)  # z, x, B, C, step sizes
        self.taps = nn.Parameter(torch.empty(TAPS, channels).uniform_(-1, 1) / math.sqrt(TAPS))
        self.tap_bias = nn.Parameter(torch.zeros(channels))
        # Step sizes start log-uniform in [0.001, 0.1]: the bias is their inverse softplus.
        step = torch.empty(self.heads).uniform_(math.log(0.001), math.log(0.1)).exp()
        self.step_bias = nn.Parameter(step.expm1().log())
        self.gap_weight = nn.Parameter(torch.zeros(self.heads))
        self.log_rate = nn.Parameter(torch.arange(1.0, self.heads + 1).log())
        self.skip = nn.Parameter(torch.ones(self.heads))
        self.norm = RMSNorm(inner)
        self.project_out = Linear(inner, width, bias=False)

    def initial_state(self, lanes: int) -> tuple[Tensor, Tensor]:
        """The SSM state (lanes, heads, state size, 64) and the convolution's context (lanes, 3, channels)."""
        zeros = self.taps.new_zeros
        return zeros(lanes, self.heads, self.state_size, HEAD_WIDTH), zeros(lanes, TAPS - 1, self.taps.shape[1])

    def forward(
        self, x: Tensor, starts: Tensor, log_gap: Tensor, ssm: Tensor, context: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """x: (lanes, steps, width). Returns the output, of the same shape, and the next `ssm` and `context`."""
        # The padding starts every row of the projection on a cache line.
        projected = linear(x, nn.functional.pad(self.project_in.weight, (0, 0, 0, -self.heads % 16)))
        dynamics = torch.stack([self.step_bias, self.gap_weight, self.log_rate, self.skip])
        gated, ssm, context = mix(projected, self.taps, self.tap_bias, dynamics, log_gap, starts, ssm, context)
        return self.project_out(self.norm(gated)), ssm, context
