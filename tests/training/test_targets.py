import numpy as np
import polars as pl
import pytest
from charts import ADMISSION, DISCHARGE, chart, random_records, store_of

from wardcast.cohorts.landmarks import Rows, outcome_within
from wardcast.model.heads import EDGE_HOURS
from wardcast.model.settings import Names
from wardcast.training.feed import Feed
from wardcast.training.settings import Settings
from wardcast.training.targets import TargetReader

ALERTS = ["acute_kidney_injury", "elevated_lactate", "icu_admission", "death", "readmission_30d", "icu_discharge"]


def read_all(store, by_event=False, alerts=ALERTS, subjects=None):
    feed = Feed(store, Settings(step="event" if by_event else "bundle", history=False))
    (chunk,) = feed.single_pass(store.subjects_in(None) if subjects is None else subjects, lanes=1, steps=100_000)
    return chunk, TargetReader(feed, Names([], [], [], [], ["elevated_lactate"], alerts, [])).read(chunk)


def test_one_stay_worked_by_hand(tmp_path):
    stay = [
        (0, ADMISSION),
        (0, "lactate", 1),
        (3, "lactate", 1.5),
        (3, "creatinine", 1),
        (8, "lactate", 3),
        (24, DISCHARGE),
    ]
    store = store_of(pl.concat(chart(*stay, subject_id=n) for n in range(5)), tmp_path, split="train")
    _, targets = read_all(store, alerts=ALERTS[:2], subjects=np.array([0]))
    tokens = store.codebook["vocabulary"]["tokens"]

    assert targets.has_next.tolist() == [True, True, True, False]
    assert [EDGE_HOURS[place - 1] for place in targets.gap_bin[:3]] == [4, 8, 24]  # gaps of 3, 5 and 16 hours
    assert targets.member_offsets.tolist() == [0, 2, 3, 4, 4]
    assert [tokens[t] for t in targets.members[2:]] == ["LAB//lactate//mmol/L::HIGH>2", DISCHARGE]
    assert targets.at_risk.tolist() == [[True, True], [True, True], [True, False], [False, False]]
    # The onset at exactly 8 hours lies in the bin that ends there; leaving at exactly 24 lies in the next one.
    # The curves are the onsets of AKI and of high lactate, then leaving without each.
    assert [EDGE_HOURS[bins] for bins in targets.bins_survived[0]] == [72, 8, 48, 8]
    assert targets.hit[0].tolist() == [0, 1, 1, 0]
    assert targets.ever.flatten().tolist() == [0, 0, 1, 1]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("by_event", [False, True])
def test_hazard_targets_agree_with_the_outcomes_that_evaluation_scores(tmp_path, seed, by_event):
    store = store_of(random_records(seed, 40), tmp_path)
    chunk, targets = read_all(store, by_event)
    closes = chunk.positions.closes_step
    step = chunk.positions.step[closes]
    rows = Rows(chunk.slots.subject.ravel()[closes], step, store.steps.time[step])
    assert not targets.at_risk[~closes].any()
    for column, event in enumerate(ALERTS):
        leaving = len(ALERTS) + column
        bins, (onset, left) = targets.bins_survived[closes, leaving], targets.hit[closes][:, [column, leaving]].T
        for place, horizon in enumerate(EDGE_HOURS):
            followed = np.where(bins > place, 0, np.where(onset, 1, np.nan))
            np.testing.assert_array_equal(followed, outcome_within(store, rows, event, horizon, "followed"))
            incidence = np.where(np.isnan(followed) & (left.numpy() == 1), 0, followed)
            np.testing.assert_array_equal(incidence, outcome_within(store, rows, event, horizon, "incidence"))


def test_one_step_per_event_forecasts_the_following_token_but_no_static_fact(tmp_path):
    store = store_of(random_records(0), tmp_path)
    chunk, targets = read_all(store, by_event=True)
    following = np.flatnonzero(targets.has_next) + 1
    assert targets.members.tolist() == chunk.inputs.token[following].tolist()
    tokens = store.codebook["vocabulary"]["tokens"]
    assert any(tokens[t].startswith("RACE") for t in chunk.inputs.token)
    assert not any(tokens[t].startswith(("RACE", "GENDER", "HEIGHT")) for t in targets.members)
