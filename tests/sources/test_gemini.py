"""Simulated rows in GEMINI's schema, with its dirt. Each expected event is written out from the rows, not computed."""

import hashlib
import random
from datetime import datetime, timedelta

import polars as pl
import pytest

import wardcast
from wardcast.clinical.definitions import builtin_mappings, builtin_registry
from wardcast.clinical.meanings import recognise, resolve
from wardcast.store import NEVER, open_store

SCHEMA = {
    "admdad": "patient_id_hashed text, admission_date_time text, discharge_date_time text, hospital_num int",
    "derived_variables": "in_hospital_mortality_derived bool",
    "ipscu": "icu_flag bool, scu_admit_date_time text, scu_discharge_date_time text",
    "lab": "test_type_mapped_omop int, result_value text, result_unit text, collection_date_time text",
    "vitals": "measurement_mapped_omop text, measurement_name text, measurement_value text, measurement_unit text, "
    "measure_date_time text",
    "pharmacy": "med_id_generic_name_raw text, med_start_date_time text, med_end_date_time text",
    "ipdiagnosis": "diagnosis_code text",
    "ipcmg": "cmg text",
    "iphig": "hig_code text",
    "ipintervention": "intervention_code text, intervention_episode_start_date_time text",
    "erintervention": "intervention_code text, intervention_episode_start_date_time text",
    "radiology": "modality_mapped text, body_part_mapped text, performed_date_time text",
    "er": "registration_date_time text, triage_date_time text, left_er_date_time text",
    "erconsults": "consult_service_code text, consult_request_date_time text",
    "erdiagnosis": "er_diagnosis_code text",
    "lookup_transfer": "institution_to_mns text",
    "physicians": "adm_phy_cpso_hashed text, mrp_cpso_hashed text, dis_phy_cpso_hashed text",
}
CREATININE, WBC, HEMOGLOBIN, LACTATE, PULSE, TEMPERATURE = 3020564, 3010813, 3000963, 3018405, 3027018, 3020891
ADMITTED, LEFT_ER, DISCHARGED = "2020-03-01 12:00", "2020-03-01 18:00", "2020-03-05 10:00"
NOON, LONG_TEXT = "2020-03-02 12:00", 'Refused, "later".\nFamily at the bedside asked us to come back'
ROWS = {
    "admdad": [
        (1, "ab12", ADMITTED, DISCHARGED, 101),
        (1, "ab12", ADMITTED, DISCHARGED, 101),
        (2, "ab12", "2021-06-01 08:00", "2022-08-01 09:00", 102),  # over a year long
        (3, "cd34", "2020-05-02 08:00", "2020-05-01 08:00", 101),  # discharged before admitted
        (4, "", ADMITTED, DISCHARGED, 101),
        (5, "ef56", " ", DISCHARGED, 101),
    ],
    "derived_variables": [(1, False), (2, True), (3, True), (5, None)],
    "ipscu": [(1, True, NOON, "2020-03-03 07:00"), (1, False, ADMITTED, NOON), (2, True, "2022-07-30 01:00", "")],
    "lab": [
        (1, CREATININE, "88", " µmol/L ", NOON),
        (1, CREATININE, "<20", "UMOL / L", "2020-03-03"),
        (1, WBC, "7.5", "x10^9/L", NOON),
        (1, WBC, "8.5", "10*9/l", NOON),
        (1, WBC, "9.5", "X  10E9/L", NOON),
        (1, WBC, "4", "x10^6/L", NOON),
        (1, HEMOGLOBIN, "12", "g/dL", NOON),
        (1, HEMOGLOBIN, 'clotted,\n"redraw"', "None", NOON),
        (1, HEMOGLOBIN, "120", "NaN", NOON),
        (2, LACTATE, "4", "mmol/L", "2022-07-31 02:00"),
        (1, 999, "1", "g", NOON),
        (1, None, "1", "g", NOON),
        (77, WBC, "1", "g", NOON),
        (4, WBC, "1", "g", NOON),
        (1, WBC, "1", "g", "not drawn"),
        (1, WBC, "1", "g", ""),
        (1, WBC, "1", "g", "1840-12-31 00:00"),
    ],
    "vitals": [
        (1, PULSE, "Pulse", "72", "BPM", NOON),
        (1, PULSE, "Pulse", "irregular", "beats/min", NOON),
        (1, f"{TEMPERATURE}.0", "Temp", "98.5", "°F", NOON),
        (1, TEMPERATURE, "Temp", "37", "Deg C", NOON),
        (1, "", "Pain  Score", "3", "null", NOON),
        (1, None, "O2 Device", "Room  Air", "L/min", NOON),
        (1, "0", "O2 Device", "2", "L/min", NOON),
        (1, None, "Comment", LONG_TEXT, "", NOON),
        (1, None, "", "5", "", NOON),
    ],
    "pharmacy": [
        (1, "ceftriaxone", "2020-03-01 10:00", "2020-03-04 10:00"),
        (1, "heparin", NOON, "9999-12-31 00:00"),
        (1, "metformin", "2019-11-01 08:00", ""),
        (2, "ramipril", "2021-01-01 08:00", None),
        (1, "aspirin", "1840-12-31 00:00", ""),
        (1, "aspirin", "2021-03-03 12:00", ""),
    ],
    "ipdiagnosis": [(1, "J189"), (1, " "), (3, "I469")],
    "ipcmg": [(1, "138")],
    "iphig": [(1, "139a")],
    "ipintervention": [(1, "1GZ31", NOON), (1, "1GZ32", "2002-03-02 12:00"), (1, "1GZ33", "")],
    "erintervention": [(1, "3GY10", "2020-03-01 10:30"), (1, "2HZ24", ""), (2, "3AN20", None)],
    "radiology": [(1, "CT", "Head", NOON), (1, "XR", None, NOON), (1, "MRI", "Head", "9999-01-01 00:00")],
    "er": [(1, "2020-03-01 09:10", "2020-03-01 09:00", LEFT_ER), (3, "1900-01-01 00:00", "", "")],
    "erconsults": [(1, "10", "2020-03-01 11:00")],
    "erdiagnosis": [(1, "R060")],
    "lookup_transfer": [(1, "5471"), (2, "")],
    "physicians": [(1, "aa", "bb", "cc"), (2, "", None, "")],
}


def fill(database, rows):
    for name, columns in SCHEMA.items():
        database.create(f"{name}_subset", f"genc_id int, {columns}", rows.get(name, []))
    concepts = [(CREATININE, "a"), (CREATININE, "b"), (WBC, "c"), (WBC, "c"), (HEMOGLOBIN, "d"), (LACTATE, "e")]
    database.create("lookup_lab_concept", "concept_id text, concept_desc text", concepts)
    return database


def subject(hashed):
    return int(hashlib.sha256(hashed.encode()).hexdigest()[:16], 16) % 2**63


@pytest.fixture(scope="module")
def dirty(postgres, tmp_path_factory):
    database, out = fill(postgres.new_database(), ROWS), tmp_path_factory.mktemp("gemini") / "meds"
    report = wardcast.extract("gemini", database.url, out)
    return out, report, {name: database.reads_of(f"{name}_subset") for name in SCHEMA}


def events_of(out, visit, *columns, measurements=False):
    events = pl.read_parquet(out / "data/*/*.parquet").with_columns(pl.col("time").dt.to_string("%F %R"))
    chosen = events.filter(pl.col("code").str.contains("^(LAB|VITALS)//") == measurements, visit_id=visit)
    return sorted(chosen.select("time", "code", *columns).rows(), key=str)


def test_each_event_of_a_stay_is_stamped_when_it_could_be_known(dirty):
    at_discharge = [
        "BILLING_CMG//138", "BILLING_HIG//139a", "DIAGNOSIS//J189", "DISCHARGE", "ED_DIAGNOSIS//R060",
        "PROVIDER//DISCHARGING//cc", "PROVIDER//MOST_RESPONSIBLE//bb", "TRANSFER_TO//5471",
    ]  # fmt: skip
    assert events_of(dirty[0], 1) == [
        ("2020-03-01 09:00", "ED_TRIAGE"),
        ("2020-03-01 09:00", "MEDICATION//metformin//started"),
        ("2020-03-01 09:10", "ED_REGISTRATION"),
        ("2020-03-01 10:00", "MEDICATION//ceftriaxone//started"),
        ("2020-03-01 10:30", "PROCEDURE//3GY10"),
        ("2020-03-01 11:00", "ER_CONSULT//10"),
        (ADMITTED, "ADMISSION"),
        (ADMITTED, "PROVIDER//ADMITTING//aa"),
        (LEFT_ER, "ED_OUT"),
        (LEFT_ER, "PROCEDURE//2HZ24"),
        (NOON, "ICU_ADMISSION"),
        (NOON, "IMAGING//CT//Head"),
        (NOON, "IMAGING//XR//UNK"),
        (NOON, "MEDICATION//heparin//started"),
        (NOON, "PROCEDURE//1GZ31"),
        ("2020-03-03 07:00", "ICU_DISCHARGE"),
        ("2020-03-04 10:00", "MEDICATION//ceftriaxone//ended"),
        *((DISCHARGED, code) for code in at_discharge),
    ]


def test_unit_spellings_merge_and_magnitudes_do_not(dirty):
    assert events_of(dirty[0], 1, "numeric_value", "text_value", measurements=True) == [
        (NOON, "LAB//3000963//UNK", 120, None),
        (NOON, "LAB//3000963//UNK", None, 'clotted,\n"redraw"'),
        (NOON, "LAB//3000963//g/dl", 12, None),
        (NOON, "LAB//3010813//x10e6/l", 4, None),
        (NOON, "LAB//3010813//x10e9/l", 7.5, None),
        (NOON, "LAB//3010813//x10e9/l", 8.5, None),
        (NOON, "LAB//3010813//x10e9/l", 9.5, None),
        (NOON, "LAB//3020564//umol/l", 88, None),
        (NOON, "VITALS//3020891//c", 37, None),
        (NOON, "VITALS//3020891//f", 98.5, None),
        (NOON, "VITALS//3027018///min", 72, None),
        (NOON, "VITALS//3027018///min", None, "irregular"),
        (NOON, "VITALS//comment//UNK", None, LONG_TEXT),
        (NOON, "VITALS//o2 device//l/min", 2, None),
        (NOON, "VITALS//o2 device//room air", None, "Room  Air"),
        (NOON, "VITALS//pain score//UNK", 3, None),
        ("2020-03-03 23:59", "LAB//3020564//umol/l", 20, "<20"),
    ]


def test_a_long_stay_without_an_emergency_visit_keeps_its_outcomes(dirty):
    assert events_of(dirty[0], 2) == [
        ("2021-06-01 08:00", "ADMISSION"),
        ("2021-06-01 08:00", "MEDICATION//ramipril//started"),
        ("2021-06-01 08:00", "PROCEDURE//3AN20"),
        ("2022-07-30 01:00", "ICU_ADMISSION"),
        ("2022-08-01 09:00", "DISCHARGE"),
        ("2022-08-01 09:00", "MEDS_DEATH"),
    ]
    assert events_of(dirty[0], 2, measurements=True) == [("2022-07-31 02:00", "LAB//3018405//mmol/l")]


def test_nothing_is_stamped_at_a_discharge_that_precedes_its_admission(dirty):
    assert events_of(dirty[0], 3) == [("2020-05-02 08:00", "ADMISSION")]


def test_subjects_are_hashed_and_each_visit_has_its_hospital(dirty):
    first, second = subject("ab12"), subject("cd34")
    visits = pl.read_parquet(dirty[0] / "data/*/*.parquet").select("visit_id", "subject_id").unique()
    assert sorted(visits.rows()) == [(1, first), (2, first), (3, second)]
    hospitals = pl.read_parquet(dirty[0] / "metadata/hadm_id_hospital.parquet")
    assert sorted(hospitals.select("hadm_id", "hospital_num").rows()) == [(1, "101"), (2, "102"), (3, "101")]
    sites = pl.read_parquet(dirty[0] / "sidecars/sites.parquet")
    assert sites.filter(subject_id=first).sort("time")["site"].to_list() == ["101", "102"]


def test_every_row_is_accounted_for(dirty):
    tables = dirty[1]["tables"]
    fates = {
        name: {key: n for key, n in tables[name].items() if key.startswith(("rows_used", "rows_looked", "dropped_"))}
        for name in ROWS
    }
    assert {name: sum(fates[name].values()) for name in ROWS} == {name: len(rows) for name, rows in ROWS.items()}
    assert fates["lab"] == {
        "rows_used": 10, "dropped_not_in_lookup_lab_concept": 2, "dropped_not_in_admdad": 1, "dropped_no_subject": 1,
        "dropped_unreadable_time": 1, "dropped_no_time": 1, "dropped_time_out_of_bounds": 1,
    }  # fmt: skip
    assert fates["pharmacy"] == {"rows_used": 4, "dropped_time_out_of_bounds": 2}
    assert fates["derived_variables"]["dropped_time_out_of_bounds"] == 1
    assert dirty[1]["draw_time_only"] == ["lab: LAB//{concept}//{unit}"]


def test_each_table_is_read_once_by_an_unordered_copy(dirty):
    for name, statements in dirty[2].items():
        assert len(statements) == 1, name
        assert statements[0].partition(" FROM ")[2].startswith(f'"public"."{name}_subset") TO STDOUT')


@pytest.mark.parametrize(
    ("code", "value", "expected"),
    [
        ("VITALS//3020891//f", 100.4, 38),
        ("VITALS//3020891//UNK", 98.6, None),
        ("VITALS//3027018///min", 72, 72),
        ("LAB//3000963//g/l", 120, 12),
        ("LAB//3000963//g/dl", 12, 12),
        ("LAB//3000963//UNK", 12, None),
        ("LAB//3020564//UNK", 176.84, 2),
        ("LAB//3013826//mmol/l", 10, 180.16),
        ("LAB//3010813//x10e9/l", 7, 7),
        ("LAB//3010813///hpf", 2, None),
        ("LAB//3032080//UNK", 1.1, 1.1),
    ],
)
def test_a_reading_feeds_the_rules_only_in_a_unit_that_is_certain(code, value, expected):
    registry = builtin_registry()
    meanings = resolve([code], registry, recognise([code], registry, builtin_mappings()))
    signal, converted = meanings.readings(pl.Series([0]).to_numpy(), pl.Series([float(value)]).to_numpy())
    assert (converted[0] if signal[0] >= 0 else None) == pytest.approx(expected)


def test_only_an_infusions_start_is_a_vasopressor_start():
    starts = ["NORepinephrine 8 mg//started", "phenylephrine infusion//started"]
    others = ["norepinephrine//ended", "lidocaine-epinephrine//started", "phenylephrine nasal//started"]
    gemini = next(mapping for mapping in builtin_mappings() if mapping.name == "gemini")
    roles = resolve([f"MEDICATION//{name}" for name in starts + others], builtin_registry(), gemini).roles
    assert roles["vasopressor_start"].tolist() == [True, True, False, False, False]


def test_the_extract_is_labelled_trained_on_and_scored(database, tmp_path):
    """Sixty patients are each admitted twice, for 60 hours. What befalls them in the second stay goes by number."""
    rows, noise, start = {name: [] for name in SCHEMA}, random.Random(0), datetime(2020, 1, 1, 7)

    def at(stay, hour):
        return f"{start + timedelta(days=40 * (stay % 2), hours=hour):%F %R}"

    for stay in range(120):
        dies, icu, kidneys = (stay % 2 == 1 and stay // 2 % every == 0 for every in (5, 4, 3))
        rows["admdad"].append((stay, f"p{stay // 2}", at(stay, 0), at(stay, 60), 101))
        rows["er"].append((stay, at(stay, -4), at(stay, -4), at(stay, 1)))
        rows["derived_variables"].append((stay, dies))
        rows["ipscu"].append((stay, icu, at(stay, 20), at(stay, 40)))
        rows["pharmacy"].append((stay, "ramipril", at(stay, -24 * 39), ""))  # dated within the stay before
        rows["lab"].append((stay, CREATININE, 80, "umol/L", at(stay, -3)))
        rows["lab"].append((stay, CREATININE, 107 if kidneys else 106, "µmol/L", at(stay, 30)))
        rows["vitals"] += [(stay, PULSE, "", noise.randint(55, 110), "bpm", at(stay, hour)) for hour in range(0, 60, 6)]
    data, run = tmp_path / "meds", tmp_path / "run"
    wardcast.extract("gemini", fill(database, rows).url, data)
    wardcast.prepare(data, tmp_path / "store")
    store = open_store(tmp_path / "store")
    visits = store.visits
    assert ((visits.closed_at - visits.start) / 3.6e9).tolist() == [64] * 120

    def onsets(event):
        onset = store.outcomes.onset[:, list(store.codebook["outcomes"]).index(event)]
        return sorted(((onset - visits.start) / 3.6e9)[onset < NEVER].tolist())

    assert onsets("icu_admission") == [24] * 15
    assert onsets("acute_kidney_injury") == [34] * 20
    assert onsets("death") == [64] * 12 + [40 * 24 + 64] * 12

    wardcast.train(tmp_path / "store", run, {"max_steps": 5})
    risks = wardcast.predict(run, data)
    assert set(risks["event"]) == {"acute_kidney_injury", "icu_admission", "death"}
    assert risks["subject_id"].n_unique() == 60
    assert risks["risk"].is_between(0, 1).all()
