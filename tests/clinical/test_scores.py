"""SOFA, SIRS and qSOFA, and the measures that they read."""

import pytest
from icu_charts import MINUTE, admitted, events_of, labelled

FORTNIGHT = 336


def sofa(*entries):
    return admitted(*entries).values("score:sofa")


def exam(hour, eye, verbal, motor):
    return [(hour, "eye", eye), (hour, "verbal", verbal), (hour, "motor", motor)]


def gas(hour, po2, specimen="ART."):
    return [(hour, "po2", po2), (hour, "specimen", specimen)]


def points_of(*findings):
    """SOFA at each finding's last entry. They lie 100 hours apart, so that none reaches into the next."""
    found = sofa(*((100 * place + hour, *rest) for place, own in enumerate(findings) for hour, *rest in own))
    return [found[100 * place + own[-1][0]] for place, own in enumerate(findings)]


@pytest.mark.parametrize(
    ("signal", "points"),
    [
        ("platelets", {150: 0, 149: 1, 100: 1, 99: 2, 50: 2, 49: 3, 20: 3, 19: 4}),
        ("bilirubin", {1.1: 0, 1.2: 1, 1.9: 1, 2: 2, 5.9: 2, 6: 3, 11.9: 3, 12: 4}),
        ("creatinine", {1.1: 0, 1.2: 1, 1.9: 1, 2: 2, 3.4: 2, 3.5: 3, 4.9: 3, 5: 4}),
        ("map", {70: 0, 69: 1}),
        ("map_line", {70: 0, 69: 1}),
    ],
)
def test_sofa_cut_offs_of_single_readings(signal, points):
    assert points_of(*([(1, signal, value)] for value in points)) == list(points.values())


@pytest.mark.parametrize(
    ("drug", "points"),
    [
        ("dopamine", {5: 2, 5.1: 3, 15: 3, 15.1: 4, None: 3, 0: 3}),
        ("dobutamine", {0.5: 2, 20: 2}),
        ("norepinephrine", {0.01: 3, 0.1: 3, 0.11: 4, None: 3}),
        ("epinephrine", {0.01: 3, 0.1: 3, 0.11: 4, None: 3}),
    ],
)
def test_sofa_cut_offs_of_doses_never_read_the_amount_on_a_stop_row(drug, points):
    assert points_of(*([(1, drug, dose), (2, f"{drug}_end", 250)] for dose in points)) == list(points.values())


def test_sofa_cut_offs_of_the_coma_scale():
    points = {(4, 5, 6): 0, (4, 4, 6): 1, (3, 4, 6): 1, (3, 4, 5): 2, (2, 3, 5): 2, (2, 3, 4): 3, (1, 2, 3): 3}
    assert points_of(*(exam(1, *scores) for scores in [*points, (1, 2, 2)])) == [*points.values(), 4]


@pytest.mark.parametrize(
    ("support", "points"),
    [("note", [0, 1, 1, 2, 2, 2, 2, 2]), ("ventilation", [0, 1, 1, 2, 2, 3, 3, 4]), ("mask", [0, 1, 1, 2, 2, 3, 3, 4])],
)
def test_sofa_cut_offs_of_the_pf_ratio(support, points):
    ratios = [400, 399, 300, 299, 200, 199, 100, 99]
    assert points_of(*([(0, support), (1, "fio2", 50), *gas(1, ratio / 2)] for ratio in ratios)) == points


def test_sofa_cut_offs_of_daily_urine():
    assert points_of(*([(1, "urine", 900), (25, "urine", volume)] for volume in (500, 499, 200, 199))) == [0, 3, 3, 4]


def test_sofa_adds_organs_and_takes_the_worst_within_each():
    kidney = [(1, "urine", 900), (25, "urine", 400), (25, "creatinine", 2)]
    circulation = [(25, "map", 50), (25, "dobutamine", 5), (25, "norepinephrine", 0.2)]
    assert sofa(*kidney, *circulation, (25, "platelets", 120)) == {25: 3 + 4 + 1}


def test_sofa_keeps_the_worst_reading_for_less_than_24_hours_and_not_into_the_next_visit():
    readings = [(1, "platelets", 40), (2, "platelets", 120), (24.5, "map", 80), (25, "map", 80)]
    found = sofa(*readings, (25.25, "discharge"), (25.5, "admission"), (25.75, "map", 80))
    assert found == {1: 3, 2: 3, 24.5: 3, 25: 1, 25.75: 0}


def test_an_infusion_counts_while_it_runs_and_for_24_hours_after():
    checks = [(hour, "map", 80) for hour in (73.5, 74)]
    assert sofa((1, "norepinephrine", 0.05), (50, "norepinephrine_end"), *checks) == {1: 3, 50: 3, 73.5: 3, 74: 0}


def test_a_change_of_rate_ends_the_old_dose_but_not_the_infusion():
    change = [(10, "norepinephrine", 0.05), (10, "norepinephrine_end", 8)]
    checks = [(hour, "map", 80) for hour in (33.5, 34, 99)]
    assert sofa((1, "norepinephrine", 0.3), *change, *checks) == {1: 4, 10: 4, 33.5: 4, 34: 3, 99: 3}


def test_an_infusion_lapses_after_14_days_and_no_other_drug_stops_it():
    checks = [(FORTNIGHT + hour, "map", 80) for hour in (23.5, 24)]
    assert list(sofa((0, "dopamine", 3), (5, "epinephrine_end"), *checks).values()) == [2, 2, 2, 0]


def test_vasopressin_and_phenylephrine_earn_no_points():
    assert sofa((1, "vasopressin", 2), (1, "phenylephrine", 2), (2, "map", 80)) == {2: 0}


@pytest.mark.parametrize(
    ("course", "hour", "points"),
    [
        ([(5, "ventilation")], 4.5, 2),
        ([(5, "ventilation")], 5, 4),
        ([(0, "ventilation"), (5, "ventilation_end")], 4.5, 4),
        ([(0, "ventilation"), (5, "ventilation_end")], 5, 2),
        ([(0, "ventilation"), (5, "ventilation_end"), (5, "mask")], 6, 4),
        ([(0, "ventilation")], FORTNIGHT - 0.5, 4),
        ([(0, "ventilation")], FORTNIGHT, 2),
        ([(0, "ventilation"), (2, "discharge"), (3, "admission")], 4, 2),
    ],
)
def test_ventilation_runs_from_its_start_up_to_its_end(course, hour, points):
    assert sofa(*course, (hour, "fio2", 100), *gas(hour, 80)) == {hour: points}


@pytest.mark.parametrize(
    ("entries", "totals"),
    [
        pytest.param([(1, "eye", 3), (1.25, "verbal", 4), (0.75, "motor", 5)], {1.25: 12}, id="15 minutes either way"),
        pytest.param([(1, "eye", 3), (1 + 16 * MINUTE, "verbal", 4), (1, "motor", 5)], {}, id="a late verbal score"),
        pytest.param([(1, "eye", 3), (1, "verbal", 4), (1 - 16 * MINUTE, "motor", 5)], {}, id="an early motor score"),
        pytest.param([(1, "eye", 3), (1, "verbal", 4)], {}, id="no motor score"),
        pytest.param([*exam(1, 4, 5, 6), (1, "motor", 4)], {1: 13}, id="the lower of two at one time"),
        pytest.param(exam(1, 1, 1, 1), {1: 3}, id="coma"),
        pytest.param(exam(1, 1, "No Response-ETT", 1), {1: 15}, id="a tube"),
        pytest.param([*exam(1, 3, "No Response-ETT", 5), *exam(2, 3, 4, 5)], {1: 15, 2: 12}, id="the tube comes out"),
        pytest.param([(0, "ventilation"), *exam(1, 3, 1, 5)], {1: 15}, id="silent on a ventilator"),
        pytest.param([(0, "mask"), *exam(1, 3, 4, 5)], {1: 12}, id="speaking on a ventilator"),
        pytest.param(
            [(1, "eye", 1), (1, "verbal", 1), (1.1, "ventilation"), (1.25, "motor", 1)],
            {1.25: 3},
            id="silent before the intubation",
        ),
    ],
)
def test_the_glasgow_coma_scale(entries, totals):
    assert admitted(*entries).values("signal:gcs") == totals


def test_a_charted_total_stands_in_for_the_parts_and_is_15_during_ventilation():
    ventilated = (2, "CAREPLAN_GENERAL//Ventilation//Ventilated - with daily extubation evaluation")
    weaned = (4, "CAREPLAN_GENERAL//Ventilation//Spontaneous - adequate")
    totals = [(hour, "GCS//TOTAL", 8) for hour in (1, 3, 5)]
    found = labelled(events_of([(0, "ICU_ADMISSION//Floor//admit"), ventilated, weaned, *totals]))
    assert found.values("signal:gcs") == {1: 8, 3: 15, 5: 8}


@pytest.mark.parametrize(
    ("entries", "ratios"),
    [
        pytest.param([(1, "fio2", 40), *gas(5, 80)], {5: 200}, id="FiO2 4 hours old"),
        pytest.param([(1, "fio2", 40), *gas(5 + MINUTE, 80)], {}, id="FiO2 older"),
        pytest.param([*gas(5, 80), (5.1, "fio2", 40)], {}, id="FiO2 afterwards"),
        pytest.param([(1, "fio2", 100), (2, "fio2", 40), *gas(5, 80)], {5: 200}, id="the latest FiO2"),
        pytest.param([(2, "fio2", 50), (2, "fio2", 40), *gas(5, 80)], {5: 160}, id="the higher of two at one time"),
        pytest.param([(2, "fio2", 0.4), *gas(5, 80)], {5: 200}, id="a fraction"),
        pytest.param([(2, "fio2", 1), *gas(5, 80)], {5: 80}, id="a fraction of 1"),
        pytest.param([(2, "fio2", 40), (3, "fio2", 6), *gas(5, 80)], {5: 200}, id="a flow rate is no FiO2"),
        pytest.param([(2, "fio2", 40), *gas(5, 40, "VEN.")], {}, id="a venous gas"),
        pytest.param([(2, "fio2", 40), *gas(5, 80), *gas(5.1, 40, "MIX.")], {5: 200}, id="a mixed gas just after"),
        pytest.param([(2, "fio2", 40), (5, "po2", 80)], {}, id="a gas of unknown kind"),
        pytest.param([(2, "fio2", 40), (5, "po2", 80), (4.75, "specimen", "ART.")], {5: 200}, id="its kind first"),
        pytest.param([(2, "fio2", 40), (5, "po2", 80), (5.25, "specimen", "ART.")], {5.25: 200}, id="its kind later"),
        pytest.param([(2, "fio2", 40), (5, "po2", 80), (5 + 16 * MINUTE, "specimen", "ART.")], {}, id="too late"),
        pytest.param(
            [(1, "fio2", 40), (5, "po2", 80), (5.1, "fio2", 100), (5.25, "specimen", "ART.")],
            {5.25: 200},
            id="oxygen turned up before the kind is reported",
        ),
    ],
)
def test_the_pf_ratio(entries, ratios):
    assert admitted(*entries).values("signal:pf_ratio") == ratios


def test_hypoxemic_failure_is_a_ratio_below_300_and_unknown_without_one():
    name = "hypoxemic_respiratory_failure"
    assert admitted((0, "fio2", 0.3), *gas(1, 90), *gas(2, 89)).onsets(name) == [2]
    assert admitted(*gas(1, 40)).observed(name) == [False]


@pytest.mark.parametrize(
    ("score", "other", "signal", "normal", "abnormal"),
    [
        ("sirs", ("resp_rate", 30), "heart_rate", 90, 91),
        ("sirs", ("heart_rate", 120), "resp_rate", 20, 21),
        ("sirs", ("heart_rate", 120), "celsius", 38, 38.1),
        ("sirs", ("heart_rate", 120), "fahrenheit", 96.8, 96.7),
        ("sirs", ("heart_rate", 120), "wbc", 12, 12.1),
        ("sirs", ("heart_rate", 120), "wbc", 4, 3.9),
        ("qsofa", ("sbp", 80), "resp_rate", 21, 22),
        ("qsofa", ("resp_rate", 30), "sbp", 101, 100),
        ("qsofa", ("resp_rate", 30), "sbp_line", 101, 100),
    ],
)
def test_the_limits_of_sirs_and_qsofa(score, other, signal, normal, abnormal):
    assert admitted((1, *other), (2, signal, normal), (3, signal, abnormal)).onsets(score) == [3]


@pytest.mark.parametrize(
    ("score", "entries", "onset"),
    [
        ("sirs", [(1, "heart_rate", 120), (6.5, "resp_rate", 30)], 6.5),
        ("sirs", [(1, "heart_rate", 120), (7, "resp_rate", 30)], None),
        ("sirs", [(1, "heart_rate", 120), (2, "heart_rate", 80), (3, "resp_rate", 30)], None),
        ("sirs", [(1, "wbc", 15), (24.5, "resp_rate", 30)], 24.5),
        ("sirs", [(1, "wbc", 15), (25, "resp_rate", 30)], None),
        ("sirs", [(1, "celsius", 39), (1, "celsius", 35), (1, "heart_rate", 80)], None),
        ("qsofa", [*exam(1, 4, 4, 6), (6.5, "sbp", 90)], 6.5),
        ("qsofa", [*exam(1, 4, 4, 6), (7, "sbp", 90)], None),
        ("qsofa", [*exam(1, 4, 5, 6), (1, "sbp", 90)], None),
        ("qsofa", [(1, "sbp", 90), (2, "sbp_line", 120), (3, "resp_rate", 30)], None),
        ("qsofa", [(1, "sbp", 90), (1, "sbp_line", 90), (1, "resp_rate", 16)], None),
    ],
)
def test_two_different_criteria_must_hold_at_once(score, entries, onset):
    found = admitted(*entries)
    assert (found.observed(score), found.onsets(score)) == ([True], [onset])


def test_one_measured_criterion_leaves_a_score_unobserved():
    found = admitted((1, "resp_rate", 30), (2, "resp_rate", 30))
    assert [found.observed(score) for score in ("sirs", "qsofa")] == [[False], [False]]
