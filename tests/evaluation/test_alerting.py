from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest
from charts import ADMISSION, DEATH, DISCHARGE, chart, store_of

from wardcast.cohorts.landmarks import landmarks
from wardcast.evaluation.alerting import decision_curve, operating_point, threshold_for
from wardcast.evaluation.question import Question
from wardcast.metrics import Bootstrap

QUESTION = Question("incidence", "death", 8.0)


def stay(subject_id, hours, ending):
    readings = ((hour, "heart_rate", 80) for hour in range(0, hours, 4))
    return chart((0, ADMISSION), *readings, (hours, ending), subject_id=subject_id)


def test_an_operating_point_worked_by_hand(tmp_path):
    store = store_of(
        pl.concat([stay(1, 22, DEATH), stay(2, 14, DEATH), stay(3, 12, DISCHARGE)]), tmp_path, split="train"
    )
    rows = landmarks(store, np.arange(3))
    bench = SimpleNamespace(store=store, rows=rows, person=rows.subject, bootstrap=Bootstrap(3))
    #                  0  4  8 12 16 20   0  4  8 12   0  4  8 12 (discharged, so not at risk)
    flags = np.array([1, 0, 0, 1, 1, 1, 1, 0, 0, 0, 0, 1, 1, 1], float)
    about = {"scorer": "model", "threshold_from": "the tuning split", "alert_share": 0.05}
    point = operating_point(bench, QUESTION, QUESTION.outcome(store, rows), flags, 0.5, **about)
    # Positive: hours 16 and 20 of the first, 8 and 12 of the second.
    assert (point.rows, point.positives, point.flagged, point.true_flags) == (13, 4, 7, 2)
    assert (point.sensitivity, point.ppv) == pytest.approx((2 / 4, 2 / 7))
    assert (point.alerts, point.alerts_per_100_days) == (4, pytest.approx(100 * 4 / 2))  # 48 hours at risk
    assert (point.onsets, point.onsets_warned, point.lead_hours) == (2, 1, (6, 6, 6))


@pytest.mark.parametrize(
    ("scores", "share", "threshold"), [(range(100), 0.05, 94), ([0] * 90 + [1] * 8 + [2] * 2, 0.05, 1), ([3], 0.5, 3)]
)
def test_no_more_than_the_share_lies_above_a_threshold(scores, share, threshold):
    assert threshold_for(np.array(scores), share) == threshold


def test_net_benefit_worked_by_hand():
    outcome, risk = np.array([1, 1, 0, 0, 0, np.nan]), np.array([0.9, 0.1, 0.3, 0.2, 0.05, 0.9])
    (point,) = (each for each in decision_curve(QUESTION, "model", outcome, risk).points if each.threshold == 0.2)
    assert (point.net_benefit, point.net_benefit_of_all) == pytest.approx(((1 - 2 / 4) / 5, (2 - 3 / 4) / 5))
