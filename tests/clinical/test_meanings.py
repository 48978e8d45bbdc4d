import numpy as np
import pytest

from wardcast.clinical.coverage import MEASURES
from wardcast.clinical.definitions import builtin_mappings, builtin_registry
from wardcast.clinical.meanings import recognise, resolve
from wardcast.store import FAMILIES

REGISTRY = builtin_registry()
MAPPINGS = {mapping.name: mapping for mapping in builtin_mappings()}


def meaning(code, source="mimic-iv"):
    return resolve([code], REGISTRY, MAPPINGS[source])


@pytest.mark.parametrize(
    ("source", "code", "charted", "signal", "value"),
    [
        ("mimic-iv", "LAB//223761//°F", 98.6, "temperature", 37),
        ("mimic-iv", "LAB//223761//UNK", 104, "temperature", 40),
        ("mimic-iv", "LAB//223762//°C", 98.6, None, np.nan),
        ("mimic-iv", "LAB//RESULT//50912//mg/dL", 1.3, "creatinine", 1.3),
        ("mimic-iv", "LAB//SPECIMEN_COLLECTED//50912//STAT", np.nan, None, np.nan),
        ("mimic-iv", "LAB//220045//bpm", 999999, None, np.nan),
        ("mimic-iv", "LAB//220045//bpm", 300, "heart_rate", 300),
        ("mimic-iv", "LAB//220052//mmHg", 0, None, np.nan),
        ("mimic-iv", "LAB//223835//UNK", 0.4, "fio2", 40),
        ("mimic-iv", "LAB//223835//UNK", 1, "fio2", 100),
        ("mimic-iv", "LAB//223835//UNK", 40, "fio2", 40),
        ("mimic-iv", "LAB//223835//UNK", 6, None, np.nan),
        ("mimic-iv", "LAB//1//mg/dL", 999999, None, 999999),
        ("meds", "LOINC/2160-0//umol/L", 176.84, "creatinine", 2),
        ("meds", "LOINC/2160-0//mg/24h", 7, None, 7),
        ("meds", "LOINC/1988-5//MG/DL", 3, "crp", 30),
        ("meds", "LOINC/8480-6//mm[Hg]", 85, "sbp_arterial", 85),
        ("meds", "LOINC/8310-5//[degF]", 95, "temperature", 35),
        ("physionet-2019", "LAB//FiO2//fraction", 0.5, "fio2", 50),
    ],
)
def test_a_reading_is_converted_by_its_own_unit_or_not_read_at_all(source, code, charted, signal, value):
    found, converted = meaning(code, source).readings(np.array([0]), np.float32([charted]))
    assert [*REGISTRY.signals, None][found[0]] == signal
    np.testing.assert_equal(converted[0], np.float32(value))


@pytest.mark.parametrize(
    ("code", "family", "roles", "drug_classes"),
    [
        ("ICU_ADMISSION", "visit", ["icu_admission"], []),
        ("ICU_ADMISSION_WEIGHT", "demographic", [], []),
        ("ADMISSION_DIAGNOSIS//sepsis", "diagnosis", [], []),
        ("HOSPITAL_DISCHARGE//DIED", "visit", ["death", "discharge"], []),
        ("DISCHARGE//Deceased", "visit", ["death", "discharge"], []),
        ("SEX//female", "demographic", ["female"], []),
        ("SUBJECT_FLUID_OUTPUT//226559//ml", "lab", [], []),
        ("LAB//platelet count", "lab", [], []),
        ("INFUSION_START//221906", "medication", ["norepinephrine_start", "vasopressor_start"], ["vasopressor"]),
        ("INFUSION_END//221906", "medication", ["norepinephrine_stop"], ["vasopressor"]),
        ("INFUSION_START//2219061", "medication", [], []),
        ("INFUSION_START//221653", "medication", ["dobutamine_start"], ["inotrope"]),
        ("INFUSION_START//225168", "medication", [], ["blood_product"]),
        ("MEDICATION//Lidocaine-EPINEPHrine//Administered", "medication", [], ["vasopressor", "antiarrhythmic"]),
        ("MEDICATION//START//Plasma-Lyte", "medication", [], ["crystalloid"]),
    ],
)
def test_what_a_code_means(code, family, roles, drug_classes):
    found = meaning(code)
    assert FAMILIES[found.family[0]] == family
    assert [role for role, has in found.roles.items() if has[0] and role != "medication"] == roles
    assert [name for bit, name in enumerate(REGISTRY.drug_classes) if found.drug_classes[0] >> bit & 1] == drug_classes


@pytest.mark.parametrize(
    ("code", "source"),
    [("LAB//220045//bpm", "mimic-iv"), ("VITALS//HR//bpm", "physionet-2019"), ("VITALS//heart_rate//bpm", "ward"),
     ("LOINC/8867-4///min", "meds"), ("PULSE", "meds")],
)  # fmt: skip
def test_a_source_is_recognised_from_its_codes(code, source):
    assert recognise(["MEDS_BIRTH", code], REGISTRY, builtin_mappings()).name == source


def test_the_definition_files_name_only_what_they_define():
    assert len({signal.loinc for signal in REGISTRY.signals.values()}) == len(REGISTRY.signals)
    assert {signal for leg in REGISTRY.every_leg() for signal in leg.signal} <= {*REGISTRY.signals, *MEASURES}
    roles = {role for mapping in MAPPINGS.values() for role in mapping.role_patterns(REGISTRY)}
    assert {rule.role for rule in [*REGISTRY.every_leg(), *REGISTRY.alerts.values()]} <= {None, *roles}
    assert {alert.concept for alert in REGISTRY.alerts.values()} <= {None, *REGISTRY.concepts}
    assert [(len(tasks.concepts), len(tasks.alerts)) for tasks in REGISTRY.task_sets.values()] == [
        (15, 4),
        (16, 6),
        (29, 6),
    ]
    assert REGISTRY.task_sets["v3"].concepts == list(REGISTRY.concepts)
    for mapping in MAPPINGS.values():
        items = [item for items in mapping.items.values() for item in items]
        assert len(items) == len(set(items))
        assert set(mapping.items) <= set(REGISTRY.signals) and set(mapping.drug_items) <= set(REGISTRY.drug_classes)
