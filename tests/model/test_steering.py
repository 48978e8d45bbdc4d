from contextlib import suppress

import polars as pl
import pytest
import torch
from planted import EVENT, QUICK, planted_store, rows_at
from torch.testing import assert_close

import wardcast
from wardcast.cli import main
from wardcast.errors import WardcastError
from wardcast.model.steering import steer
from wardcast.model.transformer import TransformerBackbone
from wardcast.score.batch import feed_of
from wardcast.store import open_store


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    return planted_store(tmp_path_factory.mktemp("planted") / "store", in_value=False)


@pytest.fixture(scope="module")
def run(store):
    return wardcast.train(store, store.parent / "run", QUICK | {"concepts": [EVENT], "max_steps": 10})


@torch.no_grad()
def encode(run, store, intervention=None):
    opened = open_store(store)
    (chunk,) = feed_of(run, opened).single_pass(opened.subjects_in(None)[:2], lanes=1)
    return run.network(chunk.inputs, run.network.backbone.initial_state(1), intervention)[0]


def test_at_the_bottleneck_the_largest_logit_rises_by_the_strength_and_no_belief_moves(run, store):
    own, pushed = encode(run, store), encode(run, store, steer(run.network, EVENT, 2.5, "bottleneck"))
    moved = pushed.parts.total() - own.parts.total()
    assert_close(run.network.heads.next_event(moved).amax(1), torch.full((16,), 2.5))
    assert_close(torch.cosine_similarity(moved, run.network.concepts.named_directions), torch.ones(16))
    assert_close(pushed.readout, own.readout)


def test_in_the_stream_the_same_push_reaches_the_state_and_the_beliefs(run, store):
    push = steer(run.network, EVENT, 2.5)
    assert_close(push.stream, steer(run.network, EVENT, 2.5, "bottleneck").push)
    own, pushed = encode(run, store), encode(run, store, push)
    assert ((pushed.state - own.state) @ push.stream > 0).all()
    assert (pushed.readout.logits != own.readout.logits).all()


def test_a_stream_push_is_added_after_each_block_of_the_upper_half():
    torch.manual_seed(0)
    model, x, push = TransformerBackbone(32, 4, 1, 32, 8), torch.randn(1, 3, 32), torch.randn(32)
    starts, state, expected = torch.tensor([[True, False, False]]), model.initial_state(1), x
    for block, cache, is_pushed in zip(model.blocks, state, (0, 0, 1, 1), strict=True):
        expected = block(expected, starts, None, cache)[0] + is_pushed * push
    assert_close(model(x, starts, None, state, push=push)[0], model.norm(expected))


@torch.no_grad()
def test_suppression_lowers_the_favoured_tokens_by_as_much_again_and_raises_none(run, store):
    heads, against = run.network.heads, steer(run.network, EVENT, -2, "bottleneck")
    shift = heads.next_event(against.push)
    assert shift.min() == pytest.approx(-2)
    assert_close(against.suppress, -shift.clamp(max=0))
    assert steer(run.network, EVENT, 2).suppress is None
    forecast = heads(encode(run, store, against).parts)
    pushed, suppressed = (heads.next_event_probabilities(forecast, given) for given in (None, against.suppress))
    assert (suppressed < pushed)[:, shift.argmin()].all()


@pytest.mark.parametrize("site", ["stream", "bottleneck"])
def test_predict_moves_the_next_events_with_the_sign_of_the_strength(run, store, site):
    network = run.network
    favoured = network.names.tokens[(network.heads.next_event.weight @ network.concepts.named_directions[0]).argmax()]

    def chance(**steering):
        steering |= {"site": site} if steering else {}
        frame = wardcast.predict(run, store, what="next-events", at=rows_at(2), **steering)
        return frame.filter(token=favoured)["probability"].sum()

    assert chance(steer=EVENT, strength=-2) < chance() < chance(steer=EVENT, strength=2)
    assert chance(steer=EVENT, strength=0) == pytest.approx(chance())
    with pytest.raises(wardcast.WardcastError, match="--steer"):
        chance(strength=2)


@pytest.mark.filterwarnings("ignore:Cyclopts application invoked without tokens")
def test_the_command_steers_as_the_function_does(run, store, tmp_path, monkeypatch):
    out = tmp_path / "risks.parquet"
    steering = ["--steer", EVENT, "--strength", "3", "--site", "bottleneck"]
    monkeypatch.setattr("sys.argv", ["wardcast", "predict", str(run.folder), str(store), "--out", str(out), *steering])
    with suppress(SystemExit):
        main()
    assert pl.read_parquet(out).equals(wardcast.predict(run, store, steer=EVENT, strength=3, site="bottleneck"))
    assert not pl.read_parquet(out).equals(wardcast.predict(run, store))


def test_what_cannot_be_steered_is_refused(run, store, tmp_path):
    with pytest.raises(WardcastError, match=EVENT):
        steer(run.network, "elevated_lactat", 1)
    with pytest.raises(WardcastError, match="finite strength"):
        steer(run.network, EVENT, float("nan"))
    mixture = wardcast.train(store, tmp_path / "run", QUICK | {"bottleneck": "mixture", "max_steps": 1})
    with pytest.raises(WardcastError, match="bottleneck=decomposed"):
        steer(mixture.network, EVENT, 1)
    flat = wardcast.load(run.folder).network
    torch.nn.init.zeros_(flat.heads.next_event.weight)
    with pytest.raises(WardcastError, match="raises no token"):
        steer(flat, EVENT, 1)
