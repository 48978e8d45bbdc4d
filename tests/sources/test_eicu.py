"""The eICU spec, against a plain reading of the open demo, and on invented rows."""

import re
from collections import Counter, defaultdict
from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest
from charts import store_of
from published import assert_valid_meds, bag, coded, described, events_of, rows_of, save

import wardcast
from wardcast.store import NEVER, EndReason

MINUTE, YEAR = timedelta(minutes=1), 525_600


class Stay:
    """A row of `patient`, and the clock of its offsets."""

    def __init__(self, row):
        self.row, self.id, self.subject = row, int(row["patientunitstayid"]), int(row["patienthealthsystemstayid"])
        self.discharged = datetime.fromisoformat(
            f"{row['hospitaldischargeyear']}-12-31 {row['hospitaldischargetime24']}"
        )
        self.start = self.discharged - int(row["hospitaldischargeoffset"]) * MINUTE
        self.end = min(self.start + int(row["unitdischargeoffset"]) * MINUTE, self.discharged)

    def known(self, *offsets):
        """The latest of the offsets, or None if any is a year away or after hospital discharge."""
        time = self.start + max(map(int, offsets)) * MINUTE
        return time if time <= self.discharged and all(abs(int(offset)) < YEAR for offset in offsets) else None


@pytest.fixture(scope="module")
def demo(shared_data):
    return shared_data / "eicu-crd-demo"


@pytest.fixture(scope="module")
def stays(demo):
    return {row["patientunitstayid"]: Stay(row) for row in rows_of(demo / "patient.csv.gz")}


@pytest.fixture(scope="module")
def extracted(demo, tmp_path_factory):
    folder = tmp_path_factory.mktemp("eicu") / "meds"
    return folder, wardcast.extract("eicu", demo, folder)


@pytest.fixture(scope="module")
def events(extracted):
    return events_of(extracted[0])


@pytest.fixture(scope="module")
def store(extracted, tmp_path_factory):
    return store_of(extracted[0], tmp_path_factory.mktemp("store"))


def timed(demo, stays, table, *offsets):
    """(row, subject, time) of the table's rows that have a time."""
    for row in rows_of(demo / f"{table}.csv.gz"):
        stay = stays[row["patientunitstayid"]]
        if time := stay.known(*(row[name] for name in offsets)):
            yield row, stay.subject, time


def named(template, row):
    return template.format_map({column: cell.strip() or "UNK" for column, cell in row.items()})


def number(text):
    return float(np.float32(text)) if text else None


def test_the_output_is_valid_meds_and_the_report_accounts_for_every_row(extracted):
    folder, report = extracted
    assert_valid_meds(folder)
    assert described(folder, "LAB//creatinine//mg/dL") == ("creatinine", ["LOINC/2160-0"])
    assert report["tables_absent"] == ["vitalPeriodic", "nurseCharting"] and not report["draw_time_only"]
    for table, rows in {"medication": 75_604, "intakeOutput": 100_466, "vitalAperiodic": 274_088}.items():
        counts = report["tables"][table]
        assert counts["rows_used"] + sum(n for fate, n in counts.items() if "dropped" in fate) == rows


def test_all_hospital_stays_of_a_patient_share_a_split(extracted, stays):
    split_of = dict(pl.read_parquet(extracted[0] / "metadata/subject_splits.parquet").rows())
    pairs = {(stay.row["uniquepid"], split_of[stay.subject]) for stay in stays.values()}
    assert len(split_of) == 2174 and len(pairs) == 1841 and len({split for _, split in pairs}) == 3


def test_a_hospital_stay_has_one_birth_admission_discharge_and_at_most_one_death(events, stays, demo):
    hospitals, by_subject = {row["hospitalid"]: row for row in rows_of(demo / "hospital.csv.gz")}, defaultdict(list)
    for stay in sorted(stays.values(), key=lambda stay: stay.start):
        by_subject[stay.subject].append(stay)
    expected = []
    for subject, (first, *later) in by_subject.items():
        row = first.row | hospitals[first.row["hospitalid"]]
        admission = "HOSPITAL_ADMISSION//{hospitaladmitsource}//{region}//{teachingstatus}//{numbedscategory}"
        facts = {
            named("GENDER//{gender}", row): None,
            named("RACE//{ethnicity}", row): None,
            named(admission, row): first.start + int(row["hospitaladmitoffset"]) * MINUTE,
            named("HOSPITAL_DISCHARGE//{hospitaldischargestatus}//{hospitaldischargelocation}", row): first.discharged,
        }
        if row["age"]:
            facts["MEDS_BIRTH"] = first.start - timedelta(days=(int(row["age"].replace("> 89", "90")) + 0.5) * 365.25)
        if row["hospitaldischargestatus"] == "Expired":
            in_unit = [stay.end for stay in (first, *later) if stay.row["unitdischargestatus"] == "Expired"]
            facts["MEDS_DEATH"] = min(in_unit, default=first.discharged)
        expected += [(subject, time, code) for code, time in facts.items() if time or not code.endswith("UNK")]
    assert bag(coded(events, "^(MEDS_|HOSPITAL_|GENDER|RACE)"), "subject_id", "time", "code") == Counter(expected)


@pytest.mark.parametrize(
    ("table", "offset", "template"),
    [
        ("admissionDx", "admitdxenteredoffset", "ADMISSION_DIAGNOSIS//{admitdxname}"),
        ("diagnosis", "diagnosisoffset", "DIAGNOSIS//ICD//9//{icd9code}"),
        ("pastHistory", "pasthistoryenteredoffset", "PAST_HISTORY//{pasthistoryvalue}"),
        ("allergy", "allergyenteredoffset", "ALLERGY//{allergytype}"),
        ("carePlanGeneral", "cplitemoffset", "CAREPLAN_GENERAL//{cplgroup}//{cplitemvalue}"),
        ("carePlanEOL", "cpleolsaveoffset", "CAREPLAN_EOL//SAVED"),
        ("carePlanGoal", "cplgoaloffset", "CAREPLAN_GOAL//{cplgoalcategory}//{cplgoalvalue}//{cplgoalstatus}"),
        ("carePlanInfectiousDisease", "cplinfectdiseaseoffset",
         "CAREPLAN_INFECTIOUS_DISEASE//{infectdiseasesite}//{infectdiseaseassessment}//{treatment}//{responsetotherapy}"),
        ("treatment", "treatmentoffset", "TREATMENT//ENTERED//{treatmentstring}"),
    ],
)  # fmt: skip
def test_a_coded_row_lies_at_the_time_of_its_entry(events, stays, demo, table, offset, template):
    expected = Counter(
        (subject, time, named("DIAGNOSIS//{diagnosisstring}" if row.get("icd9code") == "" else template, row))
        for row, subject, time in timed(demo, stays, table, offset)
    )
    assert bag(coded(events, f"^{template.split('//')[0]}//"), "subject_id", "time", "code") == expected


def test_a_lab_result_lies_where_it_was_last_revised_and_keeps_its_limit(events, stays, demo):
    expected = Counter()
    for row, subject, time in timed(demo, stays, "lab", "labresultoffset", "labresultrevisedoffset"):
        text = row["labresult"] or re.sub(r"^[<>]=? *", "", row["labresulttext"].strip())
        value = number(text) if re.fullmatch(r"-?\d*\.?\d+", text) else None
        expected[subject, time, named("LAB//{labname}//{labmeasurenamesystem}", row), value] += 1
    assert bag(coded(events, "^LAB//"), "subject_id", "time", "code", "numeric_value") == expected
    assert events.filter(text_value="<0.02")["numeric_value"].unique().to_list() == [number("0.02")]


def test_each_filled_cell_of_the_cuff_table_is_an_event(events, stays, demo):
    table = pl.read_csv(demo / "vitalAperiodic.csv.gz", infer_schema=False).drop("vitalaperiodicid")
    keys = table.select("patientunitstayid", "observationoffset").rows()
    times = pl.Series([stays[stay].known(offset) for stay, offset in keys])
    cells = table[:, 2:].cast(pl.Float32).with_columns(time=times).unpivot(index="time").drop_nulls()
    column = pl.col("code").str.extract(r"(\w+)$").str.replace("_", "").str.to_lowercase()
    found = coded(events, "^VITALS//").select("time", variable=column, value="numeric_value")
    assert len(found) > 700_000 and found.sort(pl.all()).equals(cells.sort(pl.all()))


def test_orders_that_were_not_cancelled_start_once_they_are_written(events, stays, demo):
    expected = Counter()
    for row, subject, time in timed(demo, stays, "medication", "drugstartoffset", "drugorderoffset"):
        expected[subject, time, row["drughiclseqno"] or "UNK"] += row["drugordercancelled"] == "No"
    starts = coded(events, "^MEDICATION//STARTED//").with_columns(hicl=pl.col("code").str.extract(r"(\w+)$"))
    assert bag(starts, "subject_id", "time", "hicl") == expected
    names = starts.filter(pl.col("hicl") != "UNK").select("hicl", "code").unique()
    assert names["hicl"].is_unique().all() and dict(names.rows())["3660"] == "MEDICATION//STARTED//furosemide//3660"
    assert len(coded(starts, "STARTED//(UNK|HICL)//")) < 0.08 * len(starts)  # of 41% without a name


def test_urine_is_the_volumes_and_not_the_counts(events, stays, demo):
    rows = defaultdict(Counter)
    for row, subject, time in timed(demo, stays, "intakeOutput", "intakeoutputoffset", "intakeoutputentryoffset"):
        rows[row["celllabel"]][subject, time, number(row["cellvaluenumeric"])] += 1
    others = ("URINE CATHETER", "Indwelling Catheter Output", "Voided Amount", "Nephrostomy", "SN Urine Output(ml)")
    prefixes = ("Urinary Catheter Output", "Urine Output", "Urine, void", "Foley", "foley")
    volumes = [
        label
        for label in rows
        if label in ("Urine", *others)
        or label.startswith(prefixes)
        or re.match(r"Output \(mL\)-.*(Urethral|Urinary|Straight) Catheter", label)
    ]
    assert {"Urine Count", "Urine Occurrence", "Mixed Urine/Stool Volume"} <= set(rows) - set(volumes)
    found = bag(coded(events, "^URINE_OUTPUT$"), "subject_id", "time", "numeric_value")
    assert found == sum((rows[label] for label in volumes), Counter())


def test_microbiology_has_one_row_per_stay_time_and_site(extracted, stays, demo):
    grew = defaultdict(bool)
    for row, subject, time in timed(demo, stays, "microLab", "culturetakenoffset"):
        grew[subject, int(row["patientunitstayid"]), time, row["culturesite"]] |= row["organism"] != "no growth"
    found = pl.read_parquet(extracted[0] / "sidecars/microbiology.parquet")
    assert Counter(found.drop("micro_specimen_id").rows()) == Counter((*key, value) for key, value in grew.items())
    assert found["micro_specimen_id"].is_unique().all()


def test_each_unit_stay_has_its_hospital_as_its_site(extracted, demo):
    hospitals = {int(row["patientunitstayid"]): row["hospitalid"] for row in rows_of(demo / "patient.csv.gz")}
    found = pl.read_parquet(extracted[0] / "sidecars/sites.parquet")
    assert dict(found.select("hadm_id", "site").rows()).items() <= hospitals.items()
    assert len(found) > 0.99 * len(hospitals) and not found["time"].null_count()


def as_times(values):
    return np.where(values < NEVER, values.astype("datetime64[us]"), np.datetime64("NaT")).tolist()


def test_visits_are_unit_stays_and_follow_up_ends_with_them(store, stays, events):
    assert store.codebook["mapping"]["name"] == "eicu" and "values_in_unknown_units" not in store.counts
    column = list(store.codebook["outcomes"]).index("sustained_hypotension_map")
    subjects = store.subjects.subject_id[store.visits.subject].tolist()
    found = set(
        zip(subjects, as_times(store.visits.start), as_times(store.outcomes.follow_up_end[:, column]), strict=True)
    )
    expected = {(stay.subject, stay.start, stay.end) for stay in stays.values() if stay.end > stay.start}
    assert len(found) == len(expected) == 2508
    assert len(expected - found) <= 3  # three stays overlap the next one, which ends them
    assert (store.outcomes.reason[:, column] == EndReason.DEATH).sum() >= 121
    deaths = store.outcomes.onset[:, list(store.codebook["outcomes"]).index("death")]
    dead = {(subject, time) for subject, time in zip(subjects, as_times(deaths), strict=True) if time}
    assert dead == set(events.filter(code="MEDS_DEATH").select("subject_id", "time").rows())


def test_a_vasopressor_starts_at_its_first_running_infusion(store, stays, demo):
    first = {}
    for row, subject, time in timed(demo, stays, "infusiondrug", "infusionoffset"):
        drug = re.search("epinephrine|vasopressin|phenylephrine|dopamine", row["drugname"].lower())
        if drug and float(row["drugrate"] or row["infusionrate"] or 0) > 0:
            first[subject] = min(time, first.get(subject, time))
    counts = Counter(stay.subject for stay in stays.values())
    single = {stay.subject: stay for stay in stays.values() if counts[stay.subject] == 1 and stay.end > stay.start}
    expected = {subject: time for subject, time in first.items() if subject in single and time <= single[subject].end}
    onsets = as_times(store.outcomes.onset[:, list(store.codebook["outcomes"]).index("vasopressor_start")])
    found = zip(store.subjects.subject_id[store.visits.subject].tolist(), onsets, strict=True)
    assert len(expected) > 150 and {subject: time for subject, time in found if time and subject in single} == expected


def test_dialysis_in_the_past_history_takes_a_patient_out_of_the_risk_of_kidney_injury(extracted, stays, demo, caplog):
    dialysed = {
        subject
        for row, subject, time in timed(demo, stays, "pastHistory", "pasthistoryenteredoffset")
        if row["pasthistoryvalue"] in ("renal failure - hemodialysis", "renal failure - peritoneal dialysis")
        and time <= stays[row["patientunitstayid"]].end
    }
    labels = wardcast.label(extracted[0], what="alerts").filter(event="acute_kidney_injury")
    excluded = set(labels.filter(end_reason="excluded")["subject_id"])
    assert len(dialysed) > 70 and dialysed <= excluded and len(excluded - dialysed) < 10
    assert "sepsis3 misses most sepsis" in caplog.text


def test_a_run_trains_predicts_and_is_evaluated(events, tmp_path):
    data, run = events.filter(pl.col("subject_id") % 8 == 0), tmp_path / "run"
    wardcast.train(data, run, {"preset": "tiny", "max_steps": 5, "horizons_hours": 8})
    predicted = set(wardcast.predict(run, data)["event"])
    assert {"sustained_hypotension_map", "vasopressor_start", "death"} <= predicted and "icu_admission" not in predicted
    assert {cell.event for cell in wardcast.evaluate(run, data).cells} == predicted


PATIENT = {
    "patientunitstayid": 1, "patienthealthsystemstayid": 7, "uniquepid": "002-1", "gender": "Male", "age": "> 89",
    "ethnicity": "", "hospitalid": 5, "hospitaladmitoffset": -60, "hospitaladmitsource": "Floor",
    "hospitaldischargeyear": 2015, "hospitaldischargetime24": "12:00:00", "hospitaldischargeoffset": 2880,
    "hospitaldischargestatus": "Alive", "hospitaldischargelocation": "Home", "unitadmitsource": "Floor",
    "unitstaytype": "admit", "admissionweight": 80, "admissionheight": "", "dischargeweight": "",
    "unitdischargeoffset": 600, "unitdischargestatus": "Alive", "unitdischargelocation": "Floor",
}  # fmt: skip
READMITTED = {"patientunitstayid": 2, "hospitaladmitoffset": -1500, "hospitaldischargeoffset": 1440}
START = datetime(2015, 12, 29, 12)


def invented(folder, pattern, **tables):
    """(minute, code, value, visit) for a patient who is in the unit from minute 0 to 600, and from 1440 to 2040."""
    save(folder / "raw/patient.csv", [PATIENT, PATIENT | READMITTED])
    for name, rows in tables.items():
        save(folder / f"raw/{name}.csv", [{"patientunitstayid": 1} | row for row in rows])
    wardcast.extract("eicu", folder / "raw", folder / "meds")
    found = coded(events_of(folder / "meds"), pattern).select("time", "code", "numeric_value", "visit_id")
    return [((time - START) / MINUTE, *rest) for time, *rest in found.sort("time", "code").rows()]


def test_monitor_rows_get_the_stay_that_holds_their_time_and_stop_at_the_limits(tmp_path):
    columns = (
        "temperature sao2 heartrate respiration cvp etco2 systemicsystolic systemicdiastolic systemicmean "
        "pasystolic padiastolic pamean st1 st2 st3 icp"
    )
    empty = {"vitalperiodicid": 1} | dict.fromkeys(columns.split(), "")
    readings = [(1, 1 - YEAR, 61), (1, -YEAR, 62), (2, -1000, 63), (2, -100, 64), (2, 5, 65), (1, 2881, 66), (9, 5, 67)]
    rows = [empty | {"patientunitstayid": s, "observationoffset": at, "heartrate": rate} for s, at, rate in readings]
    rows.append(empty | {"observationoffset": 10, "systemicmean": 58, "sao2": 91})
    assert invented(tmp_path, "^VITALS", vitalPeriodic=rows) == [
        (1 - YEAR, "VITALS//PERIODIC//HEARTRATE", 61, None),
        (10, "VITALS//PERIODIC//BP//SYSTEMIC_MEAN", 58, 1),
        (10, "VITALS//PERIODIC//SAO2", 91, 1),
        (440, "VITALS//PERIODIC//HEARTRATE", 63, 1),
        (1340, "VITALS//PERIODIC//HEARTRATE", 64, None),
        (1445, "VITALS//PERIODIC//HEARTRATE", 65, 2),
    ]


def test_coma_scores_are_taken_from_the_nurses_chart_when_they_are_entered(tmp_path):
    cells = [
        ("Glasgow coma score", "Eyes", 3), ("Glasgow coma score", "Motor", 6), ("Glasgow coma score", "Verbal", 4),
        ("Glasgow coma score", "GCS Total", "Unable to score due to medication"), ("Pain Score/Goal", "Motor", 2),
    ]  # fmt: skip
    rows = [
        {"nursingchartoffset": 10, "nursingchartentryoffset": 25, "nursingchartcelltypecat": "Scores"}
        | {"nursingchartcelltypevallabel": label, "nursingchartcelltypevalname": name, "nursingchartvalue": value}
        for label, name, value in cells
    ]
    scores = {"EYES": 3, "MOTOR": 6, "TOTAL": None, "VERBAL": 4}
    assert invented(tmp_path, "^GCS", nurseCharting=rows) == [(25, f"GCS//{k}", v, 1) for k, v in scores.items()]


def test_a_hicl_number_names_the_drug_and_antibiotic_orders_are_the_systemic_ones(tmp_path):
    orders = [
        (1, "VANCOMYCIN 1 G IV SOLR", 4042, "IV", "No", 50), (2, "Vancocin 1 g", 4042, "IV", "No", 0),
        (3, "", 4042, "PO", "No", 2), (4, "", 4042, "IV", "Yes", 50), (5, "", 4042, "Ophthalmic", "No", 0),
        (6, "", 999, "IV", "No", 0), (7, "", 3660, "IV", "No", 0),
    ]  # fmt: skip
    keys = ("drugstartoffset", "drugname", "drughiclseqno", "routeadmin", "drugordercancelled", "drugstopoffset")
    medication = [dict(zip(keys, order, strict=True)) | {"drugorderoffset": 2, "dosage": 1} for order in orders]
    at_home = [("VANCOMYCIN   ", 4042), ("LASIX", 3660), ("FUROSEMIDE 40 MG", 3660)]
    admission = [{"drugname": name, "drughiclseqno": hicl} for name, hicl in at_home]
    found = invented(tmp_path, "^MEDICATION", medication=medication, admissiondrug=admission)
    assert [(minute, code.removeprefix("MEDICATION//")) for minute, code, *_ in found] == [
        *((minute, "STARTED//vancomycin//4042") for minute in (2, 2, 3, 5)),
        (6, "STARTED//HICL//999"),
        (7, "STARTED//furosemide//3660"),
        (50, "STOPPED//vancomycin//4042"),
    ]
    assert pl.read_parquet(tmp_path / "meds/sidecars/antibiotic_orders.parquet").rows() == [
        (7, 1, START + MINUTE, START + 50 * MINUTE, "VANCOMYCIN 1 G IV SOLR", "IV"),
        (7, 1, START + 2 * MINUTE, None, "Vancocin 1 g", "IV"),
        (7, 1, START + 3 * MINUTE, None, "vancomycin", "PO"),
    ]


def test_an_infusion_is_named_and_a_pump_that_is_off_is_marked(tmp_path):
    rates = [("0.05", 12), ("0.0", ""), ("OFF", ""), ("", 8), ("", "")]
    rows = [
        {"infusionoffset": at, "drugname": "Dopamine ()", "drugrate": dose, "infusionrate": flow, "patientweight": ""}
        for at, (dose, flow) in enumerate(rates)
    ]
    on, off = "INFUSION_DRUG//Dopamine ()", "INFUSION_DRUG//Dopamine ()//NOT_RUNNING"
    found = invented(tmp_path, "INFUSION", infusionDrug=rows)
    assert [row[1:3] for row in found] == [(on, 12), (off, None), (off, None), (on, 8), (off, None)]
