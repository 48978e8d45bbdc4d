"""What must hold for any record, checked on seeded random ones."""

import json

import numpy as np
import polars as pl
import pytest
from charts import DEATH, chart, random_records, store_of, timeline_of

from wardcast.cohorts.landmarks import landmarks
from wardcast.history import History, Panel
from wardcast.records import hashed_splits

SUBJECTS = 30
KINDS = {
    "ids": {},
    "ids alone": {"admissions": False},
    "admissions": {"visit_ids": False},
    "gaps": {"visit_ids": False, "admissions": False},
}


@pytest.fixture(scope="module", params=KINDS)
def prepared(request, tmp_path_factory):
    records = random_records(list(KINDS).index(request.param), SUBJECTS, **KINDS[request.param])
    # A death at midnight is moved to the end of its day, which would carry it across the cuts below.
    records = records.with_columns(pl.col("time") + pl.duration(minutes=1))
    return records, store_of(records, tmp_path_factory.mktemp("store"))


def known(store, targets=False):
    """By (subject id, time): all that a model or a baseline is given at that step, and its running labels."""
    history, codes, found = History(Panel(**store.codebook["panel"]), store.codes), store.codes, {}
    steps = np.arange(len(store.steps.time))
    timeline = timeline_of(store, steps)
    panel = history.advance(history.initial_state(1), timeline)[0]
    at_risk = store.at_risk(steps, np.arange(len(store.codebook["outcomes"])), timeline.time)
    is_landmark = np.isin(steps, landmarks(store, store.subjects_in(None)).step)
    owner = np.repeat(store.subjects.subject_id, store.subjects.step_count)
    # Follow-up after a discharge ends with the data, which everyone's records date.
    own = [alert["scope"] != "after_discharge" for alert in store.codebook["outcomes"].values()]
    for step, visit in enumerate(timeline.visit):
        events = slice(*timeline.offsets[step : step + 2])
        parts = [timeline.signal[events], timeline.value[events], *(column[timeline.code[events]] for column in codes)]
        parts += [panel[step], store.steps.concepts[step], at_risk[step], is_landmark[step]]
        if visit >= 0:
            parts += [store.visits.start[visit], *(table[visit, own] for table in store.outcomes if targets)]
        found[owner[step], timeline.time[step]] = [np.where(part == part, part, -1).tolist() for part in parts]
    return found


@pytest.mark.parametrize("share", [0.1, 0.35, 0.6, 0.9])
def test_cutting_a_record_changes_nothing_before_the_cut(tmp_path, prepared, share):
    records, store = prepared
    cut = pl.col("time").drop_nulls().sort().get((pl.count("time") * share).cast(int)).over("subject_id")
    early = known(store_of(records.filter((pl.col("time") <= cut).fill_null(True)), tmp_path, store.codebook))
    whole = known(store)
    assert len(whole) * share / 2 < len(early) < len(whole)
    assert early == {key: whole[key] for key in early}


def test_row_order_changes_not_one_byte(tmp_path, prepared):
    records, store = prepared
    assert store_of(records.sample(fraction=1, shuffle=True, seed=0), tmp_path).fingerprint == store.fingerprint


def test_a_runs_codebook_gives_the_store_that_it_was_fitted_on(tmp_path, prepared):
    records, store = prepared
    assert store_of(records, tmp_path, store.codebook).fingerprint == store.fingerprint


def test_shards_and_batches_change_nothing(tmp_path, prepared):
    records, store = prepared
    (tmp_path / "meds/data").mkdir(parents=True)
    # Each subject's rows are spread over two of the shards.
    shard = (pl.col("subject_id") * 7 + pl.int_range(pl.len()) % 2) % 5
    for (number,), rows in records.group_by(shard.alias("shard")):
        rows.write_parquet(tmp_path / f"meds/data/{number}.parquet")
    sharded = store_of(tmp_path / "meds", tmp_path / "store", batch_rows=500)
    assert json.dumps(sharded.codebook) == json.dumps(store.codebook)
    assert known(sharded, targets=True) == known(store, targets=True)
    assert sharded.counts == store.counts


def test_other_patients_change_nothing(tmp_path, prepared):
    records, store = prepared
    whole = known(store, targets=True)
    for subject in (2, 11, 23):
        alone = store_of(records.filter(subject_id=subject), tmp_path / str(subject), store.codebook)
        assert known(alone, targets=True) == {key: seen for key, seen in whole.items() if key[0] == subject}


def test_tuning_and_held_out_data_choose_nothing(tmp_path, prepared):
    records, store = prepared
    splits = hashed_splits(records["subject_id"])
    signals = [f"LAB//{item}//UNK" for item in (50912, 51006, 50813, 51301, 51222, 51221, 51265, 50983, 50971, 50902)]
    codes = [*signals, "glucose", "heart_rate", "LAB//pain_score//points", "MEDICATION//insulin", "AAA", "DISCHARGE"]
    unlike_train = [(None, "AAA"), *((hour, code, 11 + hour, hour) for hour in range(150) for code in codes)]
    others = [chart(*unlike_train, subject_id=who) for who in splits.filter(pl.col("split") != "train")["subject_id"]]
    changed = pl.concat([records.join(splits.filter(split="train"), on="subject_id", how="semi"), *others])
    assert json.dumps(store_of(changed, tmp_path).codebook) == json.dumps(store.codebook)


def test_every_row_is_used_or_dropped_for_a_counted_reason(tmp_path, prepared):
    records, _ = prepared
    odd = [
        chart((None, DEATH), (None, "lactate", 9), (3, ""), (4, "SEPSIS_ONSET"), (5, "LAB//lactate//furlongs", 1)),
        chart((None, "GENDER//F"), (None, "RACE//A"), (0, "MEDS_BIRTH"), subject_id=99),
    ]
    store = store_of(pl.concat([records, *odd]), tmp_path, batch_rows=1000)
    births = len(records.filter(code="MEDS_BIRTH"))
    fates = {
        "events": len(records) - births + 1,
        "births_and_labels": births + 2,
        "dropped_no_code": 1,
        "dropped_happening_without_time": 2,
        "dropped_subject_without_timed_events": 2,
    }
    assert {name: store.counts[name] for name in fates} == fates
    assert store.counts["rows_read"] == sum(fates.values()) == len(records) + 8
    assert len(store.events.code) == store.steps.size.sum() == fates["events"]
    readings = records.filter(~pl.col("code").str.contains("pain"))["numeric_value"]
    assert store.counts["values_implausible"] == ((readings <= 0) | (readings == 999999)).sum()
    assert store.counts["values_in_unknown_units"] == 1
