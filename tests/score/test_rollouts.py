"""Sampled futures: seeded, blind to what follows, read as a record would be, and true to a planted course."""

from dataclasses import asdict, replace

import numpy as np
import polars as pl
import pytest
import torch
from charts import ADMISSION, DEATH, DISCHARGE, at_hour, chart, code_of, random_records, store_of
from polars.testing import assert_frame_equal

import wardcast
from wardcast.cohorts.landmarks import rows_at
from wardcast.errors import WardcastError
from wardcast.model.concepts import Intervention
from wardcast.score import draws, sampler
from wardcast.score.onsets import Judge, share_begun
from wardcast.score.sampler import Futures, Sampled, Sampler
from wardcast.store import HOUR, NEVER
from wardcast.training.settings import SequenceSettings

ARMS = [
    {"model.value_head": True},
    {"step": "event"},
    {"backbone": "transformer", "model.max_context": 8},
    {"backbone": "transformer", "model.max_context": 8, "step": "event"},
]
PRESSOR = "MEDICATION//START//norepinephrine"


def course(subject):
    """Hourly pulses, and a discharge at hour 10. Odd subjects have a fast one, and a vasopressor at hour 6."""
    pulses = [(hour, "heart_rate", 140 if subject % 2 else 70) for hour in range(1, 10)]
    start = [(0, ADMISSION), (0, "creatinine", 0.6 + subject % 2), (6, PRESSOR if subject % 2 else "NOTE//nursing")]
    late = [(8, "creatinine", 2.0)] * (subject % 4 == 3)
    return chart(*sorted([*start, *pulses, *late, (10, DISCHARGE)], key=lambda row: row[0]), subject_id=subject)


def rows(*pairs):
    return pl.DataFrame([(s, at_hour(hour)) for s, hour in pairs], ["subject_id", "prediction_time"], orient="row")


@pytest.fixture(scope="module", params=ARMS, ids=str)
def run(request, tmp_path_factory):
    settings = {"max_steps": 2, "train.lanes": 4, "train.checks": 1, "horizons_hours": [8]} | request.param
    return wardcast.train(random_records(0, 30, visit_ids=False), tmp_path_factory.mktemp("run"), settings)


@pytest.fixture(scope="module")
def planted(tmp_path_factory):
    settings = {"max_steps": 200, "train.lanes": 4, "train.chunk_steps": 32, "train.epochs": 500, "train.checks": 1}
    settings |= {"train.hide_signals": 0, "train.learning_rate": 0.01, "horizons_hours": [2, 8]}
    return wardcast.train(pl.concat(map(course, range(80))), tmp_path_factory.mktemp("planted"), settings)


def test_futures_follow_from_the_seed_and_the_record_up_to_the_row_alone(run, monkeypatch):
    monkeypatch.setattr(sampler, "CHUNK", 3)
    records, ask = pl.concat(map(course, (1, 2))), {"what": "futures", "samples": 4}
    together = wardcast.predict(run, records, at=rows((1, 2), (1, 5.5), (2, 3)), **ask)
    known = course(1).filter(pl.col("time") <= at_hour(5.5))
    alone = wardcast.predict(run, known, at=rows((1, 5.5)), **ask)
    assert at_hour(5.5) < alone["time"].min() <= alone["time"].max() <= at_hour(13.5)
    assert_frame_equal(alone, together.filter(prediction_time=at_hour(5.5)), check_exact=True)
    assert not alone.equals(wardcast.predict(run, known, at=rows((1, 5.5)), seed=1, **ask))
    assert not together.select(pl.exclude("numeric_value")).is_duplicated().any()
    assert not together["code"].str.starts_with("[").any()


def test_a_future_fed_back_as_a_record_gives_the_state_that_the_rollout_had(run, tmp_path):
    known = course(1).filter(pl.col("time") <= at_hour(4))
    store = store_of(known, tmp_path, run.manifest.codebook)
    leaves = torch.tensor([token in (DISCHARGE, DEATH) for token in run.network.names.tokens])
    sampling = Sampler(run, store, Intervention(suppress=100.0 * leaves))  # so that the futures are long
    (origin,) = sampling.origins(rows_at(store, rows((1, 4))))
    events, states = [], {}
    for new, place, memory in sampling.walk(origin, origin.time + 24 * HOUR, range(6), 0):
        events.append(pl.DataFrame(new._asdict(), nan_to_null=True))
        for sample, time, state in zip(place.sample.tolist(), place.time.tolist(), memory.encoded.state, strict=True):
            states[sample, time] = state.numpy()
    sampled = pl.concat(events).select(
        subject_id="sample",
        time=pl.col("time").cast(pl.Datetime("us")),
        code=pl.col("code").replace_strict(dict(enumerate(sampling.repertoire.names))),
        numeric_value="value",
    )
    pasts = [known.with_columns(subject_id=pl.lit(sample, pl.Int64)) for sample in range(6)]
    records = pl.concat([*pasts, sampled], how="diagonal").sort("subject_id", "time")
    read = wardcast.predict(run, records, what="embeddings", at=sampled.select("subject_id", prediction_time="time"))
    assert len(read) == len(states) > 10
    for sample, time, state in read.with_columns(pl.col("prediction_time").to_physical()).rows():
        np.testing.assert_allclose(state, states[sample, time], atol=1e-4)


def test_futures_follow_a_planted_course_and_their_risks_are_near_the_hazard_head_s(planted):
    records, at = pl.concat(map(course, (101, 102))), rows((101, 3), (102, 3))
    futures = wardcast.predict(planted, records, what="futures", at=at)
    assert (futures.filter(subject_id=101, code=PRESSOR)["time"] == at_hour(6)).sum() > 48
    assert (futures.filter(code=DISCHARGE)["time"] == at_hour(10)).sum() > 96
    pulses = futures.filter(code=code_of("heart_rate"))
    assert ((pulses["numeric_value"] > 100) == (pulses["subject_id"] == 101)).mean() > 0.95

    risks = wardcast.predict(planted, records, what="rollouts", at=at)
    assert_frame_equal(risks.drop("rollout_risk", "rollout_complete"), wardcast.predict(planted, records, at=at))
    pressor = risks.filter(event="vasopressor_start")
    assert pressor["rollout_risk"].to_list() == pytest.approx([0, 1, 0, 0], abs=0.15)
    assert pressor["rollout_risk"].to_list() == pytest.approx(pressor["risk"].to_list(), abs=0.15)
    assert pressor["rollout_risk"][1] == futures.filter(subject_id=101, code=PRESSOR)["sample"].n_unique() / 64
    assert (pressor["rollout_complete"] == 1).all()


def test_steering_changes_the_futures(planted):
    ask = {"what": "futures", "at": rows((2, 3)), "samples": 8}
    steered = wardcast.predict(planted, course(2), steer="tachycardia", strength=20, **ask)
    assert not steered.equals(wardcast.predict(planted, course(2), **ask))


def test_a_sampled_creatinine_is_judged_against_the_record_s_own_baseline(planted, tmp_path):
    store = store_of(pl.concat(map(course, (1, 2))), tmp_path, planted.manifest.codebook)  # 1.6 and 0.6
    sampling = Sampler(planted, store)
    judge, code = Judge(sampling), sampling.repertoire.names.index(code_of("creatinine"))
    onsets = []
    for subject, step, time in zip(*rows_at(store, rows((1, 3), (2, 3))), strict=True):
        events = Sampled(np.arange(2), np.full(2, time + HOUR), np.full(2, code), np.float32([0.8, 0.9]))
        found = judge.onsets(subject, step, Futures(events, *np.full((2, 2), NEVER)))
        onsets.append((found[:, list(judge.events).index("acute_kidney_injury")] == time + HOUR).tolist())
    assert onsets == [[False, False], [False, True]]


def test_an_event_that_futures_cannot_show_is_null(ward, tmp_path):
    settings = {"max_steps": 1, "train.checks": 1, "alerts": ["sepsis3", "readmission_30d", "death"]}
    run = wardcast.train(ward, tmp_path / "run", settings | {"horizons_hours": [1]})
    at = wardcast.predict(run, ward, split="held_out").group_by("event").head(2).select("subject_id", "prediction_time")
    risks = wardcast.predict(run, ward, what="rollouts", split="held_out", at=at, samples=2)
    assert set(risks["event"]) == set(settings["alerts"])
    assert (risks["rollout_risk"].is_null() == (risks["event"] != "death")).all()


def test_samples_that_all_hit_the_cap_give_no_risk_beyond_it(planted, monkeypatch):
    monkeypatch.setattr(sampler, "MOST_STEPS", 2)
    risks = wardcast.predict(planted, course(1), what="rollouts", at=rows((1, 1)), samples=4)
    late = risks.filter(event="vasopressor_start", horizon_hours=8)
    assert late.select("rollout_risk", "rollout_complete").rows() == [(None, 0)]


def test_a_capped_sample_hands_its_weight_to_those_still_running():
    futures = Futures(None, capped_at=np.array([2, NEVER, NEVER, NEVER]), left_at=np.array([NEVER, 1, NEVER, NEVER]))
    assert share_begun(np.array([NEVER, NEVER, 5, NEVER]), futures, 8) == 1.5 / 4


def test_a_random_member_of_a_bundle_has_the_head_s_distribution():
    shares, uniform = np.array([0.45, 0.45, 0.08, 0.02]), (np.arange(1000) + 0.5) / 1000
    members = draws.draw_members(np.tile(shares, (1000, 1)), np.full(1000, 2), np.array([2, 0, 3, 1]), uniform)
    assert (members.sum(1) == 2).all()
    np.testing.assert_allclose(members.mean(0) / 2, shares, atol=1e-3)


@pytest.mark.parametrize(
    ("settings", "options", "message"),
    [
        ({"backbone": "modernbert", "step": "event", "history": False}, {}, "is bidirectional"),
        ({"objective": "masked", "step": "event", "history": False}, {}, "is a masked model"),
        ({"values": "film"}, {}, "cannot be sampled"),
        ({"sequence": asdict(SequenceSettings(separators=True))}, {}, "sequence.separators"),
        ({}, {"samples": 0}, "--samples is 0"),
        ({}, {"seed": -1}, "--seed is -1"),
    ],
)
def test_what_cannot_be_sampled_is_refused(planted, settings, options, message):
    run = replace(planted, manifest=replace(planted.manifest, settings=planted.manifest.settings | settings))
    with pytest.raises(WardcastError, match=message):
        wardcast.predict(run, course(1), what="rollouts", **options)


def test_a_code_that_is_charted_alone_has_no_place_in_a_large_bundle():
    # One step in ten is a death, alone. The others are a panel of four.
    members, sizes, together = np.tile([0.1, *[0.225] * 4], (4000, 1)), np.zeros((4000, 12)), np.zeros((5, 12))
    sizes[:, [0, 3]], together[0, 0], together[1:, 3] = (0.1, 0.9), 1, 1
    uniform = np.random.default_rng(0).random((4000, 3))
    size, weights = draws.draw_sizes(sizes, members, together, uniform)
    drawn = draws.draw_members(weights, size, np.arange(5), uniform[:, 2])
    assert drawn.mean(axis=0) == pytest.approx([0.1, *[0.9] * 4], abs=0.02)
