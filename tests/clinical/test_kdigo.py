"""Urine output, dialysis and baselines. The patients weigh 80 kg, so 0.5 mL/kg/h is 40 mL an hour and 0.3 is 24."""

import numpy as np
import pytest
from charts import ADMISSION, DISCHARGE, chart, store_of
from icu_charts import admitted

from wardcast.cohorts.landmarks import Rows, outcome_within
from wardcast.model.settings import Names
from wardcast.store import ConceptFlag
from wardcast.training.feed import Feed
from wardcast.training.settings import Settings
from wardcast.training.targets import TargetReader

STAGES = ["acute_kidney_injury", "aki_stage_2", "aki_stage_3"]
AKI, NONE = STAGES[0], [None] * 3
ICU, WEIGHT = (0, "icu"), (0, "weight", 80)
EARLIER_VISIT = [(-9000, "admission"), (-8990, "discharge")]


def stages(*entries, **settings):
    """Each stage's onset in the last visit."""
    found = admitted(*entries, **settings)
    return [found.onsets(stage)[-1] for stage in STAGES]


def urine(volume, first=1, last=30, every=1):
    return [(hour, "urine", volume) for hour in range(first, last + 1, every)]


@pytest.mark.parametrize(
    ("volume", "onsets"),
    [(40, NONE), (39, [6, 12, None]), (24, [6, 12, None]), (23, [6, 12, 24]), (1, [6, 12, 24]), (0, [6, 12, 12])],
)
def test_hourly_urine_sets_each_stage_once_its_window_is_covered(volume, onsets):
    assert stages(ICU, WEIGHT, *urine(volume)) == onsets


@pytest.mark.parametrize(
    ("rows", "onset"),
    [
        pytest.param([(9, "urine", 10)], None, id="a first row covers one hour"),
        pytest.param([(1, "urine", 0), (5.9, "urine", 0)], None, id="5.9 hours covered"),
        pytest.param([(1, "urine", 0), (6, "urine", 239)], 6, id="6 hours covered"),
        pytest.param([(1, "urine", 900), (7, "urine", 239)], 7, id="a row exactly 6 hours old has left"),
        pytest.param([(1, "urine", 900), (11, "urine", 399)], 11, id="399 mL in 10 hours"),
        pytest.param([(1, "urine", 900), (11, "urine", 400)], None, id="400 mL in 10 hours"),
        pytest.param([(1, "urine", 900), (7, "urine", 120), (7, "void", 120)], None, id="rows at one time add up"),
        pytest.param([(1, "urine", 900), (25, "urine", 700)], 25, id="a gap of 24 hours is covered"),
        pytest.param([(1, "urine", 900), (25.1, "urine", 700)], None, id="a longer gap was not measured"),
    ],
)
def test_a_urine_row_covers_the_hours_since_the_one_before(rows, onset):
    assert stages(ICU, WEIGHT, *rows)[0] == onset


def test_without_a_weight_only_anuria_counts():
    assert stages(ICU, *urine(1)) == NONE
    assert stages(ICU, *urine(0)) == [12, 12, 12]


def test_the_latest_weight_so_far_outranks_an_admission_weight():
    # 30 mL an hour is 0.5 at 60 kg, and less at 80.
    assert stages(ICU, (0, "admission_weight", 80), *urine(30))[0] == 6
    assert stages(ICU, (0, "weight", 60), (1, "admission_weight", 80), *urine(30))[0] is None
    assert stages(ICU, (0, "weight", 60), (8.5, "weight", 80), *urine(30))[0] == 9


@pytest.mark.parametrize("ward_rows", [[], [(80, "void", 100)]])
def test_the_first_urine_in_the_icu_is_not_spread_over_the_days_on_the_ward(ward_rows):
    found = admitted(WEIGHT, *ward_rows, (100, "icu"), *urine(60, 101, 130))
    assert [found.onsets(concept) for concept in (AKI, "oliguria")] == [[None], [None]]
    assert set(found.values("score:sofa").values()) == {0}


def test_a_move_between_intensive_care_units_keeps_the_urine_so_far():
    assert stages(ICU, WEIGHT, (3.5, "icu_end"), (3.5, "icu"), *urine(39))[0] == 6


@pytest.mark.parametrize(
    ("where", "on_the_ward", "in_the_icu"), [("icu", None, 6), ("everywhere", 6, 6), ("never", None, None)]
)
def test_where_urine_counts_is_a_setting(where, on_the_ward, in_the_icu):
    assert stages(WEIGHT, *urine(30), aki_urine=where)[0] == on_the_ward
    assert stages(ICU, WEIGHT, *urine(30), aki_urine=where)[0] == in_the_icu


def test_by_default_urine_stops_counting_at_the_icu_discharge():
    assert stages(ICU, WEIGHT, (12, "icu_end"), *urine(30)) == [6, None, None]


@pytest.mark.parametrize("item", [225441, 225802, 225803, 225805, 225809, 225955])
def test_the_first_start_of_dialysis_is_every_stage(item):
    assert stages((5, f"PROCEDURE//START//{item}"), (9, f"PROCEDURE//START//{item}")) == [5, 5, 5]


@pytest.mark.parametrize("code", ["START//224270", "START//225436", "END//225802"])
def test_a_dialysis_catheter_a_filter_change_or_an_end_only_makes_stage_3_observed(code):
    found = admitted((5, f"PROCEDURE//{code}"))
    assert [found.observed(stage) for stage in STAGES] == [[False], [False], [True]]
    assert found.onsets("aki_stage_3") == [None]


def test_each_leg_can_be_turned_off():
    record = [(1, "creatinine", 1), (2, "creatinine", 2), (5, "dialysis")]
    assert stages(*record) == [2, 2, 5]
    assert stages(*record, aki_creatinine=False) == [5, 5, 5]
    assert stages(*record, aki_dialysis=False) == [2, 2, None]


def test_without_the_dialysis_leg_a_procedure_says_nothing_of_stage_3():
    assert admitted((5, "x_ray"), aki_dialysis=False).observed("aki_stage_3") == [False]


@pytest.mark.parametrize(
    ("before", "days", "level", "onsets"),
    [
        pytest.param([(-720, 1)], 0, 3, NONE, id="off by default"),
        pytest.param([(-720, 1)], 365, 1.49, NONE, id="a rise of 0.3 has no 48 hours to lie in"),
        pytest.param([(-720, 1)], 365, 1.5, [1, None, None], id="1.5 times"),
        pytest.param([(-720, 1)], 365, 2, [1, 1, None], id="2 times"),
        pytest.param([(-720, 1)], 30, 3, [1, 1, 1], id="3 times, exactly as old as the setting allows"),
        pytest.param([(-721, 1)], 30, 3, NONE, id="too old"),
        pytest.param([(-720, 2.6)], 365, 4, [1, 1, 1], id="1.5 times and up to 4"),
        pytest.param([(-720, 3)], 365, 4.4, NONE, id="above 4 with no rise"),
        pytest.param([(-900, 0.5), (-720, 1.2)], 365, 1.5, NONE, id="of older readings, only the latest"),
        pytest.param([(-720, 1.2), (-99, 1), (-2, 1.4)], 365, 1.5, [1, None, None], id="the last week's lowest"),
        pytest.param([(-720, 1), (-168, 1.4)], 365, 1.5, [1, None, None], id="a week old is in the last week"),
        pytest.param([(-720, 1), (-169, 1.4)], 365, 1.5, NONE, id="an hour older is not"),
    ],
)
def test_a_baseline_from_before_the_visit(before, days, level, onsets):
    readings = [(hour, "creatinine", value) for hour, value in [*before, (1, level)]]
    assert stages(*EARLIER_VISIT, *readings, aki_baseline_days=days) == onsets


@pytest.mark.parametrize(
    ("entry", "onset"),
    [
        (("DIAGNOSIS//ICD//10//N186",), None),
        (("DIAGNOSIS//ICD//10//Z992",), None),
        (("DIAGNOSIS//ICD//9//5856",), None),
        (("DIAGNOSIS//ICD//9//V4511",), None),
        (("dialysis_patient", 1), None),
        (("dialysis_patient", 0), 5),
        (("DIAGNOSIS//ICD//10//N185",), 5),
    ],
)
def test_dialysis_is_no_injury_in_a_patient_who_is_known_to_depend_on_it(entry, onset):
    assert stages((5, *entry), (5, "dialysis")) == [onset] * 3


def test_chronic_dialysis_keeps_the_stages_that_began_and_holds_in_later_visits():
    first = [(1, "creatinine", 1), (2, "creatinine", 1.5), (3, "dialysis_patient", 1), (4, "creatinine", 5)]
    found = admitted(*first, (9, "discharge"), (50, "admission"), (51, "creatinine", 1), (52, "creatinine", 5))
    assert [found.onsets(stage) for stage in STAGES] == [[2, None], [None, None], [None, None]]
    assert [found.observed(stage) for stage in STAGES] == [[True, False], [False, False], [False, False]]
    flags = found.flags("aki_stage_2")
    assert [flags[hour] for hour in (2, 3, 52)] == [ConceptFlag.OBSERVED, *[ConceptFlag.EXCLUDED] * 2]


@pytest.mark.parametrize(("diagnosis", "outcome"), [("N179", 1), ("N186", np.nan)])
def test_chronic_dialysis_coded_at_discharge_takes_the_whole_visit_out_of_the_alert(tmp_path, diagnosis, outcome):
    readings = [(1, "creatinine", 4), (5, "creatinine", 6)]
    record = chart((0, ADMISSION), *readings, (9, f"DIAGNOSIS//ICD//10//{diagnosis}"), (9, DISCHARGE))
    store = store_of(record, tmp_path, split="train")
    assert store.steps.concepts[2, store.codebook["concepts"].index(AKI)] & ConceptFlag.EVER

    rows = Rows(np.zeros(2, int), np.arange(2), store.steps.time[:2])
    for protocol in ("followed", "incidence"):
        np.testing.assert_array_equal(outcome_within(store, rows, AKI, 24, protocol), [outcome] * 2)
    feed = Feed(store, Settings(history=False))
    (chunk,) = feed.single_pass(store.subjects_in(None), lanes=1, steps=100)
    targets = TargetReader(feed, Names([], [], [], [], [], [AKI, "death"], [])).read(chunk)
    assert targets.at_risk[:2].tolist() == [[outcome == 1, True]] * 2


@pytest.mark.parametrize(
    ("rows", "observed", "onset"),
    [
        pytest.param(urine(0, 1, 21), False, None, id="21 hours covered"),
        pytest.param(urine(20), True, 22, id="480 mL a day, from 22 hours on"),
        pytest.param(urine(21), True, None, id="462 mL in 22 hours is 504 a day"),
        pytest.param([(1, "urine", 900), (25, "urine", 500)], True, None, id="500 mL"),
        pytest.param([(1, "urine", 900), (25, "urine", 499)], True, 25, id="499 mL"),
        pytest.param([(1, "urine", 900), (16, "urine", 312), (31, "urine", 312)], True, 31, id="624 mL in 30 hours"),
        pytest.param([(1, "urine", 900), (16, "urine", 0), (32, "urine", 0)], False, None, id="31 hours covered"),
    ],
)
def test_oliguria_is_less_than_500_ml_a_day_anywhere_and_needs_no_weight(rows, observed, onset):
    found = admitted(*rows)
    assert (found.observed("oliguria"), found.onsets("oliguria")) == ([observed], [onset])
