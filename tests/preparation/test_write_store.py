import numpy as np
import polars as pl
import pytest
from charts import ADMISSION, DEATH, DISCHARGE, chart, hours, random_records, store_of

import wardcast
from wardcast.cohorts.landmarks import landmarks, outcome_within
from wardcast.errors import WardcastError
from wardcast.preparation import write_store
from wardcast.records import open_dataset
from wardcast.store import NEVER, open_store

pytestmark = pytest.mark.filterwarnings("error")


def test_static_facts_lead_the_first_step_and_a_birth_is_no_step(tmp_path):
    store = store_of(chart((5, "A", 1), (None, "HEIGHT", 170), (-9000, "MEDS_BIRTH"), (6, "A", 2)), tmp_path)
    assert (hours(store.steps.time), hours(store.subjects.birth)) == ([5, 6], [-9000])
    assert (store.events.value.tolist(), store.subjects.static_count.tolist()) == ([170, 1, 2], [1])
    assert store.codebook["panel"]["facts"] == ["HEIGHT"]


@pytest.mark.parametrize(
    "code",
    [DEATH, DISCHARGE, "SEPSIS_ONSET", "lactate", "LAB//other//mg", "DIAGNOSIS//ICD//10//A419", "DRG//HCFA//871",
     "MEDICATION//STOP//vancomycin", "PROCEDURE//START//dialysis", "TRANSFER_TO//ICU"],
)  # fmt: skip
def test_a_happening_that_has_lost_its_time_is_not_shown_at_the_first_step(tmp_path, caplog, code):
    store = store_of(chart((None, code, 9), (0, "lactate", 1)), tmp_path)
    assert store.events.value.tolist() == [1]
    assert (store.outcomes.onset == NEVER).all() and store.codebook["panel"]["facts"] == []
    assert "1 rows were dropped" in caplog.text


def test_data_without_values_or_known_signals_has_visits_but_no_concepts(tmp_path, caplog):
    stay = chart((0, ADMISSION), (1, "heart_rate"), (2, "ICU_ADMISSION"), (9, DISCHARGE)).drop("numeric_value")
    for name, records in {"no values": stay, "no signals": stay.filter(~pl.col("code").str.contains("LAB"))}.items():
        store = store_of(records, tmp_path / name)
        assert store.codebook["concepts"] == []
        assert outcome_within(store, landmarks(store, np.array([0])), "icu_admission", 8, "followed")[0] == 1
    assert caplog.text.count("is a known vital sign") == 1


@pytest.mark.parametrize("days", [-18_270, -44_000, 70_000], ids=["across 1970", "1899", "2211"])
def test_the_calendar_changes_no_label(tmp_path, days):
    records = random_records(0, 8)
    now = store_of(records, tmp_path / "now")
    then = store_of(records.with_columns(pl.col("time") + pl.duration(days=days)), tmp_path / "then")
    np.testing.assert_array_equal(then.steps.concepts, now.steps.concepts)
    for event in ("death", "icu_admission", "acute_kidney_injury"):
        found = (outcome_within(each, landmarks(each, np.arange(8)), event, 24, "incidence") for each in (then, now))
        np.testing.assert_array_equal(*found)


def test_batches_without_timed_events_or_without_visits_are_passed_over(tmp_path, caplog):
    records = [
        chart((None, "GENDER//F")),
        chart((0, "MEDS_BIRTH"), subject_id=2),
        chart((0, "lactate", 5), subject_id=3),
        chart((0, ADMISSION), (1, "lactate", 5), subject_id=6),
    ]
    store = store_of(pl.concat(records), tmp_path, batch_rows=1)
    assert (store.subjects.subject_id.tolist(), store.visits.subject.tolist()) == ([3, 6], [1])
    assert store.steps.visit.tolist() == [-1, 0, 0]
    assert "1 subjects have no visit, and so no labels or alerts: a visit begins with an admission" in caplog.text


def test_data_with_no_visit_at_all_has_no_landmarks(tmp_path):
    codebook = store_of(random_records(0, 3), tmp_path / "fitted").codebook
    store = store_of(chart((0, "lactate", 5)), tmp_path / "new", codebook)
    assert len(outcome_within(store, landmarks(store, np.array([0])), "death", 8, "followed")) == 0


def test_the_largest_float_as_a_sentinel_leaves_the_scales_finite(tmp_path):
    largest = float(np.finfo(np.float32).max)
    store = store_of(chart(*((hour, "X", largest * (-1) ** hour) for hour in range(100))), tmp_path)
    assert np.isfinite([store.codes.centre, store.codes.scale]).all() and store.codes.channel[0] == 0


def test_a_unit_that_cannot_be_converted_is_named_and_labels_nothing(tmp_path, caplog):
    store = store_of(chart((0, "hemoglobin", 12), (1, "LAB//hemoglobin//mmol/L", 6.5)), tmp_path)
    assert (store.outcomes.onset == NEVER).all()
    assert "LAB//hemoglobin//mmol/L" in caplog.text


def test_another_source_brings_its_mapping_and_visits_and_nothing_fitted_changes(tmp_path):
    fitted = store_of(random_records(0, 6), tmp_path / "fitted").codebook
    store = store_of(chart((0, "LAB//Lactate//mmol/L", 1), (3, "LAB//Lactate//mmol/L", 4)), tmp_path / "new", fitted)
    assert [key for key in fitted if fitted[key] != store.codebook[key]] == ["mapping", "visits", "pseudotime"]
    assert hours(store.outcomes.onset[:, list(fitted["outcomes"]).index("elevated_lactate")]) == [3]


def test_one_split_can_be_prepared_alone(tmp_path):
    records = random_records(0, 9)
    write_store(open_dataset(records), tmp_path, store_of(records, tmp_path / "whole").codebook, "tuning")
    assert open_store(tmp_path).subjects.subject_id.tolist() == [4, 5, 9]


@pytest.mark.parametrize(
    ("records", "message"),
    [
        (chart((0, "NOTE"), subject_id=17), "no training split, only held_out"),
        (chart((None, "GENDER//F")), "no timed events"),
        (chart((0, "")), "no timed events"),
        (pl.concat([chart((0, "MEDS_BIRTH"), (1, "SEPSIS_ONSET")), chart((0, "A"), subject_id=17)]), "no timed events"),
    ],
)
def test_data_that_cannot_be_learned_from_gets_one_message_and_no_store(tmp_path, records, message):
    with pytest.raises(WardcastError, match=message):
        wardcast.prepare(records, tmp_path / "store")
    assert not list(tmp_path.iterdir())
