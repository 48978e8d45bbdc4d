import json
from datetime import date

import polars as pl
import pytest
from charts import ADMISSION, DEATH, DISCHARGE, at_hour, chart

from wardcast.checking import Findings, check, shards
from wardcast.records import write_dataset

DIAGNOSIS = "DIAGNOSIS//ICD//10//A419"


def stay(subject_id):
    return chart((None, "GENDER//F"), (-9000, "MEDS_BIRTH"), (0, "heart_rate", 80), (30, "NOTE"), subject_id=subject_id)


@pytest.fixture
def meds(tmp_path):
    """A faultless folder: subjects 1 and 2 train, and 3 is held out."""
    with write_dataset(tmp_path / "meds", {"dates": "shifted"}) as writer:
        splits = pl.DataFrame({"subject_id": [1, 2, 3], "split": ["train", "train", "held_out"]})
        writer.add(pl.concat(map(stay, [1, 2, 3])), splits)
        writer.report["draw_time_only"] = []
    return tmp_path / "meds"


def slugs(result, severity="error"):
    return {finding.slug for finding in result.findings if finding.severity == severity}


def message(result, slug):
    (found,) = (finding.message for finding in result.findings if finding.slug == slug)
    return found


def test_a_faultless_folder_has_a_profile_and_no_findings(meds):
    result = check(meds)
    assert result.ok and result.findings == []
    expected = {
        "subjects": 3, "splits": {"train": 2, "held_out": 1}, "events": 12, "codes": 4, "first_day": date(2020, 1, 1),
        "last_day": date(2020, 1, 2), "dates": "shifted", "signals": {"heart_rate": 3}, "lab_times": "available",
    }  # fmt: skip
    assert result.profile.model_dump(include=set(expected)) == expected
    assert "2020-01-01 to 2020-01-02; dates are shifted" in result.text()
    assert result.text().endswith("Passed: 0 errors, 0 warnings, 0 notes.")
    assert Findings.model_validate_json(result.model_dump_json()) == result


def test_every_fault_is_found_in_one_run_with_its_path(meds):
    pl.concat([stay(1).reverse(), stay(2), stay(3), stay(1)]).write_parquet(meds / "data/train/0.parquet")
    several = chart((0, ""), (1, "A"), subject_id=4).with_columns(time=pl.lit("3/4/21"), numeric_value=pl.lit("1,5"))
    several.rename({"subject_id": "patient_id"}).write_parquet(meds / "data/train/1.parquet")
    (meds / "data/train/2.parquet").write_bytes(b"PAR1 cut short")
    stay(2).with_columns(pl.col("time").dt.replace_time_zone("UTC")).write_parquet(meds / "data/train/3.parquet")
    (meds / "metadata/dataset.json").write_text("{")
    pl.DataFrame({"name": ["A"]}).write_parquet(meds / "metadata/codes.parquet")
    pl.DataFrame({"subject_id": [1, 3], "group_id": 9}).write_parquet(meds / "metadata/subject_groups.parquet")
    result = check(meds)
    errors = [each for each in result.findings if each.severity == "error"]
    assert {each.slug: each.path.removeprefix(str(meds)) for each in errors} == {
        "time-unsorted": "/data/train/0.parquet",
        "subject-scattered": "/data/train/0.parquet",
        **dict.fromkeys(["subject-id-name", "time-type", "time-unreadable", "code-null"], "/data/train/1.parquet"),
        **dict.fromkeys(["numeric-value-type", "numeric-value-unreadable"], "/data/train/1.parquet"),
        "unreadable-shard": "/data/train/2.parquet",
        "subject-in-two-shards": "",
        "time-zones-mixed": "",
        "dataset-json-unreadable": "/metadata/dataset.json",
        "codes-unreadable": "/metadata/codes.parquet",
        "group-in-two-splits": "/metadata/subject_groups.parquet",
        "subjects-unassigned": "/metadata/subject_splits.parquet",
        "split-differs-from-folder": "/metadata/subject_splits.parquet",
    }
    assert not result.ok and "Failed: 16 errors" in result.text()
    assert all(f"error {each.slug}\n" in result.text() for each in errors)
    assert (result.profile.events, result.profile.patients) == (20, 2) and "profile-partial" in slugs(result, "note")


@pytest.mark.parametrize("chunk_rows", [1, 3, 100])
def test_faults_of_order_are_counted_alike_across_chunk_edges(monkeypatch, chunk_rows):
    monkeypatch.setattr(shards, "CHUNK_ROWS", chunk_rows)
    assert check(pl.concat([stay(2), stay(1)])).ok
    result = check(pl.concat([stay(1), stay(2).reverse(), stay(1), stay(3), stay(1)]))
    assert message(result, "time-unsorted").startswith("3 rows")
    assert "of 1 subjects" in message(result, "subject-scattered")


@pytest.mark.parametrize(
    ("rows", "errors"),
    [
        (stay(1).clear(), {"no-data"}),
        (stay(1).drop("subject_id", "code"), {"subject-id-missing", "code-missing"}),
        (stay(1).drop("time"), {"time-missing"}),
        (pl.DataFrame({"patient_id": [1], "events": [[{"time": 1}]]}), {"nested-layout"}),
        (stay(1).cast({"time": pl.Date}), {"time-type", "time-date-only"}),
        (stay(1).with_columns(subject_id=pl.Series([1, 1, 1, None])), {"subject-id-null"}),
        (stay(1).with_columns(subject_id=pl.lit("P1")), {"subject-id-type"}),
        (stay(1).with_columns(code=pl.lit(None, pl.String)), {"code-null"}),
        (stay(1).head(2), {"no-timed-events"}),
        (stay(1).tail(1).with_columns(time=pl.lit(2**62).cast(pl.Datetime("us"))), {"time-out-of-range"}),
        (stay(1).with_columns(visit_id=0.5, unit=0.5), {"visit-id-unreadable", "modifier-unreadable"}),
        (stay(1).cast({"numeric_value": pl.Float64, "time": pl.Datetime("ms"), "code": pl.Categorical}), set()),
    ],
)
def test_a_broken_frame_gives_just_its_own_errors(rows, errors):
    assert slugs(check(rows)) == errors


@pytest.mark.parametrize("junk", [[1], {"a": 1}, b"\xff", True], ids=["list", "struct", "bytes", "boolean"])
def test_columns_of_any_type_are_findings(junk):
    result = check(pl.DataFrame(dict.fromkeys(["subject_id", "time", "code"], (junk,))))
    assert slugs(result) >= {"subject-id-unreadable", "time-unreadable", "code-unreadable"}


def test_a_path_without_data_is_a_finding(tmp_path):
    assert "does not exist" in message(check(tmp_path / "absent"), "no-data")
    assert "no parquet files" in check(str(tmp_path)).text()


def test_a_folder_without_metadata_passes_with_warnings_unless_its_folders_leak(meds):
    for path in (meds / "metadata").iterdir():
        path.unlink()
    result = check(meds)
    assert result.ok and result.profile.dates == "undeclared"
    missing = {"dataset-json-missing", "codes-missing", "splits-missing"}
    assert slugs(result, "warning") == {*missing, "lab-availability-unknown"}
    stay(1).write_parquet(meds / "data/held_out/1.parquet")
    assert slugs(check(meds)) == {"subject-in-two-shards", "subject-in-two-splits"}


def test_lab_times_come_from_our_report_or_else_from_the_codes(meds):
    report = json.loads((meds / "metadata/wardcast.json").read_text())
    (meds / "metadata/wardcast.json").write_text(json.dumps(report | {"draw_time_only": ["labs: LAB//{test}"]}))
    assert "labs: LAB//{test}" in message(check(meds), "lab-draw-time-only")
    codes = {"LAB//50912//mg/dL": "unknown", "LAB//RESULT//50912//mg/dL": "available", "NOTE": "no labs"}
    assert {code: check(chart((0, code, 1))).profile.lab_times for code in codes} == codes


def test_a_median_that_does_not_fit_its_unit_is_suspicious():
    charted = {
        "LAB//creatinine//mg/dL": (88, "implausible"),
        "LAB//creatinine//umol/L": (88, None),
        "LAB//hemoglobin//mmol/L": (8, "unconvertible"),
        "LAB//calcium//mg/dL": (2.25, "unusual"),  # mmol/L
        "LAB//bilirubin_total//mg/dL": (12, "unusual"),  # umol/L
        "LAB//troponin_t//ng/mL": (0.5, None),  # high in those who are tested
        "LAB//gcs_verbal//score": (1, None),
        "LAB//base_excess//mEq/L": (-6, None),
    }
    rows = [(hour, code, value if hour > 9 else 9999) for hour in range(25) for code, (value, _) in charted.items()]
    result = check(chart(*rows))
    assert {each.code: (each.median, each.reason) for each in result.profile.suspicious_units} == {
        code: expected for code, expected in charted.items() if expected[1]
    }
    assert "LAB//creatinine//mg/dL (median 88)" in message(result, "unit-implausible")


def test_events_after_death_and_repeated_deaths_are_counted():
    records = [
        chart((1, "NOTE"), (5, DEATH), (5, "NOTE"), (6, "NOTE"), (7, DEATH), (8, "NOTE")),
        chart((24, DEATH), (30, "NOTE"), (31, "HOSPITAL_DISCHARGE//DIED"), subject_id=2),  # dated to the day only
    ]
    result = check(pl.concat(records))
    assert (result.profile.events_after_death, result.profile.subjects_with_repeated_deaths) == (2, 1)
    assert slugs(result, "warning") >= {"events-after-death", "repeated-deaths"}


@pytest.mark.parametrize(
    ("row", "early"),
    [
        ((10, DIAGNOSIS), True),
        ((20, "DRG//HCFA//871"), True),
        ((0, DIAGNOSIS), True),  # the date of admission
        ((50, DIAGNOSIS), False),
        ((55, DIAGNOSIS), False),  # coded after discharge, just before the next admission
        ((65, DIAGNOSIS), True),
        ((65, DIAGNOSIS, None, 1), False),  # the earlier stay's
        ((50, DIAGNOSIS, None, 2), True),  # the later stay's
        ((-500, DIAGNOSIS), False),  # at a clinic
        ((10, "ADMISSION_DIAGNOSIS//sepsis"), False),
    ],
)
def test_a_code_of_discharge_that_is_stamped_earlier_is_flagged(row, early):
    stays = [(10, ADMISSION, None, 1), (50, DISCHARGE, None, 1), (60, ADMISSION, None, 2), (99, DISCHARGE, None, 2)]
    result = check(chart(*stays, row).sort("time"))
    assert result.profile.stamped_before_discharge == ({row[1].split("//")[0]: 1} if early else {})
    assert ("stamped-before-discharge" in slugs(result, "warning")) == early


def test_diagnoses_that_cannot_be_judged_are_said_to_be_so():
    assert slugs(check(chart((None, DIAGNOSIS), (0, DIAGNOSIS))), "warning") >= {"no-discharges", "undated-happenings"}


def test_the_mimic_demo_passes_and_only_its_hcpcs_codes_are_stamped_early(shared_data):
    result = check(shared_data / "mimic-iv-demo-meds")
    profile = result.profile
    assert result.ok and (profile.subjects, profile.events) == (100, 916_166) and profile.mapping.startswith("mimic-iv")
    assert (list(profile.stamped_before_discharge), profile.lab_times) == (["HCPCS"], "unknown")
    assert "lab results at their draw time" in message(result, "mapping-caveat")


def test_events_before_birth_are_counted_where_the_birth_is_known():
    born = chart((None, "GENDER//F"), (1, "NOTE"), (4, "NOTE"), (5, "MEDS_BIRTH"), (5, "NOTE"), (6, "NOTE"))
    result = check(pl.concat([born, chart((0, "NOTE"), subject_id=2)]))
    assert result.profile.events_before_birth == 2 and message(result, "events-before-birth").startswith("2 events")


@pytest.mark.parametrize(
    ("names", "found"),
    [
        (["Train", "val", "test"], {"splits-renamed"}),
        (["train", "val", "dev"], {"splits-unused"}),
        (["a", "b", "c"], {"no-training-split"}),
    ],
)
def test_other_names_of_splits_do_not_pass_without_comment(tmp_path, names, found):
    with write_dataset(tmp_path / "meds", {"dates": "real", "simulated": True}) as writer:
        writer.add(pl.concat(map(stay, [1, 2, 3])), pl.DataFrame({"subject_id": [1, 2, 3], "split": names}))
    assert {finding.slug for finding in check(tmp_path / "meds").findings} == found


def save(path, **columns):
    path.parent.mkdir(parents=True, exist_ok=True)
    pl.DataFrame(columns).write_parquet(path)


LABELS = {"subject_id": [1, 3], "prediction_time": [at_hour(0)] * 2, "boolean_value": [True, False]}


@pytest.mark.parametrize(
    ("changed", "found"),
    [
        ({}, set()),
        ({"float_value": pl.Series([None, None], dtype=pl.Float32)}, set()),
        ({"subject_id": [1, 99]}, {"labels-unknown-subject"}),
        ({"subject_id": [1, 1]}, {"labels-repeated"}),
        ({"prediction_time": [at_hour(0), at_hour(-1)]}, {"labels-no-prior-events"}),  # a birth is no event
        ({"prediction_time": ["2020-01-01 10:00Z"] * 2}, {"labels-unreadable"}),
        ({"boolean_value": [True, None]}, {"labels-unreadable"}),
        ({"boolean_value": [True, True]}, {"labels-one-class"}),
        ({"boolean_value": [1, 0]}, {"labels-schema"}),
        ({"ward": ["A", "B"]}, {"labels-schema"}),
        ({"boolean_value": pl.Series([None, None], dtype=pl.Boolean)}, {"labels-without-values"}),
        ({name: pl.Series(cells).clear() for name, cells in LABELS.items()}, {"labels-empty"}),
    ],
)
def test_a_label_file_gives_just_its_own_findings(meds, changed, found):
    save(meds / "labels/death.parquet", **LABELS | changed)
    assert {(each.slug, each.path) for each in check(meds).findings} == {
        (slug, str(meds / "labels/death.parquet")) for slug in found
    }


def test_the_shards_of_a_task_are_judged_together_and_only_against_all_subjects(meds):
    save(meds / "labels/death/train/0.parquet", **LABELS | {"boolean_value": True})
    save(meds / "labels/death/held_out/0.parquet", **LABELS | {"subject_id": [2, 99], "boolean_value": False})
    (finding,) = check(meds).findings
    assert finding.message.startswith("1 of 4 rows are of subjects who have no events")
    assert check(meds / "data").findings == [finding] and check(meds / "data/train").findings == []
    (meds / "data/held_out/0.parquet").write_bytes(b"cut short")
    assert "labels-unknown-subject" not in slugs(check(meds), "warning")


def test_sidecars_are_checked_for_columns_types_and_subjects(meds):
    folder = meds / "sidecars"
    save(folder / "notes.parquet", subject_id=["1", "P9", "P9"], note_id=[1, 2, 3], text="seen")
    save(folder / "microbiology.parquet", subject_id=[1], time="2020-01-01", spec_type_desc="blood")
    save(folder / "antibiotic_orders.parquet", subject_id=[2], time=at_hour(1), drug="cefazolin", stoptime=None)
    save(folder / "own.parquet", patient=[1])
    (folder / "cut.parquet").write_bytes(b"PAR1")
    result = check(meds)
    assert {each.path.removeprefix(f"{folder}/"): each.slug for each in result.findings} == {
        "notes.parquet": "sidecar-unknown-subject",
        "microbiology.parquet": "sidecar-columns",
        "own.parquet": "sidecar-unreadable",
        "cut.parquet": "sidecar-unreadable",
    }
    assert message(result, "sidecar-unknown-subject").startswith("2 of 3 rows")
    assert '"positive_culture" is absent; "time" holds String, not timestamps' in message(result, "sidecar-columns")
