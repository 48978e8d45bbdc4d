"""The PhysioNet 2012 spec, against a plain reading of the published files."""

import csv
import tarfile
from collections import Counter
from datetime import datetime, timedelta
from itertools import islice
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from charts import store_of
from published import assert_valid_meds, bag, coded, described, events_of

import wardcast
from wardcast.store import NEVER

ORIGIN = datetime(2000, 1, 1)
STAYS_PER_SET = 150


@pytest.fixture(scope="module")
def challenge(shared_data, tmp_path_factory):
    """The MEDS folder of the first stays of sets A (an archive) and B (a folder), and each stay's rows."""
    source, raw, stays = shared_data / "physionet-2012", tmp_path_factory.mktemp("2012"), {}
    (raw / "set-b").mkdir()
    with tarfile.open(raw / "set-a.tar.gz", "w:gz") as packed:
        for name in ("set-a", "set-b"):
            with tarfile.open(source / f"{name}.tar.gz") as archive:
                for member in islice(filter(tarfile.TarInfo.isfile, archive), STAYS_PER_SET):
                    text = archive.extractfile(member).read().decode()
                    rows = list(csv.reader(text.splitlines()))[1:]
                    stays[int(rows[0][2])] = [
                        (ORIGIN + timedelta(hours=int(time[:2]), minutes=int(time[3:])), parameter, float(value))
                        for time, parameter, value in rows[1:]
                    ]
                    if name == "set-a":
                        packed.addfile(member, archive.extractfile(member))
                    else:
                        (raw / "set-b" / Path(member.name).name).write_text(text)
    inputs = [raw / "set-a.tar.gz", raw / "set-b", source / "Outcomes-a.txt", source / "Outcomes-b.txt"]
    wardcast.extract("physionet-2012", inputs, raw / "meds")
    return raw / "meds", stays


def test_every_known_value_is_an_event_at_its_time_after_the_origin(challenge):
    folder, stays = challenge
    renamed = {"Height": "ICU_ADMISSION_HEIGHT"}
    expected = Counter(
        (subject, time, renamed.get(parameter, parameter), float(np.float32(value)))
        for subject, rows in stays.items()
        for time, parameter, value in rows
        if value != -1 and parameter not in ("Age", "Gender", "ICUType")
    )
    events = events_of(folder).filter(~pl.col("code").str.contains("^(MEDS_BIRTH|GENDER//|ICU_ADMISSION//)"))
    events = events.with_columns(pl.col("code").str.extract(r"^(?:\w+//)?(\w+)"))
    assert bag(events, "subject_id", "time", "code", "numeric_value") == expected
    assert events["time"].max() == ORIGIN + timedelta(hours=48)


def test_descriptors_give_a_birth_a_sex_and_a_unit(challenge):
    folder, stays = challenge
    units, expected = [None, "Coronary Care Unit", "Cardiac Surgery Recovery Unit", "Medical ICU", "Surgical ICU"], []
    for subject, rows in stays.items():
        known = {parameter: value for _, parameter, value in rows}
        expected += [(subject, ORIGIN - timedelta(days=365.25 * known["Age"]), "MEDS_BIRTH")]
        expected += [(subject, ORIGIN, f"ICU_ADMISSION//{units[int(known['ICUType'])]}")]
        expected += [(subject, None, f"GENDER//{'FM'[int(known['Gender'])]}")] * (known["Gender"] != -1)
    found = coded(events_of(folder), "^(MEDS_|GENDER|ICU_ADMISSION//)")
    assert bag(found, "subject_id", "time", "code") == Counter(expected)


def test_outcomes_are_labels_at_hour_48_for_the_stays_that_were_given(challenge, shared_data):
    folder, stays = challenge
    lines = [
        line for name in "ab" for line in (shared_data / f"physionet-2012/Outcomes-{name}.txt").read_text().split()
    ]
    died = {int(line[:6]): line.endswith(",1") for line in lines if line[0].isdigit()}
    labels = pl.read_parquet(folder / "labels/in_hospital_death.parquet")
    assert labels.rows() == [(subject, datetime(2000, 1, 3), died[subject]) for subject in sorted(stays)]
    assert 20 < labels["boolean_value"].sum() < 70
    assert_valid_meds(folder)
    assert described(folder, "LAB//K//mEq/L") == ("K", ["LOINC/2823-3"])


def test_signals_resolve_and_onsets_equal_a_plain_reading(challenge, tmp_path):
    folder, stays = challenge
    store = store_of(folder, tmp_path)
    assert store.codebook["mapping"]["name"] == "physionet-2012" and "values_in_unknown_units" not in store.counts
    assert len(store.codebook["panel"]["signals"]) == 35
    expected = []
    for subject in sorted(stays):
        lactate = [time for time, name, value in stays[subject] if name == "Lactate" and value > 2]
        low = [time for time, name, value in stays[subject] if name in ("MAP", "NIMAP") and 1 <= value < 65]
        again = [time for time in low if time >= low[0] + timedelta(hours=1)]
        expected.append([min(lactate, default=None), min(again, default=None)])
    columns = [
        list(store.codebook["outcomes"]).index(name) for name in ("elevated_lactate", "sustained_hypotension_map")
    ]
    onsets = store.outcomes.onset[:, columns][np.argsort(store.subjects.subject_id[store.visits.subject])]
    assert np.where(onsets < NEVER, onsets.astype("datetime64[us]"), np.datetime64("NaT")).tolist() == expected


def test_a_run_trains_predicts_and_is_evaluated(challenge, tmp_path):
    folder, run = challenge[0], tmp_path / "run"
    wardcast.train(folder, run, {"preset": "tiny", "max_steps": 5, "horizons_hours": 8})
    events = {"acute_kidney_injury", "sustained_hypotension_map", "elevated_lactate"}
    assert set(wardcast.predict(run, folder, split="held_out")["event"]) == events
    assert {cell.event for cell in wardcast.evaluate(run, folder).cells} == events
