"""Random records and tasks. Times lie on a coarse grid, so that most boundaries are hit."""

from datetime import datetime, timedelta
from random import Random

import polars as pl
import pytest
from cohorts.cases import TICK, frame, write_meds
from cohorts.plain_cohort import length, rows_of

import wardcast
from wardcast import WardcastError

SUBJECTS = 200
CODES = {
    "A1": 6,
    "A2": 4,
    "B": 8,
    "K": 8,
    "S1": 2,
    "S2": 1,
    "HOME": 4,
    "MEDS_DEATH": 1,
    "EMIGRATION": 1,
    "IMMIGRATION": 1,
}
SPLITS = ["train", "train", "tuning", "held_out"] * (SUBJECTS // 4)


def random_chart(random):
    def when():
        day = datetime(2020, 1, 1) + timedelta(days=random.randrange(16))
        return random.choice(
            [day, day + timedelta(hours=12), day + timedelta(hours=12), day + timedelta(days=1) - TICK]
        )

    codes = random.choices(list(CODES), list(CODES.values()), k=random.randrange(1, 20))
    chart = [(when() if random.random() < 0.98 else None, code, random.choice([None, 1, 2, 3])) for code in codes]
    birth = datetime(random.choice([1960, 1990, 2002]), 1, random.randrange(1, 17))
    return chart + [(birth, "MEDS_BIRTH", None)] * (random.random() < 0.9)


def random_task(random):
    def hours(*choices):
        return f"{random.choice(choices)}h"

    def pair(primary):
        within = random.choice([["-24h", "48h"], ["12h", "72h"], ["-48h", "-12h"], ["0h", "0h"]])
        dated_by = random.choice(["later", "primary", "secondary"])
        return {"primary": primary, "secondary": "b", "within": within, "dated_by": dated_by}

    def criteria(at_least):
        window = random.choice([{}, {"from": hours(-48, -120)}]) | {"to": hours(0, -12, start)}
        criterion = {"event": random.choice(["b", "high", "either"]), "at_least": random.choice(at_least)} | window
        return [criterion] * (random.random() < 0.4)

    start, delay = random.choice([0, 0, 12, 24]), random.choice([0, 0, 12])
    events = {
        "a": random.choice([{"starts_with": ["A"]}, {"regex": ["^A"], "except": ["A2"]}]),
        "b": {"codes": ["B"]},
        "high": {"codes": ["K"], "above": 2},
        "s": {"starts_with": ["S"]},
        "home": {"codes": ["HOME"]},
        "either": {"any_of": ["high", "a"]},
        "confirmed": pair("s"),
        "treated": pair("a") | {"dated_by": "later"},
    }
    index = {"event": random.choice(["a", "either", "treated"]), "offset": hours(0, 0, 12, 24)}
    index = random.choice([{"date": "2020-01-05"}, index | {"which": "first"}, *[index | {"which": "every"}] * 2])
    to = random.choice(["48h", "72h", "home", "end_of_data"])
    tests = [{}, {"from": "2020-01-10"}, {"from": "2020-01-10", "split": "any"}]
    task = {
        "events": events,
        "index": index,
        "outcome": random.choice(["s", "s", "confirmed", "death"]),
        "prior_outcomes": random.choice(["exclude", "keep"]),
        "include": criteria([1]),
        "exclude": criteria([2, 3]),
        "input": {"until": hours(start - delay, start - delay - 12), "delays": {"^K": f"{delay}h"}},
        "follow_up": {
            "from": f"{start}h",
            "to": to,
            "known_until": random.choice(["always", "last_event", "2020-01-16"]),
        },
        "test": {} if "date" in index or to == "end_of_data" else random.choice(tests),
    }
    return task | random.choice([{}, {"age": {"min": 18, "max": 59}}])


@pytest.fixture(scope="module")
def records(tmp_path_factory):
    random = Random(0)
    charts = [random_chart(random) for _ in range(SUBJECTS)]
    return charts, write_meds(tmp_path_factory.mktemp("random"), frame(*charts), SPLITS)


@pytest.mark.parametrize("seed", range(150))
def test_rows_equal_the_plain_reference_and_every_subject_is_accounted_for(records, seed):
    (charts, data), task = records, random_task(Random(seed))
    expected = [(n, *row) for n, chart in enumerate(charts) for row in rows_of(task, chart, SPLITS[n] == "held_out")]
    statuses = [{row[3] for row in expected if row[2] == part} for part in ("development", "test")]
    if any("censored" in some and "event_free" not in some for some in statuses):
        with pytest.raises(WardcastError, match="followed to the end"):
            wardcast.cohort(data, task)
        return
    found = wardcast.cohort(data, task)
    rows = found.rows.select("subject_id", "prediction_time", "part", "status", "follow_up_end")
    assert sorted(rows.rows()) == expected
    attrition, kept = found.attrition, {row[0] for row in expected}
    assert found.subjects["subject_id"].to_list() == list(range(SUBJECTS))
    assert set(found.subjects.filter(pl.col("excluded").is_null())["subject_id"]) == kept
    assert dict(found.subjects["excluded"].drop_nulls().value_counts().rows()) == dict(
        attrition.filter(pl.col("subjects_excluded") > 0).select("step", "subjects_excluded").rows()
    )
    assert (attrition["subjects"] + attrition["subjects_excluded"].cum_sum() == SUBJECTS).all()
    assert attrition.row(-1)[2:5] == (len(kept), len(expected), sum(row[3] == "outcome" for row in expected))


def sound_task(seed):
    task = random_task(Random(seed))
    return task | {"follow_up": task["follow_up"] | {"to": "48h", "known_until": "always"}}


@pytest.mark.parametrize("seed", range(6))
def test_shards_batches_and_row_order_change_nothing(records, seed, tmp_path, monkeypatch):
    (charts, data), task = records, sound_task(seed)
    task |= {"index": {"event": "a", "unexposed": "sampled"}, "test": {"share": 0.3}} if seed % 2 else {}
    whole = wardcast.cohort(data, task)
    monkeypatch.setattr("wardcast.api.cohorts.BATCH_ROWS", 300 + 100 * seed)
    monkeypatch.setattr("wardcast.records.shards.IDS_AT_ONCE", 333)
    shuffled = frame(*charts).sample(fraction=1, shuffle=True, seed=seed)
    other = wardcast.cohort(write_meds(tmp_path, shuffled, SPLITS, shards=1 + seed % 3), task)
    assert len(whole.rows) and whole.about == other.about
    assert all(getattr(whole, name).equals(getattr(other, name)) for name in ("rows", "subjects", "attrition"))


@pytest.mark.parametrize("seed", range(20))
def test_what_happens_after_the_day_on_which_follow_up_begins_changes_no_membership(records, seed):
    charts, random = records[0], Random(seed)
    task = sound_task(seed) | {"outcome": "s", "test": {"share": 0}}
    cut = datetime(2020, 1, 9)
    changed = [
        [row for row in chart if row[0] is None or row[0] < cut]
        + [row for row in random_chart(random) if row[0] and row[0] >= cut]
        for chart in charts
    ]
    begun = pl.col("index_time") + length(task["follow_up"]["from"]) < cut
    first, second = (
        wardcast.cohort(frame(*some), task).rows.filter(begun).select("subject_id", "prediction_time")
        for some in (charts, changed)
    )
    assert len(first) and first.equals(second)
