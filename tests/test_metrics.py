import numpy as np
import pytest
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score, brier_score_loss, log_loss, roc_auc_score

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


@pytest.mark.parametrize("decimals", [1, 7])
def test_weighted_metrics_equal_scikit_learn(decimals):
    (outcome, risk), weight = forecasts(decimals), np.random.default_rng(0).uniform(1, 9, 400)
    pairs = {metrics.auroc: roc_auc_score, metrics.auprc: average_precision_score, metrics.brier: brier_score_loss}
    for ours, theirs in pairs.items():
        assert ours(outcome, risk, weight) == pytest.approx(theirs(outcome, risk, sample_weight=weight))
    expected = log_loss(outcome, expit(risk), sample_weight=weight)
    assert metrics.log_loss(outcome, risk, weight) == pytest.approx(expected)
    bootstrap, subject = metrics.Bootstrap(25, draws=3), np.arange(400) % 25
    expected = [roc_auc_score(outcome, risk, sample_weight=weight * counts[subject]) for counts in bootstrap.counts.T]
    np.testing.assert_allclose(bootstrap.aurocs(outcome, risk, subject, weight), expected)


def test_recalibration_is_a_weighted_logistic_regression():
    (outcome, risk), random = forecasts(7), np.random.default_rng(0)
    logits, weight = np.stack([risk, random.normal(size=400)]), random.uniform(1, 9, 400)
    plain = LogisticRegression(C=1e9, tol=1e-10).fit(logits.T, outcome, weight)
    expected = [*plain.coef_[0], *plain.intercept_]
    np.testing.assert_allclose(metrics.recalibration(outcome, logits, weight), expected, atol=1e-4)
    np.testing.assert_allclose(metrics.recalibration(outcome, logits, weight, prior=1e9), [0.5, 0.5, 0], atol=1e-4)


def test_a_calibration_bin_is_weighted_but_counts_its_rows():
    assert metrics.calibration(np.array([0, 1]), np.full(2, 0.5), weight=np.array([1, 3])) == [(0.5, 0.75, 2)]


def wins(outcome, score):
    """(positives, negatives)."""
    return (np.sign(score[outcome == 1, None] - score[outcome == 0]) + 1) / 2


def test_delong_s_error_equals_the_variances_of_all_pairs():
    outcome, risk = forecasts(1)
    other = (risk + np.random.default_rng(0).normal(0, 0.3, 400)).round(1)
    for scores, pairs in (([risk], wins(outcome, risk)), ([risk, other], wins(outcome, risk) - wins(outcome, other))):
        variance = sum(side.var(ddof=1) / len(side) for side in (pairs.mean(axis=0), pairs.mean(axis=1)))
        assert metrics.delong_sd(outcome, scores, np.arange(400)) == pytest.approx(variance**0.5)


def test_repeating_a_subject_s_rows_does_not_narrow_delong_s_error():
    outcome, risk = forecasts(1)
    once, thrice = (metrics.delong_sd(outcome.repeat(n), [risk.repeat(n)], np.arange(400).repeat(n)) for n in (1, 3))
    assert thrice == pytest.approx(once)


def test_with_weights_and_mixed_subjects_delong_s_error_is_the_bootstrap_s():
    (outcome, risk), subject = forecasts(7, rows=2000), np.arange(2000) // 4
    weight = np.random.default_rng(0).uniform(1, 9, 2000)
    draws = metrics.Bootstrap(500).aurocs(outcome, risk, subject, weight)
    assert metrics.delong_sd(outcome, [risk], subject, weight) == pytest.approx(draws.std(), rel=0.08)
