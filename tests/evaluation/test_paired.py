import numpy as np
import pytest
from sklearn.metrics import average_precision_score

from wardcast.evaluation.paired import auprcs, calibration_errors
from wardcast.metrics import Bootstrap


def test_each_draw_is_the_figure_of_the_resampled_subjects():
    random, bootstrap = np.random.default_rng(0), Bootstrap(40, 5)
    subject, risk = random.integers(40, size=600), random.integers(1, 6, size=600) / 6  # five bins of ties
    outcome = (random.random(600) < risk**2).astype(float)
    found = zip(*(figure(outcome, risk, subject, bootstrap) for figure in (auprcs, calibration_errors)), strict=True)
    for counts, (auprc, error) in zip([np.ones(40, int), *bootstrap.counts.T], found, strict=True):
        truth, given = (np.repeat(column, counts[subject]) for column in (outcome, risk))
        assert auprc == pytest.approx(average_precision_score(truth, given))
        gaps = [np.mean(given == level) * abs(truth[given == level].mean() - level) for level in np.unique(given)]
        assert error == pytest.approx(sum(gaps))
