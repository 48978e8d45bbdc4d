"""A run on another hospital's data: how much of it the run can read, and the line that would recalibrate it."""

import numpy as np

from wardcast import metrics
from wardcast.cohorts.folds import deal_folds
from wardcast.evaluation.bench import Bench
from wardcast.evaluation.question import Question
from wardcast.evaluation.results import Coverage, Recalibration
from wardcast.tokens.vocabulary import UNKNOWN

SUBJECTS_AT_ONCE = 1000


def coverage(bench: Bench) -> Coverage:
    store, subjects, panel = bench.store, np.unique(bench.rows.subject), bench.store.codebook["panel"]
    uses, signals = np.zeros(len(store.code_names), np.int64), set[int]()
    for some in np.array_split(subjects, -(-len(subjects) // SUBJECTS_AT_ONCE)):
        events = store.events_of(store.steps_of(some))
        uses += np.bincount(store.events.code[events], minlength=len(uses))
        signals.update(np.unique(store.events.signal[events]).tolist())
    is_known = (store.codes.tokens != UNKNOWN).any(axis=1)
    present = [name for name in panel["signals"] if panel["registry"].index(name) in signals]
    return Coverage(
        known_events=uses[is_known].sum() / uses.sum(),
        known_codes=is_known[uses > 0].mean(),
        signals_present=present,
        signals_missing=[name for name in panel["signals"] if name not in present],
    )


def recalibration(
    bench: Bench, question: Question, scorer: str, outcome: np.ndarray, risk: np.ndarray
) -> Recalibration:
    known = ~np.isnan(outcome)
    truth, logit = outcome[known], metrics.logits_of(risk[known])
    half, mended = deal_folds(bench.person[known], truth, 2, 0), np.empty(len(truth))
    for side in (half == 0, half == 1):
        slope, intercept = metrics.recalibration(truth[~side], logit[~side], prior=1)
        mended[side] = metrics.sigmoid(slope * logit[side] + intercept)
    slope, intercept = metrics.recalibration(truth, logit, prior=1)
    return Recalibration(
        **question._asdict(),
        scorer=scorer,
        rows=len(truth),
        positives=int(truth.sum()),
        slope=slope,
        intercept=intercept,
        brier=metrics.brier(truth, mended),
        calibration_error=metrics.calibration_error(metrics.calibration(truth, mended)),
    )
