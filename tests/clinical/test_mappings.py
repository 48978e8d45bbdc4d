"""MEDS in the code shapes that MIMIC-IV-MEDS and eICU-MEDS write, from recognition to outcomes."""

import numpy as np
import polars as pl
import pytest
from charts import chart, hours, store_of

from wardcast.clinical.definitions import builtin_mappings, builtin_registry
from wardcast.clinical.meanings import recognise, resolve
from wardcast.store import EndReason

REGISTRY = builtin_registry()
MAPPINGS = {mapping.name: mapping for mapping in builtin_mappings()}


def outcomes(store, event):
    """(onset, end of follow-up) in hours, per visit."""
    column = list(store.codebook["outcomes"]).index(event)
    onset, end = store.outcomes.onset[:, column], store.outcomes.follow_up_end[:, column]
    return list(zip(hours(onset), hours(end), strict=True))


def inputs(store, record):
    codes = record["code"].unique().sort()
    return set(codes.gather(np.array(store.events.code)))


@pytest.mark.parametrize(
    ("release", "mapping", "lab", "withheld"),
    [
        ("0.0.7", "mimic-iv-draw-time", "LAB//50912//mg/dL", {"PROCEDURE//ICD//10//5A1D70Z"}),
        ("0.2.0", "mimic-iv", "LAB//RESULT//50912//mg/dL", set()),
    ],
)
def test_mimic_iv_meds_gives_onsets_and_its_early_codes_are_withheld(tmp_path, caplog, release, mapping, lab, withheld):
    old, procedure = release == "0.0.7", "PROCEDURE//ICD//10//5A1D70Z"
    record = chart(
        (0, "HOSPITAL_ADMISSION//URGENT//UNK", None, 20), (1, lab, 1.0, 20), (2, "ICU_ADMISSION//MICU", None, 20),
        (3, "LAB//220045//bpm", 90, 20), (4, "INFUSION_START//221906", 0.1, 20), (9, "LAB//220615//mg/dL", 2.0, 20),
        (9, lab if old else "LAB//SPECIMEN_COLLECTED//50912//STAT", None, 20), (10, lab, 2.0, 20),
        (24, "HCPCS//Hospital observation services", None, 20), (24 if old else 50, procedure, None, 20),
        (50, "HOSPITAL_DISCHARGE//HOME", None, 20),
    ).rename({"visit_id": "hadm_id"})  # fmt: skip
    store = store_of(record, tmp_path, split="train")
    assert store.codebook["mapping"]["name"] == mapping
    events = ("acute_kidney_injury", "vasopressor_start", "icu_admission")
    assert [outcomes(store, event) for event in events] == [[(10, 50)], [(4, 50)], [(2, 50)]]
    always = {"HCPCS//Hospital observation services", "LAB//220615//mg/dL"}
    assert set(record["code"]) - inputs(store, record) == always | withheld
    assert ("at their draw time" in caplog.text) == old


@pytest.mark.parametrize("lab", ["LAB//", "LAB//RESULT//"], ids=["0.0.2", "0.1.0"])
def test_eicu_meds_is_followed_by_unit_stay_and_a_death_counts_from_the_unit(tmp_path, lab):
    pressure, hospital = "VITALS//APERIODIC//BP//NONINVASIVE_MEAN", 73  # its `hadm_id` is the hospital's number
    repeated = [
        (0, "HOSPITAL_ADMISSION//Floor//Midwest//f//<100", None, hospital),
        (65, "HOSPITAL_DISCHARGE//Expired//Death", None, hospital),
        (65, "MEDS_DEATH"),
    ]
    record = chart(
        *repeated, *repeated, (10, "ICU_ADMISSION//Floor//admit", None, hospital), (10, "CAREPLAN_EOL"),
        (11, "LAB//SPECIMEN_DRAWN//lactate//mmol/L"), (12, f"{lab}lactate//mmol/L", 4), (13, "INFUSION_DRUG", 5),
        *((hour, pressure, 80) for hour in range(10, 20)), (14, "VITALS//PERIODIC//BP//SYSTEMIC_MEAN", None),
        (20, "ICU_DISCHARGE//Alive//Floor", None, hospital), (30, f"{lab}lactate//mmol/L", 5),
        (50, "ICU_ADMISSION//Floor//readmit", None, hospital), (51, pressure, 60),
        (52, "VITALS//PERIODIC//BP//SYSTEMIC_MEAN", 55), (60, "ICU_DISCHARGE//Expired//Death", None, hospital),
    ).rename({"visit_id": "hadm_id"})  # fmt: skip
    store = store_of(record, tmp_path, split="train")
    assert store.codebook["mapping"]["name"] == "eicu" and hours(store.visits.start) == [10, 50]
    assert outcomes(store, "elevated_lactate") == [(12, 20), (None, 60)]
    assert outcomes(store, "sustained_hypotension_map") == [(None, 20), (52, 60)]
    assert [onset for onset, _ in outcomes(store, "death")] == [60, 60]
    assert store.outcomes.reason[:, 0].tolist() == [EndReason.DISCHARGE, EndReason.DEATH]
    assert set(record["code"]) - inputs(store, record) == {"CAREPLAN_EOL"}


@pytest.mark.parametrize(
    ("code", "charted", "signal", "value"),
    [
        ("LAB//CRP//mg/dL", 3, "crp", 30),
        ("LAB//CRP//UNK", 3, "crp", 30),
        ("LAB//RESULT//CRP-hs//mg/L", 3, "crp", 3),
        ("LAB//WBC x 1000//K/mcL", 9, "wbc", 9),
        ("LAB//pH//UNK", 7.2, "ph", 7.2),
        ("LAB//O2 Sat (%)//%", 97, "sao2", 97),
        ("LAB//urinary creatinine//mg/dL", 20, None, 20),
        ("VITALS//PERIODIC//SAO2", 97, "spo2", 97),
        ("VITALS//PERIODIC//TEMPERATURE", 98.6, None, np.nan),
        ("VITALS//PERIODIC//BP//PULM_ART_MEAN", 20, None, 20),
        ("GCS//MOTOR", 6, "gcs_motor", 6),
        ("URINE_OUTPUT", 40, "urine_output", 40),
    ],
)
def test_an_eicu_reading(code, charted, signal, value):
    found, converted = resolve([code], REGISTRY, MAPPINGS["eicu"]).readings(np.array([0]), np.float32([charted]))
    assert [*REGISTRY.signals, None][found[0]] == signal
    np.testing.assert_equal(converted[0], np.float32(value))


def test_only_a_running_eicu_infusion_of_a_vasopressor_is_a_start():
    starts = ["Norepinephrine (mcg/min)", "NEO-SYNEPHRINE ()", "Volume (ml) Phenylephrine"]
    others = ["Dopamine ()//NOT_RUNNING", "Dobutamine ()", "Bupivacaine-epinephrine (ml/hr)", "levothyroxine ()"]
    codes = [*(f"INFUSION_DRUG//{name}" for name in starts + others), "MEDICATION//STARTED//norepinephrine//2051"]
    assert resolve(codes, REGISTRY, MAPPINGS["eicu"]).roles["vasopressor_start"].tolist() == [True] * 3 + [False] * 5


@pytest.mark.parametrize(
    ("codes", "source"),
    [
        (["LAB//creatinine//mg/dL"], "ward"),
        (["LAB//creatinine//mg/dL", "LAB//paO2//mm Hg", "LAB//total bilirubin//mg/dL", "HOSPITAL_ADMISSION"], "ward"),
        (["LAB//creatinine//mg/dL", "ICU_ADMISSION//Floor//admit"], "eicu"),
        (["VITALS//HR//bpm"], "physionet-2019"),
        (["VITALS//HR//bpm", "ICU_ADMISSION//Medical ICU"], "physionet-2012"),
    ],
)
def test_sources_that_share_item_names_are_told_apart_by_their_marks(codes, source):
    assert recognise(codes, REGISTRY, builtin_mappings()).name == source


def test_a_run_keeps_its_own_mapping_on_a_few_rows_without_the_mark(tmp_path):
    record = chart((0, "ICU_ADMISSION//Floor//admit"), (1, "LAB//creatinine//mg/dL", 1))
    codebook = store_of(record, tmp_path / "fitted", split="train").codebook
    later = store_of(record.filter(pl.col("numeric_value") == 1), tmp_path / "later", codebook)
    assert later.codebook["mapping"]["name"] == "eicu"
