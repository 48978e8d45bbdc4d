import numpy as np
import pytest
from sklearn.metrics import average_precision_score, brier_score_loss, roc_auc_score

from wardcast import metrics


def forecasts(decimals, rows=400):
    random = np.random.default_rng(decimals)
    risk = random.random(rows)
    return (random.random(rows) < risk**2).astype(float), risk.round(decimals).astype(np.float32)


@pytest.mark.parametrize("decimals", [0, 1, 7])
def test_metrics_equal_scikit_learn_with_and_without_ties(decimals):
    outcome, risk = forecasts(decimals)
    assert metrics.auroc(outcome, risk) == pytest.approx(roc_auc_score(outcome, risk), abs=1e-12)
    assert metrics.auprc(outcome, risk) == pytest.approx(average_precision_score(outcome, risk), abs=1e-12)
    assert metrics.brier(outcome, risk) == pytest.approx(brier_score_loss(outcome, risk))


@pytest.mark.parametrize("score", [np.array([-np.inf, -np.inf, np.inf, np.inf, np.inf]), np.uint8([0, 0, 1, 1, 1]),
                                   np.array([False, False, True, True, True])])  # fmt: skip
def test_infinite_unsigned_and_boolean_scores_tie_like_any_others(score):
    outcome = np.array([0, 1, 0, 1, 1])
    assert metrics.auroc(outcome, score) == pytest.approx((2 + 3 / 2) / 6)  # of six pairs, two won and three tied
    assert metrics.auprc(outcome, score) == pytest.approx(2 / 3 * 2 / 3 + 1 / 3 * 3 / 5)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("metric", [metrics.auroc, metrics.auprc])
def test_discrimination_is_undefined_without_positives_and_refuses_nan(metric):
    assert np.isnan(metric(np.zeros(3), np.arange(3.0)))
    assert np.isnan(metric(np.zeros(0), np.zeros(0)))
    for outcome, score in (([0, 1], [0.2, np.nan]), ([np.nan, 1], [0.2, 0.4])):
        with pytest.raises(ValueError, match="NaN"):
            metric(np.array(outcome), np.array(score))


def test_each_bootstrap_draw_is_the_auroc_with_whole_subjects_repeated():
    outcome, risk = forecasts(1)
    subject = np.random.default_rng(0).integers(25, size=len(risk))
    bootstrap = metrics.Bootstrap(25, draws=20)
    assert (bootstrap.counts.sum(axis=0) == 25).all()
    expected = [roc_auc_score(outcome, risk, sample_weight=counts[subject]) for counts in bootstrap.counts.T]
    assert len(set(expected)) == 20
    np.testing.assert_allclose(bootstrap.aurocs(outcome, risk, subject), expected, atol=1e-12)


def test_the_seed_decides_the_draws():
    first, again, other = (metrics.Bootstrap(25, 20, seed).counts for seed in (0, 0, 1))
    assert (first == again).all() and (first != other).any()


def test_draws_with_one_class_are_left_out_of_the_interval():
    bootstrap = metrics.Bootstrap(3, draws=50)
    draws = bootstrap.aurocs(np.array([1, 0, 0]), np.array([0.5, 0.1, 0.9]), np.arange(3))
    assert np.isnan(draws).tolist() == [count in (0, 3) for count in bootstrap.counts[0]]
    assert metrics.interval(np.append(np.arange(201.0), np.nan)) == (5, 195)


def test_calibration_bins_have_equal_counts_but_never_split_a_tie():
    curve = metrics.calibration(np.array([0, 0, 1, 0, 1, 1]), np.array([0.1, 0.2, 0.4, 0.5, 0.7, 0.9]), bins=3)
    np.testing.assert_allclose(curve, [(0.15, 0, 2), (0.45, 0.5, 2), (0.8, 1, 2)])
    assert metrics.calibration(np.array([0, 0, 0, 1]), np.full(4, 0.5)) == [(0.5, 0.25, 4)]
