"""The size and form of a network."""

from dataclasses import dataclass, field
from typing import Any


def bounded(default: Any, **bounds: float) -> Any:
    """A setting with limits (`ge`, `gt`, `le`, `lt`, `multiple_of`), checked when the user's settings are read."""
    return field(default=default, metadata=bounds | ({"allow_inf_nan": False} if isinstance(default, float) else {}))


@dataclass(frozen=True)
class ModelSettings:
    """A size left at None is the preset's."""

    width: int | None = bounded(None, ge=64, le=4096, multiple_of=64)
    layers: int | None = bounded(None, ge=1, le=64)
    state_size: int | None = bounded(None, ge=16, le=512, multiple_of=16)
    window: int = bounded(32, ge=1, le=4096)
    dropout: float = bounded(0.0, ge=0, lt=1)
    residual_dropout: float = bounded(0.1, ge=0, lt=1)


PRESETS = {
    "tiny": {"width": 64, "layers": 2, "state_size": 16},
    "small": {"width": 128, "layers": 2, "state_size": 32},
    "base": {"width": 256, "layers": 8, "state_size": 64},
    "large": {"width": 512, "layers": 12, "state_size": 128},
}


@dataclass(frozen=True)
class Names:
    """What the rows of a network's weights stand for."""

    tokens: list[str]
    kinds: list[str]  # signals, then families
    channels: list[str]
    history: list[str]  # empty if the network reads none
    concepts: list[str]  # empty if it has no concept module
    alerts: list[str]
    auxiliary: list[str]  # onsets that are forecast in training only
