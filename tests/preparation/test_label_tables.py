import json
from datetime import datetime

import polars as pl
import pytest
from charts import ADMISSION, DISCHARGE, at_hour, chart, hours, random_records, store_of

import wardcast
from wardcast import WardcastError
from wardcast.cli import run_command
from wardcast.clinical.own_files import Definitions
from wardcast.preparation.label_tables import label_table
from wardcast.records import open_dataset

CREATININE, HEART_RATE = "LAB//RESULT//50912//mg/dL", "LAB//220045//bpm"
TWO_STAYS = [
    (0, ADMISSION, None, 71), (1, CREATININE, 1, 71), (20, CREATININE, 1.3, 71), (30, DISCHARGE, None, 71),
    (100, ADMISSION, None, 8), (101, HEART_RATE, 80, 8), (110, DISCHARGE, None, 8),
]  # fmt: skip


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "meds/data/train").mkdir(parents=True)
    pl.concat(chart(*TWO_STAYS, subject_id=n) for n in range(3)).write_parquet(tmp_path / "meds/data/train/0.parquet")
    return tmp_path / "meds"


def test_each_visit_has_a_row_for_each_concept_of_the_mapping(folder, tmp_path, capsys):
    assert run_command(["label", str(folder), "--out", str(tmp_path / "labels.parquet"), "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["visits"] == 6
    labels = pl.read_parquet(tmp_path / "labels.parquet").filter(subject_id=0)
    assert labels.columns == ["subject_id", "visit_id", "concept", "observed", "onset"]
    assert len(labels) == 2 * 28  # without its sidecars, MIMIC-IV has no Sepsis-3
    assert labels.filter("observed").drop("subject_id", "observed").rows() == [
        (71, "acute_kidney_injury", at_hour(20)), (71, "aki_stage_2", None), (71, "aki_stage_3", None),
        (8, "tachycardia", None), (8, "bradycardia", None),
    ]  # fmt: skip


def test_visits_without_ids_are_counted_and_text_ids_come_back():
    labels = wardcast.label(chart(*TWO_STAYS).drop("visit_id").with_columns(subject_id=pl.lit("A-7")))
    assert labels.select("source_id", "visit_id").unique(maintain_order=True).rows() == [("A-7", 1), ("A-7", 2)]


def test_labels_equal_the_stores_whatever_the_order_of_rows(tmp_path):
    records = random_records(4)
    store, labels = store_of(records, tmp_path), wardcast.label(records.sample(fraction=1, shuffle=True, seed=0))
    assert labels["onset"].count() > 100
    for concept in store.codebook["concepts"]:
        onsets = hours(store.outcomes.onset[:, list(store.codebook["outcomes"]).index(concept)])
        assert labels.filter(concept=concept)["onset"].to_list() == [h if h is None else at_hour(h) for h in onsets]


def test_batches_change_no_label():
    records = random_records(5)
    for what in ("concepts", "alerts"):
        in_batches = label_table(open_dataset(records, batch_rows=400), Definitions(), what, None, None)
        assert in_batches.equals(wardcast.label(records, what=what))


def test_a_task_set_leaves_out_what_the_data_lacks_but_a_name_insists(folder):
    assert wardcast.label(folder, settings={"task_set": "v1"})["concept"].n_unique() == 15
    assert set(wardcast.label(folder, settings={"concepts": "tachycardia"})["concept"]) == {"tachycardia"}
    assert set(wardcast.label(folder, settings={"task_set": "v1"}, what="alerts")["event"]) == {"acute_kidney_injury"}
    for settings, message in [
        ({"concepts": "fever"}, "temperature"),
        ({"task_set": "v4"}, '"v4" is not defined'),
        ({"task_set": "v2"}, "sidecars/microbiology.parquet"),
        ({"labels.aki_urine": "ward"}, "labels.aki_urine"),
    ]:
        with pytest.raises(WardcastError, match=message):
            wardcast.label(folder, settings=settings)


def test_another_file_is_never_replaced(folder, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(WardcastError, match="not an earlier output"):
        wardcast.label(folder, tmp_path / "notes.txt", overwrite=True)


def test_a_sidecar_on_another_clock_is_refused(folder):
    (folder / "sidecars").mkdir()
    cultures = pl.DataFrame({"subject_id": [0], "time": [datetime(2020, 1, 1, 5)]})
    cultures.with_columns(pl.col("time").dt.replace_time_zone("UTC")).write_parquet(
        folder / "sidecars/microbiology.parquet"
    )
    with pytest.raises(WardcastError, match="one clock"):
        wardcast.label(folder)


def test_a_store_and_a_run_keep_the_label_settings_that_they_were_made_with(folder, tmp_path):
    wardcast.prepare(folder, tmp_path / "store", {"labels.aki_urine": "never"})
    run = wardcast.train(tmp_path / "store", tmp_path / "run", {"max_steps": 1})
    assert run.manifest.settings["labels"]["aki_urine"] == "never"
    with pytest.raises(WardcastError, match="made with other definitions of labels"):
        wardcast.train(tmp_path / "store", tmp_path / "other", {"labels.aki_urine": "icu"})


def test_readmission_is_forecast_at_discharge_at_its_own_horizons(folder, tmp_path):
    run = wardcast.train(folder, tmp_path / "run", {"max_steps": 1})
    assert run.network.names.alerts == ["acute_kidney_injury", "readmission_30d"]
    risks = wardcast.predict(run, folder).filter(subject_id=0)
    assert risks.filter(event="readmission_30d").select("prediction_time", "horizon_hours").rows() == [
        (at_hour(discharge), horizon) for discharge in (30, 110) for horizon in (168, 720)
    ]
    assert set(risks.filter(event="acute_kidney_injury")["horizon_hours"]) == {8, 24, 72}


def test_a_concept_that_nobody_could_have_is_never_observed(folder):
    (folder / "sidecars").mkdir()
    for name, subject in (("microbiology", 99), ("antibiotic_orders", 0)):
        pl.DataFrame({"subject_id": [subject], "time": [at_hour(5)]}).write_parquet(folder / f"sidecars/{name}.parquet")
    sepsis = wardcast.label(folder).filter(concept="sepsis3")
    assert len(sepsis) == 6 and not sepsis["observed"].any()


def test_a_loinc_code_without_a_unit_is_read_only_if_its_signal_has_one_unit():
    labels = wardcast.label(chart((0, "LOINC/8867-4", 120), (0, "LOINC/2345-7//UNK", 15)).lazy())
    assert labels.drop_nulls("onset")["concept"].to_list() == ["tachycardia"]


def test_a_run_with_its_own_mapping_reads_standard_codes_by_the_standard_one(tmp_path):
    (tmp_path / "own.yaml").write_text(
        "mapping: {codes: {lactate: {L: mmol/L}}, roles: {admission: IN, discharge: OUT}}"
    )

    def stays(admission, lactate, discharge):
        entries = [(0, admission), (1, lactate, 1), (5, lactate, 3), (9, discharge)]
        return pl.concat(chart(*entries, subject_id=n) for n in range(20))

    run = wardcast.train(stays("IN", "L", "OUT"), tmp_path / "run", {"max_steps": 1}, definitions=tmp_path / "own.yaml")
    assert wardcast.predict(run, stays(ADMISSION, "LOINC/32693-4//mmol/L", DISCHARGE))["subject_id"].n_unique() == 20
