import numpy as np
import polars as pl
import pytest
from charts import ADMISSION, DEATH, DISCHARGE, at_hour, chart, hours, random_records, store_of

from wardcast.cohorts.landmarks import landmarks, outcome_within, rows_at
from wardcast.errors import WardcastError

HIGH, NAN = ("lactate", 5), np.nan


def asked(*rows):
    return pl.DataFrame([(who, at_hour(hour)) for who, hour in rows], ["subject_id", "prediction_time"], orient="row")


def test_a_landmark_is_the_first_step_in_each_four_hours_from_the_visits_start(tmp_path):
    notes = [(hour, "NOTE") for hour in (0, 4.99, 5, 6, 18, 20.5, 21, 30, 35, 35.5)]
    record = chart((1, ADMISSION), (22, DISCHARGE), (31.5, ADMISSION), *notes)
    store = store_of(pl.concat([record, chart((0, ADMISSION), subject_id=2)]), tmp_path)
    assert (
        landmarks(store, np.array([0, 1]))
        .keys(store)
        .equals(asked(*((1, hour) for hour in (1, 5, 18, 21, 31.5, 35.5)), (2, 0)))
    )


@pytest.mark.parametrize(
    ("course", "followed", "incidence"),
    [
        pytest.param([(0, *HIGH), (20, DISCHARGE)], NAN, NAN, id="onset at the landmark is not at risk"),
        pytest.param([(0, DISCHARGE)], NAN, NAN, id="discharged at the landmark is not at risk"),
        pytest.param([(8, *HIGH), (20, DISCHARGE)], 1, 1, id="onset exactly at the horizon"),
        pytest.param([(8.01, *HIGH), (20, DISCHARGE)], 0, 0, id="onset after the horizon"),
        pytest.param([(2, *HIGH), (2, DEATH)], 1, 1, id="onset as the record ends"),
        pytest.param([(8, DISCHARGE)], 0, 0, id="followed exactly to the horizon"),
        pytest.param([(7.99, DISCHARGE)], NAN, 0, id="discharged before the horizon"),
        pytest.param([(3, DEATH)], NAN, 0, id="dead before the horizon"),
        pytest.param([(3, DISCHARGE), (4, ADMISSION), (5, *HIGH)], NAN, 0, id="onset in the next visit"),
        pytest.param([(3, "NOTE")], NAN, NAN, id="still in hospital when the data ends"),
    ],
)
def test_the_outcome_at_8_hours_under_both_protocols(tmp_path, course, followed, incidence):
    other = chart((0, ADMISSION), (1, "lactate", 1), (9, DISCHARGE), subject_id=2)
    store = store_of(pl.concat([chart((0, ADMISSION), *course), other]), tmp_path)
    rows = landmarks(store, np.array([0]))
    found = [outcome_within(store, rows, "elevated_lactate", 8, protocol)[0] for protocol in ("followed", "incidence")]
    np.testing.assert_equal(found, [followed, incidence])


def test_a_row_between_steps_counts_its_horizon_from_its_own_time(tmp_path):
    store = store_of(chart((0, ADMISSION), (10, *HIGH), (20, DISCHARGE)), tmp_path)
    rows = rows_at(store, asked((1, 1), (1, 2), (1, 10)))
    np.testing.assert_equal(outcome_within(store, rows, "elevated_lactate", 8, "followed"), [0, 1, NAN])
    with pytest.raises(WardcastError, match='Did you mean "elevated_lactate"'):
        outcome_within(store, rows, "elevated lactate", 8, "followed")


def test_a_row_after_the_record_has_ended_is_not_a_negative(tmp_path):
    store = store_of(chart((0, "lactate", 1), (5, "lactate", 1)), tmp_path)
    rows = rows_at(store, asked((1, 5), (1, 900)))
    np.testing.assert_equal(outcome_within(store, rows, "elevated_lactate", 8, "incidence"), [0, NAN])


@pytest.mark.parametrize("unit", ["us", "ns", "ms"])
def test_a_row_is_read_at_the_last_step_at_or_before_its_time(tmp_path, unit):
    store = store_of(random_records(0, 6), tmp_path)
    times = {who: hours(store.steps.time[store.steps_of([who - 1])]) for who in range(1, 7)}
    wanted = sorted({(who, hour + shift) for who in times for hour in times[who] for shift in (-0.125, 0, 0.125)})
    frame = asked(*wanted, *wanted[:9], (99, 0)).cast({"prediction_time": pl.Datetime(unit)})
    rows = rows_at(store, frame.reverse())
    expected = [(who, hour, max(t for t in times[who] if t <= hour)) for who, hour in wanted if hour >= times[who][0]]
    found = zip(
        store.subjects.subject_id[rows.subject], hours(rows.time), hours(store.steps.time[rows.step]), strict=True
    )
    assert list(found) == expected
