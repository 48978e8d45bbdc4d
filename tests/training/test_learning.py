import pytest
import torch
from planted import EVENT, QUICK, planted_store, rows_at, separation

import wardcast
from wardcast.score.batch import feed_of
from wardcast.store import open_store
from wardcast.training.masking import Masker
from wardcast.training.whole_records import one_pass_each


@pytest.fixture(scope="module")
def by_code(tmp_path_factory):
    return planted_store(tmp_path_factory.mktemp("code") / "store", in_value=False)


@pytest.fixture(scope="module")
def by_value(tmp_path_factory):
    return planted_store(tmp_path_factory.mktemp("value") / "store", in_value=True)


def learned(store, folder, arm):
    """The run, and how far apart it puts the two groups' risks an hour after the marker. The truth is 1."""
    run = wardcast.train(store, folder / "run", QUICK | arm)
    return run, separation(wardcast.predict(run, store, at=rows_at(2), split="held_out"), "risk")


@pytest.mark.parametrize(
    "arm",
    [
        {"backbone": "hybrid", "bottleneck": "none"},
        {"backbone": "transformer", "bottleneck": "none"},
        {"backbone": "modernbert", "train.lanes": 48},
        {"model.hazards": "censored", "step": "event"},
    ],
    ids=str,
)
def test_each_backbone_learns_a_signal_in_an_earlier_code(by_code, tmp_path, arm):
    assert learned(by_code, tmp_path, arm)[1] > 0.6


@pytest.mark.parametrize(
    "arm",
    [
        {"bottleneck": "decomposed"},
        {"model.unnamed_rank": 2, "train.concepts.forcing_start": 1, "train.concepts.forcing_end": 0.5},
        {"bottleneck": "mixture"},
        {"bottleneck": "mixture", "model.global_pairs": True},
        {"train.concepts.supervision": "visit_end"},
    ],
    ids=str,
)
def test_each_concept_module_learns_the_signal_and_its_concept(by_code, tmp_path, arm):
    run, gap = learned(by_code, tmp_path, arm | {"concepts": [EVENT]})
    assert gap > 0.6
    assert separation(wardcast.predict(run, by_code, at=rows_at(20), what="concepts"), "probability") > 0.6


@pytest.mark.parametrize(
    "arm",
    [
        {"values": "token", "encoding.channel": "none"},
        {"values": "discrete"},
        *({"values": values} for values in ("combined", "concat", "film")),
        *({"values": values, "encoding.binned": True} for values in ("combined", "concat", "film")),
        *({"encoding.channel": channel} for channel in ("polynomial", "symlog", "fourier")),
    ],
    ids=str,
)
def test_each_encoding_learns_a_signal_in_a_value(by_value, tmp_path, arm):
    assert learned(by_value, tmp_path, arm | {"bottleneck": "none"})[1] > 0.6


def test_codes_alone_cannot_learn_a_signal_in_a_value(by_value, tmp_path):
    assert learned(by_value, tmp_path, {"values": "none"})[1] == pytest.approx(0, abs=1e-4)


def test_masked_modelling_fills_in_a_token_and_a_value_that_the_rest_of_the_record_decides(by_value, tmp_path):
    arm = {"objective": "masked", "backbone": "modernbert", "values": "combined", "alerts": None, "max_steps": 250}
    run, store = (
        wardcast.train(by_value, tmp_path / "run", QUICK | arm | {"inputs.segments": True}),
        open_store(by_value),
    )
    feed, network, subjects = feed_of(run, store), run.network, store.subjects_in(None)
    (chunk,) = one_pass_each(feed, subjects, feed.lengths[subjects])
    inputs, hidden = Masker(feed).mask(chunk)
    with torch.no_grad():
        state = network(inputs, network.backbone.initial_state(1))[0].parts.total()
        tokens = network.masked_heads.token(state[hidden.token_at]).argmax(1)
        values = network.masked_heads.value(state[hidden.value_at])[:, 0]
    # The two are equally common at the same hours, so a guess is right half of the time.
    decided = torch.tensor([network.names.tokens[token].endswith(("treatment", "well")) for token in hidden.token])
    assert (tokens == hidden.token)[decided].float().mean() > 0.85
    assert (values - hidden.value).square().mean() < 0.3 * hidden.value.var()
