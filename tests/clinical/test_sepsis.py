"""Sepsis-3. Unless a test says otherwise, infection is suspected at hour 100."""

import pytest
from icu_charts import MINUTE, admitted

SUSPECTED = [(100, "culture"), (101, "antibiotic")]
YEAR = 8760


def onsets(*entries, **settings):
    return admitted(*entries, **settings).onsets("sepsis3")


def two_points(hour):
    return hour, "platelets", 99


@pytest.mark.parametrize(
    ("culture", "antibiotic", "onset"),
    [(100, 100, 100), (100, 172, 172), (100, 172 + MINUTE, None), (124, 100, 124), (124 + MINUTE, 100, None)],
)
def test_the_second_of_a_culture_and_an_order_confirms_the_first_if_it_follows_in_time(culture, antibiotic, onset):
    assert onsets(two_points(99), (culture, "culture"), (antibiotic, "antibiotic"), (200, "discharge")) == [onset]


@pytest.mark.parametrize("alone", ["culture", "antibiotic"])
def test_two_of_one_kind_confirm_nothing(alone):
    assert onsets(two_points(99), (100, alone), (101, alone)) == [None]


@pytest.mark.parametrize(("hour", "onset"), [(52 - MINUTE, None), (52, 101), (124, 124), (124 + MINUTE, None)])
def test_organs_must_fail_from_48_hours_before_the_suspicion_to_24_after(hour, onset):
    assert onsets(*SUSPECTED, two_points(hour), (200, "discharge")) == [onset]


def test_the_window_lies_around_the_suspicion_and_not_around_its_confirmation():
    assert onsets((100, "culture"), (150, "antibiotic"), two_points(149)) == [None]
    assert onsets((100, "culture"), (172, "antibiotic"), two_points(52)) == [172]


def test_the_two_points_may_come_from_two_organs_within_a_day():
    assert onsets(*SUSPECTED, (90, "map", 60), (113, "bilirubin", 1.5)) == [113]
    assert onsets(*SUSPECTED, (90, "map", 60), (114, "bilirubin", 1.5)) == [None]


def test_a_later_episode_is_found_after_a_harmless_one():
    assert onsets((1, "culture"), (2, "antibiotic"), (3, "platelets", 200), *SUSPECTED, two_points(110)) == [110]


def test_a_suspicion_may_precede_the_visit_but_the_organ_failure_may_not():
    before = [(-5, "culture"), (-4, "antibiotic")]
    assert onsets(*before, two_points(1)) == [1]
    assert onsets(*before, two_points(-3), (1, "map", 80)) == [None]


def test_a_confirmation_after_the_discharge_is_no_onset_in_either_visit():
    first = [two_points(99), (100, "culture"), (105, "discharge")]
    assert onsets(*first, (106, "admission"), (107, "antibiotic"), (108, "map", 80)) == [None, None]


def test_it_is_observed_once_sofa_is_assessed():
    assert admitted(*SUSPECTED, (102, "heart_rate", 130)).observed("sepsis3") == [False]
    assert admitted((1, "map", 80)).observed("sepsis3") == [True]


@pytest.mark.parametrize(("hour", "onset"), [(28 - MINUTE, 110), (28, None), (52 - MINUTE, None), (52, 110)])
def test_an_assessment_from_the_day_before_the_window_is_the_baseline(hour, onset):
    assert onsets((hour, "map", 60), *SUSPECTED, two_points(110)) == [onset]


@pytest.mark.parametrize(
    ("earlier", "onset"),
    [
        pytest.param([], 110, id="unknown"),
        pytest.param([(-2000, "creatinine", 2.5)], None, id="chronic kidney disease"),
        pytest.param([(-2000, "creatinine", 1.5)], None, id="a rise of one point"),
        pytest.param([(-2000, "creatinine", 2.5), (-1000, "creatinine", 1)], 110, id="recovered"),
        pytest.param([(-2000, "bilirubin", 2), (-1000, "creatinine", 1)], None, id="the latest of each organ"),
        pytest.param([(52 - YEAR, "creatinine", 2.5)], None, id="a year before the window"),
        pytest.param([(51 - YEAR, "creatinine", 2.5)], 110, id="longer ago"),
    ],
)
def test_laboratory_points_from_the_last_year_are_the_baseline(earlier, onset):
    assert onsets(*earlier, *SUSPECTED, (110, "creatinine", 2.5)) == [onset]


def test_two_points_above_a_chronic_baseline_are_sepsis_and_a_setting_ignores_that_baseline():
    chronic = [(-2000, "admission"), (-1999, "creatinine", 2.5), (-1990, "discharge")]
    record = [*chronic, *SUSPECTED, (110, "creatinine", 2.5), two_points(115)]
    assert onsets(*record) == [None, 115]
    assert onsets(*record, sofa_baseline="zero") == [None, 110]


def test_the_two_baselines_do_not_add_up():
    # The creatinine's 2 points are in both, and the pressure makes the recent one 3.
    earlier = [(40, "creatinine", 2.5), (41, "map", 60)]
    assert onsets(*earlier, *SUSPECTED, (109, "creatinine", 2.5), two_points(110), (111, "map", 60)) == [111]
