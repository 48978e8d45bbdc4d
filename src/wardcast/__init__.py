"""Train a streaming model on a hospital's own records, forecast each patient's course, and test the forecasts."""

from wardcast.api.cohorts import cohort
from wardcast.api.data import check, embed_notes, label, prepare, propose_mapping
from wardcast.api.forecasts import load, predict, train
from wardcast.api.reports import export, report, tables
from wardcast.api.results import compare, evaluate
from wardcast.api.simulation import synth
from wardcast.api.sources import download, draft, extract, preview
from wardcast.api.study import run_study
from wardcast.api.tasks import finetune
from wardcast.errors import WardcastError
from wardcast.threads import set_wait_policy

__all__ = [
    "WardcastError", "check", "cohort", "compare", "download", "draft", "embed_notes", "evaluate", "export",
    "extract", "finetune", "label", "load", "predict", "prepare", "preview", "propose_mapping", "report", "run_study",
    "synth", "tables", "train",
]  # fmt: skip

set_wait_policy()
