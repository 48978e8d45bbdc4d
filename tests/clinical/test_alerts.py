"""Vasopressors, readmission and the good outcomes. An alert is (at risk from, onset, end of follow-up, reason)."""

import pytest
from icu_charts import MINUTE, admitted, events_of, labelled, write_meds

import wardcast
from wardcast.errors import WardcastError
from wardcast.store import ConceptFlag

UNIT_STAY = [(0, "ICU_ADMISSION//Floor//admit"), (0, "VITALS//PERIODIC//HEARTRATE", 80)]  # as eICU has it
HOME = (10, "discharge")


def in_eicu(*entries):
    return labelled(events_of([*UNIT_STAY, *entries]))


@pytest.mark.parametrize(
    ("code", "onset"),
    [
        *((drug, 5) for drug in ("norepinephrine", "epinephrine", "dopamine", "vasopressin", "phenylephrine")),
        ("dobutamine", None),
        ("norepinephrine_end", None),
        ("MEDICATION//STOP//Norepinephrine//UNK", None),
        ("MEDICATION//Norepinephrine//Not Given//UNK", None),
        ("MEDICATION//START//Lidocaine 1%/Epinephrine 1:100000//UNK", None),
        ("MEDICATION//Phenylephrine 0.5% Nasal Spray//Administered//UNK", None),
    ],
)
def test_on_mimic_only_the_start_of_an_infusion_is_a_vasopressor(code, onset):
    found = admitted((5, code), HOME)
    assert (found.observed("on_vasopressors"), found.onsets("on_vasopressors")) == ([True], [onset])
    assert found.alert("vasopressor_start") == [(0, onset, 10, "discharge")]


@pytest.mark.parametrize(
    ("name", "onset"),
    [
        ("Norepinephrine (mcg/min)", 5),
        ("norepinephrine bitartrate (ml/hr)", 5),
        ("Levophed (mcg/kg/min)", 5),
        ("EPINEPHrine(Adrenalin)STD 4 mg Sodium Chloride 0.9% 250 ml (mcg/min)", 5),
        ("Neo-Synephrine (mcg/min)", 5),
        ("NeoSynephrine (ml/hr)", 5),
        ("Vasopressin (units/min)", 5),
        ("Dopamine (mcg/kg/min)", 5),
        ("Dobutamine (mcg/kg/min)", None),
        ("Norepinephrine (mcg/min)//NOT_RUNNING", None),
        ("Lidocaine-Epinephrine (ml/hr)", None),
        ("Epidural with epinephrine (ml/hr)", None),
    ],
)
def test_on_eicu_a_running_infusion_is_known_by_its_name(name, onset):
    found = in_eicu((5, f"INFUSION_DRUG//{name}", 2))
    assert (found.observed("on_vasopressors"), found.onsets("on_vasopressors")) == ([True], [onset])


def test_a_chart_without_drugs_does_not_show_that_no_vasopressor_ran():
    assert admitted(HOME).observed("on_vasopressors") == [False]
    assert in_eicu((5, "MEDICATION//START//norepinephrine")).observed("on_vasopressors") == [False]


def test_on_vasopressors_is_active_while_any_one_runs():
    starts, stops = [(1, "norepinephrine"), (2, "vasopressin")], [(3, "norepinephrine_end"), (60, "vasopressin_end")]
    flags = admitted(*starts, (59, "note"), *stops).flags("on_vasopressors")
    assert [hour for hour, bits in flags.items() if bits & ConceptFlag.ACTIVE] == [1, 2, 3, 59]
    assert flags[60] & ConceptFlag.EVER


def test_on_eicu_a_stop_may_spell_the_drug_otherwise_and_an_uncharted_pump_lapses_after_6_hours():
    start = (1, "INFUSION_DRUG//norepinephrine bitartrate (ml/hr)", 9)
    checks = [(hour, "VITALS//PERIODIC//HEARTRATE", 80) for hour in (6.5, 7, 26.5, 27, 30.5, 31)]
    stop = (3, "INFUSION_DRUG//Levophed (mcg/min)//NOT_RUNNING")
    assert in_eicu(start, stop, *checks).alert("vasopressor_stop")[0][:2] == (1, 27)
    assert in_eicu(start, *checks).alert("vasopressor_stop")[0][:2] == (1, 31)
    assert in_eicu(start).values("score:sofa") == {1: 3}  # 9 mL an hour is no dose


@pytest.mark.parametrize(
    ("after", "expected"),
    [
        pytest.param([(730, "admission")], (730, 730, "window_ended"), id="exactly 720 hours later"),
        pytest.param([(730 + MINUTE, "admission")], (None, 730, "window_ended"), id="a minute more"),
        pytest.param([], (None, 730, "window_ended"), id="never returns"),
        pytest.param([(99, "creatinine", 1)], (None, 730, "window_ended"), id="seen as an outpatient"),
        pytest.param([(99, "death")], (None, 99, "death"), id="dies at home"),
        pytest.param([(731, "death")], (None, 730, "window_ended"), id="dies later"),
        pytest.param([(50, "admission"), (99, "death")], (50, 99, "death"), id="returns and dies"),
        pytest.param([(50, "admission"), (60, "discharge"), (70, "admission")], (50, 730, "window_ended"), id="twice"),
    ],
)
def test_readmission_is_followed_for_720_hours_from_a_discharge(after, expected):
    assert admitted(HOME, *after).alert("readmission_30d")[0] == (10, *expected)


def test_rows_that_trail_a_discharge_hide_no_readmission():
    first = [(0, "admission", None, 1), (10, "discharge", None, 1), (30, "creatinine", 1, 1)]
    found = labelled(events_of([*first, (20, "admission", None, 2), (40, "discharge", None, 2)]))
    assert [alert[:2] for alert in found.alert("readmission_30d")] == [(10, 20), (40, None)]


@pytest.mark.parametrize("ending", [[(10, "died")], [HOME, (10, "death")], [(10, "note")]])
def test_only_a_discharge_alive_puts_a_patient_at_risk_of_readmission(ending):
    assert admitted(*ending).alert("readmission_30d")[0][:2] == (None, None)


@pytest.mark.parametrize(
    ("metadata", "end", "reason"),
    [
        pytest.param({}, 500, "end_of_data", id="the latest admission of anyone"),
        pytest.param({"data_end": "2020-01-26T00:00"}, 600, "end_of_data", id="declared"),
        pytest.param({"data_end": "2020-01-31T10:00"}, 730, "window_ended", id="just long enough"),
        pytest.param({"dates": "shifted"}, 730, "window_ended", id="shifted dates have none"),
    ],
)
def test_the_end_of_the_data_censors_readmission(metadata, end, reason):
    events = events_of([(0, "admission"), HOME], [(500, "admission"), (900, "discharge")])
    assert labelled(events, metadata).alert("readmission_30d")[0] == (10, None, end, reason)


def test_an_icu_discharge_is_the_first_end_of_the_stay_in_a_living_patient():
    start, stop = "icu", "icu_end"

    def alert(*entries):
        return admitted(*entries).alert("icu_discharge")[0]

    assert alert((2, start), (5, stop), (6, start), (8, stop), HOME) == (2, 5, 10, "discharge")
    assert alert((2, start), (5, start), (5, stop), (8, stop), HOME) == (2, 8, 10, "discharge")
    assert alert((2, start), HOME) == (2, 10, 10, "discharge")
    assert alert((5, stop), HOME) == (None, None, 10, "discharge")
    assert alert((2, start), (10, stop), (10, "died")) == (2, None, 10, "death")
    assert alert((2, start), (9, "death"), (10, stop)) == (2, None, 9, "death")
    assert alert((2, start), (5, stop), (10, "died")) == (2, 5, 10, "death")


def test_vasopressors_stop_once_none_has_run_for_24_hours():
    courses = [(1, "norepinephrine"), (2, "vasopressin"), (3, "norepinephrine_end"), (7, "vasopressin_end")]
    notes = [(hour, "note") for hour in (27, 30.9, 31, 54)]

    def alert(*entries):
        return admitted(*courses, (1, "dobutamine"), *entries).alert("vasopressor_stop")[0][:2]

    assert alert(*notes) == (1, 31)
    assert alert((29, "dopamine"), (30, "dopamine_end"), *notes) == (1, 54)
    assert alert((20, "died")) == (1, None)
    assert alert(HOME) == (1, 10)


def test_a_return_after_the_end_of_the_data_is_not_counted():
    records = events_of([(0, "admission"), HOME, (200, "admission")])
    assert labelled(records, {"data_end": "2020-01-02T00:00"}).alert("readmission_30d")[0] == (
        10,
        None,
        24,
        "end_of_data",
    )


@pytest.mark.parametrize(("coded_at", "reason"), [(10.01, "excluded"), (82, "excluded"), (83, "discharge")])
def test_chronic_dialysis_that_is_coded_just_after_the_stay_excludes_it(coded_at, reason):
    stay = admitted((1, "creatinine", 1), (5, "creatinine", 2), HOME, (coded_at, "DIAGNOSIS//ICD//10//N186"))
    assert stay.alert("acute_kidney_injury")[0][3] == reason


@pytest.mark.parametrize(
    ("drug", "counts"),
    [("inj norepinephrine 4mg", True), ("neo-synephrine infusion", True), ("angiotensin II", True),
     ("angiotensin II receptor blocker", False), ("lidocaine-epinephrine infusion", False)],
)  # fmt: skip
def test_a_gemini_order_is_a_vasopressor_by_its_name(drug, counts):
    found = labelled(events_of([(0, "LAB//3020564//umol/l", 80), (1, f"MEDICATION//{drug}//started")]))
    assert found.alert("vasopressor_start")[0][1] == (1 if counts else None)


def test_a_discharge_as_dead_is_no_discharge_alive():
    assert admitted(HOME, (11, "death")).alert("discharge_alive") == [(0, 10, 10, "discharge")]
    assert admitted((10, "died")).alert("discharge_alive") == [(0, None, 10, "death")]


@pytest.mark.parametrize(
    ("event", "why"),
    [
        ("icu_admission", "every visit begins with one"),
        ("readmission_30d", "a subject is one hospital stay"),
        ("discharge_alive", "a visit is a unit stay"),
    ],
)
def test_events_that_are_degenerate_on_eicu_are_left_out_or_refused_with_the_reason(tmp_path, event, why):
    folder = write_meds(events_of([*UNIT_STAY, (9, "ICU_DISCHARGE//Alive"), (20, UNIT_STAY[0][1])]), tmp_path)
    assert event not in wardcast.label(folder, what="alerts")["event"]
    with pytest.raises(WardcastError, match=why):
        wardcast.label(folder, settings={"alerts": [event]}, what="alerts")
