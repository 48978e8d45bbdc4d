import numpy as np
import polars as pl
import pytest
from charts import ADMISSION, DEATH, DISCHARGE, chart, random_records, store_of
from polars.testing import assert_frame_equal

from wardcast.clinical.definitions import builtin_mappings, builtin_registry
from wardcast.clinical.meanings import resolve
from wardcast.evaluation.degradation import DEGRADATIONS, Degradation, code_kinds, degraded
from wardcast.preparation.edited import Editor
from wardcast.records import open_dataset

DRUG = "MEDICATION//START//norepinephrine"
KEPT = [(None, "GENDER//F"), (-9000, "MEDS_BIRTH"), (0, ADMISSION), (0, "creatinine", 1), (0, "heart_rate", 70)]
KEPT += [(4, "SEPSIS_ONSET"), (9, DISCHARGE), (9, DEATH)]
LAB, VITAL, OTHERS = (1, "creatinine", 2), (2, "heart_rate", 90), [(3, DRUG), (3, "DIAGNOSIS//ICD//10//I509")]


def kinds_of(codes, source="ward"):
    registry, mapping = builtin_registry(), next(each for each in builtin_mappings() if each.name == source)
    return code_kinds(codes, resolve(codes, registry, mapping), registry, mapping)


def edited(events, how, seed=0):
    return degraded(events, kinds_of(events["code"].unique().to_list()), how, seed)


@pytest.mark.parametrize(
    ("source", "families"),
    [
        ("mimic-iv", {
            "labs": ["LAB//RESULT//50912//mg/dL", "LAB//SPECIMEN_COLLECTED//50912//STAT", "LAB//51000//IU/L"],
            "vitals": ["LAB//220045//bpm", "LAB//223791//UNK", "SUBJECT_FLUID_OUTPUT//226559//mL"],
            "medications": ["INFUSION_START//221906"],
        }),
        ("eicu", {"labs": ["LAB//lactate//mmol/L"], "vitals": ["GCS//EYES", "URINE_OUTPUT", "VITALS//PERIODIC//CVP"]}),
        ("meds", {"labs": ["LOINC/2160-0//mg/dL", "LOINC/1-1"], "vitals": ["LOINC/8867-4"]}),
    ],
)  # fmt: skip
def test_each_source_s_codes_fall_in_one_family(source, families):
    kinds = kinds_of([code for codes in families.values() for code in codes], source)
    assert {family: kinds.filter(family, "may_be_lost")["code"].to_list() for family in families} == families


@pytest.mark.parametrize(
    ("how", "left", "changed"),
    [
        (DEGRADATIONS["no_labs"], [VITAL, *OTHERS], 1),
        (DEGRADATIONS["no_vitals"], [LAB, *OTHERS], 1),
        (DEGRADATIONS["no_medications"], [LAB, VITAL, OTHERS[1]], 1),
        (DEGRADATIONS["labs_4h_late"], [(5, "creatinine", 2), VITAL, *OTHERS], 1),
        (Degradation("drop", probability=1), [], 4),
    ],
)
def test_an_edit_spares_the_origin_the_stay_and_the_labels(how, left, changed):
    events, owners = edited(chart(*KEPT, LAB, VITAL, *OTHERS), how)
    assert_frame_equal(events, chart(*KEPT, *left), check_row_order=False)
    assert len(owners) == changed


def test_a_subject_loses_the_same_events_in_any_order_and_company():
    records, how = random_records(1, 60), DEGRADATIONS["drop_30"]
    events, owners = edited(records, how)
    assert len(owners) / len(edited(records, how._replace(probability=1))[1]) == pytest.approx(0.3, abs=0.02)
    some = pl.col("subject_id") % 3 == 0
    alone = edited(records.filter(some).sample(fraction=1, shuffle=True, seed=0), how)[0]
    assert_frame_equal(alone, events.filter(some), check_row_order=False)
    assert not edited(records, how, seed=1)[0].equals(events)


def test_an_edited_store_is_the_store_of_the_edited_events(tmp_path):
    records, how = random_records(2), DEGRADATIONS["labs_8h_late"]
    clean = store_of(records, tmp_path / "clean")
    editor = Editor(open_dataset(records, batch_rows=500), clean, clean.subjects_in(None)[:20])
    (tmp_path / "copy").mkdir()
    copy = editor.write(tmp_path / "copy", lambda batch: edited(batch, how)[0])
    plain = store_of(edited(records.filter(pl.col("subject_id") <= 20), how)[0], tmp_path / "plain", clean.codebook)
    for ours, theirs in zip([*copy.steps, copy.events.value], [*plain.steps, plain.events.value], strict=True):
        np.testing.assert_array_equal(ours, theirs)
