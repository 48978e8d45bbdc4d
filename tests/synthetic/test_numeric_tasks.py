"""The tasks' distributions and optima, before anything is written."""

import numpy as np
import pytest
from scipy.stats import norm, rankdata

from wardcast.errors import WardcastError
from wardcast.synthetic.numeric import TASKS, make_task
from wardcast.synthetic.task import Draw

SUBJECTS = 100_000
CHANCE_ERROR = 0.006  # three standard errors of an AUROC on so many


def auroc(positive, score):
    ones = positive.sum()
    return (rankdata(score)[positive].sum() - ones * (ones + 1) / 2) / (ones * (len(positive) - ones))


def drawn(kind, **parameters):
    task = make_task(kind, parameters)
    return task, task.draw(SUBJECTS, np.random.default_rng(5))


@pytest.mark.parametrize(
    ("kind", "parameters", "optimum"),
    [
        ("base", {}, 1),
        ("shift", {}, 0.611),
        ("shift", {"negative_mean": 0.45, "positive_mean": 0.55}, 0.760),
        ("shift", {"negative_mean": 0.55, "positive_mean": 0.45}, 0.760),
        ("label-noise", {}, 0.05 + 0.9 * 0.611),
        ("label-noise", {"noise_share": 0}, 0.611),
        # 0.18 of 0.26 labelled positive are so, and 0.02 of the other 0.74.
        ("label-noise", {"noise_share": 0.1, "positive_rate": 0.2}, 0.5 + (18 / 26 - 2 / 74) * 0.111),
        ("missing-labs", {}, 0.718),
        ("frequency", {}, 0.555),
        ("switch", {}, 0.717),
        ("addition", {}, 0.930),
        ("addition", {"noise": 0}, 1),
        ("multiplication", {}, 1),
        ("polynomial", {}, 1),
        ("nested-polynomial", {}, 1),
        ("logistic", {}, 1),
    ],
)
def test_the_optimal_score_reaches_the_known_optimum(kind, parameters, optimum):
    task, draw = drawn(kind, **parameters)
    assert task.optimal_auroc() == pytest.approx(optimum, abs=0.001)
    assert auroc(draw.positive, task.chance(draw)) == pytest.approx(optimum, abs=CHANCE_ERROR)


@pytest.mark.parametrize("kind", TASKS)
def test_the_score_is_calibrated_and_no_simple_rival_beats_it(kind):
    task, draw = drawn(kind, positive_rate=0.3, **({"noise": 0.3} if "noise" in TASKS[kind].model_fields else {}))
    chance, values = task.chance(draw), np.nan_to_num(draw.values, nan=0.5)
    for part in np.array_split(np.argsort(chance, kind="stable"), 5):
        assert draw.positive[part].mean() == pytest.approx(chance[part].mean(), abs=0.012)
    assert draw.positive.mean() == pytest.approx(0.32 if kind == "label-noise" else 0.3, abs=0.006)
    best = auroc(draw.positive, chance)
    for rival in (values.sum(axis=1), values.std(axis=1), np.abs(np.nan_to_num(task.statistic(draw), nan=0.5))):
        assert 1 - best - 0.001 <= auroc(draw.positive, rival) <= best + 0.001


def test_label_noise_is_scored_against_the_swapped_labels():
    task, draw = drawn("label-noise", negative_mean=0, positive_mean=10, noise_share=0.2)
    truly = draw.values[:, 0] > 5
    assert [draw.positive[truly].mean(), draw.positive[~truly].mean()] == pytest.approx([0.8, 0.2], abs=0.006)
    assert task.optimal_auroc() == pytest.approx(0.8)


def test_missing_labs_say_nothing_and_ranking_them_as_neutral_beats_a_coin_flip_for_their_share():
    task, draw = drawn("missing-labs")
    missing = np.isnan(draw.values[:, 0])
    assert [missing.mean(), draw.positive[missing].mean()] == pytest.approx([0.25, 0.5], abs=0.01)
    assert task.optimal_auroc() > 0.75 * 0.760 + 0.25 / 2 + 0.02


def test_order_matters_in_the_switch_task():
    task, draw = drawn("switch")
    above, below = (np.nansum((sign * (draw.values - 0.5)).clip(0), axis=1) for sign in (1, -1))
    assert auroc(draw.positive, np.minimum(above, below)) == pytest.approx(0.646, abs=CHANCE_ERROR)
    assert task.optimal_auroc() > 0.71
    assert auroc(draw.positive, np.isfinite(draw.values).sum(axis=1)) == pytest.approx(0.5, abs=CHANCE_ERROR)


def test_the_switch_score_equals_the_sum_over_every_path():
    series = np.array([0.4, 0.47, 0.61, 0.52, 0.58], np.float32)

    def likelihood(places):
        means = [[a] * place + [b] * (5 - place) for place in places for a, b in ((0.45, 0.55), (0.55, 0.45))]
        return norm.pdf(series, means, 0.1).prod(axis=1).mean()

    switched, steady = likelihood([2, 3, 4]), likelihood([5])
    draw = Draw(np.array([True]), np.zeros((1, 10)), np.pad(series, (0, 5), constant_values=np.nan)[None])
    assert make_task("switch").chance(draw)[0] == pytest.approx(switched / (switched + steady))


def test_only_the_count_of_the_first_lab_tells_the_frequency_classes_apart():
    _, draw = drawn("frequency", negative_mean=10, positive_mean=15)
    count = (draw.labs == 0).sum(axis=1)
    assert np.isfinite(draw.values).all()
    assert [count[~draw.positive].mean(), count[draw.positive].mean()] == pytest.approx([9.5, 14.5], abs=0.04)
    assert auroc(draw.positive, draw.values.mean(axis=1)) == pytest.approx(0.5, abs=CHANCE_ERROR)
    assert np.ptp((draw.labs == 0).mean(axis=0)) < 0.015  # no place in the record is favoured


def test_a_noisy_function_that_changes_sign_is_not_its_own_best_score():
    task, draw = drawn("addition", mean=0, noise=2, threshold=0.1)
    assert auroc(draw.positive, draw.values.sum(axis=1)) < task.optimal_auroc() - 0.03


@pytest.mark.parametrize(("kind", "terms"), [("polynomial", 15), ("nested-polynomial", 6), ("logistic", 3)])
def test_the_reported_function_gives_the_labels(kind, terms):
    task, draw = drawn(kind)
    facts, labs = task.facts(), {"constant": 1, "LAB1": draw.values[:, 0], "LAB2": draw.values[:, 1]}
    total = np.zeros(SUBJECTS)
    for name, coefficient in facts["coefficients"].items():
        total += coefficient * np.prod([labs[lab] for lab in name.split("*")], axis=0, dtype=float)
    total = 1 / (1 + np.exp(-total)) if kind == "logistic" else total
    assert len(facts["coefficients"]) == terms
    assert ((total > facts["threshold"]) == draw.positive).all()
    assert make_task(kind, {"coefficient_seed": 1}).facts()["coefficients"] != facts["coefficients"]


@pytest.mark.parametrize("kind", ["label-noise", "addition"])
def test_exact_class_counts_leave_the_optimum_as_it_is(kind):
    task, wanted = make_task(kind), np.arange(SUBJECTS) % 4 == 0
    draw = task.draw_exactly(wanted, np.random.default_rng(0))
    assert (draw.positive == wanted).all()
    assert auroc(wanted, task.chance(draw)) == pytest.approx(task.optimal_auroc(), abs=CHANCE_ERROR)


@pytest.mark.parametrize(
    ("kind", "parameters", "message"),
    [
        ("label-noise", {"noise_shar": 0.1}, 'Did you mean "noise_share"'),
        ("shift", {"sd": 0}, "sd=0 will not do"),
        ("shift", {"sd": "wide"}, "sd=wide will not do"),
        ("shift", {"positive_mean": "nan"}, "positive_mean=nan will not do"),
        ("addition", {"k": True}, "k=True will not do"),
        ("addition", {"k": 2.5}, "k=2.5 will not do"),
        ("addition", {"threshold": 9}, "one side of the threshold 9"),
        ("addition", {"threshold": 1, "positive_rate": 0.1}, "only one"),
        ("polynomial", {"k": 20, "degree": 12}, "Lower k or degree"),
        ("switch", {"min_labs": 11}, "Raise max_labs"),
    ],
)
def test_bad_parameters_are_explained(kind, parameters, message):
    with pytest.raises(WardcastError, match=message):
        make_task(kind, parameters)
