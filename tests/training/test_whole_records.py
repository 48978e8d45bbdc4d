import numpy as np
import polars as pl
import pytest
from charts import chart, random_records, store_of
from feeds import feed_for, read_out

from wardcast.settings import resolve_settings
from wardcast.training.job import plan
from wardcast.training.whole_records import truncated


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    """Subject n has up to n - 1 more static facts than the usual, with values, and a value before each separator."""
    facts = [chart(*((None, "FACT", 100 * n + k) for k in range(n - 1)), subject_id=n) for n in range(2, 17)]
    records = pl.concat([random_records(0, 16), *facts]).with_columns(
        numeric_value=pl.when(pl.col("code").str.contains("HOSPITAL")).then(1).otherwise("numeric_value")
    )
    return store_of(records, tmp_path_factory.mktemp("store"), split="train")


@pytest.mark.parametrize("most", [8, 13, 64])
@pytest.mark.parametrize("values", ["discrete", "combined", "film"])
def test_a_cut_record_keeps_its_own_background_and_its_end_and_no_value_loses_its_code(store, values, most):
    arm = {"backbone": "modernbert", "values": values, "sequence.separators": True, "model.max_context": most}
    feed = feed_for(store, arm)
    subject = np.repeat(np.arange(16), feed.store.subjects.step_count)
    lengths = feed.length_through(subject, np.arange(len(subject)))
    slots = truncated(feed, subject, lengths)
    records = np.split(slots.offset[0], np.flatnonzero(slots.starts[0])[1:])
    assert (slots.offset[slots.real] == lengths - 1).all()
    codes = [[event[1] for event in read_out(feed, each)] + ["END"] for each in range(16)]
    for owner, length, kept in zip(subject, lengths, map(np.ndarray.tolist, records), strict=True):
        if length <= most:
            assert kept == list(range(length))
            continue
        names, background = codes[owner], feed.store.subjects.static_count[owner]
        assert most - 2 <= len(kept) <= most and kept == sorted(set(kept))
        assert set(range(background if background <= most // 2 else most // 2 - 1)) <= set(kept)
        assert sum(place - 1 not in kept for place in kept) == 2
        for place in kept:
            assert not names[place].startswith(("[VAL", "[SEP]")) or place - 1 in kept
            assert not names[place + 1].startswith("[VAL") or place + 1 in kept


@pytest.mark.parametrize(("lanes", "accumulate", "records"), [(64, 4, 14), (4, 32, 12), (2, 3, 6)])
def test_a_step_takes_no_more_records_than_there_are(store, lanes, accumulate, records):
    settings = resolve_settings({"objective": "masked", "train.lanes": lanes, "train.accumulate": accumulate})
    feed = plan(store, settings)[1].feed
    slots = [next(feed).slots for _ in range(feed.chunks_per_step)]
    taken = np.concatenate([each.subject[each.starts] for each in slots])
    assert len(taken) == len(set(taken)) == records


def test_a_bidirectional_model_is_taught_a_forecast_only_at_the_end_of_what_it_reads(store):
    feed = plan(store, resolve_settings({"backbone": "modernbert", "train.lanes": 8}))[1].feed
    for chunk in (next(feed), *feed.tuning_pass(np.arange(16))):
        starts, real = chunk.slots.starts[0], chunk.slots.real[0]
        assert real.tolist() == [*starts[1:], True]
        assert chunk.positions.closes_step[real].all()
        assert (chunk.slots.offset[0, real] < feed.lengths[chunk.slots.subject[0, real]] - 1).any()
