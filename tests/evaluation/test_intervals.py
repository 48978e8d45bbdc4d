"""Patients share a level and an outcome's odds among their rows, so rows are far from independent."""

import numpy as np
import pytest
from scipy.special import ndtr

from wardcast.evaluation.comparison import _gaps
from wardcast.metrics import Bootstrap, auroc, calibration_in_the_large, interval, sigmoid

PATIENTS, STUDIES = 400, 1500


def study(random):
    """Each score is its shift for a positive row, plus noise of variance 1 that is mostly the patient's."""
    patient = np.repeat(np.arange(PATIENTS), random.integers(1, 9, PATIENTS))
    outcome = (random.random(len(patient)) < random.beta(0.5, 1.2, PATIENTS)[patient]).astype(float)

    def noise():
        return 0.8 * random.normal(size=PATIENTS)[patient] + 0.6 * random.normal(size=len(patient))

    first = noise()
    return patient, outcome, 1.2 * outcome + first, 0.9 * outcome + 0.8 * first + 0.6 * noise()


def test_95_percent_intervals_cover_the_true_auroc_and_the_true_difference():
    random, bootstrap, covered = np.random.default_rng(0), Bootstrap(PATIENTS), []
    truths = ndtr(np.array([1.2, 0.9]) / np.sqrt(2))
    for _ in range(STUDIES):
        patient, outcome, *scores = study(random)
        first, second = (bootstrap.aurocs(outcome, score, patient) for score in scores)
        pairs = (first, truths[0]), (first - second, truths[0] - truths[1])
        covered.append([low <= truth <= high for draws, truth in pairs for low, high in [interval(draws)]])
    assert (((shares := np.mean(covered, axis=0)) >= 0.93) & (shares <= 0.97)).all(), shares


def test_seeds_widen_a_difference_so_that_equal_arms_are_seldom_told_apart():
    random, bootstrap, verdicts, narrow = np.random.default_rng(1), Bootstrap(PATIENTS, 200), [], []
    for _ in range(150):
        patient, outcome, score, _ = study(random)
        runs = [score + random.normal(0, 0.15) * outcome for _ in range(6)]
        aurocs = np.array([np.append(auroc(outcome, s), bootstrap.aurocs(outcome, s, patient)) for s in runs])
        (gap,) = _gaps(aurocs, [[0, 1, 2], [3, 4, 5]], ["a", "b"])
        verdicts.append(gap.verdict != "not separated")
        narrow.append(not gap.difference_ci[0] <= 0 <= gap.difference_ci[1])
    assert np.mean(verdicts) < 0.08 and np.mean(narrow) > 0.5


def test_the_intercept_is_what_the_logits_lack():
    random = np.random.default_rng(2)
    logit = random.normal(-3, 1.5, 200_000)
    outcome = (random.random(len(logit)) < sigmoid(logit + 0.7)).astype(float)
    assert calibration_in_the_large(outcome, logit) == pytest.approx(0.7, abs=0.03)
