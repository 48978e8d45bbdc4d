"""Each rule of a task, at its boundary."""

from datetime import datetime, timedelta

import polars as pl
import pytest
from cohorts.cases import TICK, at, dated, fates, frame, task, write_meds

import wardcast
from wardcast import WardcastError

DOSE, PRIOR, DEAD = (0, "DRUG"), "stroke before follow-up begins", "dead before follow-up begins"
YES, NO = "outcome", "event_free"


def strokes(*days, dose=0):
    return [[(-9, "VISIT"), (dose, "DRUG"), (day, "STROKE")] for day in days]


def indexes(event, *charts, **events):
    """The days on which an event so defined happened to each subject."""
    keys = {"events": events | {"it": event}, "index": {"event": "it", "which": "every"}, "test": {"share": 0}}
    rows = wardcast.cohort(frame(*charts), keys).rows
    days = [rows.filter(subject_id=subject)["index_time"] for subject in range(len(charts))]
    return [[(time - at(0)) / timedelta(days=1) for time in times] for times in days]


def test_follow_up_opens_after_the_index_and_includes_its_last_instant():
    assert fates(*strokes(None, -1, 0, at(0) + TICK, 30, at(30) + TICK)) == [PRIOR, PRIOR, PRIOR, YES, YES, NO]


def test_the_first_instant_of_follow_up_counts_where_the_model_cannot_see_it():
    assert fates(*strokes(at(0) - TICK, 0), input={"until": "-1h"}) == [PRIOR, YES]


def test_an_outcome_in_the_gap_before_follow_up_is_prior():
    follow_up = {"from": "2d", "to": "30d", "known_until": "always"}
    assert fates(*strokes(1, 2), follow_up=follow_up) == [PRIOR, YES]
    assert fates(*strokes(1, 2), follow_up=follow_up, prior_outcomes="keep") == [NO, YES]


@pytest.mark.parametrize("dose", [0, dated(0)])
@pytest.mark.parametrize("until", ["0h", "-1d"])
def test_a_date_only_outcome_on_the_index_day_is_prior(dose, until):
    assert fates(*strokes(dated(0), dated(1), dose=dose), input={"until": until}) == [PRIOR, YES]


def test_so_is_one_where_dates_are_stamped_at_midnight():
    assert fates(*strokes(-0.5, 0.5, dose=-0.5), input={"until": "-1d"}) == [PRIOR, YES]


def test_a_recurrence_counts_when_prior_outcomes_are_kept():
    again = [DOSE, (dated(0), "STROKE"), (dated(5), "STROKE")]
    assert fates(again, again[:2], prior_outcomes="keep") == [YES, NO]


def test_death_excludes_before_follow_up_and_competes_within_it():
    charts = [[DOSE, (day, "MEDS_DEATH")] for day in (0, dated(0), 5, 30, 31)]
    charts += [[DOSE, (5, "HOSPITAL_DISCHARGE//EXPIRED")], [DOSE, (5, "MEDS_DEATH//CARDIAC"), (6, "STROKE")]]
    assert fates(*charts, [DOSE, (5, "MEDS_DEATHBED")]) == [DEAD, DEAD, "death", "death", NO, "death", YES, NO]


def test_emigration_censors_and_a_return_restores():
    gone, back = (-5, "EMIGRATION"), (-2, "IMMIGRATION")
    charts = [DOSE, gone], [DOSE, gone, back], [DOSE, (5, "EMIGRATION"), (6, "STROKE")], [DOSE, (30, "EMIGRATION")]
    assert fates(*charts) == ["emigrated before follow-up begins", NO, "censored", NO]


def test_the_end_of_the_data_censors(tmp_path):
    charts = [DOSE], [(1, "DRUG")], [(1, "DRUG"), (dated(30), "STROKE")], [(1, "DRUG"), (31, "STROKE")], [(31, "DRUG")]
    assert fates(*charts, follow_up={"to": "30d", "known_until": "2020-01-31"}) == [
        NO, "censored", YES, "censored", "follow-up begins after the data ends",
    ]  # fmt: skip
    data = write_meds(tmp_path, frame(*charts), about='{"data_end": "2020-01-31"}')
    found = wardcast.cohort(data, task(follow_up={"to": "30d"}))
    assert found.labels().rows() == [(0, at(0), False), (2, at(1), True)]
    assert found.rows["follow_up_end"].to_list() == [at(30), dated(30), dated(30), dated(30)]


def test_data_that_does_not_say_when_it_ends_is_refused():
    with pytest.raises(WardcastError, match="healthy or lost"):
        fates([DOSE], follow_up={"to": "30d"})


def test_follow_up_to_the_last_event_or_to_the_end_of_the_data():
    charts = [DOSE, (30, "VISIT")], [DOSE, (29, "VISIT")], [DOSE, (400, "STROKE")]
    assert fates(*charts, follow_up={"to": "30d", "known_until": "last_event"}) == [NO, "censored", NO]
    assert fates(*charts, follow_up={"to": "end_of_data", "known_until": "always"}) == [NO, NO, YES]


def test_a_part_in_which_nobody_completes_follow_up_is_refused():
    with pytest.raises(WardcastError, match="Nobody in the development set is followed to the end"):
        fates([DOSE], *strokes(2), follow_up={"to": "30d", "known_until": "2020-01-10"})


@pytest.mark.parametrize("home", [0, 1, at(2) - TICK])
def test_a_stay_that_ends_before_follow_up_is_not_labelled_by_the_next_stay(home):
    keys = {"events": {"home": {"codes": "HOME"}}, "follow_up": {"from": "2d", "to": "home"}}
    second = [(50, "STROKE"), (51, "HOME")]
    charts = [DOSE, (home, "HOME"), *second], [DOSE, (3, "HOME"), *second], [DOSE, *second], [DOSE, (4, "VISIT")]
    assert fates(*charts, **keys) == ["home before follow-up begins", NO, YES, "censored"]
    keys = {"events": keys["events"], "index": {"event": "drug", "offset": "2d"}, "follow_up": {"to": "home"}}
    assert fates(*charts, **keys) == ["home before follow-up begins", NO, YES, "censored"]


def test_follow_up_may_run_from_one_dose_to_the_next():
    charts = [DOSE, (5, "DRUG"), (6, "STROKE")], [DOSE, (4, "STROKE"), (5, "DRUG")]
    assert fates(*charts, follow_up={"to": "drug"}) == [NO, YES]


def test_an_outcome_that_awaits_confirmation_is_known_that_much_less_long():
    sure = {"primary": "stroke", "secondary": "drug", "within": ["0h", "10d"], "dated_by": "primary"}
    keys = {"events": {"sure": sure}, "outcome": "sure", "follow_up": {"to": "30d", "known_until": "2020-02-10"}}
    assert fates([DOSE], [(5, "DRUG"), (34, "STROKE")], **keys) == [NO, "censored"]


def test_age_rises_on_the_birthday_and_both_bounds_are_included():
    births = [(2002, 1, 1, 23), (2002, 1, 2), (1954, 1, 2), (1954, 1, 1), (2021, 1, 1)]
    charts = [[(datetime(*birth), "MEDS_BIRTH"), DOSE] for birth in births]
    assert fates(*charts, [DOSE], age={"min": 18, "max": 65}) == [
        NO, "younger than 18", NO, "older than 65", "younger than 18", "no date of birth",
    ]  # fmt: skip


def test_criteria_count_distinct_times_in_a_closed_window():
    days = [(-10, 0), (at(-10) - TICK, 0), (-3, -3), (-3, at(0) + TICK), (None, -3)]
    charts = [[DOSE, *((day, "VISIT") for day in pair)] for pair in days]
    keys, twice = {"events": {"visit": {"codes": "VISIT"}}}, {"event": "visit", "at_least": 2}
    said = "visit 2 times from -10d up to the index"
    assert fates(*charts, **keys, include=twice | {"from": "-10d"}) == [NO, *[f"without {said}"] * 4]
    assert fates(*charts, **keys, exclude=[twice | {"from": "-10d"}]) == [f"with {said}", *[NO] * 4]
    assert [fate == NO for fate in fates(*charts, **keys, include=twice)] == [True, True, False, False, True]


def test_a_birth_or_a_static_fact_is_no_record_to_predict_from():
    charts = [(-99, "MEDS_BIRTH"), (None, "SEX//F"), (1, "VISIT")], [(0, "VISIT")], [(-9, "DOB")]
    empty = "no event in the input window"
    assert fates(*charts, index="2020-01-01", events={"birth": {"codes": "DOB"}}) == [empty, NO, empty]


def test_lists_keep_and_drop_subjects(tmp_path):
    (tmp_path / "keep.csv").write_text("subject_id\n0\n1\n77\n")
    pl.DataFrame({"subject_id": [1]}).write_parquet(tmp_path / "drop.parquet")
    lists = {"keep": str(tmp_path / "keep.csv"), "drop": str(tmp_path / "drop.parquet")}
    assert fates(*[[DOSE]] * 3, subjects=lists) == [NO, "in the list to drop", "not in the list to keep"]


@pytest.mark.parametrize(
    ("event", "days"),
    [
        ({"codes": "I63"}, [0]),
        ({"codes": "i63", "ignore_case": True}, [0, 2]),
        ({"starts_with": "I63."}, [1]),
        ({"starts_with": ["I63", "C"], "except": "I63.9"}, [0, 4, 5]),
        ({"starts_with": "i63", "ignore_case": True, "except": "I63"}, [1, 4]),
        ({"regex": "63$"}, [0, 2, 3]),
        ({"starts_with": "I", "negate": True, "except": "C"}, [2, 3]),
        ({"codes": "C", "regex": "^X"}, [3, 5]),
    ],
)
def test_patterns(event, days):
    assert indexes(event, list(enumerate(["I63", "I63.9", "i63", "XI63", "I639", "C"]))) == [days]


def test_limits_on_values_are_exact_and_a_missing_value_meets_none():
    chart = [(day, "K", value) for day, value in enumerate([0.2, 0.3, 0.4, None, float("nan")])]
    found = {key: indexes({"codes": "K", key: 0.3}, chart)[0] for key in ("above", "at_least", "below", "at_most")}
    assert found == {"above": [2], "at_least": [1, 2], "below": [0], "at_most": [0, 1]}


def test_text_results():
    chart = [(day, "PCR", None, text) for day, text in enumerate(["Positive", "not positive", None])]
    assert indexes({"codes": "PCR", "text": "^positive", "ignore_case": True}, chart) == [[0]]


@pytest.mark.parametrize(
    ("dated_by", "days"), [("primary", [0, 0, 0]), ("secondary", [-1, 3, 0.5]), ("later", [0, 3, 0])]
)
def test_a_combination_includes_both_ends_of_its_window(dated_by, days):
    seconds = [(-1,), (3,), (-0.75, 0.5, 2), (at(-1) - TICK, at(3) + TICK, None)]
    charts = [[(0, "A"), *((day, "B") for day in some)] for some in seconds]
    event = {"primary": "a", "secondary": "b", "within": ["-1d", "3d"], "dated_by": dated_by}
    assert indexes(event, *charts, a={"codes": "A"}, b={"codes": "B"}) == [*([day] for day in days), []]


def test_a_code_with_a_unit_column_goes_by_both_names_whichever_shard_shows_it_first(tmp_path, monkeypatch):
    monkeypatch.setattr("wardcast.api.cohorts.BATCH_ROWS", 1)
    events = frame([(0, "DRUG//mg")], [DOSE], [DOSE]).with_columns(unit=pl.Series([None, "mg", "g"]))
    data = write_meds(tmp_path, events, shards=3)
    for code, subjects in (("DRUG", [1, 2]), ("DRUG//mg", [0, 1])):
        assert wardcast.cohort(data, task(events={"drug": {"codes": code}})).rows["subject_id"].to_list() == subjects


def test_hundreds_of_patterns():
    events = {f"e{n}": {"regex": f"^C{n}$"} for n in range(480)}
    events |= {"long": {"starts_with": [f"DIAGNOSIS//{n}." for n in range(20_000)], "ignore_case": True}}
    chart = [(0, "C479"), (1, "C480"), (2, "diagnosis//19999.1"), (3, "DIAGNOSIS//20000.")]
    assert indexes({"any_of": list(events)}, chart, **events) == [[0, 2]]


@pytest.mark.parametrize("zone", ["Europe/Copenhagen", "America/New_York", "Asia/Kathmandu"])
def test_zoned_data_is_read_in_utc_and_keeps_its_date_only_rule(zone):
    events = frame(*strokes(dated(0), dated(1))).with_columns(pl.col("time").dt.replace_time_zone(zone))
    found = wardcast.cohort(events, task())
    utc = events.filter(code="DRUG")["time"].dt.convert_time_zone("UTC").dt.replace_time_zone(None)[0]
    assert (found.labels().rows(), found.subjects["excluded"][0]) == ([(1, utc, True)], PRIOR)


def test_a_death_stamped_at_midnight_lies_at_the_end_of_its_day():
    rows = wardcast.cohort(frame([(-2, "DRUG"), (-0.5, "MEDS_DEATH")]), task()).rows
    assert rows["follow_up_end"].to_list() == [dated(0)]
