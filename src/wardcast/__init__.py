"""Train a streaming model on a hospital's own records, forecast each patient's course, and test the forecasts."""

from wardcast.api import draft, evaluate, extract, load, predict, prepare, preview, report, synth, train
from wardcast.errors import WardcastError
from wardcast.threads import set_wait_policy

__all__ = [
    "WardcastError",
    "draft",
    "evaluate",
    "extract",
    "load",
    "predict",
    "prepare",
    "preview",
    "report",
    "synth",
    "train",
]

set_wait_policy()
