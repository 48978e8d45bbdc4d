"""What each way of fine-tuning moves, and what it must not."""

import numpy as np
import polars as pl
import pytest
import torch
from tasks import IS_TESTED, RISK, TASK, at_hour, have_same_weights, hospital, labels, meds, scored_rows, tune

import wardcast
from wardcast import WardcastError, metrics
from wardcast.api.inputs import open_data, stored
from wardcast.finetuning import fold
from wardcast.finetuning.examples import place
from wardcast.finetuning.network import add_adapters, merge_adapters
from wardcast.finetuning.questions import read_questions
from wardcast.finetuning.reading import ShuffledBatches
from wardcast.finetuning.run import build_network

ONE_FOLD = {"finetune.folds": 1, "model.layers": 2, "finetune.direct": False, "finetune.batch": 8}


@pytest.fixture(scope="module")
def reader(tuned, data):
    with stored(open_data(data), None, tuned) as store:
        yield tuned.reader(place(read_questions(labels(), None), store))


def moved(run, source):
    before, after = source.network.state_dict(), run.networks[0].state_dict()
    body = [name for name in after if name.startswith(("embedding.", "backbone."))]
    return {name for name in body if not torch.equal(before[name], after[name])}


def parts(names):
    return {".".join(name.split(".")[:3]) if ".blocks." in name else name.partition(".")[0] for name in names}


def checks(run):
    return [entry for entry in run.log() if entry["split"] == "tuning"]


def test_the_seed_decides_the_run_and_shards_do_not(tuned, data, tmp_path):
    again = tune(meds(tmp_path / "meds", hospital(), shards=3), tmp_path / "again", {"finetune.baselines": True})
    assert have_same_weights(again, tuned) and scored_rows(again).equals(scored_rows(tuned))
    assert not have_same_weights(tune(data, tmp_path / "other", {"seed": 1}), tuned)


def test_the_test_set_s_labels_and_records_change_nothing_that_is_fitted(tuned, tmp_path):
    value = pl.col("numeric_value")
    events = pl.concat([hospital(), at_hour(2, "NEW", range(3, 120, 4), 1)])
    events = events.with_columns(numeric_value=pl.when(IS_TESTED).then(value * 1.5).otherwise(value))
    flipped = labels().with_columns(pl.col("boolean_value") ^ IS_TESTED)
    run = tune(meds(tmp_path / "meds", events), tmp_path / "run", {"finetune.baselines": True}, labels=flipped)
    assert have_same_weights(run, tuned) and run.manifest.codebook == tuned.manifest.codebook
    assert len({(each.folder / "baselines/trees.json").read_text() for each in (run, tuned)}) == 1
    assert run.results.headline().auroc < 0.3 < 0.8 < tuned.results.headline().auroc


@pytest.mark.parametrize(
    ("head", "pooling", "features"),
    [("mlp", "both", 128), ("linear", "last", 64), ("mlp", "mean", 64), ("bigru", "both", 64)],
)
def test_each_head_learns_without_the_direct_path(data, tmp_path, head, pooling, features):
    chosen = {"finetune.head": head, "finetune.pooling": pooling, "model.layers": 1, "max_steps": 25}
    run = tune(data, tmp_path / "run", ONE_FOLD | chosen)
    assert run.results.headline().auroc > 0.75
    embeddings = wardcast.predict(run, data, at=labels(3), what="embeddings")
    assert embeddings["embedding"].to_numpy().shape == (3, features)


def test_pooling_is_each_record_s_own_last_and_mean_state(tuned, reader):
    network, (packed,), (alone,) = tuned.networks[0], reader.one_pass(np.arange(3)), reader.one_pass(np.array([1]))
    state = network(alone.inputs, network.backbone.initial_state(1))[0].state
    torch.testing.assert_close(network.embed(packed.inputs)[1], torch.cat([state[-1], state.mean(0)]))


@pytest.mark.parametrize(
    ("chosen", "expected"),
    [
        ({}, {"embedding", "backbone.blocks.0", "backbone.blocks.1"}),
        ({"finetune.frozen_layers": 0}, {"backbone.blocks.0", "backbone.blocks.1"}),
        ({"finetune.frozen_layers": 1}, {"backbone.blocks.1"}),
        ({"finetune.method": "probe"}, set()),
    ],
)
def test_frozen_weights_stay_the_pretrained_ones(pretrained, data, tmp_path, chosen, expected):
    run = tune(data, tmp_path / "run", ONE_FOLD | chosen, pretrained)
    assert parts(moved(run, pretrained)) - {"backbone"} == expected
    assert run.networks[0].head[-1].weight.any()
    assert expected or (not moved(run, pretrained) and len(run.networks[0].head) == 1)


@pytest.fixture
def scripted(monkeypatch):
    """Epochs of two steps, whose validation losses are given. Returns the weights at each check."""

    def script(*losses):
        seen, coming = [], iter(losses)

        def assess(self, batches, phase):
            seen.append({name: weight.detach().clone() for name, weight in self.network.named_parameters()})
            return {"loss": (loss := next(coming))}, loss

        monkeypatch.setattr(fold.LabelObjective, "assess", assess)
        return seen

    monkeypatch.setattr(fold, "FEWEST_STEPS", 2)
    return script


EPOCHS = ONE_FOLD | {"max_steps": None, "finetune.batch": 40, "finetune.epochs": 6}


def test_early_stopping_keeps_the_best_weights_and_not_the_last(data, tmp_path, scripted):
    seen = scripted(0.7, 0.5, 0.6, 0.55, 0.1)
    run = tune(data, tmp_path / "run", EPOCHS | {"finetune.patience": 2})
    assert [(entry["step"], entry["selected_step"]) for entry in checks(run)] == [(2, 4), (4, 4), (6, 4), (8, 4)]
    assert all(torch.equal(weight, seen[1][name]) for name, weight in run.networks[0].named_parameters())
    assert not torch.equal(seen[1]["embedding.table"], seen[3]["embedding.table"])


@pytest.mark.parametrize(("unfreeze", "frozen_checks"), [(2, 2), ("plateau", 3)])
def test_layers_are_released_at_the_epoch_or_once_the_gain_is_under_one_percent(
    pretrained, data, tmp_path, scripted, unfreeze, frozen_checks
):
    seen = scripted(0.7, 0.6, 0.597, 0.5, 0.6)
    chosen = {"finetune.frozen_layers": 2, "finetune.unfreeze": unfreeze, "finetune.patience": 1}
    tune(data, tmp_path / "run", EPOCHS | chosen, pretrained)
    is_frozen = [torch.equal(each["embedding.table"], pretrained.network.embedding.table) for each in seen]
    assert is_frozen == [True] * frozen_checks + [False] * (5 - frozen_checks)


@pytest.mark.parametrize("stop_on", ["loss", "auroc", "auprc"])
def test_the_chosen_measure_decides_which_weights_are_kept(data, tmp_path, scripted, stop_on):
    run = tune(data, tmp_path / "run", EPOCHS | {"finetune.stop_on": stop_on, "finetune.epochs": 3})
    best = (min if stop_on == "loss" else max)(checks(run)[::-1], key=lambda entry: entry[stop_on])
    assert best["step"] == best["selected_step"]


def test_lora_changes_only_linear_maps_and_by_its_rank(pretrained, data, tmp_path):
    run = tune(data, tmp_path / "run", ONE_FOLD | {"finetune.method": "lora", "finetune.lora_rank": 2}, pretrained)
    maps = {
        f"backbone.{name}.weight": layer.weight
        for name, layer in pretrained.network.backbone.named_modules()
        if isinstance(layer, torch.nn.Linear)
    }
    assert moved(run, pretrained) == maps.keys()
    for name, weight in maps.items():
        spectrum = torch.linalg.svdvals(run.networks[0].state_dict()[name] - weight)
        assert (spectrum[2:] < spectrum[0] / 100).all()


def test_merging_the_adapters_changes_no_output(tuned, reader):
    network, (batch,) = build_network(tuned.manifest, 0).eval(), reader.one_pass(np.arange(4))
    plain, fixed = network.embed(batch.inputs), add_adapters(network, 2)
    torch.testing.assert_close(network.embed(batch.inputs), plain)
    for name, weight in network.named_parameters():
        weight.data += 0.1 * (name not in fixed) * torch.arange(weight.numel()).sin().view_as(weight)
    adapted = network.embed(batch.inputs)
    merge_adapters(network)
    torch.testing.assert_close(network.embed(batch.inputs), adapted)
    assert not torch.allclose(adapted, plain, atol=1e-2)


def test_two_accumulated_batches_are_one_of_twice_the_size(data, tmp_path):
    # Under eight records, a batch is not standardised by its own moments; a linear head has no dropout.
    chosen = ONE_FOLD | {"finetune.head": "linear", "finetune.batch": 6}
    whole = tune(data, tmp_path / "whole", chosen)
    halves = tune(data, tmp_path / "halves", chosen | {"finetune.batch": 3, "finetune.accumulate": 2})
    torch.testing.assert_close(*(run.networks[0].head[-1].weight for run in (whole, halves)), atol=1e-6, rtol=1e-2)


def test_each_epoch_has_every_row_once_in_a_new_order_and_sampling_follows_its_chances(reader):
    batches = ShuffledBatches(reader, np.arange(20), 10, None, 0)
    first, second = np.concatenate([next(batches).rows for _ in range(4)]).reshape(2, 20).tolist()
    assert sorted(first) == sorted(second) == list(range(20)) != first != second
    drawn = next(ShuffledBatches(reader, np.arange(20), 800, np.where(np.arange(20) < 2, 3.0, 1), 0)).rows
    assert (drawn < 2).mean() == pytest.approx(6 / 24, abs=0.05)


def test_the_odds_of_each_balance():
    outcome = np.array([1, 0, 0, 0, 0])
    assert [fold.class_odds(name, outcome) for name in ("none", "weight", "sample")] == [1, 2, 2]
    assert fold.class_odds("effective_number", outcome) == pytest.approx(1 + 0.8 + 0.8**2 + 0.8**3)


@pytest.mark.parametrize("balance", ["none", "weight", "effective_number", "sample"])
def test_with_any_balance_the_loss_is_least_at_the_weighted_rate(tuned, reader, monkeypatch, balance):
    """One positive of weight 2 and four negatives of weight 1: the rate is a third."""
    outcome, weight = np.array([1.0, 0, 0, 0, 0]), np.array([2.0, 1, 1, 1, 1])
    (batch,), logit = reader.one_pass(np.arange(5)), torch.tensor(np.log(1 / 2), dtype=torch.float32).requires_grad_()
    batch = batch._replace(rows=np.array([0, 0, 1, 2, 3, 4])) if balance == "sample" else batch
    network, chosen = build_network(tuned.manifest, 0), type(tuned.settings.finetune)(balance=balance)
    monkeypatch.setattr(network, "logits", lambda *_: logit.expand(len(batch.rows)))
    objective = fold.LabelObjective(network, chosen, outcome, weight, fold.class_odds(balance, outcome))
    objective(batch, [], None, 0)[0]["label"].mean.backward()
    assert logit.grad == pytest.approx(0, abs=1e-6)


def test_a_path_that_points_the_wrong_way_is_dropped_and_not_reversed(tuned):
    random, network = np.random.default_rng(0), build_network(tuned.manifest, 0)
    truth = random.normal(size=(2, 20_000))
    outcome = random.random(20_000) < metrics.sigmoid(truth[0] - 1 - truth[1] / 10)
    fold.calibrate(network, truth * [[2], [1]], outcome, np.ones(20_000))
    np.testing.assert_allclose(network.line, [0.5, 0, -1], atol=0.05)


@pytest.mark.parametrize("balance", ["none", "sample"])
def test_censoring_weights_reach_every_scorer_and_figure(tmp_path, balance):
    """Everyone looks alike. A third fall, and weigh four times as much: the risk is two thirds."""
    data = meds(
        tmp_path / "meds",
        pl.concat([at_hour(0, "HOSPITAL_ADMISSION", range(120)), at_hour(30, "FALL", range(0, 120, 3))]),
    )
    cohort = wardcast.cohort(data, TASK)
    cohort.rows.replace_column(-1, (cohort.rows["boolean_value"] * 3.0 + 1).alias("weight"))
    run = tune(data, tmp_path / "run", {"finetune.baselines": True, "finetune.balance": balance}, labels=cohort)
    for scorer in ("model", "gbm", "gbm_presence"):
        score = run.results.headline(scorer)
        assert (score.rows, score.positives, score.observed) == (30, 10, pytest.approx(2 / 3))
        assert (score.mean_probability, score.brier) == pytest.approx((2 / 3, 2 / 9), abs=0.02)


def test_fitted_subjects_get_the_fold_that_did_not_train_on_them(tuned, data, caplog):
    rows = wardcast.predict(tuned, data, at=labels()).join(scored_rows(tuned), on="subject_id")
    np.testing.assert_allclose(rows[RISK], rows["model"], atol=1e-5)
    assert len(rows) == 120 and "90 of these 120 subjects" in caplog.text
    folds = rows.select("^model_fold_.$").to_numpy()
    assert (np.isfinite(folds).sum(axis=1) == np.where(rows["part"] == "test", 2, 1)).all()
    odds = folds[rows["part"] == "test"] / (1 - folds[rows["part"] == "test"])
    np.testing.assert_allclose(rows.filter(part="test")["model"], 1 / (1 + odds.prod(axis=1) ** -0.5), rtol=1e-4)


def test_more_layers_cannot_be_frozen_than_there_are(data, tmp_path):
    with pytest.raises(WardcastError, match="the backbone has only 1"):
        tune(data, tmp_path / "run", {"finetune.frozen_layers": 2})
    assert not list(tmp_path.iterdir())


def test_with_every_step_a_position_partway_through_a_record_learns_the_label(data, tmp_path):
    run = tune(data, tmp_path / "run", ONE_FOLD | {"finetune.every_step": 2, "max_steps": 50})
    losses = [entry["every_step"] for entry in run.log() if entry["split"] == "train"]
    assert np.mean(losses[-5:]) < 0.55 < np.mean(losses[:3])  # one in three, guessed blindly, costs 0.64
