"""Every label is a function of the past alone, however that past is divided."""

import copy

import numpy as np
import polars as pl
import pytest
from icu_charts import events_of, labelled, random_icu_events

from wardcast.clinical.folds.readings import Readings
from wardcast.store import NEVER, ConceptFlag

SETTINGS = {"aki_baseline_days": 365}


@pytest.fixture(scope="module")
def events():
    return random_icu_events(1, 150)


@pytest.fixture(scope="module")
def whole(events):
    return labelled(events, **SETTINGS)


def known_by(data, cuts):
    """The steps' flags, and for each visit the onsets and the time at risk, as far as each subject's cut."""
    chart, outcomes = data.chart, data.outcomes
    cut = np.array([cuts[subject] for subject in chart.subject_id])
    steps = chart.timeline.time <= cut[np.cumsum(chart.timeline.starts) - 1]
    visits = steps[chart.stays.first_step]
    limit = cut[chart.subject_of_visit][:, None]
    is_at_risk = outcomes.at_risk_from < outcomes.at_risk_until
    times = {
        "concept onsets": data.evidence.summary.onset,
        "event onsets": outcomes.onset,
        "at risk from": np.where(is_at_risk, outcomes.at_risk_from, NEVER),
        "at risk until": np.where(is_at_risk, outcomes.at_risk_until, NEVER),
    }
    known = {name: np.where(table <= limit, table, NEVER)[visits] for name, table in times.items()}
    return known | {"flags": data.step_flags[steps], "times": chart.timeline.time[steps]}


def test_the_random_charts_show_every_concept_and_event(whole):
    assert len(whole.book.concepts) == 29
    assert (whole.step_flags & ConceptFlag.EVER).any(axis=0).all()
    never = [
        name for name, onsets in zip(whole.book.outcomes, whole.outcomes.onset.T, strict=True) if min(onsets) == NEVER
    ]
    assert never == ["sepsis"]  # the label of other data sets


@pytest.mark.parametrize("seed", range(12))
def test_cutting_the_record_changes_nothing_up_to_the_cut(events, whole, seed):
    # A cut lies on a row or just before one. Codes are drawn evenly, so the rare ones, such as discharges, get theirs.
    time = pl.col("time").to_physical()
    rows = events.sample(fraction=1, shuffle=True, seed=seed).unique(["subject_id", "code"], maintain_order=True)
    rows = rows.sample(fraction=1, shuffle=True, seed=seed).unique("subject_id", keep="first")
    cuts = dict(rows.select("subject_id", time - seed % 2).rows())
    cut = labelled(events.filter(time <= pl.col("subject_id").replace_strict(cuts)), **SETTINGS)
    assert cut.book.visits == whole.book.visits
    expected = known_by(whole, cuts)
    for name, found in known_by(cut, cuts).items():
        np.testing.assert_array_equal(found, expected[name], err_msg=name)


@pytest.mark.parametrize(
    ("opening", "later", "onset"),
    [
        pytest.param("admission", (200, "admission", None, 2), 80, id="an admission is open until the next visit"),
        pytest.param("note", (200, "note", None, 1), None, id="a clinic visit has lapsed until its id returns"),
    ],
)
def test_whether_a_sidecar_row_lies_in_a_visit_does_not_depend_on_later_rows(opening, later, onset):
    record = [(0, opening, None, 1), (1, "platelets", 50, 1), (20, "culture"), (80, "antibiotic")]
    other = [(0, "admission", None, 1), (9, "discharge", None, 1)]
    found = [labelled(events_of(own, other)).onsets("sepsis3")[0] for own in (record, [*record, later])]
    assert found == [onset, onset]


def charted(data, first, stop):
    """Some steps' readings, without the measures and scores that the rules have added."""
    time, starts, visit, offsets, channel, value = data.evidence.labelled.readings
    rows = np.arange(offsets[first], offsets[min(stop, len(time))])
    rows = rows[~np.isin(channel[rows], derived_channels(data))]
    steps = slice(first, stop)
    bounds = np.searchsorted(rows, offsets[first : stop + 1])
    return Readings(time[steps], starts[steps], visit[steps], bounds, channel[rows], value[rows])


def derived_channels(data):
    kinds = (name.partition(":") for name in data.rules.channels)
    signals = data.book.registry.signals
    return [n for n, (kind, _, name) in enumerate(kinds) if kind in ("signal", "score") and name not in signals]


@pytest.mark.parametrize(("size", "steps"), [(1, 3000), (13, 13_000)])
def test_rules_are_the_same_in_chunks_and_leave_the_given_state_alone(whole, size, steps):
    rules, expected = whole.rules, whole.evidence.labelled
    state, flags, running = rules.initial_state(), [], []
    for first in range(0, steps, size):
        before = copy.deepcopy(state)
        found, after = rules.advance(state, charted(whole, first, first + size))
        assert bytes_of(state) == bytes_of(before)
        state = after
        flags.append(found.flags)
        running.append(found.running)
    np.testing.assert_array_equal(np.concatenate(flags), expected.flags[:steps])
    np.testing.assert_array_equal(np.concatenate(running), expected.running[:steps])


def bytes_of(state):
    return [bytes_of(part) for part in state] if isinstance(state, tuple) else state.tobytes()
