from math import log

import numpy as np
import polars as pl
import pytest
import torch
from charts import ADMISSION, DISCHARGE, chart, store_of
from planted import EVENT, QUICK, TREATMENT, planted_store

from wardcast.settings import resolve_settings
from wardcast.store import open_store
from wardcast.training import forecasting
from wardcast.training.job import plan
from wardcast.training.lifted import lifted_tokens


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    return open_store(planted_store(tmp_path_factory.mktemp("planted") / "store", in_value=True))


def trainer_for(store, arm):
    return plan(store, resolve_settings(QUICK | {"concepts": [EVENT]} | arm))[1]


def scored(trainer, subject_id):
    """One stay's terms and targets. Its steps are at hours 0, 1, 2, 5, 6, 7, 8 and 20."""
    feed, network = trainer.objective.feed, trainer.network.eval()
    (chunk,) = feed.single_pass(np.flatnonzero(feed.store.subjects.subject_id == subject_id), lanes=1)
    with torch.no_grad():
        return trainer.objective(chunk, network.backbone.initial_state(1))[0], trainer.objective.targets.read(chunk)


def set_output(layer, bias):
    torch.nn.init.zeros_(layer.weight)
    torch.nn.init.constant_(layer.bias, bias)


@pytest.mark.parametrize("step", ["bundle", "event"])
def test_visit_end_supervision_scores_the_last_position_of_each_visit(tmp_path, step):
    first = [(0, ADMISSION, None, 1), (1, "lactate", 3, 1), (2, "NOTE//a", None, 1), (2, DISCHARGE, None, 1)]
    record = chart(*first, (500, ADMISSION, None, 2), (501, "lactate", 1, 2), (502, DISCHARGE, None, 2))
    records = [record.with_columns(subject_id=record["subject_id"] + n) for n in range(40)]
    store = store_of(pl.concat(records), tmp_path)
    terms, targets = scored(trainer_for(store, {"train.concepts.supervision": "visit_end", "step": step}), 1)
    assert targets.supervised.nonzero()[:, 0].tolist() == ([2, 5] if step == "bundle" else [3, 6])
    assert targets.ever[targets.supervised, 0].tolist() == [1, 0]
    assert terms["concept"].size == 2
    assert scored(trainer_for(store, {"step": step}), 1)[0]["observability"].size == 6


# The well leave at hour 20. From hours 0, 1, 2, 5, 6 and 7 they pass the nine bins that end by 12 hours, and from
# hour 8 too, as those who leave at an edge were followed to it. If leaving competes, the next bin has no onset either.
@pytest.mark.parametrize(("hazards", "bins"), [("censored", 9), ("competing", 10)])
def test_the_bin_in_which_a_patient_leaves_counts_only_if_leaving_competes(store, hazards, bins):
    trainer = trainer_for(store, {"model.hazards": hazards})
    set_output(trainer.network.heads.hazards[-1], log(0.1 / 0.9))
    terms = scored(trainer, 0)[0]
    assert terms["hazard"].size == 7
    assert terms["hazard"].mean == pytest.approx(-bins * log(0.9), rel=1e-4)
    assert ("leaving" in terms) == (hazards == "competing")


def test_a_concept_that_is_no_alert_can_be_an_auxiliary_hazard(store):
    trainer = trainer_for(store, {"alerts": [], "train.loss.auxiliary_hazard": 1})
    assert trainer.network.names.auxiliary == [EVENT]
    set_output(trainer.network.heads.hazards[-1], log(0.1 / 0.9))
    terms = scored(trainer, 1)[0]  # the onset is 5, 4 and 3 hours off: after seven bins, six and six
    assert terms["auxiliary_hazard"].mean == pytest.approx(-log(0.1) - 19 / 3 * log(0.9), rel=1e-4)
    assert "hazard" not in terms


def test_the_value_loss_is_the_mean_pinball_loss_of_the_events_with_a_value(store):
    trainer = trainer_for(store, {"model.value_head": True})
    set_output(trainer.network.heads.values.quantiles, -1)
    terms, targets = scored(trainer, 1)
    values = targets.member_z[~targets.member_z.isnan()].tolist()
    quantiles = {(n + 1) / 10: -1 + n * log(1 + np.exp(-1)) for n in range(9)}
    losses = [level * (z - q) if z > q else (1 - level) * (q - z) for z in values for level, q in quantiles.items()]
    assert terms["next_value"].size == 2
    assert terms["next_value"].mean == pytest.approx(np.mean(losses), rel=1e-5)


def test_scoring_a_share_of_the_positions_estimates_the_same_next_event_loss(store, monkeypatch):
    monkeypatch.setattr(forecasting, "TOKENS_PER_UNIT", 0.1)
    trainer = trainer_for(store, {"model.residual_dropout": 0, "train.chunk_steps": 128})
    chunk = next(trainer.feed)
    torch.manual_seed(0)
    share = trainer.objective(chunk, trainer.carried)[0]["next_event"]
    trainer.network.eval()
    whole = trainer.objective(chunk, trainer.carried)[0]["next_event"]
    assert 100 < share.size < 0.6 * whole.size
    assert share.mean.item() == pytest.approx(whole.mean.item(), rel=0.03)


@pytest.mark.parametrize(("step", "cosine", "line"), [(0, 1, 1), (25, 0.9268, 0.875), (100, 0.5, 0.5), (900, 0.5, 0.5)])
def test_teacher_forcing_falls_along_a_cosine_and_a_line_and_then_holds(store, step, cosine, line):
    trainer = trainer_for(store, {"train.concepts": {"forcing_start": 1, "forcing_end": 0.5, "forcing_steps": 100}})
    teaching = trainer.objective._teaching(scored(trainer, 1)[1], trainer.phases[0], step)
    assert (teaching.forcing_named, teaching.forcing_unnamed) == pytest.approx((cosine, line), abs=1e-4)


@pytest.mark.parametrize("bottleneck", ["decomposed", "mixture"])
@pytest.mark.parametrize("unfrozen", [0, 1])
def test_the_second_stage_leaves_frozen_weights_bit_identical(store, bottleneck, unfrozen):
    stages = {"train.concepts": {"first_stage": 0.5, "unfrozen_blocks": unfrozen}, "train.weight_decay": 0.5}
    trainer = trainer_for(store, stages | {"bottleneck": bottleneck, "max_steps": 6, "model.layers": 2})

    def moved_in_a_stage():
        before = {name: weight.clone() for name, weight in trainer.network.named_parameters()}
        for _ in range(3):
            trainer.train_step()
        names = [name for name, weight in trainer.network.named_parameters() if not weight.equal(before[name])]
        return {".".join(name.split(".")[: 3 if name.startswith("backbone") else 1]) for name in names}

    assert moved_in_a_stage() >= {"embedding", "backbone.blocks.0", "concepts"}
    assert not trainer.network.heads.next_event_bias.any()
    assert moved_in_a_stage() == {"heads", *["backbone.blocks.1", "backbone.norm.weight"] * unfrozen}


def test_lifted_tokens_are_those_that_grow_commoner_once_the_concept_has_triggered(store):
    # After the onset: a high lactate, two treatments, a round and a discharge. Lifts: 3.2, 3.2, 0.8 and 1.6.
    objective = trainer_for(store, {}).objective
    tokens = lifted_tokens(objective.feed, objective.subjects, [EVENT])[EVENT]
    *best, last = (objective.feed.vocabulary[token] for token in tokens)
    assert (set(best), last) == ({TREATMENT, "LAB//lactate//mmol/L::HIGH>2"}, DISCHARGE)


@pytest.mark.parametrize("strength", [None, 1])
def test_steering_phases_raise_the_pushed_readout_and_its_tokens_along_a_fixed_direction(store, strength):
    steering = {"phases": 2, "steps": 10, "learning_rate": 1e-3, "strength": strength}
    trainer = trainer_for(store, {"max_steps": 2, "train.steering": steering})
    for _ in range(2):
        trainer.train_step()
    directions = trainer.network.concepts.named_directions.clone()
    for _ in range(20):
        trainer.train_step()
    first, last = trainer.notes["log"][2], trainer.notes["log"][-1]
    assert last["respond"] < 0.6 * first["respond"] and last["express"] < 0.8 * first["express"]
    assert "concept" not in last and trainer.network.concepts.named_directions.equal(directions)


@pytest.mark.parametrize(
    ("subject_id", "score_pushed", "pushed", "forecast"), [(1, False, 5, 3), (1, True, 5, 7), (0, False, 0, 7)]
)
def test_a_steering_step_pushes_from_the_onset_on(store, subject_id, score_pushed, pushed, forecast):
    trainer = trainer_for(store, {"train.steering": {"phases": 1, "score_pushed": score_pushed}})
    (chunk,) = trainer.objective.feed.single_pass(np.flatnonzero(store.subjects.subject_id == subject_id), lanes=1)
    terms, _ = trainer.objective(chunk, trainer.network.backbone.initial_state(1), trainer.phases[-1])
    assert (terms["respond"].size, terms["next_event"].size) == (pushed, forecast)
    assert trainer.optimiser.gradient(sum(term.mean for term in terms.values())).isfinite().all()


def test_with_one_step_per_event_a_push_holds_within_a_timestamp_but_never_precedes_the_onset(tmp_path):
    stay = [(0, ADMISSION), (1, "lactate", 3), (1, "NOTE//a"), (2, "NOTE//a"), (2, "NOTE//b"), (3, DISCHARGE)]
    store = store_of(pl.concat(chart(*stay, subject_id=n) for n in range(40)), tmp_path)
    objective = trainer_for(store, {"step": "event"}).objective
    (chunk,) = objective.feed.single_pass(np.arange(2), lanes=1)
    assert objective.targets.triggered(chunk)[:, 0].tolist() == [False, False, True, True, True, True] * 2
