"""Which trees score a data set. They are fitted once, on the run's own training data, and kept with the run."""

from typing import NamedTuple

import numpy as np

from wardcast.cohorts.landmarks import landmarks
from wardcast.evaluation.gbm import Fitted, Tuner
from wardcast.evaluation.question import Question
from wardcast.files import read_document, write_document
from wardcast.progress import track
from wardcast.runs import Run
from wardcast.score.batch import read_panel
from wardcast.store import Store

SAVED = "baselines/gbm.json"
VERSION = 1
MOST_TRAINING_ROWS, MOST_TUNING_ROWS, FEWEST_ROWS = 1_000_000, 200_000, 50


class Baseline(NamedTuple):
    trees: dict[str, Fitted | None]  # by question; None where there was too little to fit
    fitted_on: str | None


def baseline_for(run: Run, store: Store, questions: list[Question]) -> Baseline:
    """The saved trees meet other data unseen, as the model does. With none saved, its own training split serves."""
    path = run.folder / SAVED
    saved = read_document(path, "gbm", VERSION)["trees"] if path.is_file() else {}
    trees = {question: Fitted(*fit) if fit else None for question, fit in saved.items()}
    if store.fingerprint == run.manifest.data["fingerprint"]:
        if missing := [question for question in questions if str(question) not in trees]:
            trees |= _fit(run, store, missing)
            write_document(path, "gbm", VERSION, {"trees": trees})
    elif not trees:
        if "train" in store.splits and len(store.subjects_in("train")) > 1:
            return Baseline(_fit(run, store, questions), "the training split of the evaluated data")
        return Baseline({}, None)
    return Baseline(trees, "the run's training data")


def _fit(run: Run, store: Store, questions: list[Question]) -> dict[str, Fitted | None]:
    seed = run.manifest.settings["seed"]
    random = np.random.default_rng(seed)
    parts = []
    for subjects, most in zip(store.fitting_subjects(), (MOST_TRAINING_ROWS, MOST_TUNING_ROWS), strict=True):
        rows = landmarks(store, subjects, discharges=run.manifest.asks_at_discharge)
        parts.append(rows.take(np.sort(random.permutation(len(rows.step))[:most])))
    tuner, trees = None, dict[str, Fitted | None]()
    for question in track(questions, "Tuning the GBM", len(questions)):
        train, tuning = (question.outcome(store, rows) for rows in parts)
        trees[str(question)] = None
        if np.isfinite(train).sum() >= FEWEST_ROWS and all(
            0 in outcome and 1 in outcome for outcome in (train, tuning)
        ):
            tuner = tuner or Tuner(read_panel(store, parts[0]), read_panel(store, parts[1]), seed)
            trees[str(question)] = tuner.fit(train, tuning)
    return trees
