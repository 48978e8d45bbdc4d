"""The defaults that follow from a preset, from the run that gives the first weights, and from the choice of arm."""

from collections.abc import Mapping
from typing import Any

from wardcast.model.settings import TWO_POSITIONS
from wardcast.training.settings import SIZES

_ODYSSEY = {
    "step": "event", "history": False, "task_set": "v3", "encoding.channel": "polynomial", "inputs.time2vec": True,
    "inputs.visits": "order", "model.width": 256, "model.layers": 8, "model.state_size": 128, "model.window": 256,
    "model.dropout": 0.1, "model.hazards": "censored", "train.epochs": 2, "train.lanes": 64, "train.chunk_steps": 512,
    "train.learning_rate": 3e-4, "train.schedule": "constant", "train.warmup_share": 0, "train.weight_decay": 0.01,
    "train.hide_signals": 0, "train.concepts.supervision": "visit_end", "train.loss.next_event": 1,
    "train.loss.next_time": 1, "train.loss.concept": 1,
}  # fmt: skip
PUBLISHED: dict[str, dict[str, Any]] = {
    "odyssey-mixture": _ODYSSEY | {"bottleneck": "mixture", "train.concepts.randint": 0},
    "odyssey-decomposed": _ODYSSEY | {
        "bottleneck": "decomposed", "model.residual_dropout": 0.3, "train.concepts.forcing_start": 1,
        "train.concepts.forcing_end": 0.5,
    },
    "bonsai": {
        "backbone": "modernbert", "objective": "masked", "values": "combined", "encoding.binned": True,
        "inputs.gaps": False, "inputs.time2vec": True, "inputs.calendar": True, "inputs.visits": "none",
        "inputs.segments": True, "sequence.separators": True, "sequence.min_length": 3, "model.width": 96,
        "model.layers": 6, "model.heads": 6, "model.feed_forward": 192, "model.max_context": 1024, "model.dropout": 0.1,
        "train.epochs": 10, "train.lanes": 16, "train.accumulate": 32, "train.learning_rate": 5e-4,
        "train.warmup_share": 0.1, "train.weight_decay": 0.01, "train.hide_signals": 0,
    },
}  # fmt: skip


# What a run takes from the one that gives its first weights: its form, and how it reads a record.
INHERITED = (
    "preset", "backbone", "values", "bottleneck", "objective", "step", "history", "encoding.", "inputs.", "model.",
    "sequence.exclude", "sequence.aggregate", "sequence.code_map", "sequence.cut_offs", "sequence.separators",
    "icd_letters", "atc_letters",
)  # fmt: skip


def with_defaults(given: Mapping[str, Any], source: Mapping[str, Any] | None = None) -> dict[str, Any]:
    """What the user set, over the preset's settings, over the `source` run's, over those that the arm implies.

    Keys are dotted.
    """
    name = str(given.get("preset"))
    asked = _compatible(PUBLISHED.get(name, {}), given) | dict(given)
    theirs = {key: value for key, value in (source or {}).items() if key.startswith(INHERITED)}
    if theirs.get("preset") in PUBLISHED:  # its name stands for a way of training too, which is not inherited
        del theirs["preset"]
    inherited = _compatible(theirs, asked)
    implied = _implied(inherited | asked)
    overruled = (implied.keys() - _implied(theirs).keys()) | {f"model.{size}" for size in SIZES.get(name, {})}
    if name == theirs.get("preset"):
        overruled &= implied.keys()
    return implied | {key: value for key, value in inherited.items() if key not in overruled} | asked


def _compatible(defaults: Mapping[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
    """Without those that belong to a choice which the user has changed."""
    chosen = {**defaults, **given}
    values, bottleneck = chosen.get("values", "token"), chosen.get("bottleneck", "decomposed")
    is_binned = values not in ("none", "token") and chosen.get("encoding.binned")
    fits = {
        "encoding.binned": values not in ("none", "token"),
        "encoding.bins": is_binned or values == "discrete",
        "encoding.channel": values not in ("none", *TWO_POSITIONS),
        "train.concepts.supervision": chosen.get("backbone") != "modernbert" and chosen.get("objective") != "masked",
        "model.global_pairs": bottleneck == "mixture",
        "model.value_head": chosen.get("objective") != "masked",
        "sequence.aggregate_hours": chosen.get("sequence.aggregate"),
    }
    of_decomposed = ("model.unnamed_rank", "train.concepts.forcing_start", "train.concepts.forcing_end")
    fits |= dict.fromkeys(of_decomposed, bottleneck == "decomposed")
    return {key: value for key, value in defaults.items() if fits.get(key, True)}


def _implied(chosen: Mapping[str, Any]) -> dict[str, Any]:
    values, implied = chosen.get("values", "token"), dict[str, Any]()
    is_whole = chosen.get("objective") == "masked" or chosen.get("backbone") == "modernbert"
    if is_whole or values in TWO_POSITIONS:
        implied |= {"step": "event", "history": False, "bottleneck": "none"}
    if is_whole:
        implied |= {"train.learning_rate": 1e-3}
    if values != "token":
        implied |= {"encoding.channel": "none"} | ({"history": False} if values == "none" else {})
    return implied
