import numpy as np
import pytest
from charts import random_records, store_of, timeline_of

from wardcast.training.edits import hide_signals
from wardcast.training.feed import Feed
from wardcast.training.lanes import single_pass
from wardcast.training.settings import Settings


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    return store_of(random_records(0, 80), tmp_path_factory.mktemp("store"))


def hidden_pairs(store, seed, epoch):
    """The (subject, signal) pairs that the data has, and those that are hidden."""
    whole = timeline_of(store, np.arange(len(store.steps.time)))
    subject = np.cumsum(whole.starts)
    edited = hide_signals(whole, 0.3, seed, np.full(len(subject), epoch), subject)
    before, after = (
        list(zip(subject.repeat(np.diff(t.offsets)).tolist(), t.signal.tolist(), strict=True)) for t in (whole, edited)
    )
    hidden = set(before) - set(after)
    assert after == [pair for pair in before if pair not in hidden]
    return {pair for pair in before if pair[1] >= 0}, hidden


def test_a_signal_is_hidden_for_a_whole_record_at_the_rate_asked(store):
    pairs, hidden = hidden_pairs(store, 0, 0)
    assert hidden < pairs
    assert len(hidden) / len(pairs) == pytest.approx(0.3, abs=0.06)


def test_the_draw_follows_seed_and_epoch(store):
    first = hidden_pairs(store, 0, 0)
    assert first == hidden_pairs(store, 0, 0)
    assert first != hidden_pairs(store, 1, 0)
    assert first != hidden_pairs(store, 0, 1)


def test_a_hidden_signal_leaves_no_trace_in_tokens_or_history(store):
    feed = Feed(store, Settings())
    slots = next(single_pass(store.subjects_in(None), feed.lengths, 2, 300))

    def hide_all(timeline, slots):
        return hide_signals(timeline, 1, 0, slots.epoch.ravel(), slots.subject.ravel())

    whole, edited = (feed.read(slots, feed.initial_state(2), edit)[0].inputs for edit in (None, hide_all))
    signal_columns = slice(8, 8 + 16 * len(store.codebook["panel"]["signals"]))
    assert whole.history[:, signal_columns].isfinite().any()
    assert edited.history[:, signal_columns].isnan().all()
    assert edited.token.tolist() == whole.token[whole.kind >= feed.first_family].tolist()
