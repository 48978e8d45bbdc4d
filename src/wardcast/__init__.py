"""Train a streaming model on a hospital's own records, forecast each patient's course, and test the forecasts."""

from wardcast.api import (
    check,
    download,
    draft,
    embed_notes,
    evaluate,
    extract,
    label,
    load,
    predict,
    prepare,
    preview,
    propose_mapping,
    report,
    synth,
    train,
)
from wardcast.errors import WardcastError
from wardcast.threads import set_wait_policy

__all__ = [
    "WardcastError", "check", "download", "draft", "embed_notes", "evaluate", "extract", "label", "load", "predict",
    "prepare", "preview", "propose_mapping", "report", "synth", "train",
]  # fmt: skip

set_wait_policy()
