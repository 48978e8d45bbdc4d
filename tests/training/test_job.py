import signal

import polars as pl
import pytest
from charts import random_records
from interruptions import same_weights, train_until_interrupted

import wardcast
from wardcast import WardcastError
from wardcast.records import open_dataset

SHORT = {"max_steps": 12, "train.lanes": 3, "train.chunk_steps": 40, "train.checks": 3, "train.epochs": 50}
RECORDS = random_records(0, 60)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return wardcast.train(RECORDS, tmp_path_factory.mktemp("run"), SHORT)


def test_the_same_seed_gives_the_same_run_and_another_seed_another(run, tmp_path):
    assert same_weights(run, wardcast.train(RECORDS, tmp_path / "same", SHORT))
    assert not same_weights(run, wardcast.train(RECORDS, tmp_path / "other", SHORT | {"seed": 1}))


def test_row_order_changes_nothing(run, tmp_path):
    assert same_weights(run, wardcast.train(RECORDS.sample(fraction=1, shuffle=True, seed=0), tmp_path / "run", SHORT))


def test_held_out_records_choose_nothing(run, tmp_path):
    held_out = pl.col("subject_id").is_in(open_dataset(RECORDS).splits.filter(split="held_out")["subject_id"].implode())
    others = random_records(1, 60).filter(held_out).with_columns(pl.col("numeric_value") * 3, pl.col("code") + "_new")
    assert len(others)
    changed = wardcast.train(pl.concat([RECORDS.filter(~held_out), others]), tmp_path / "run", SHORT)
    assert same_weights(run, changed)
    assert (run.manifest.codebook, run.log()) == (changed.manifest.codebook, changed.log())


@pytest.mark.parametrize(
    ("arm", "step", "number"),
    [({}, 5, signal.SIGINT), ({"step": "event"}, 1, signal.SIGTERM), ({"history": False}, 11, signal.SIGINT)],
)
def test_an_interrupted_run_resumes_to_the_very_same_weights(tmp_path, arm, step, number):
    settings, folder = SHORT | arm | {"model.dropout": 0.1}, tmp_path / "resumed"
    train_until_interrupted(RECORDS, folder, settings, step, number)
    with pytest.raises(WardcastError, match="has not finished training"):
        wardcast.load(folder)
    with pytest.raises(WardcastError, match="Pass --resume"):
        wardcast.train(RECORDS, folder, settings)
    resumed, whole = wardcast.train(RECORDS, folder, resume=True), wardcast.train(RECORDS, tmp_path / "whole", settings)
    assert same_weights(resumed, whole)
    assert resumed.log() == whole.log()


def test_resuming_with_other_data_or_settings_is_refused(tmp_path):
    train_until_interrupted(RECORDS, tmp_path / "run", SHORT, 2)
    with pytest.raises(WardcastError, match="begun on other data"):
        wardcast.train(random_records(1, 60), tmp_path / "run", resume=True)
    with pytest.raises(WardcastError, match="other settings for seed"):
        wardcast.train(RECORDS, tmp_path / "run", {"seed": 4}, resume=True)


def test_the_weights_kept_are_those_that_did_best_on_tuning(tmp_path):
    overfit = {"max_steps": 150, "train.epochs": 500, "train.checks": 5, "train.hide_signals": 0}
    run = wardcast.train(RECORDS, tmp_path / "run", SHORT | overfit | {"train.lanes": 16})
    checks = {entry["step"]: entry["hazard"] for entry in run.log() if entry["split"] == "tuning"}
    assert run.selected_step == min(checks, key=checks.get) < 150


def test_an_alert_without_onsets_is_left_out_by_default_and_refused_if_asked_for(run, tmp_path):
    assert "sepsis" in run.manifest.left_out["sepsis"]
    with pytest.raises(WardcastError, match=r'"sepsis" cannot be used, because'):
        wardcast.train(RECORDS, tmp_path / "run", {"alerts": ["death", "sepsis"]})
    with pytest.raises(WardcastError, match='Did you mean "death"'):
        wardcast.train(RECORDS, tmp_path / "run", {"alerts": ["daeth"]})
    assert not list(tmp_path.iterdir())


def test_data_with_no_signal_and_no_onset_still_learns_next_events(tmp_path):
    records = RECORDS.filter(pl.col("code").str.contains("DIAGNOSIS|NOTE|DRG"))
    run = wardcast.train(records, tmp_path / "run", SHORT)
    assert (run.network.names.alerts, run.network.names.concepts) == ([], [])
    assert wardcast.predict(run, records, what="next-events")["probability"].is_between(0, 1).all()
    with pytest.raises(WardcastError, match="has no alert events"):
        wardcast.predict(run, records)
    assert wardcast.evaluate(run, records).cells == []
    assert "no alert events to score" in wardcast.report(run).read_text()
