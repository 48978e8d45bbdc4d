"""A prediction rests on what was known at its time, and on nothing else."""

from dataclasses import replace
from datetime import datetime

import numpy as np
import polars as pl
import pytest
from registries import as_meds, simulated
from tasks import CREATININE, KEYS, PULSE, RISK, TASK, at_hour, hospital, labels, meds, pretrain, tune

import wardcast
from wardcast.api.inputs import open_data, stored
from wardcast.cohorts.cohort import Cohort
from wardcast.finetuning.examples import place
from wardcast.finetuning.features import Features
from wardcast.finetuning.questions import read_questions

SHORT = {"finetune.context": 8, "model.max_context": 8}
ARMS = {
    "hybrid, long records": (None, {"finetune.context": 8, "finetune.baselines": True}),
    "transformer": (None, {"backbone": "transformer", "values": "film", "finetune.head": "bigru"}),
    "modernbert": (None, {"backbone": "modernbert", "values": "discrete", "finetune.pooling": "mean"} | SHORT),
    "edited": (None, {"values": "combined", "sequence.aggregate": PULSE, "sequence.aggregate_hours": 4}),
    "forecasting": ({}, {"sequence.exclude": "MEDICATION//1|ADMISSION|GENDER"}),
    "masked": ({"preset": "bonsai", "model.max_context": 16, "train.accumulate": 1}, {}),
}
EVENTS = hospital(12, seed=1)


def all_that_is_read(run, events, rows, delays=None):
    """Each row's logits and embeddings, and the tables of the baselines and of the direct path."""
    questions = read_questions(rows, None)
    if delays:
        questions = replace(questions, cohort=Cohort(rows, rows, rows, {"delays": delays}))
    with stored(open_data(events).complete_until(rows["prediction_time"].max()), None, run) as store:
        examples = place(questions, store)
        features = Features(examples, run.settings.sequence.exclude)
        tables = [features.panel, features.token_counts.toarray(), run.embeddings(examples).reshape(len(rows), -1)]
        return np.hstack([*(logits.T for logits in run.logits(examples, baselines=True).values()), *tables])


def assert_same(found, expected):
    np.testing.assert_allclose(found, expected, atol=1e-4)


def known_at(events, rows):
    ends = events.join(rows.select(KEYS), on="subject_id", how="left", maintain_order="left")["prediction_time"]
    return (events["time"] <= ends).fill_null(True)


@pytest.fixture(scope="module", params=ARMS)
def run(request, data, tmp_path_factory):
    (first, then), folder = ARMS[request.param], tmp_path_factory.mktemp("arm")
    source = None if first is None else pretrain(data, folder / "source", **first)
    return tune(data, folder / "run", then | {"finetune.folds": 1}, source, labels=labels(hours=(6, 12)))


def test_later_events_and_other_rows_change_nothing(run):
    rows = labels(12, hours=(3, 12))
    whole, early, late = all_that_is_read(run, EVENTS, rows), rows[::2], rows[1::2]
    assert not np.allclose(whole[::2, 0], whole[1::2, 0], atol=1e-6)
    assert_same(all_that_is_read(run, EVENTS.filter(known_at(EVENTS, early)), early), whole[::2])
    future = EVENTS.filter(~known_at(EVENTS, late)).with_columns(pl.col("numeric_value") * 2, pl.col("code").reverse())
    changed = pl.concat([EVENTS.filter(known_at(EVENTS, late)), future, at_hour(12.001, "MEDS_DEATH", range(12))])
    assert_same(all_that_is_read(run, changed, late[5:]), whole[1::2][5:])


def test_within_a_delay_only_the_delayed_codes_are_seen(run):
    def read(*late):
        return all_that_is_read(run, pl.concat([before, *late]), rows, {CREATININE: 4 * 3_600_000_000})

    rows, everyone = labels(12), range(12)
    before, result = EVENTS.filter(known_at(EVENTS, rows)), at_hour(16, CREATININE, everyone, 0.6)
    hidden = [(13, "HOSPITAL_DISCHARGE"), (14, "HOSPITAL_ADMISSION"), (16, "MEDS_DEATH"), (16.001, CREATININE)]
    seen = read(result)
    assert_same(read(result, *(at_hour(hour, code, everyone, 3) for hour, code in hidden)), seen)
    assert (np.nan_to_num(read(result.with_columns(pl.col("numeric_value") * 5)) - seen)[:, 0] != 0).all()


def test_a_delay_that_lets_nothing_in_changes_nothing(tuned):
    rows = labels(12, hours=(3, 12))
    assert_same(all_that_is_read(tuned, EVENTS, rows, {"FALL": 1}), all_that_is_read(tuned, EVENTS, rows))


def test_an_event_at_the_prediction_time_is_seen(tuned):
    rows, result = labels(12, hours=(12.5,)), at_hour(12.5, CREATININE, range(12), 9)
    without, found = (
        wardcast.predict(tuned, events, at=rows)[RISK] for events in (EVENTS, pl.concat([EVENTS, result]))
    )
    assert (found > without).all()


def test_a_cohort_s_delays_reach_fitting_and_prediction(data, tmp_path, caplog):
    task = TASK | {"input": {"until": "0h", "delays": {CREATININE: "20h"}}}
    run = tune(data, tmp_path / "run", task=task)
    assert run.results.headline().auroc > 0.85  # at admission, nothing but the late creatinine tells of a fall
    risks = wardcast.predict(run, data, at=run.folder / "cohort", split="test")
    assert risks.filter("boolean_value")[RISK].mean() > risks.filter(~pl.col("boolean_value"))[RISK].mean() + 0.2
    assert "seen late" not in caplog.text
    wardcast.predict(run, data, at=labels(2))
    assert "seen late" in caplog.text


def test_shards_and_the_order_of_rows_change_no_prediction(tuned, data, tmp_path):
    other = meds(tmp_path, hospital().sample(fraction=1, shuffle=True, seed=0), shards=3)
    expected = wardcast.predict(tuned, data, at=labels())[RISK]
    assert_same(wardcast.predict(tuned, other, at=labels().reverse())[RISK], expected)


def test_in_a_registry_neither_the_future_nor_the_other_rows_add_a_step(tmp_path):
    events = simulated(120)
    source = pretrain(as_meds(tmp_path / "whole", events), tmp_path / "source")
    is_event = pl.col("time").is_not_null() & (pl.col("code") != "MEDS_BIRTH")
    rows = events.filter(is_event).group_by("subject_id").agg(prediction_time=pl.min("time").dt.offset_by("3y"))
    rows = rows.filter(pl.col("prediction_time") < datetime(2012, 1, 1)).sort(KEYS)
    rows = rows.with_columns(boolean_value=pl.col("subject_id") % 2 == 0)
    # Without a declared end, these rows span less than the source's time bins.
    open_ended = as_meds(tmp_path / "open", events, data_end=None)
    run = tune(open_ended, tmp_path / "run", {"finetune.baselines": True}, source, labels=rows)
    cut, whole = events.filter(known_at(events, rows)), all_that_is_read(run, events, rows)
    assert_same(all_that_is_read(run, cut, rows), whole)
    first = rows["prediction_time"].arg_min()
    assert_same(all_that_is_read(run, events, rows[first]), whole[[first]])
    assert_same(all_that_is_read(run, cut, rows, {"^S": 10**15}), whole)  # the pattern matches STILL_FOLLOWED


def test_a_prediction_does_not_depend_on_who_else_is_asked(tmp_path):
    """Subject 3 alone has no visit ids, and would pass for a source that charts none."""
    events = hospital().with_columns(visit_id=pl.when(pl.col("subject_id") != 3).then("subject_id"))
    run = tune(data := meds(tmp_path / "meds", events), tmp_path / "run", {"finetune.folds": 1})
    alone, among = (wardcast.predict(run, data, at=rows).filter(subject_id=3) for rows in (labels()[3], labels()))
    assert alone[RISK].item() == pytest.approx(among[RISK].item(), abs=1e-6)
