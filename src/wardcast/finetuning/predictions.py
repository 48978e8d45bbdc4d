"""What `predict` gives for a fine-tuned run."""

import logging

import numpy as np
import polars as pl

from wardcast import lineage, metrics
from wardcast.errors import WardcastError
from wardcast.finetuning.examples import Examples
from wardcast.finetuning.questions import KEYS
from wardcast.finetuning.run import TaskRun
from wardcast.finetuning.scoring import ensemble
from wardcast.store import Store

log = logging.getLogger(__name__)
KINDS = ("risks", "embeddings")


def require_kind(run: TaskRun, what: str) -> None:
    if what not in KINDS:
        raise WardcastError(f"{run.folder} is fine-tuned for one task, and gives only {' and '.join(KINDS)}.")


def task_predictions(run: TaskRun, store: Store, examples: Examples, what: str) -> pl.DataFrame:
    """Risks have the schema of meds-evaluation. Each fold's embeddings lie in a space of their own."""
    rows = examples.questions.rows
    if what == "embeddings":
        embeddings = run.embeddings(examples)
        row, fold = np.indices(embeddings.shape[:2]).reshape(2, -1)
        return rows.select(KEYS)[row].with_columns(fold=fold, embedding=embeddings[row, fold])
    subjects, of_row = np.unique(examples.subject, return_inverse=True)
    logits, fold = run.logits(examples)["model"], run.validating_folds(store.subject_digests(subjects))[of_row]
    logit = np.where(fold >= 0, logits[fold, np.arange(len(fold))], ensemble(logits))
    if fitted := lineage.overlap(run, store, subjects).fitted.sum():
        log.warning(
            "%d of these %d subjects trained or tuned the run. Each gets the fold that did not train on them, if one "
            "did not. For a test result, keep to the test set with --split.",
            fitted,
            len(subjects),
        )
    return rows.select(*KEYS, "^boolean_value$").with_columns(
        predicted_boolean_value=logit >= 0, predicted_boolean_probability=metrics.sigmoid(logit).astype(np.float32)
    )
