import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from wardcast import WardcastError
from wardcast.evaluation.question import Question
from wardcast.evaluation.scoring import Scoreboard
from wardcast.metrics import Bootstrap

QUESTION = Question("followed", "death", 24)


def board_of(subjects, rows_each):
    return Scoreboard(np.arange(subjects).repeat(rows_each), Bootstrap(subjects))


def noisy_cases(count, seed=0):
    random = np.random.default_rng(seed)
    outcome = (random.random(count) < 0.3).astype(float)
    return outcome, (outcome + 2 * random.random(count)) / 3


def test_repeating_a_patients_rows_does_not_narrow_the_interval():
    outcome, risk = noisy_cases(200)
    once, often = board_of(200, 1), board_of(200, 20)
    once.add(QUESTION, outcome, "model", risk)
    often.add(QUESTION, outcome.repeat(20), "model", risk.repeat(20))
    assert often.cells[0].auroc_ci == pytest.approx(once.cells[0].auroc_ci)
    assert once.cells[0].auroc == pytest.approx(roc_auc_score(outcome, risk))


def test_differences_are_paired():
    (outcome, risk), board = noisy_cases(200), board_of(200, 1)
    board.add(QUESTION, outcome, "model", risk)
    board.add(QUESTION, outcome, "gbm", risk**2)  # the same ranking
    low, high = board.cells[0].auroc_ci
    assert high - low > 0.05
    assert board.differences()[0].auroc_ci == (0, 0)


def test_many_rows_of_few_patients_are_too_small_to_score():
    board, outcome = board_of(100, 30), (np.arange(100) < 9).repeat(30).astype(float)
    board.add(QUESTION, outcome, "model", outcome)
    assert (board.cells[0].positives, board.cells[0].auroc) == (270, None)
    assert "too few patients with the event: 9" in board.cells[0].undefined


def test_a_scorer_that_skips_rows_is_refused():
    outcome, risk = noisy_cases(200)
    for partial in (risk[:-1], np.append(risk[:-1], np.nan)):
        with pytest.raises(WardcastError, match="same rows only"):
            board_of(200, 1).add(QUESTION, outcome, "gbm", partial)
