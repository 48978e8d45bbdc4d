"""`wardcast map`, on a made-up hospital in SI units and on MIMIC-IV under other names."""

import json
import re

import polars as pl
import pytest
from charts import at_hour, chart

import wardcast
from wardcast.cli import run_command
from wardcast.clinical.clues import thesaurus
from wardcast.clinical.definitions import builtin_registry
from wardcast.clinical.meanings import resolve
from wardcast.clinical.own_files import read_definitions

ON, OFF, ABSENT = "on", "off", "absent"
# code, description, LOINC, values; then the signal, the unit and the state of its line
HOSPITAL = [
    ("L//1//µmol/L", "Kreatinin", "14682-9", [80, 85, 200], "creatinine", "µmol/L", ON),
    ("L//2//g/L", "Hemoglobin [Mass/volume]", "718-7", [120, 95, 65], "hemoglobin", "g/L", ON),
    ("L//3//mmol/L", None, "14749-6", [5, 6, 20], "glucose", "mmol/L", ON),
    ("L//4//kPa", "pO2", "2703-7", [11, 13], "po2", "kPa", ON),
    ("L//5", "INR", "6301-6", [1.1, 1.2], "inr", "ratio", ON),
    ("L//6", "Platelets (10^9/L)", "777-3", [220], "platelets", "10^9/L", ON),
    ("V//7///min", "Heart rate", "8867-4", [70, 80], "heart_rate", "/min", ON),
    ("L//10//mmol/L", "Creatinine, urine", "2161-8", [8], None, None, ABSENT),
    ("L//11//umol/L", "Urine creatinine", "14682-9", [90], "creatinine", "umol/L", OFF),
    ("L//12//%", "Hemoglobin A1c", "4548-4", [6.5], None, None, ABSENT),
    ("L//13//g/dL", "HbA1c", "718-7", [9], "hemoglobin", "g/dL", OFF),
    ("L//14//kPa", "pO2, venous", "2703-7", [6], "po2", "kPa", OFF),
    ("L//15//kPa", "pO2", "11556-8", [9], "po2", "kPa", OFF),
    ("V//HeartRateAlarm//bpm", None, "8867-4", [120], "heart_rate", "bpm", OFF),
    ("V//16//bpm", "Heart rate alarm - high", None, [120], None, None, ABSENT),
    ("L//17//mEq/L", "Calcium", "2000-8", [4.6], "calcium", "mEq/L", OFF),
    ("L//18", "Creatinine", "2160-0", [90], "creatinine", "umol/L", OFF),
    ("L//19//mg/dL", "Creatinine", "2160-0", [90], "creatinine", "mg/dL", OFF),
    ("L//20//g/L", "Hemoglobin", "718-7", [120, 130, 125, 12], "hemoglobin", "g/L", OFF),
    ("L//21//mmol/L", "Lactate", "2524-7", [14, 16, 18], "lactate", "mmol/L", OFF),
    ("L//22//mmol/L", "Sodium or potassium", "2951-2 2823-3", [140], "sodium", "mmol/L", OFF),
    ("L//NA//mmol/L", None, None, [140], "sodium", "mmol/L", OFF),
    ("MEDICATION//potassium//mmol/L", None, None, [4], None, None, ABSENT),
]


def save(folder, events, codes=None):
    (folder / "data").mkdir(parents=True)
    events.write_parquet(folder / "data/0.parquet")
    if codes is not None:
        (folder / "metadata").mkdir()
        pl.DataFrame(codes).write_parquet(folder / "metadata/codes.parquet")
    return folder


def proposed(data, folder):
    wardcast.propose_mapping(data, folder / "proposed.yaml")
    return folder / "proposed.yaml"


def switched_on(file):
    """A copy with every suggestion accepted."""
    copy = file.with_name("accepted.yaml")
    copy.write_text(re.sub(r"(?m)^      # ", "      ", file.read_text("utf-8")), "utf-8")
    return copy


def listed(file):
    codes = read_definitions([file]).mapping.codes
    return {code: (signal, unit) for signal, units in codes.items() for code, unit in units.items()}


@pytest.fixture(scope="module")
def hospital(tmp_path_factory):
    events = chart(*((hour, code, value) for code, _, _, values, *_ in HOSPITAL for hour, value in enumerate(values)))
    codes = [
        {"code": code, "description": text, "parent_codes": loinc and [f"LOINC/{each}" for each in loinc.split()]}
        for code, text, loinc, *_ in HOSPITAL
    ]
    data = save(tmp_path_factory.mktemp("hospital") / "meds", events, codes)
    return data, proposed(data, data.parent)


def test_only_a_loinc_parent_with_a_known_unit_and_plausible_values_is_on(hospital):
    _, file = hospital
    assert listed(file) == {code: (signal, unit) for code, *_, signal, unit, state in HOSPITAL if state == ON}
    assert '"L//1//µmol/L": "µmol/L"  # LOINC 14682-9; Kreatinin; 3 rows; median 85\n' in file.read_text("utf-8")


def test_the_doubtful_are_suggested_and_the_wrong_are_not(hospital):
    file = switched_on(hospital[1])
    with pytest.raises(wardcast.WardcastError, match='calcium cannot be converted from "mEq/L"'):
        listed(file)
    file.write_text(file.read_text("utf-8") + "signals: {calcium: {convert: {mEq/L: {multiply: 2.004}}}}", "utf-8")
    assert listed(file) == {code: (signal, unit) for code, *_, signal, unit, state in HOSPITAL if state != ABSENT}


def test_the_proposal_labels_as_it_stands(hospital):
    labels = wardcast.label(hospital[0], definitions=hospital[1]).drop_nulls("onset")
    names = ("acute_kidney_injury", "aki_stage_2", "hyperglycemia", "anemia")
    assert dict(labels.select("concept", "onset").rows()) == dict.fromkeys(names, at_hour(2))


def test_units_come_from_a_column_of_the_events_or_else_of_the_metadata(tmp_path):
    events = chart((0, "A", 90), (1, "A", 1.0), (2, "B", 37), (3, "C", 130), (4, "D//g/L", 130))
    events = events.with_columns(unit=pl.Series(["umol/L", "mg/dL", None, None, None]))
    codes = {
        "code": ["A", "B", "C", "C", "D//g/L"],
        "parent_codes": ["LOINC//2160-0", "http://loinc.org/8310-5", *["LOINC:718-7"] * 3],
        "Unit": ["umol/L", "Cel", "g/L", "g/dL", "g/dL"],
    }
    assert listed(proposed(save(tmp_path / "meds", events, codes), tmp_path)) == {
        "A//umol/L": ("creatinine", "umol/L"),
        "A//mg/dL": ("creatinine", "mg/dL"),
        "B": ("temperature", "Cel"),
    }


def test_without_metadata_the_codes_own_words_give_suggestions_and_no_role_is_on(tmp_path):
    wards = [f"ADT//ADMIT//{ward}" for ward in "ABCD"]
    others = ["ADT//DISCHARGE", "ADT//ICU_IN", "ADT//ICU_OUT", "DIED", "MEDS_DEATH", "RX//Noradrenaline//start", "CVVH"]
    never = ["RX//Noradrenaline//stop", "RX//lidocaine-epinephrine", "Dialysis catheter", "ADT//ADMIT_CANCELLED"]
    codes = [*wards, *others, *never]
    file = proposed(chart((0, "Pulse", 70), (0, "Temp", 99), *((1, code) for code in codes)), tmp_path)

    def roles(file):
        own = read_definitions([file])
        found = resolve(codes, own.registry, own.mapping_for(codes)).roles
        return {
            role: [code for code, has in zip(codes, found[role], strict=True) if has]
            for role in found
            if found[role].any()
        }

    assert (listed(file), roles(file)) == ({}, {"death": ["MEDS_DEATH"]})
    assert listed(switched_on(file)) == {"Pulse": ("heart_rate", "/min"), "Temp": ("temperature", "F")}
    assert roles(switched_on(file)) == {
        "admission": wards, "discharge": ["ADT//DISCHARGE"], "icu_admission": ["ADT//ICU_IN"],
        "icu_discharge": ["ADT//ICU_OUT"], "death": ["DIED", "MEDS_DEATH"],
        "vasopressor_start": ["RX//Noradrenaline//start"], "dialysis": ["CVVH"],
    }  # fmt: skip


@pytest.mark.parametrize(
    "text",
    ['a "b" \'c\' \\', "a\nb: c", "a\r\x85\u2028\x07b", "a #b", "a*", "^a", "(?i)a", "a|b.", "010", "- {a}", "é😀"]
)  # fmt: skip
def test_a_user_s_text_stays_text(tmp_path, text):
    measured, happening = f"{text}1", f"{text}2"
    codes = {
        "code": [measured, happening],
        "description": [f"Sodium {text}", f"Dialysis {text}"],
        "parent_codes": [["LOINC/2951-2"], []],
        "unit": ["mmol/L", None],
    }
    file = proposed(save(tmp_path / "meds", chart((0, measured, 140), (1, happening)), codes), tmp_path)
    assert listed(file) == {measured: ("sodium", "mmol/L")} and not read_definitions([file]).mapping.roles
    pattern = re.compile(read_definitions([switched_on(file)]).mapping.roles["dialysis"])
    assert pattern.search(happening) and not any(map(pattern.search, {"a2", "A2", "ab2", "bb2", "a", f"{happening}2"}))


def test_an_earlier_proposal_is_replaced_only_when_asked_and_another_file_never(hospital, tmp_path, capsys):
    def status(name, *options):
        return run_command(["map", str(hospital[0]), "--out", str(tmp_path / name), *options])

    assert status("a.yaml", "--json") == 0 and json.loads(capsys.readouterr().out)["codes_switched_on"] == 7
    (tmp_path / "mine.yaml").write_text("concepts: {}")
    assert [status("a.yaml"), status("a.yaml", "--overwrite"), status("mine.yaml", "--overwrite")] == [2, 0, 2]


def test_every_signal_has_words_and_every_loinc_code_has_its_check_digit_and_one_signal():
    signals, known = builtin_registry().signals, thesaurus().signals
    codes = [code for name, own in known.items() for code in (signals[name].loinc, *own.loinc) if code]
    assert known.keys() == signals.keys() and len(set(codes)) == len(codes)
    for code in codes:
        digits = [int(digit) * (1 + place % 2) for place, digit in enumerate(reversed(code.replace("-", "")))]
        assert sum(digit // 10 + digit % 10 for digit in digits) % 10 == 0, code


def test_mimic_iv_under_other_names_gets_the_lab_concepts_of_the_built_in_mapping(shared_data, tmp_path):
    demo, renamed = shared_data / "mimic-iv-demo-meds", pl.col("code").str.replace("^(LAB|SUBJECT_FLUID_OUTPUT)//", "X")
    events = pl.read_parquet(demo / "data/*/*.parquet")
    codes = pl.read_parquet(demo / "metadata/codes.parquet").with_columns(renamed)
    data = save(tmp_path / "meds", events.with_columns(renamed), codes)
    names = ["elevated_lactate", "hypoglycemia", "hyperglycemia", "anemia", "thrombocytopenia", "coagulopathy"]
    ours = wardcast.label(data, definitions=proposed(data, tmp_path)).filter(pl.col("concept").is_in(names))
    assert ours["onset"].count() > 200 and ours.equals(wardcast.label(events).filter(pl.col("concept").is_in(names)))
