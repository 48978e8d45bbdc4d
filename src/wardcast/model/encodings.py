"""The ways in which a value joins its code's embedding, and time joins a step's."""

import torch
from torch import Tensor, nn

from wardcast.model.kernels.linear import Linear

CLIP = 5
OCTAVES = 8


class ContinuousValues(nn.Module):
    """`combined`: the value alone, at a position of its own. `concat` and `film`: with its code."""

    def __init__(self, kind: str, width: int) -> None:
        super().__init__()
        self.kind = kind
        self.mlp = nn.Sequential(nn.Linear(1, width), nn.ReLU(), Linear(width, width))
        self.join = (
            None if kind == "combined" else Linear(*((2 * width, width) if kind == "concat" else (width, 2 * width)))
        )

    def forward(self, codes: Tensor, value: Tensor) -> Tensor:
        """codes: (events, width). An event whose value is NaN keeps its code's embedding."""
        rows = (~value.isnan()).nonzero()[:, 0]
        encoded = self.mlp(value[rows, None])
        if self.join is not None and self.kind == "concat":
            encoded = self.join(torch.cat([codes[rows], encoded], 1))
        elif self.join is not None:
            gain, shift = self.join(codes[rows]).chunk(2, dim=1)
            encoded = gain * encoded + shift
        return codes.index_copy(0, rows, encoded)


class ValueChannel(nn.Module):
    """Features of the standardised value, under one map for all codes."""

    def __init__(self, kind: str, width: int) -> None:
        super().__init__()
        self.kind = kind
        self.project = nn.Linear(2 * OCTAVES + 1 if kind == "fourier" else 3, width, bias=False)
        nn.init.normal_(self.project.weight, std=0.05)

    def features(self, z: Tensor, has_value: Tensor) -> Tensor:
        clipped = z.clamp(-CLIP, CLIP)
        if self.kind == "fourier":
            angle = clipped[:, None] * 2 ** torch.arange(OCTAVES)
            return torch.cat([angle.sin(), angle.cos(), torch.ones_like(z[:, None])], 1) * has_value[:, None]
        z = clipped + z.sign() * (z - clipped).abs().log1p() if self.kind == "symlog" else clipped
        return torch.stack([z, z * z, has_value.float()], 1)

    def forward(self, z: Tensor, has_value: Tensor) -> Tensor:
        return self.project(self.features(z, has_value))


class Time2Vec(nn.Module):
    """One linear component, and cosines of learned frequency and phase (Kazemi et al., 2019)."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.frequency, self.phase = nn.Parameter(torch.randn(width)), nn.Parameter(torch.randn(width))
        self.gain = nn.Parameter(torch.full((width,), 0.1))  # so that time does not drown the codes at first

    def forward(self, time: Tensor) -> Tensor:
        angle = torch.addcmul(self.phase, time[:, None], self.frequency)
        return torch.cat([angle[:, :1].clamp(-100, 100), angle[:, 1:].cos()], 1) * self.gain
