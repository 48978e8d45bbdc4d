import numpy as np
import polars as pl
import pytest

from wardcast.study.bins import best_bins, power_law, sweeps
from wardcast.study.choice import Contest, contest, pooled, recommend


def validation(random, separations, seeds=3, rows=1000):
    """Scores whose class means lie so many standard deviations apart."""
    label = np.arange(rows) % 2 == 0
    keys = pl.DataFrame({"subject_id": range(rows), "boolean_value": label}).with_columns(prediction_time=0, weight=1.0)
    noise = {arm: random.normal(size=rows) for arm in separations}
    return {
        arm: {
            seed: keys.with_columns(model=by * label + noise[arm] + random.normal(0, 0.1, rows))
            for seed in range(seeds)
        }
        for arm, by in separations.items()
    }


def test_the_default_is_rarely_given_up_for_an_equal_arm_though_the_seeds_agree():
    random, arms = np.random.default_rng(0), {"usual": 1, "other": 1}
    advice = [recommend(contest(validation(random, arms)), list(arms)) for _ in range(60)]
    assert 20 < sum(each["best"] == "other" for each in advice) < 40
    assert sum(each["use"] == "other" for each in advice) <= 4


def test_a_clearly_better_arm_is_recommended_and_a_missing_one_is_named():
    found = contest(validation(np.random.default_rng(0), {"usual": 0.5, "better": 1.5, "worse": 0}))
    advice = recommend(found, ["usual", "better", "worse", "failed"])
    assert (advice["use"], advice["within_noise"]) == ("better", "better")
    assert advice["best_validation_auroc"] == pytest.approx(0.856, abs=0.03)  # Phi(1.5 / sqrt(2))
    assert "lack of results: failed" in advice["advice"]


def test_arms_on_different_rows_are_not_compared():
    rows = validation(np.random.default_rng(0), {"a": 1, "b": 1}, seeds=1)
    assert contest(rows | {"b": {0: rows["b"][0].head(500)}}) is None


def test_a_lead_within_each_tasks_noise_can_count_over_many():
    task = Contest(["usual", "other"], np.array([0.80, 0.81]), 0.01 * (1 - np.eye(2)), 3)
    assert [recommend(each, task.arms)["use"] for each in (task, pooled([task] * 9))] == ["usual", "other"]


def test_a_sweep_is_the_arms_that_differ_in_nothing_else():
    arms = {f"{values}{n}": {"values": values, "encoding.bins": n} for values in "ab" for n in (8, 2, "power_law")}
    assert sweeps(arms) == {"values=a": {"a2": 2, "a8": 8}, "values=b": {"b2": 2, "b8": 8}}


def point(n, best, error=0.001):
    sweep = {f"bins-{count}": count for count in (2, 4, 8, 16, 32, 64)}
    auroc = np.array([0.8 - 0.01 * abs(np.log2(count / best)) for count in sweep.values()])
    return best_bins(Contest(list(sweep), auroc, error * (1 - np.eye(6)), 3), sweep, {"n": n, "n_rounded": 1000})


def test_a_planted_power_law_is_found_and_a_flat_optimum_does_not_bend_it():
    points = [point(256, 8), point(4096, 16), point(65_536, 32), point(10**6, 2, error=0.1)]
    fit = power_law(points)
    assert (fit["a"], fit["b"], fit["r_squared"], fit["points"]) == pytest.approx((2, 0.25, 1, 3))
    assert (points[-1]["paper_bins"], points[-1]["default_bins"]) == (30, 5)


def test_no_law_is_fitted_to_one_size_and_an_optimum_at_the_edge_is_flagged():
    fit = power_law([point(1000, 4), point(1001, 8), point(1002, 64)])
    assert fit["a"] is None and "No fit" in fit["note"] and "beyond it: 1" in fit["note"]
