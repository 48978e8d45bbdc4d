"""The defaults that follow from a preset and from the choice of arm. Keys are dotted."""

from collections.abc import Mapping
from typing import Any

from wardcast.model.settings import TWO_POSITIONS

_ODYSSEY = {
    "step": "event", "history": False, "task_set": "v3", "encoding.channel": "polynomial", "inputs.time2vec": True,
    "inputs.visits": "order", "model.width": 256, "model.layers": 8, "model.state_size": 128, "model.window": 256,
    "model.dropout": 0.1, "model.hazards": "censored", "train.epochs": 2, "train.lanes": 64, "train.chunk_steps": 512,
    "train.learning_rate": 3e-4, "train.schedule": "constant", "train.warmup_share": 0, "train.weight_decay": 0.01,
    "train.hide_signals": 0, "train.concepts.supervision": "visit_end", "train.loss.next_event": 1,
    "train.loss.next_time": 1, "train.loss.next_size": 0, "train.loss.concept": 1,
}  # fmt: skip
PUBLISHED: dict[str, dict[str, Any]] = {
    "odyssey-mixture": _ODYSSEY | {"bottleneck": "mixture", "train.concepts.randint": 0},
    "odyssey-decomposed": _ODYSSEY | {
        "model.residual_dropout": 0.3, "train.concepts.forcing_start": 1, "train.concepts.forcing_end": 0.5,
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


def with_defaults(given: Mapping[str, Any]) -> dict[str, Any]:
    """What the user set, over the preset's settings, over those that the arm implies."""
    preset = dict(PUBLISHED.get(str(given.get("preset")), {}))
    if given.get("values") in ("none", "token"):
        preset.pop("encoding.binned", None)
    if given.get("values") in ("none", *TWO_POSITIONS):
        preset.pop("encoding.channel", None)
    chosen, implied = preset | dict(given), dict[str, Any]()
    values, is_masked = chosen.get("values", "token"), chosen.get("objective") == "masked"
    if is_masked or chosen.get("backbone") == "modernbert" or values in TWO_POSITIONS:
        implied |= {"step": "event", "history": False, "bottleneck": "none"}
    if is_masked or chosen.get("backbone") == "modernbert":
        implied |= {"train.learning_rate": 1e-3}
    if values != "token":
        implied |= {"encoding.channel": "none"} | ({"history": False} if values == "none" else {})
    return implied | chosen
