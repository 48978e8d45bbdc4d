"""The size and form of a network."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ModelSettings:
    """A size left at None is the preset's."""

    width: int | None = None
    layers: int | None = None
    state_size: int | None = None
    window: int = 32
    dropout: float = 0.1
    residual_dropout: float = 0.1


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
