"""No look-ahead and one answer, through the whole path from MEDS rows to forecasts, for every arm."""

from functools import partial

import numpy as np
import polars as pl
import pytest
import torch
from charts import random_records, store_of
from interruptions import same_weights
from polars.testing import assert_frame_equal

import wardcast
from wardcast.cohorts.landmarks import landmarks
from wardcast.records import open_dataset
from wardcast.score.batch import read_model

ARMS = [{}, {"step": "event"}, {"history": False}, {"bottleneck": "none"}]
EVERY_INPUT = {"time2vec": True, "calendar": True, "visits": "order", "segments": True}
EDITS = {
    "exclude": "DRG|potassium", "aggregate": "LAB//(heart|map)", "aggregate_hours": 4, "min_length": 2,
    "code_map": {"NOTE//nursing": "NOTE"}, "cut_offs": {"DIAGNOSIS": 21}, "separators": True,
}  # fmt: skip
COMBINED = {
    "transformer": {
        "backbone": "transformer", "values": "film", "encoding.channel": "fourier", "bottleneck": "mixture",
        "inputs": EVERY_INPUT, "sequence": EDITS,
    },
    "modernbert": {
        "backbone": "modernbert", "values": "concat", "encoding": {"binned": True, "channel": "symlog"},
        "bottleneck": "decomposed", "inputs": EVERY_INPUT, "sequence": {"aggregate": "LAB", "aggregate_by": "median"},
    },
    "masked": {
        "backbone": "modernbert", "objective": "masked", "values": "combined",
        "sequence": EDITS,
    },
    "discrete": {"values": "discrete", "bottleneck": "mixture", "model.global_pairs": True, "inputs.static": False},
    "codes only": {"backbone": "transformer", "values": "none", "step": "event", "inputs.visits": "none"},
}  # fmt: skip
SHORT = {"max_steps": 10, "train.lanes": 4, "train.epochs": 50, "model.window": 6}
BRIEF = SHORT | {"max_steps": 2, "train.checks": 1, "model.max_context": 12}
RECORDS = random_records(0, 60)
KEYS = ["subject_id", "prediction_time"]


@pytest.fixture(scope="module", params=[*ARMS, *COMBINED], ids=str)
def run(request, tmp_path_factory):
    settings = BRIEF | COMBINED[request.param] if isinstance(request.param, str) else SHORT | request.param
    return wardcast.train(RECORDS, tmp_path_factory.mktemp("run"), settings)


def outputs_of(run):
    return ["embeddings"] if run.network.arm.objective == "masked" else ["survival", "embeddings"]


def assert_same(ours, theirs):
    assert len(ours)
    assert_frame_equal(ours, theirs, rel_tol=0, abs_tol=1e-4)


def random_times(records, seed):
    """One of each subject's own timestamps."""
    times = (
        records.filter(pl.col("code") != "MEDS_BIRTH").drop_nulls("time").sample(fraction=1, shuffle=True, seed=seed)
    )
    return times.unique("subject_id", keep="first").select("subject_id", prediction_time="time").sort(KEYS)


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_cutting_the_records_changes_no_forecast_up_to_the_cut(run, seed):
    records = random_records(seed, 25, visit_ids=seed != 3)
    cuts, cut = random_times(records, seed), pl.col("cut")
    cuts = cuts.rename({"prediction_time": "cut"})
    known = records.join(cuts, on="subject_id").filter(pl.col("time").is_null() | (pl.col("time") <= cut)).drop("cut")
    assert len(known) < 0.8 * len(records)
    for what in outputs_of(run):
        whole = wardcast.predict(run, records, what=what).join(cuts, on="subject_id", maintain_order="left")
        assert_same(wardcast.predict(run, known, what=what), whole.filter(pl.col("prediction_time") <= cut).drop("cut"))


def test_a_forecast_sees_every_event_at_its_time_and_none_after(run):
    records = random_records(4, 25)
    at = random_times(records, 0)

    def with_reading(delay_us):
        time = pl.col("prediction_time") + pl.duration(microseconds=delay_us)
        # Its code sorts after the others, so that with one step per event it comes last in its bundle.
        extra = at.select("subject_id", time=time, code=pl.lit("ZZ//heart_rate"))
        return wardcast.predict(run, pl.concat([records, extra], how="diagonal"), what="embeddings", at=at)

    plain = wardcast.predict(run, records, what="embeddings", at=at)
    assert_same(with_reading(1), plain)
    assert (np.abs(with_reading(0)["embedding"].to_numpy() - plain["embedding"].to_numpy()).max(1) > 1e-3).all()


def test_chunk_length_lanes_and_threads_change_nothing(run, tmp_path):
    store = store_of(random_records(5, 12), tmp_path, run.manifest.codebook)
    rows, threads = landmarks(store, store.subjects_in(None)), torch.get_num_threads()

    def states(**layout):
        return read_model(run, store, rows, lambda encoded: {"state": encoded.state}, **layout)["state"]

    expected = states()
    for lanes, steps in [(1, 10_000), (3, 7), (12, 1), (40, 33)]:
        np.testing.assert_allclose(states(lanes=lanes, steps=steps), expected, atol=1e-4)
    torch.set_num_threads(1)
    try:
        np.testing.assert_allclose(states(), expected, atol=1e-4)
    finally:
        torch.set_num_threads(threads)


def test_shards_row_order_and_other_patients_change_nothing(run, tmp_path):
    records = random_records(6, 20)
    predict = partial(wardcast.predict, run, what=outputs_of(run)[0])
    expected = predict(records)
    (tmp_path / "data").mkdir()
    for shard, rows in enumerate(records.sample(fraction=1, shuffle=True, seed=0).iter_slices(500)):
        rows.write_parquet(tmp_path / "data" / f"{shard}.parquet")
    assert_same(predict(tmp_path), expected)
    for subject in (2, 11, 17):
        assert_same(predict(records.filter(subject_id=subject)), expected.filter(subject_id=subject))


@pytest.mark.parametrize("arm", ["transformer", "masked", "discrete"])
def test_held_out_records_choose_no_token_scale_or_weight(arm, tmp_path):
    held_out = pl.col("subject_id").is_in(open_dataset(RECORDS).splits.filter(split="held_out")["subject_id"].implode())
    others = random_records(1, 60).filter(held_out).with_columns(pl.col("numeric_value") * 1.1)
    changed = pl.concat([RECORDS.filter(~held_out), others, others.with_columns(code="A_" + pl.col("code"))])
    first, second = (
        wardcast.train(records, tmp_path / name, BRIEF | COMBINED[arm])
        for name, records in (("first", RECORDS), ("second", changed))
    )
    assert (first.manifest.names, first.manifest.codebook) == (second.manifest.names, second.manifest.codebook)
    assert same_weights(first, second)
