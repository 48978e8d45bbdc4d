"""Weights, folds, controls and test sets."""

from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest
from cohorts.cases import TICK, at, fates, frame, task, write_meds
from cohorts.plain_cohort import end_of

import wardcast
from wardcast import WardcastError
from wardcast.cohorts.folds import deal_folds

DOSE = (0, "DRUG")


def test_a_censored_row_hands_its_weight_to_those_followed_for_longer():
    ends = [(1, "STROKE"), (2, "EMIGRATION"), (2, "STROKE"), (3, "MEDS_DEATH"), (40, "STROKE")]
    found = wardcast.cohort(frame(*([DOSE, end] for end in ends)), task())
    assert found.rows["weight"].to_list() == pytest.approx([1, 0, 1, 1.5, 1.5])
    assert found.rows["boolean_value"].to_list() == [True, None, True, False, False]
    assert found.rows["fold"].is_null().to_list() == [False, True, False, False, False]


def test_weights_recover_a_known_incidence_and_equal_aalen_johansen():
    random, rates = np.random.default_rng(0), {"STROKE": 0.02, "MEDS_DEATH": 0.03, "EMIGRATION": 0.04}
    days = np.ceil([random.exponential(1 / rate, 30_000) * 5 for rate in rates.values()]) / 5  # with many ties
    cause, day = days.argmin(axis=0), days.min(axis=0)
    charts = [[DOSE, (when, list(rates)[which])] for which, when in zip(cause, day, strict=True)]
    rows = wardcast.cohort(frame(*charts), task()).rows
    weighted = rows.filter("boolean_value")["weight"].sum() / rows["weight"].sum()
    incidence, surviving = 0, 1
    for now in np.unique(day[day <= 30]):
        stroke, death = (((day == now) & (cause == which)).sum() / (day >= now).sum() for which in (0, 1))
        incidence, surviving = incidence + surviving * stroke, surviving * (1 - stroke - death)
    truth = 0.02 / 0.05 * (1 - np.exp(-0.05 * 30))
    assert (weighted, rows["weight"].sum()) == pytest.approx((incidence, len(rows)), rel=1e-9)
    assert weighted == pytest.approx(truth, abs=0.01)
    assert abs(rows["boolean_value"].mean() - truth) > 0.03  # which dropping the censored would give


def test_the_test_set_shapes_no_weight_to_fit_on_and_heavy_weights_are_named(tmp_path):
    charts = [[DOSE], [DOSE, (5, "STROKE")]] * 2 + [[DOSE, (9, "EMIGRATION")]] * 11
    found = wardcast.cohort(write_meds(tmp_path, frame(*charts), ["train"] * 2 + ["held_out"] * 13), task(test={}))
    assert found.rows["weight"].to_list()[:4] == pytest.approx([1, 1, 12, 1])
    assert found.about["problems"] == ["So many are censored that one row stands for 12. Shorten follow_up."]


def test_folds_are_stratified_keep_people_whole_and_follow_the_seed():
    random = np.random.default_rng(0)
    group, is_positive = random.integers(500, size=1500) * 7919, random.random(1500) < 0.03
    fold = deal_folds(group, is_positive, 5, 0)
    people = pl.DataFrame({"group": group, "fold": fold, "case": is_positive}).group_by("group")
    people = people.agg(pl.first("fold"), pl.col("case").any(), folds=pl.n_unique("fold"))
    assert (people["folds"] == 1).all()
    assert np.ptp(np.bincount(people["fold"])) <= 1 and np.ptp(np.bincount(people.filter("case")["fold"])) <= 1
    assert (deal_folds(group[::-1], is_positive[::-1], 5, 0)[::-1] == fold).all()
    assert (deal_folds(group, is_positive, 5, 1) != fold).mean() > 0.6
    assert np.bincount(deal_folds(np.arange(100), np.arange(100) < 20, 1, 0)[:20] + 1).tolist() == [18, 2]


def test_the_subjects_of_one_person_share_a_part_and_a_fold(tmp_path):
    charts = [[DOSE, (5 + 30 * (n % 3), "STROKE")] for n in range(400)]
    data = write_meds(tmp_path, frame(*charts), groups=[1000 + n // 2 for n in range(400)])
    rows = wardcast.cohort(data, task(test={"share": 0.25})).rows
    assert rows.select(pl.col("subject_id") // 2, "part", "fold").n_unique() == 200
    assert 70 < len(rows.filter(part="test")) == rows["fold"].null_count() < 130


def test_controls_take_the_dates_and_the_input_window_of_the_cases_of_their_own_part(tmp_path):
    days = [100, 200, None, None, None, None, None, None] * 10 + [300, None]
    charts = [[(0, "VISIT"), *[(day, "STROKE")] * bool(day)] for day in days]
    data = write_meds(tmp_path, frame(*charts), ["train"] * 80 + ["held_out"] * 2)
    keys = {"index": {"event": "stroke", "unexposed": "sampled"}, "input": {"until": "-2d"}, "test": {}}
    rows = wardcast.cohort(data, task(**keys)).rows
    assert rows["boolean_value"].to_list() == rows["exposed"].to_list() == list(map(bool, days))
    assert set(rows.select("part", "prediction_time", "exposed").rows()) == {
        (part, at(day - 2), exposed)
        for part, day in (("development", 100), ("development", 200), ("test", 300))
        for exposed in (True, False)
    }


def test_rows_may_be_dated_by_a_verdict_either_way():
    events = {"clear": {"codes": "CLEAR"}, "verdict": {"any_of": ["stroke", "clear"]}}
    keys = {"index": "verdict", "input": {"until": "-2d"}}
    keys |= {"follow_up": {"from": "-1h", "to": "end_of_data", "known_until": "always"}}
    assert fates([DOSE, (9, "STROKE")], [DOSE, (9, "CLEAR")], events=events, **keys) == ["outcome", "event_free"]


def test_a_calendar_hold_out_drops_rows_by_their_plan_and_not_by_their_outcome():
    # The test period begins on day 59.5, which is 1 March.
    charts = [[(at(29.5) - TICK, "DRUG")], [(29.5, "DRUG")], [(40, "DRUG"), (41, "STROKE")], [(59.5, "DRUG")]]
    found = wardcast.cohort(frame(*charts), task(test={"split": "any", "from": "2020-03-01"}))
    assert found.rows.select("subject_id", "part").rows() == [(0, "development"), (3, "test")]
    assert found.about["test_period"] == "2020-03-01T00:00:00.000000"
    assert 'excluded at the step "to fit on, but followed into the test period"' in found.about["problems"][0]


def test_a_stay_that_runs_into_the_test_period_is_censored_there():
    charts = [DOSE, (9, "HOME")], [DOSE, (59.5, "STROKE"), (70, "HOME")], [DOSE, (59, "STROKE"), (70, "HOME")]
    keys = {"events": {"home": {"codes": "HOME"}}, "follow_up": {"to": "home"}}
    assert fates(*charts, **keys, test={"split": "any", "from": "2020-03-01"}) == ["event_free", "censored", "outcome"]


def test_a_fixed_index_moves_for_the_test_set(tmp_path):
    data = write_meds(tmp_path, frame(*[[DOSE, (70, "STROKE")]] * 2), ["train", "held_out"])
    found = wardcast.cohort(data, task(index="2020-01-10", test={"date": "2020-03-01"}))
    assert found.labels().rows() == [(0, end_of("2020-01-10"), False), (1, end_of("2020-03-01"), True)]
    with pytest.raises(WardcastError, match="followed until 2020-02-09, which reaches into the test period"):
        wardcast.cohort(data, task(index="2020-01-10", test={"date": "2020-02-09"}))


def test_a_site_hold_out_never_tests_a_person_who_is_fitted_on(tmp_path):
    data = write_meds(tmp_path, frame(*([DOSE, (None, f"SITE//{site}")] for site in "ABAB")), groups=[7, 8, 9, 9])
    found = wardcast.cohort(data, task(events={"b": {"codes": "SITE//B"}}, test={"event": "b"}))
    assert found.rows.select("subject_id", "part").rows() == [(0, "development"), (2, "development"), (1, "test")]
    assert found.subjects["excluded"][3] == "in the test set, and also among those to fit on"


def test_splits_choose_who_is_fitted_on_and_who_is_tested(tmp_path):
    data = write_meds(tmp_path, frame(*[[DOSE]] * 5), ["train", "tuning", "held_out", "north", None])

    def parts(**keys):
        return {
            subject: part[0] for subject, part in wardcast.cohort(data, task(**keys)).rows["subject_id", "part"].rows()
        }

    assert parts(test={}) == {0: "d", 1: "d", 2: "t", 3: "d"}
    assert parts(test={"split": "north"}) == {0: "d", 1: "d", 3: "t"}
    assert parts(test={"split": "test"}, splits="val") == {1: "d", 2: "t"}
    with pytest.raises(WardcastError, match='Did you mean "north"'):
        parts(test={"split": "nort"})
    with pytest.raises(WardcastError, match="is the test set"):
        parts(test={}, splits=["train", "test"])


@pytest.mark.parametrize(
    "keys",
    [{"test": {"from": "2020-03-01"}}, {"index": "2020-01-01"}, {"index": {"event": "drug", "unexposed": "sampled"}}],
)
@pytest.mark.parametrize(("year", "about"), [(2020, '{"dates": "shifted"}'), (2150, "{}")])
def test_shifted_dates_have_no_calendar_whether_declared_or_not(tmp_path, keys, year, about):
    data = write_meds(tmp_path, frame([(datetime(year, 1, 1), "DRUG")]), about=about)
    with pytest.raises(WardcastError, match="needs real dates"):
        wardcast.cohort(data, task(**keys))
    assert len(wardcast.cohort(data, task()).rows) == 1


def test_one_record_in_the_future_is_no_shift_in_any_batch(monkeypatch):
    monkeypatch.setattr("wardcast.api.cohorts.BATCH_ROWS", 1)
    assert len(fates([DOSE], [DOSE], [(at(0) + timedelta(days=50_000), "DRUG")], index="2020-01-01")) == 3
