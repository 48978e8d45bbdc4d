"""Which arms can be asked for, and which are refused."""

import math

import pytest
from charts import random_records, store_of
from feeds import as_eicu

import wardcast
from wardcast import WardcastError
from wardcast.settings import read_settings, resolve_settings, scoring_horizons
from wardcast.training.job import plan

RECORDS = random_records(0, 30)
SMALL_BATCH = ["train.lanes=2", "train.chunk_steps=16", "train.accumulate=1", "max_steps=1"]


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    return store_of(RECORDS, tmp_path_factory.mktemp("store"))


@pytest.mark.parametrize(
    ("pairs", "key"),
    [
        ("objective=masked step=bundle", "step"),
        ("backbone=modernbert step=bundle", "step"),
        ("values=discrete step=bundle", "step"),
        ("backbone=modernbert history=true", "history"),
        ("values=none history=true", "history"),
        ("values=combined encoding.channel=fourier", "encoding.channel"),
        ("encoding.binned=true", "encoding.binned"),
        ("values=film encoding.bins=10", "encoding.bins"),
        ("values=discrete encoding.bins=1", "encoding.bins"),
        ("bottleneck=none concepts=fever", "concepts"),
        ("model.global_pairs=true", "model.global_pairs"),
        ("bottleneck=mixture model.unnamed_rank=4", "model.unnamed_rank"),
        ("bottleneck=mixture train.concepts.forcing_start=1", "train.concepts.forcing_start"),
        ("bottleneck=none train.concepts.first_stage=0.5", "train.concepts.first_stage"),
        ("bottleneck=mixture train.steering.phases=1", "train.steering.phases"),
        ("backbone=modernbert bottleneck=decomposed train.steering.phases=1", "train.steering.phases"),
        ("preset=bonsai backbone=hybrid", "model.width"),
        ("backbone=transformer model.width=64 model.heads=3", "model.heads"),
        ("objective=masked alerts=death", "objective"),
        ("objective=masked model.value_head=true", "objective"),
        ("before=soon", "before"),
        ("sequence.aggregate_hours=4", "sequence.aggregate_hours"),
        ("sequence.exclude=(", "sequence.exclude"),
    ],
)
def test_a_conflict_is_refused_when_the_settings_are_read(pairs, key):
    with pytest.raises(WardcastError, match=f"^Setting {key}: "):
        resolve_settings(read_settings(None, pairs.split()))


@pytest.mark.parametrize(
    "pairs",
    [
        "preset=bonsai",
        "preset=odyssey-mixture",
        "preset=odyssey-decomposed",
        "preset=bonsai values=film",
        "preset=bonsai values=token",
        "preset=bonsai objective=forecast",
        "preset=odyssey-mixture backbone=transformer model.layers=1",
        "preset=odyssey-decomposed bottleneck=none model.layers=1",
        "preset=odyssey-decomposed values=discrete model.layers=1",
    ],
)
def test_a_published_preset_trains_a_step_and_its_settings_serve_scoring_too(store, pairs):
    given = read_settings(None, [*pairs.split(), *SMALL_BATCH])
    manifest, trainer = plan(store, resolve_settings(given))
    trainer.train_step()
    assert all(math.isfinite(loss) for name, loss in trainer.notes["log"][0].items() if name != "split")
    assert scoring_horizons(given, manifest.settings) == [8, 24, 72]


def test_a_file_that_served_training_serves_scoring(tmp_path):
    (config := tmp_path / "run.yaml").write_text(
        "objective: masked\nmax_steps: 1\ntrain: {lanes: 0, epochs: null}\nmodel: {width: null}\n"
        "before: 2021-01-01\nsequence: {code_map: {A.1: B, NOTE//nursing: N}, cut_offs: {LAB: 9}}\n"
    )
    run = wardcast.train(RECORDS, tmp_path / "run", config)
    assert len(wardcast.predict(run, RECORDS, settings=config, what="embeddings", split="tuning"))


def test_calendar_time_is_refused_on_eicu_whoever_extracted_it(tmp_path):
    eicu = as_eicu(RECORDS)
    settings = {"inputs.calendar": True, "max_steps": 1}
    run = wardcast.train(RECORDS, tmp_path / "dated", settings)
    for use in (
        lambda: wardcast.train(eicu, tmp_path / "run", settings),
        lambda: wardcast.predict(run, eicu),
        lambda: wardcast.train(eicu, tmp_path / "run", {"before": "2101-01-01"}),
    ):
        with pytest.raises(WardcastError, match="dates are pseudotime"):
            use()
    assert not (tmp_path / "run").exists()
