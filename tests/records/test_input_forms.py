"""Forms in which other tools write MEDS, followed as far as the store. test_dataset.py has the layouts and types."""

import hashlib
import json

import numpy as np
import polars as pl
import pytest
from charts import ADMISSION, DEATH, DISCHARGE, at_hour, chart, hours, store_of

from wardcast.cohorts.landmarks import landmarks, outcome_within, rows_at
from wardcast.errors import WardcastError
from wardcast.evaluation.question import Question
from wardcast.evaluation.scoring import Scoreboard
from wardcast.metrics import Bootstrap
from wardcast.records import open_dataset, read_label_rows
from wardcast.score.predictions import choose_rows


def folder(root, events, about=None, **tables):
    (root / "data").mkdir(parents=True)
    (root / "metadata").mkdir()
    events.write_parquet(root / "data/0.parquet")
    (root / "metadata/dataset.json").write_text(json.dumps(about or {}))
    for name, columns in tables.items():
        pl.DataFrame(columns).write_parquet(root / f"metadata/{name}.parquet")
    return root


def notes_of(*subjects):
    return pl.DataFrame({"subject_id": subjects}).with_columns(time=at_hour(0), code=pl.lit("NOTE"))


def read(data):
    (batch,) = open_dataset(data).batches()
    return batch.events, batch.counts


def number(text):
    return int(hashlib.sha256(text.encode()).hexdigest()[:16], 16) % 2**63


def token_names(store):
    code, value = store.events.code, store.events.value
    place = np.where(np.isnan(value), 0, 1 + (value[:, None] >= store.codes.edges[code]).sum(axis=1))
    return [store.codebook["vocabulary"]["tokens"][token] for token in store.codes.tokens[code, place]]


def test_text_ids_get_the_same_numbers_in_events_splits_groups_and_labels(tmp_path):
    splits = {"subject_id": ["P7", "007", "7"], "split": ["train", "train", "held_out"]}
    groups = {"subject_id": ["P7", "007"], "group_id": ["Ann", "Ann"]}
    events = notes_of("P7", "007", " P7", "7", "7.0").with_columns(visit_id=pl.lit("V1"))
    data = open_dataset(folder(tmp_path, events, subject_splits=splits, subject_groups=groups), batch_rows=1)
    assert dict(data.splits.rows()) == {number("P7"): "train", number("007"): "train", 7: "held_out"}
    assert dict(data.groups.rows()) == {number("P7"): number("Ann"), number("007"): number("Ann"), 7: 7}
    assert dict(data.source_ids.rows()) == {number("P7"): "P7", number("007"): "007"}
    assert [batch.events.select("subject_id", "visit_id").rows() for batch in data.batches()] == [
        [(subject, number("V1"))] * rows for subject, rows in [(number("P7"), 2), (number("007"), 1), (7, 2)]
    ]
    labels = pl.DataFrame({"subject_id": ["007", "7"], "prediction_time": at_hour(1)})
    assert read_label_rows(labels, data=data)["subject_id"].to_list() == [number("007"), 7]


def test_an_extractions_source_ids_lead_back_from_its_numbers(tmp_path):
    ids = {"id": [number("P7"), number("gone")], "source_id": ["P7", "gone"]}
    data = open_dataset(folder(tmp_path, notes_of(number("P7"), 3), subject_ids=ids))
    assert data.source_ids.rows() == [(number("P7"), "P7")]


def test_a_text_id_whose_number_is_taken_is_refused_in_events_and_in_labels():
    with pytest.raises(WardcastError, match="P7 would get the same number"):
        open_dataset(notes_of("P7", str(number("P7"))))
    labels = pl.DataFrame({"subject_id": ["P7"], "prediction_time": at_hour(1)})
    with pytest.raises(WardcastError, match="P7 would get the same number"):
        read_label_rows(labels, data=open_dataset(notes_of(str(number("P7")))))


def test_hashed_ids_keep_every_digit_as_far_as_the_store(tmp_path):
    signed = [-(2**63), -(2**53) - 1, 2**53, 2**53 + 1, 2**63 - 1]
    assert store_of(notes_of(*signed), tmp_path, split="train").subjects.subject_id.tolist() == signed
    unsigned = notes_of(0, 0).with_columns(subject_id=pl.Series([2**64 - 1, 5], dtype=pl.UInt64))
    assert open_dataset(unsigned).source_ids.rows() == [(number(str(2**64 - 1)), str(2**64 - 1))]
    assert read(unsigned)[0]["subject_id"].to_list() == [5, number(str(2**64 - 1))]


def test_times_declared_as_utc_take_zoned_labels_and_keep_a_death_at_midnight(tmp_path):
    data = folder(tmp_path, chart((0, "NOTE"), (24, DEATH)), {"time_zone": "UTC"})
    assert read(data)[0]["time"].to_list() == [at_hour(0), at_hour(24)]
    labels = pl.DataFrame({"subject_id": [1], "prediction_time": ["2020-01-01T00:00:00-05:00"]})
    assert read_label_rows(labels, data=open_dataset(data)).rows() == [(1, at_hour(5))]
    with pytest.raises(WardcastError, match="label frame has times without"):
        read_label_rows(labels.with_columns(prediction_time=at_hour(0)), data=open_dataset(data))


def test_a_birth_under_another_code_gives_an_age_only_once_it_is_declared(tmp_path):
    events = chart((-9000, "DOB//estimated"), (0, "DOBUTAMINE"))
    unknown = store_of(events, tmp_path / "unknown")
    assert hours(unknown.subjects.birth) == [None]
    store = store_of(folder(tmp_path / "meds", events, {"birth_code": "DOB"}), tmp_path / "store")
    assert (hours(store.subjects.birth), hours(store.steps.time)) == ([-9000], [0])
    assert store.counts["repaired_birth_code"] == 1


def test_the_first_of_two_deaths_is_the_onset_and_nobody_is_at_risk_after_it(tmp_path):
    store = store_of(chart((1, ADMISSION), (9, DEATH), (14, "NOTE"), (20, ADMISSION), (30, DEATH)), tmp_path)
    rows = rows_at(store, pl.DataFrame({"subject_id": 1, "prediction_time": [at_hour(hour) for hour in (2, 14, 25)]}))
    np.testing.assert_array_equal(outcome_within(store, rows, "death", 8, "incidence"), [1, np.nan, np.nan])


def test_text_results_are_parsed_only_by_rule(tmp_path, caplog):
    written = {
        "7.5": 7.5,
        "<0.25": 0.25,
        ">= 60": 60,
        "=4": 4,
        "120/80": None,
        "positive": None,
        "1:40": None,
        " ": None,
    }
    events = chart(*((hour, "X") for hour in range(8))).with_columns(numeric_value=pl.Series(list(written)))
    assert read(events)[0]["numeric_value"].to_list() == list(written.values())
    counts = store_of(events, tmp_path).counts
    assert (counts["events"], counts["repaired_value_bound"], counts["repaired_value_not_a_number"]) == (8, 3, 3)
    assert "3 results, such as 120/80" in caplog.text


def test_a_unit_column_joins_the_code_once():
    rows = [
        ("LAB//a", " mg/dL ", "LAB//a//mg/dL"),
        ("LAB//a//mg/dL", "MG/DL", "LAB//a//mg/dL"),
        ("LAB//a//mm Hg//arterial", "mmHg", "LAB//a//mm Hg//arterial"),
        ("LAB//a//UNK", "g", "LAB//a//g"),
        ("LAB//mg", "g", "LAB//mg//g"),
        ("LAB//a", "", "LAB//a"),
        ("LAB//a", None, "LAB//a"),
    ]
    codes, units, joined = zip(*rows, strict=True)
    events = notes_of(*[1] * len(rows)).with_columns(code=pl.Series(codes), Unit=pl.Series(units, dtype=pl.Categorical))
    assert read(events)[0]["code"].to_list() == list(joined)


def test_declared_modifiers_join_in_order_with_the_unit_last(tmp_path):
    events = notes_of(1, 1).with_columns(unit=pl.lit("mg"), route=pl.Series(["IV", None]), ward=pl.lit("4W"))
    data = folder(tmp_path, events, {"code_modifier_columns": ["unit", "route", "absent"]})
    assert read(data)[0]["code"].to_list() == ["NOTE//IV//mg", "NOTE//mg"]


@pytest.mark.parametrize(
    "about", [{"code_modifier_columns": "unit"}, {"code_modifier_columns": ["code"]}, {"birth_code": 4083587}]
)
def test_a_declaration_that_cannot_be_followed_is_refused(tmp_path, about):
    with pytest.raises(WardcastError, match=rf"dataset\.json.*{next(iter(about))}"):
        open_dataset(folder(tmp_path, notes_of(1), about))


def test_units_are_joined_before_values_are_converted_or_binned(tmp_path):
    doses = [(hour, "DOSE", 1000 if hour % 2 else 1) for hour in range(200)]
    events = chart(*doses, (0, "LOINC/2160-0", 88.42), (1, "LOINC/2160-0", 1))
    store = store_of(events.with_columns(unit=pl.Series(["g", "mg"] * 100 + ["umol/L", "mg/dL"])), tmp_path)
    centres = {name: channel["centre"] for name, channel in store.codebook["vocabulary"]["channels"].items()}
    assert centres == {"DOSE//g": 1, "DOSE//mg": 1000, "signal:creatinine": 1}
    assert not np.isnan(store.events.value).any()


def test_a_unit_does_not_hide_an_onset(tmp_path):
    events = chart((0, "heart_rate", 80), (3, "MEDICATION//START//norepinephrine", 0.1))
    store = store_of(events.with_columns(unit=pl.Series([None, "mcg/kg/min"])), tmp_path)
    assert hours(store.outcomes.onset[:, list(store.codebook["outcomes"]).index("vasopressor_start")]) == [3]


def test_a_unit_unseen_in_training_is_ignored_only_for_a_code_that_had_none(tmp_path):
    training = chart(*((hour, code) for hour in range(5) for code in ("A", "B", "B//mg")))
    codebook = store_of(training, tmp_path / "fitted").codebook
    store = store_of(chart((0, "A"), (1, "B")).with_columns(unit=pl.lit("g")), tmp_path / "new", codebook)
    assert token_names(store) == ["A", "[UNK]"]


def test_the_mimic_demo_loses_no_tokens_to_units_that_its_training_shard_lacks(tmp_path, shared_data):
    shards = shared_data / "mimic-iv-demo-meds/data"
    training = pl.read_parquet(shards / "train/0.parquet").filter(pl.col("code").str.starts_with("INFUSION"))
    held_out = pl.read_parquet(shards / "held_out/0.parquet").filter(pl.col("code").str.starts_with("INFUSION"))
    assert "INFUSION_START//220949//mL/hour" in read(held_out)[0]["code"]
    codebook = store_of(training, tmp_path / "fitted", split="train").codebook
    joined = store_of(held_out, tmp_path / "joined", codebook)
    bare = store_of(held_out.drop("unit"), tmp_path / "bare", codebook)
    assert sorted(token_names(joined)) == sorted(token_names(bare))


def test_codes_unseen_in_training_are_unknown_and_their_share_is_reported(tmp_path, caplog):
    codebook = store_of(chart(*((hour, "A") for hour in range(5))), tmp_path / "fitted").codebook
    store = store_of(chart((0, "A"), (1, "B"), (2, "C"), (3, "C")), tmp_path / "new", codebook)
    assert (token_names(store), store.counts["events_with_unknown_tokens"]) == (["A", *["[UNK]"] * 3], 3)
    assert "75% of the events" in caplog.text


def test_label_rows_of_unknown_subjects_or_without_prior_events_are_read_but_get_no_forecast(tmp_path):
    labels = pl.DataFrame({"subject_id": [1, 1, 99], "prediction_time": [at_hour(hour) for hour in (4, 5, 5)]})
    wanted = read_label_rows(labels.with_columns(boolean_value=True, float_value=None))
    store = store_of(chart((5, "NOTE")), tmp_path)
    assert (len(wanted), rows_at(store, wanted).keys(store).rows()) == (3, [(1, at_hour(5))])
    assert rows_at(store, read_label_rows(labels.clear())).keys(store).schema == wanted.schema


def test_label_rows_that_get_no_forecast_are_counted_by_cause(tmp_path, caplog):
    labels = pl.DataFrame({"subject_id": [1, 1, 98, 99], "prediction_time": [at_hour(hour) for hour in (4, 5, 5, 5)]})
    assert len(choose_rows(store_of(chart((5, "NOTE")), tmp_path), None, labels).step) == 1
    assert "2 are of subjects who are not in the data; 1 come before the subject's first event" in caplog.text


def test_static_facts_lead_and_a_subject_with_nothing_else_gets_no_time(tmp_path):
    events = pl.concat([chart((3, "NOTE"), (None, "GENDER//F")), chart((None, "GENDER//M"), subject_id=2)])
    assert read(events)[0].select("subject_id", "time").rows() == [(1, None), (1, at_hour(3)), (2, None)]
    assert hours(store_of(events, tmp_path, split="train").steps.time) == [3]


def test_a_code_whose_value_never_varies_has_finite_values(tmp_path):
    store = store_of(chart(*((hour, "DOSE", 5) for hour in range(200))), tmp_path)
    assert store.codebook["vocabulary"]["channels"]["DOSE"]["centre"] == 5
    assert np.isfinite(store.events.value).all() and len(set(token_names(store))) == 1


def test_old_names_of_the_splits_file_and_its_ids_are_read(tmp_path):
    data = folder(tmp_path, notes_of(1, 2), patient_splits={"patient_id": [1, 2], "split": ["held_out", "tuning"]})
    assert open_dataset(data).splits.rows() == [(1, "held_out"), (2, "tuning")]


def test_codes_that_the_metadata_does_not_list_are_read(tmp_path):
    assert read(folder(tmp_path, notes_of(1), codes={"code": ["OTHER"]}))[0]["code"].to_list() == ["NOTE"]


@pytest.mark.parametrize(("outcome", "reason"), [(np.nan, "with the event"), (0, "with the event"), (1, "without it")])
def test_an_empty_or_one_class_cell_has_a_reason_in_place_of_a_figure(outcome, reason):
    board = Scoreboard(np.arange(100), Bootstrap(100, 10))
    board.add(Question("followed", "death", 8), np.full(100, float(outcome)), "model", np.linspace(0, 1, 100))
    assert (board.cells[0].auroc, board.cells[0].undefined) == (None, f"too few patients {reason}: 0, and it takes 10")


def test_a_record_longer_than_a_batch_stays_whole():
    events = pl.concat([chart(*((hour // 3, "A") for hour in range(30))), chart((0, "A"), subject_id=2)])
    assert [len(batch.events) for batch in open_dataset(events, batch_rows=4).batches()] == [30, 1]


def test_a_diagnosis_coded_at_discharge_is_beyond_every_row_at_risk(tmp_path):
    store = store_of(chart((0, ADMISSION), (5, "NOTE"), (9, "DIAGNOSIS//ICD//10//A419", 1), (9, DISCHARGE)), tmp_path)
    rows = landmarks(store, np.array([0]))
    at_risk = ~np.isnan(outcome_within(store, rows, "death", 8, "incidence"))
    assert (hours(rows.time), at_risk.tolist()) == ([0, 5, 9], [True, True, False])


def test_a_site_can_be_held_out_as_a_split_of_its_own(tmp_path):
    splits = {"subject_id": [1, 2, 3], "split": ["train", "tuning", "hospital_b"]}
    store = store_of(folder(tmp_path / "meds", notes_of(1, 2, 3), subject_splits=splits), tmp_path / "store")
    chosen = [*store.fitting_subjects(), store.subjects_in("hospital_b")]
    assert [store.subjects.subject_id[rows].tolist() for rows in chosen] == [[1], [2], [3]]


def test_a_seeded_split_keeps_each_group_whole(tmp_path):
    groups = {"subject_id": range(600), "group_id": [1000 + subject // 3 for subject in range(600)]}
    splits = open_dataset(folder(tmp_path, notes_of(*range(600)), subject_groups=groups)).splits["split"].to_list()
    assert splits[::3] == splits[1::3] == splits[2::3] and len(set(splits)) == 3


@pytest.mark.parametrize(
    ("groups", "message"),
    [
        ({"subject_id": [1, 2], "group_id": [9, 9]}, 'one person are in both "held_out" and "train"'),
        ({"subject_id": [1, 1], "group_id": [8, 9]}, "a second group"),
        ({"subject_id": [1, 2], "group_id": [8, None]}, "no value"),
    ],
)
def test_groups_that_could_leak_are_refused_even_if_only_one_side_is_opened(tmp_path, groups, message):
    splits = {"subject_id": [1, 2], "split": ["train", "held_out"]}
    with pytest.raises(WardcastError, match=message):
        open_dataset(folder(tmp_path, notes_of(1), subject_splits=splits, subject_groups=groups))


def test_subjects_who_are_one_person_tune_together(tmp_path):
    groups = {"subject_id": [1, 2, 3, 11], "group_id": [-1, -2, -2, -1]}
    data = folder(tmp_path / "meds", notes_of(*range(1, 14)), subject_groups=groups)
    store = store_of(data, tmp_path / "store", split="train")
    assert store.subjects.group.tolist() == [-1, -2, -2, *range(4, 11), -1, 12, 13]
    assert store.subjects.subject_id[store.fitting_subjects()[1]].tolist() == [2, 3, 13]
