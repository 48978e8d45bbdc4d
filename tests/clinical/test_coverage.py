"""What each source supports, through `check` on its real code shapes, and that the registry's page agrees."""

import shutil

import polars as pl
import pytest
from charts import chart, store_of
from published import save

import wardcast
from wardcast.clinical.definitions import builtin_mappings, builtin_registry
from wardcast.clinical.meanings import resolve
from wardcast.history import Panel
from wardcast.reporting.source_coverage import source_coverage

REGISTRY = builtin_registry()


def covered(data, source):
    profile = wardcast.check(data).profile
    assert profile.mapping == source and profile.coverage == source_coverage(source)
    return profile.coverage


@pytest.fixture(scope="module")
def mimic(shared_data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("mimic") / "meds"
    wardcast.extract("mimic-iv", shared_data / "mimic-iv-demo", folder)
    return folder


def test_mimic_iv_supports_all_29_concepts_with_every_leg(mimic):
    found = covered(mimic, "mimic-iv")
    assert (len(found.concepts), found.legs_missing, list(found.alerts_missing)) == (29, {}, ["sepsis"])


def test_eicu_supports_all_29_once_it_has_the_two_tables_that_the_demo_lacks(shared_data, tmp_path):
    stay, more = {"patientunitstayid": 141765}, tmp_path / "more"
    monitor = {"temperature": 37, "sao2": 97, "heartrate": 80, "respiration": 16}
    unused = "cvp etco2 systemicsystolic systemicdiastolic systemicmean pasystolic padiastolic pamean st1 st2 st3 icp"
    save(more / "vitalPeriodic.csv", [stay | {"observationoffset": 5} | monitor | dict.fromkeys(unused.split(), "")])
    score = {"nursingchartcelltypevallabel": "Glasgow coma score", "nursingchartcelltypevalname": "GCS Total"}
    times = {"nursingchartoffset": 5, "nursingchartentryoffset": 5}
    save(more / "nurseCharting.csv", [stay | times | score | {"nursingchartvalue": 14}])
    wardcast.extract("eicu", [shared_data / "eicu-crd-demo", more], tmp_path / "meds")
    found = covered(tmp_path / "meds", "eicu")
    assert (len(found.concepts), found.legs_missing) == (29, {})


def test_gemini_supports_25():
    readings = {
        "VITALS//3027018///min": 80, "VITALS//3024171///min": 16, "VITALS//3013502//%": 97, "VITALS//3020891//c": 37,
        "VITALS//3004249//mmhg": 120, "LAB//3020564//umol/l": 80, "LAB//3018405//mmol/l": 1, "LAB//3010813//x10e9/l": 7,
        "LAB//3000963//g/l": 130, "LAB//3007461//x10e9/l": 200, "LAB//3019550//mmol/l": 140, "LAB//3023103//mmol/l": 4,
        "LAB//3016293//mmol/l": 24, "LAB//3013826//mmol/l": 5, "LAB//3032080//UNK": 1,
    }  # fmt: skip
    happenings = ["ICU_ADMISSION", "MEDICATION//norepinephrine//started", "ICU_DISCHARGE", "DISCHARGE", "MEDS_DEATH"]
    record = chart((0, "ADMISSION"), *((1, *reading) for reading in readings.items()), *enumerate(happenings, 2))
    found = covered(record, "gemini")
    assert len(found.concepts) == 25
    assert set(found.concepts_missing) == {
        "hypoxemic_respiratory_failure", "oliguria", "sepsis3", "sustained_hypotension_map",
    }  # fmt: skip


@pytest.mark.parametrize(
    ("source", "archive", "concepts"),
    [("physionet-2012", "set-a.tar.gz", 24), ("physionet-2019", "training_setA.tar.gz", 22)],
)
def test_the_challenge_sets_support_what_the_page_says(shared_data, tmp_path, source, archive, concepts):
    wardcast.extract(source, shared_data / source / archive, tmp_path / "meds")
    assert len(covered(tmp_path / "meds/data/tuning", source).concepts) == concepts


def test_the_simulator_supports_what_the_page_says(ward):
    assert not covered(ward, "ward").alerts_missing


def test_a_score_s_missing_legs_are_named_once_for_each_part(mimic, tmp_path):
    shutil.copytree(mimic / "sidecars", tmp_path / "sidecars")
    (tmp_path / "data").mkdir()
    events = pl.read_parquet(mimic / "data/*/*.parquet").filter(~pl.col("code").str.contains("220739|221662|221653"))
    events.write_parquet(tmp_path / "data/0.parquet")
    assert " ".join(wardcast.check(tmp_path).text().split("Missing legs")[1].split("\n\n")[0].split()) == (
        "qsofa score (mentation), sofa score (brain): no code is mapped to gcs_total or gcs_eye "
        "sofa score (circulation by dobutamine or dopamine): no code has the role dobutamine_start or dopamine_start"
    )


# The published GBM panel: 8 + 48 x 11 + 13 x 4 + 7 x 3 columns.
CONTEXT = """hours_into_visit hours_since_origin age_years sex_female n_prior_visits in_icu hours_since_icu_admission
n_events_visit"""
SIGNALS = """heart_rate resp_rate spo2 temperature sbp_noninvasive dbp_noninvasive map_noninvasive sbp_arterial
dbp_arterial map_arterial fio2 gcs_eye gcs_verbal gcs_motor urine_output creatinine bun lactate wbc hemoglobin
hematocrit platelets sodium potassium chloride bicarbonate bicarbonate_blood_gas glucose glucose_whole_blood anion_gap
calcium magnesium phosphate albumin bilirubin_total alt ast alk_phos inr ptt ph pco2 po2 base_excess troponin_t
troponin_i nt_probnp crp"""
DRUGS = """vasopressor inotrope antibiotic diuretic sedation_analgesia insulin corticosteroid anticoagulant
antiarrhythmic neuromuscular_blocker bicarbonate crystalloid blood_product"""
STATISTICS = {
    SIGNALS: "last hours_since_last n_24h mean_24h min_24h max_24h min_6h max_6h delta_prev "
    "delta_visit_first ratio_visit_min",
    DRUGS: "n_6h n_24h hours_since_last ever_visit",
    "diagnosis medication procedure lab visit billing other": "n_6h n_24h n_visit",
}
PANEL = CONTEXT.split() + [
    f"{name}.{each}" for names, own in STATISTICS.items() for name in names.split() for each in own.split()
]


def test_the_609_feature_panel_resolves_on_mimic_iv_but_for_troponin_i_which_the_demo_lacks(mimic, tmp_path):
    def absent(events, name):
        columns = Panel(**store_of(events, tmp_path / name, split="train").codebook["panel"]).columns
        return [column for column in PANEL if column not in columns]

    events = pl.read_parquet(mimic / "data/*/*.parquet")
    assert len(PANEL) == 609 and [column.split(".")[0] for column in absent(events, "demo")] == ["troponin_i"] * 11
    troponin = (
        events.drop_nulls("time").tail(1).with_columns(code=pl.lit("LAB//RESULT//52642//ng/mL"), numeric_value=0.1)
    )
    assert not absent(pl.concat([events, troponin], how="vertical_relaxed"), "whole")


def test_a_mimic_iv_infusion_has_by_its_item_id_the_drug_class_that_its_name_would_give(shared_data):
    items = pl.read_csv(shared_data / "mimic-iv-demo/icu/d_items.csv.gz").filter(linksto="inputevents")
    mapping = next(each for each in builtin_mappings() if each.name == "mimic-iv")
    by_id, by_name = (
        resolve([f"INFUSION_START//{item}" for item in items[column]], REGISTRY, mapping).drug_classes
        for column in ("itemid", "label")
    )
    misnamed = {"GU Irrigant - Normal Saline", "Plasma Pheresis"}  # a bladder wash, and no transfusion
    assert set(items.filter(by_name & ~by_id > 0)["label"]) == misnamed
    has_items = {name for bit, name in enumerate(REGISTRY.drug_classes) if (by_id >> bit & 1).any()}
    assert has_items == set(DRUGS.split()) - {"corticosteroid"}  # the ICU's infusion chart has none
