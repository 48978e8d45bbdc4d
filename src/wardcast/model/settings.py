"""The size and form of a network."""

from dataclasses import dataclass, field, fields, is_dataclass
from typing import Any, Literal, TypeVar

Group = TypeVar("Group")
Values = Literal["none", "token", "discrete", "combined", "concat", "film"]
TWO_POSITIONS, CONTINUOUS = ("discrete", "combined"), ("combined", "concat", "film")


def bounded(default: Any, **bounds: float) -> Any:
    """A setting with limits (`ge`, `gt`, `le`, `lt`, `multiple_of`), checked when the user's settings are read."""
    return field(default=default, metadata=bounds | ({"allow_inf_nan": False} if isinstance(default, float) else {}))


def restored(kind: type[Group], saved: dict[str, Any]) -> Group:
    """Settings from what `asdict` made of them, or of settings that extend them."""
    types: dict[str, Any] = {each.name: each.type for each in fields(kind)}  # type: ignore[arg-type]
    return kind(**{key: restored(of, saved[key]) if is_dataclass(of) else saved[key] for key, of in types.items()})  # type: ignore[arg-type]


@dataclass(frozen=True)
class ModelSettings:
    """A size left at None is the preset's, or follows from the width."""

    width: int | None = bounded(None, ge=32, le=4096, multiple_of=32)
    layers: int | None = bounded(None, ge=1, le=64)
    state_size: int | None = bounded(None, ge=16, le=512, multiple_of=16)
    window: int = bounded(32, ge=1, le=4096)
    heads: int | None = bounded(None, ge=1, le=128)
    feed_forward: int | None = bounded(None, ge=8, le=32_768)
    max_context: int = bounded(512, ge=8, le=65_536)
    dropout: float = bounded(0.0, ge=0, lt=1)
    residual_dropout: float = bounded(0.1, ge=0, lt=1)
    unnamed_rank: int | None = bounded(None, ge=1, le=4096)
    slot_width: int = bounded(32, ge=2, le=256)
    global_pairs: bool = False
    value_head: bool = False
    hazards: Literal["competing", "censored"] = "competing"


@dataclass(frozen=True)
class EncodingSettings:
    binned: bool = False  # a continuous encoding reads the value's bin
    bins: int | Literal["power_law"] = "power_law"
    channel: Literal["none", "direction", "polynomial", "symlog", "fourier"] = "direction"  # of the standardised value


@dataclass(frozen=True)
class InputSettings:
    gaps: bool = True
    age: bool = True
    time2vec: bool = False  # of the gaps and the age, beside their plain values
    calendar: bool = False
    visits: Literal["none", "hours", "order"] = "hours"  # `order` adds the visit's number to the hours into it
    segments: bool = False  # the timestamp's number in the sequence
    static: bool = True


@dataclass(frozen=True)
class Arm:
    """The choices that decide which parts a network has."""

    backbone: Literal["hybrid", "transformer", "modernbert"] = "hybrid"
    values: Values = "token"
    bottleneck: Literal["decomposed", "mixture", "none"] = "decomposed"
    objective: Literal["forecast", "masked"] = "forecast"
    step: Literal["bundle", "event"] = "bundle"
    time_bins_hours: list[float] | None = None  # their right edges; None: those of the data's timescale
    encoding: EncodingSettings = field(default_factory=EncodingSettings)
    inputs: InputSettings = field(default_factory=InputSettings)
    model: ModelSettings = field(default_factory=ModelSettings)

    @property
    def reads_whole_records(self) -> bool:
        """Each pass is one record, cut and truncated, and nothing is carried from it."""
        return self.backbone == "modernbert" or self.objective == "masked"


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
