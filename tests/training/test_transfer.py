import hashlib
import logging
import shutil
from dataclasses import replace

import polars as pl
import pytest
import torch
from charts import code_of, random_records, store_of
from feeds import as_eicu
from interruptions import same_weights, train_until_interrupted

import wardcast
from wardcast import WardcastError, runs
from wardcast.evaluation.bench import Bench
from wardcast.model.kernels.losses import HAZARD_BINS
from wardcast.model.network import Network
from wardcast.records import open_dataset
from wardcast.settings import read_settings, resolve_settings
from wardcast.training.job import plan
from wardcast.training.transfer import carry_weights

SHORT = {"max_steps": 3, "train.lanes": 3, "train.chunk_steps": 40, "train.checks": 1, "train.epochs": 50}
RECORDS = random_records(0, 40)
PULSE, THEIR_PULSE = code_of("heart_rate"), "VITALS//PERIODIC//HEARTRATE"
# Another hospital: a pulse under another name, fewer signals, and a code of its own.
ELSEWHERE = as_eicu(random_records(1, 40)).with_columns(
    pl.col("subject_id") + 1000, pl.col("code").replace("NOTE//nursing", "OWN")
)


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    settings = {"model.layers": 1, "model.value_head": True, "alerts": ["death", "acute_kidney_injury"]}
    return wardcast.train(RECORDS, tmp_path_factory.mktemp("secret_place") / "first", SHORT | settings)


def begun(source, store, settings):
    """The network at step 0, and what it would have been without the source."""
    chosen = resolve_settings(read_settings(settings), source=source.manifest.settings)
    return plan(store, chosen, source)[1].network, plan(store, chosen)[1].network


def test_on_the_same_data_every_weight_is_carried(source, tmp_path, caplog):
    caplog.set_level(logging.INFO, "wardcast")
    network, _ = begun(source, store_of(RECORDS, tmp_path), {"alerts": source.network.names.alerts})
    assert same_weights(replace(source, network=network), source)
    assert "100% of the weights come from" in caplog.text


def test_on_other_data_rows_follow_their_names_and_the_rest_is_fresh(source, tmp_path):
    store, old = store_of(ELSEWHERE, tmp_path), source.network
    new, fresh = begun(source, store, {"alerts": ["acute_kidney_injury"], "concepts": ["tachycardia"]})
    pulses = [token for token in new.names.tokens if token.startswith(f"{THEIR_PULSE}::")]
    pairs = [(token, token.replace(THEIR_PULSE, PULSE)) for token in ["DRG//HCFA//871", *pulses]]
    assert len(pulses) > 1
    for ours, theirs in pairs:
        row, their_row = new.names.tokens.index(ours), old.names.tokens.index(theirs)
        assert torch.equal(new.embedding.table[row], old.embedding.table[their_row])
        assert torch.equal(new.heads.next_event.weight[row], old.heads.next_event.weight[their_row])
        assert torch.equal(new.heads.next_event_bias[:, row], old.heads.next_event_bias[:, their_row])
    own = new.names.tokens.index("OWN")
    assert torch.equal(new.embedding.table[own], fresh.embedding.table[own])

    column, their_column = (each.names.history.index("heart_rate.mean_24h") for each in (new, old))
    assert new.names.history != old.names.history
    for part in ("knots", "curves", "select.weight"):
        ours, theirs = (each.embedding.history.state_dict()[part] for each in (new, old))
        assert torch.equal(ours[:, column], theirs[:, their_column])
    assert not torch.equal(new.embedding.history.knots[:, column], fresh.embedding.history.knots[:, column])

    concept, alert = old.names.concepts.index("tachycardia"), old.names.alerts.index("acute_kidney_injury")
    readouts = old.concepts.read_named.weight[[concept, len(old.names.concepts) + concept]]
    assert torch.equal(new.concepts.read_named.weight, readouts)
    onset_and_leaving = old.heads.hazards[2].weight.unflatten(0, (-1, HAZARD_BINS))[[alert, 2 + alert]]
    assert torch.equal(new.heads.hazards[2].weight, onset_and_leaving.flatten(0, 1))


@pytest.mark.parametrize("global_pairs", [False, True])
def test_a_mixture_with_its_concepts_in_another_order_forecasts_the_same(tmp_path, global_pairs):
    concepts, store = ["tachycardia", "fever", "hyperkalemia"], store_of(RECORDS, tmp_path / "store")
    arm = {"bottleneck": "mixture", "model.global_pairs": global_pairs, "model.value_head": True, "history": False}
    source = wardcast.train(tmp_path / "store", tmp_path / "run", SHORT | arm | {"concepts": concepts})
    network = Network(source.network.arm, replace(source.network.names, concepts=source.network.names.concepts[::-1]))
    assert carry_weights(source, network, store) == 1
    # The canary's last six rows are the heads'.
    torch.testing.assert_close(runs.canary(network.eval())[-6:], runs.canary(source.network)[-6:], atol=1e-4, rtol=0)


def test_a_masked_run_gives_a_forecasting_one_its_form_and_its_encoder(tmp_path):
    store, arm = store_of(RECORDS, tmp_path / "store"), {"preset": "bonsai", "model.layers": 1, "train.accumulate": 1}
    masked = wardcast.train(tmp_path / "store", tmp_path / "masked", SHORT | arm)
    network, _ = begun(masked, store, {"objective": "forecast"})
    for name, weight in network.state_dict().items():
        assert name.startswith("heads.") or torch.equal(weight, masked.network.state_dict()[name])
    run = wardcast.train(RECORDS, tmp_path / "run", SHORT | {"init_from": masked.folder, "objective": "forecast"})
    assert (run.network.arm.backbone, run.network.arm.model.width) == ("modernbert", 96)
    assert wardcast.predict(run, RECORDS, split="tuning")["risk"].is_between(0, 1).all()
    page = wardcast.report([masked, run]).read_text()
    assert all(text in page for text in ("Masked tokens", "Masked values", "from the weights of masked"))


def test_what_a_changed_arm_implies_wins_over_the_source(source):
    masked = resolve_settings({"objective": "masked"}, source=source.manifest.settings)
    assert (masked.step, masked.history, masked.model.value_head, masked.model.layers) == ("event", False, False, 1)


@pytest.mark.parametrize(
    ("asked", "key"),
    [({"model.layers": 2}, "model.layers"), ({"preset": "small"}, "model.width"), ({"preset": "bonsai"}, "backbone")],
)
def test_another_shape_is_refused(source, tmp_path, asked, key):
    with pytest.raises(WardcastError, match=f"Setting {key}: .* does not fit the weights"):
        wardcast.train(RECORDS, tmp_path / "run", {"init_from": source.folder} | asked)


def test_the_source_must_be_a_run_and_is_never_replaced(source, tmp_path):
    with pytest.raises(WardcastError, match="is not a run"):
        wardcast.train(RECORDS, tmp_path / "run", {"init_from": tmp_path / "nowhere"})
    with pytest.raises(WardcastError, match="would delete the input"):
        wardcast.train(RECORDS, source.folder, {"init_from": source.folder}, overwrite=True)


def test_the_new_run_stands_alone_and_remembers_whom_the_source_saw(source, tmp_path, monkeypatch):
    copy = shutil.copytree(source.folder, tmp_path / "secret_place" / "first")
    settings = SHORT | {"init_from": str(copy)}
    whole = wardcast.train(ELSEWHERE, tmp_path / "whole", settings)
    train_until_interrupted(ELSEWHERE, tmp_path / "stopped", settings, 1)
    with monkeypatch.context() as patch:
        patch.setattr("wardcast.training.loop.Trainer.train_step", lambda self: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            wardcast.train(ELSEWHERE, tmp_path / "crashed", settings)
    shutil.rmtree(copy)
    assert same_weights(whole, wardcast.train(ELSEWHERE, tmp_path / "stopped", settings, resume=True))
    assert same_weights(whole, wardcast.train(ELSEWHERE, tmp_path / "crashed", resume=True))

    assert all(b"secret_place" not in path.read_bytes() for path in whole.folder.iterdir())
    named = sorted(source.network.state_dict().items())
    digest = hashlib.sha256(b"".join(name.encode() + weight.numpy().tobytes() for name, weight in named))
    assert whole.manifest.data["init_from"] == {"name": "first", "weights_digest": digest.hexdigest()}
    assert len(wardcast.predict(whole, ELSEWHERE, settings=settings, split="tuning"))

    seen = RECORDS.join(open_dataset(RECORDS).splits.filter(split="train"), on="subject_id", how="semi")
    store = store_of(seen, tmp_path / "seen", whole.manifest.codebook, split="held_out")
    with pytest.raises(WardcastError, match="trained or tuned"):
        Bench(whole, store, "held_out", [24])
