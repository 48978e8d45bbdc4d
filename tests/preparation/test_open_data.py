"""Stores of the open data sets against a separate, plain reading of the published files."""

import csv
import gzip
import tarfile
from datetime import datetime
from fractions import Fraction
from itertools import islice
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from charts import store_of

import wardcast
from wardcast.cohorts.landmarks import landmarks, outcome_within
from wardcast.store import HOUR, NEVER, EndReason

EVENTS = ["sepsis", "acute_kidney_injury", "sustained_hypotension_map", "elevated_lactate"]
ORIGIN_HOURS = 10957 * 24  # from 1970 to 2000
NOT_MEASURED = ("Age", "Gender", "Unit1", "Unit2", "HospAdmTime", "ICULOS", "SepsisLabel")


def plain_onsets(rows):
    def readings(column, low, high):
        values = ((int(row["ICULOS"]), Fraction(row[column])) for row in rows if row[column] != "NaN")
        return [(hour, value) for hour, value in values if Fraction(low) <= value <= Fraction(high)]

    labelled = [int(row["ICULOS"]) for row in rows if row["SepsisLabel"] == "1"]
    creatinine = readings("Creatinine", "0.1", "28.3")
    injured = [
        hour
        for hour, value in creatinine
        for before, baseline in creatinine
        if (0 < hour - before <= 48 and 10 * (value - baseline) >= 3)
        or (0 < hour - before <= 168 and 2 * value >= 3 * baseline)
    ]
    onsets = [
        [hour + 6 * (rows[0]["SepsisLabel"] == "0") for hour in labelled],
        injured,
        [hour for hour, value in readings("MAP", 1, 300) if value < 65][1:],
        [hour for hour, value in readings("Lactate", "0.1", 35) if value > 2],
    ]
    return [min(hours, default=None) for hours in onsets]


def test_physionet_2019_onsets_and_outcomes_equal_a_plain_reading_of_1000_stays(tmp_path, shared_data):
    (tmp_path / "raw").mkdir()
    stays = {}
    with tarfile.open(shared_data / "physionet-2019/training_setA.tar.gz") as archive:
        for member in islice((member for member in archive if member.name.endswith(".psv")), 1000):
            path, text = Path(member.name), archive.extractfile(member).read().decode()
            (tmp_path / "raw" / path.name).write_text(text)
            stays[int(path.stem[1:])] = list(csv.DictReader(text.splitlines(), delimiter="|"))
    wardcast.extract("physionet-2019", tmp_path / "raw", tmp_path / "meds")
    store = store_of(tmp_path / "meds", tmp_path / "store")

    expected = {subject: plain_onsets(rows) for subject, rows in sorted(stays.items())}
    onsets = store.outcomes.onset[:, [list(store.codebook["outcomes"]).index(event) for event in EVENTS]]
    assert ((onsets < NEVER).sum(axis=0) >= 50).all()
    found = np.where(onsets < NEVER, onsets // HOUR - ORIGIN_HOURS, None).tolist()
    assert dict(zip(store.subjects.subject_id[store.visits.subject].tolist(), found, strict=True)) == expected

    outcomes = []
    for subject, stay_onsets in expected.items():
        measured = [
            int(row["ICULOS"])
            for row in stays[subject]
            if any(value != "NaN" for column, value in row.items() if column not in NOT_MEASURED)
        ]
        for hour in sorted({(hour - measured[0]) // 4: hour for hour in reversed(measured)}.values()):
            event_free = 0 if measured[-1] >= hour + 8 else np.nan
            waits = (np.inf if onset is None else onset - hour for onset in stay_onsets)
            outcomes.append([np.nan if wait <= 0 else 1 if wait <= 8 else event_free for wait in waits])
    rows = landmarks(store, store.subjects_in(None))
    found = [outcome_within(store, rows, event, 8, "followed") for event in EVENTS]
    np.testing.assert_array_equal(np.transpose(found), outcomes)


@pytest.fixture(scope="module")
def mimic(shared_data, tmp_path_factory):
    return store_of(shared_data / "mimic-iv-demo-meds", tmp_path_factory.mktemp("store"))


def table(shared_data, name):
    with gzip.open(shared_data / f"mimic-iv-demo/{name}.csv.gz", "rt") as file:
        return list(csv.DictReader(file))


def as_text(times):
    return [str(time) for time in times.astype("datetime64[us]").astype(datetime)]


def test_mimic_visits_are_its_admissions(mimic, shared_data):
    subjects, died = mimic.subjects.subject_id[mimic.visits.subject], mimic.outcomes.reason[:, 0] == EndReason.DEATH
    found = zip(map(str, subjects), as_text(mimic.visits.start), as_text(mimic.visits.closed_at), died, strict=True)
    ends = {(subject, start): "died" if dead else end for subject, start, end, dead in found}
    assert ends == {
        (row["subject_id"], row["admittime"]): "died" if row["hospital_expire_flag"] == "1" else row["dischtime"]
        for row in table(shared_data, "hosp/admissions")
    }


def test_mimic_icu_onsets_are_the_first_icu_stay_of_each_admission(mimic, shared_data):
    first = pl.DataFrame(table(shared_data, "icu/icustays")).group_by("hadm_id").agg(pl.min("intime"))["intime"]
    onset = mimic.outcomes.onset[:, list(mimic.codebook["outcomes"]).index("icu_admission")]
    assert sorted(as_text(onset[onset < NEVER])) == sorted(first)


def test_mimic_readings_are_recognised_and_in_their_signals_units(mimic):
    assert mimic.counts["events"] + mimic.counts["births_and_labels"] == mimic.counts["rows_read"] == 916_166
    assert "values_in_unknown_units" not in mimic.counts and mimic.counts["values_implausible"] < 200
    panel = mimic.codebook["panel"]
    assert len(panel["signals"]) >= 46 and "blood_product" in panel["drug_classes"]
    for signal, (low, high) in {"temperature": (36.5, 37.5), "fio2": (35, 60), "creatinine": (0.8, 1.6)}.items():
        assert low < np.median(mimic.events.value[mimic.events.signal == panel["registry"].index(signal)]) < high
