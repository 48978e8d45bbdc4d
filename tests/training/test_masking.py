import numpy as np
import polars as pl
import pytest
import torch
from charts import random_records, store_of
from feeds import feed_for

from wardcast.training.masking import Masker
from wardcast.training.whole_records import truncated

EVERYONE = np.arange(30)


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    rare = pl.when(pl.int_range(pl.len()) % 50 == 7).then(pl.format("RARE{}", pl.int_range(pl.len()))).otherwise("code")
    return store_of(random_records(0).with_columns(code=rare), tmp_path_factory.mktemp("store"))


def masked(store, values, subjects=EVERYONE, epoch=0):
    feed = feed_for(store, {"objective": "masked", "values": values, "sequence.separators": True})
    chunk, _ = feed.read(truncated(feed, subjects, feed.lengths[subjects], epoch), None)
    return np.array(feed.vocabulary), chunk.inputs, *Masker(feed).mask(chunk)


def test_15_percent_are_selected_and_of_those_80_are_masked_10_replaced_and_10_kept(store):
    tokens, plain, shown, hidden = masked(store, "token", np.tile(EVERYONE, 40), np.repeat(np.arange(40), 30))
    before, after = tokens[plain.token], tokens[shown.token]
    special, selected = np.strings.startswith(before, "["), hidden.token_at.numpy()
    assert set(before[special]) == {"[CLS]", "[SEP]", "[UNK]"}
    assert not special[selected].any()
    assert len(selected) / (~special).sum() == pytest.approx(0.15, abs=0.005)
    assert (after[selected] == "[MASK]").mean() == pytest.approx(0.8, abs=0.015)
    assert (after[selected] == before[selected]).mean() == pytest.approx(0.1, abs=0.015)
    assert set(np.flatnonzero(before != after)) <= set(selected)
    assert {token for token in after[selected] if token.startswith("[")} == {"[MASK]"}
    assert torch.equal(hidden.token, plain.token[selected])


@pytest.mark.parametrize("values", ["none", "token", "discrete", "combined", "concat", "film"])
def test_all_masked_events_look_alike_and_the_hidden_values_are_the_targets(store, values):
    tokens, plain, shown, hidden = masked(store, values)
    at = torch.from_numpy(tokens[shown.token] == "[MASK]")
    for column in (shown.kind, shown.channel, shown.z, shown.value, shown.timing[:, -1]):
        assert len(column[at].nan_to_num(99).unique()) == 1
    assert "[VAL]" not in tokens[hidden.token]
    assert hidden.value.tolist() == plain.value[at & ~plain.value.isnan()].tolist()
    assert bool(len(hidden.value)) == (values in ("combined", "concat", "film"))


def test_a_records_draws_depend_on_the_epoch_and_not_on_its_batch(store):
    alone, later = (masked(store, "combined", np.array([3]), epoch)[2].token for epoch in (0, 1))
    assert torch.equal(masked(store, "combined", np.array([9, 0, 3]))[2].token[-len(alone) :], alone)
    assert not torch.equal(alone, later)
