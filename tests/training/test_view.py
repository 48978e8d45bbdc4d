import numpy as np
import polars as pl
import pytest
from charts import ADMISSION, DISCHARGE, chart, random_records, store_of
from feeds import feed_for, read_out

from wardcast import WardcastError
from wardcast.training.settings import SequenceSettings
from wardcast.training.spelling import matching, require_matches
from wardcast.training.stream import usable, usable_lengths
from wardcast.training.values import power_law_bins

SEX, IN, OUT = "GENDER//F", ADMISSION, DISCHARGE
RECORD = [
    (None, SEX), (0, IN), (1, "A", 4), (2, "A", 9), (2, "A", 1), (3, "A", 2), (3, "A"), (4.5, "NOISE"), (5, "B"),
    (6, "A", 7), (9, OUT), (100, IN), (101, "A", 3),
]  # fmt: skip


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    short = chart((None, SEX), (0, "NOISE"), (30, "B"), subject_id=2)
    return store_of(pl.concat([chart(*RECORD), short]), tmp_path_factory.mktemp("store"), split="train")


def events_of(feed, code):
    return [(hour, *value) for hour, name, *value in read_out(feed) if name == code]


def test_an_excluded_code_leaves_no_step_behind(store):
    feed = feed_for(store, {"sequence.exclude": "^(NOISE|A)$"})
    assert read_out(feed) == [(0, SEX), (0, IN), (5, "B"), (9, OUT), (100, IN)]
    assert feed.lengths.tolist() == [4, 2]
    assert feed.own_steps(np.arange(10)).tolist() == [0, 0, 0, 0, 0, 1, 1, 2, 3, 3]


def test_without_static_facts_a_record_still_has_its_first_step(store):
    feed = feed_for(store, {"inputs.static": False, "sequence.exclude": "NOISE"})
    assert read_out(feed)[:2] == [(0, IN), (1, "A", 4)]
    assert read_out(feed, 1) == [(0, "[CLS]"), (30, "B")]


@pytest.mark.parametrize(
    ("how", "value"), [("first", 4), ("last", 2), ("mean", 4), ("median", 3), ("sum", 16), ("min", 1), ("max", 9)]
)
def test_a_window_is_summed_up_at_the_first_step_after_it_and_an_open_one_is_not(store, how, value):
    edits = {"aggregate": "^A$", "aggregate_by": how, "aggregate_hours": 4}
    assert events_of(feed_for(store, {"sequence": edits}), "A") == [(4.5, value), (9, 7)]


def test_an_excluded_event_closes_no_window(store):
    edits = {"aggregate": "^A$", "aggregate_hours": 4, "exclude": "NOISE"}
    assert events_of(feed_for(store, {"sequence": edits}), "A") == [(5, 4), (9, 7)]


def test_without_a_window_each_timestamp_is_summed_up(store):
    feed = feed_for(store, {"sequence.aggregate": "^[AB]$"})
    assert events_of(feed, "A") == [(1, 4), (2, 5), (3, 2), (6, 7), (101, 3)]
    assert events_of(feed, "B") == [(5,)]


@pytest.mark.parametrize("window", [0, 4])
def test_aggregating_no_code_changes_nothing(store, window):
    feed = feed_for(store, {"sequence.aggregate": "absent", "sequence.aggregate_hours": window})
    assert read_out(feed) == read_out(feed_for(store, {}))


def test_separators_open_the_record_and_each_later_visit(store):
    events = read_out(feed_for(store, {"sequence.separators": True}))
    assert events[:3] == [(0, "[CLS]"), (0, SEX), (0, IN)]
    assert events[-4:] == [(9, OUT), (100, "[SEP]"), (100, IN), (101, "A", 3)]
    assert len(events) == len(RECORD) + 2


def test_short_records_and_late_events_do_not_train(store):
    def lengths(**edits):
        return usable_lengths(feed_for(store, {"objective": "masked", "sequence": edits})).tolist()

    assert lengths(min_length=2) == [13, 3]
    assert lengths(min_length=3) == [13, 0]
    with pytest.raises(WardcastError, match="No training subject is left"):
        usable(feed_for(store, {"objective": "masked", "sequence.min_length": 99}), np.arange(2), "training")


def test_codes_are_mapped_and_then_cut_off_by_their_longest_prefix(tmp_path):
    tokens = {"DX123": "DX1", "DX199": "DX1", "DXX456": "DXX45", "LOCAL": "DX7", "RX123": "RX123"}
    store = store_of(chart(*enumerate(list(tokens) * 5)), tmp_path, split="train")
    feed = feed_for(store, {"sequence": {"code_map": {"LOCAL": "DX777"}, "cut_offs": {"DX": 3, "DXX": 5}}})
    read = next(feed.single_pass(np.array([0]))).inputs.token
    assert [feed.vocabulary[token] for token in read] == list(tokens.values()) * 5


@pytest.fixture(scope="module")
def scores(tmp_path_factory):
    """Values from 0 to 100, whose 1st and 99th percentiles are 1 and 99."""
    record = chart(*((value, "S", value) for value in range(101)), (101, "S"))
    return store_of(record, tmp_path_factory.mktemp("store"), split="train")


def test_a_discrete_value_follows_its_code_as_the_token_of_its_bin(scores):
    feed = feed_for(scores, {"values": "discrete", "encoding.bins": 7})
    read = [feed.vocabulary[token] for token in next(feed.single_pass(np.array([0]))).inputs.token]
    assert read[::2] == ["S"] * 102
    assert [read[2 * value + 1] for value in (0, 14, 15, 50, 99, 100)] == [f"[VAL_{n}]" for n in (0, 0, 1, 3, 6, 6)]


@pytest.mark.parametrize(("binned", "expected"), [(False, [0, 0.5, 1]), (True, [0, 1, 2])])
@pytest.mark.parametrize("values", ["combined", "concat", "film"])
def test_a_continuous_value_is_its_share_of_the_range_or_its_bin(scores, values, binned, expected):
    feed = feed_for(scores, {"values": values, "encoding.binned": binned})
    value = next(feed.single_pass(np.array([0]))).inputs.value
    if values == "combined":
        assert value[::2].isnan().all()
    assert (value[1::2] if values == "combined" else value)[[0, 50, 100]].tolist() == expected
    assert value[-1].isnan()


def test_the_power_law_rule():
    assert power_law_bins(10.0 ** np.arange(1, 7)).tolist() == [2, 3, 5, 10, 17, 30]


def test_no_edit_changes_a_label(tmp_path):
    store = store_of(random_records(0, 15), tmp_path)
    edits = {
        "exclude": "creatinine|lactate|ADMISSION",
        "aggregate": "heart|map",
        "aggregate_hours": 6,
        "separators": True,
    }
    edits |= {"code_map": {"NOTE//nursing": "N"}, "cut_offs": {"LAB": 6}, "min_length": 3}
    feed = feed_for(store, {"sequence": edits, "values": "discrete", "objective": "masked", "inputs.static": False})
    for ours, theirs in zip((*feed.store.outcomes, *feed.store.visits), (*store.outcomes, *store.visits), strict=True):
        np.testing.assert_array_equal(ours, theirs)
    assert len(feed.store.steps.time) < len(store.steps.time)
    for subject in np.arange(15)[:, None]:
        ours, theirs = feed.store.steps_of(subject), store.steps_of(subject)
        same_time = theirs[np.searchsorted(store.steps.time[theirs], feed.store.steps.time[ours])]
        np.testing.assert_array_equal(feed.store.steps.concepts[ours], store.steps.concepts[same_time])


def test_a_window_closes_with_its_visit_and_is_dropped_after_a_long_silence(tmp_path):
    record = chart((0, IN), (1, "A", 2), (2, OUT), (500, "A", 9), (900, IN), (901, OUT))
    feed = feed_for(
        store_of(pl.concat([record] * 5), tmp_path), {"sequence": {"aggregate": "^A$", "aggregate_hours": 4}}
    )
    assert events_of(feed, "A") == [(2, 2)]


def test_an_excluded_signal_stays_excluded_under_another_source_s_code(tmp_path):
    home = store_of(
        chart(*((hour, name, 1) for hour in range(6) for name in ("creatinine", "lactate"))), tmp_path / "a"
    )
    away = store_of(chart((0, "LAB//50912//mg/dL", 3), (0, "LAB//50813//mmol/L", 3)), tmp_path / "b", home.codebook)
    assert dict(zip(away.code_names, matching(away, "creatinine"), strict=True)) == {
        "LAB//50813//mmol/L": False,
        "LAB//50912//mg/dL": True,
    }


@pytest.mark.parametrize("edit", [{"exclude": "absent"}, {"code_map": {"absent": "B"}}, {"cut_offs": {"absent": 9}}])
def test_an_edit_that_matches_nothing_is_refused(store, edit):
    with pytest.raises(WardcastError, match="matches no code"):
        require_matches(store, SequenceSettings(**edit))
