import numpy as np
import polars as pl
import pytest
from charts import ADMISSION, DISCHARGE, at_hour, chart, hours, random_records, store_of

from wardcast.evaluation.bedside import bedside_scores

NEWS2, QSOFA, SOFA = range(3)
# Both ends of every band of the Royal College of Physicians' chart, with their points.
BANDS = {
    "resp_rate": {8: 3, 9: 1, 11: 1, 12: 0, 20: 0, 21: 2, 24: 2, 25: 3},
    "spo2": {91: 3, 92: 2, 93: 2, 94: 1, 95: 1, 96: 0},
    "fio2": {21: 0, 24: 2},
    "sbp_noninvasive": {90: 3, 91: 2, 100: 2, 101: 1, 110: 1, 111: 0, 219: 0, 220: 3},
    "heart_rate": {40: 3, 41: 1, 50: 1, 51: 0, 90: 0, 91: 1, 110: 1, 111: 2, 130: 2, 131: 3},
    "gcs_total": {14: 3, 15: 0},
    "temperature": {35.0: 3, 35.1: 1, 36.0: 1, 36.1: 0, 38.0: 0, 38.1: 1, 39.0: 1, 39.1: 2},
}


def totals(store):
    return dict(zip(hours(store.steps.time), store.steps.bedside.tolist(), strict=True))


def test_news2_gives_each_reading_the_points_of_its_band(tmp_path):
    cases = [(signal, value, points) for signal, bands in BANDS.items() for value, points in bands.items()]
    records = pl.concat(chart((0, ADMISSION), (0, *case[:2]), subject_id=n) for n, case in enumerate(cases))
    store = store_of(records, tmp_path, split="train")
    assert store.steps.bedside[:, NEWS2].tolist() == [points for *_, points in cases]


def test_the_latest_assessment_stands_until_the_next_and_ends_with_the_visit(tmp_path):
    record = chart(
        (0, ADMISSION),
        *[(1, "resp_rate", 24), (1, "sbp_noninvasive", 95), (1, "gcs_total", 12), (1, "heart_rate", 115)],
        (2, "platelets", 90),
        (3, "resp_rate", 16),
        (14, "heart_rate", 95),
        (20, DISCHARGE),
        (100, ADMISSION),
    )
    assert totals(store_of(record, tmp_path, split="train")) == {
        0: [0, 0, 0],
        1: [2 + 2 + 3 + 2, 3, 2],
        2: [9, 3, 2 + 2],
        3: [7, 2, 4],
        14: [1, 2, 4],  # NEWS2's readings of hour 1 have lapsed
        20: [1, 2, 4],
        100: [0, 0, 0],
    }


@pytest.mark.parametrize("hour", [72, 168, 408])
def test_later_events_change_no_total(tmp_path, hour):
    records = random_records(0)
    whole = store_of(records, tmp_path / "whole", split="train")
    cut = store_of(records.filter((pl.col("time") < at_hour(hour)).fill_null(True)), tmp_path / "cut", whole.codebook)
    assert cut.steps.bedside.any()
    assert np.array_equal(cut.steps.bedside, whole.steps.bedside[np.array(hours(whole.steps.time)) < hour])


def test_the_parts_that_the_data_lacks_are_named(tmp_path):
    record = chart((0, ADMISSION), (1, "resp_rate", 24), (1, "fio2", 40), (1, "creatinine", 1), (1, "platelets", 90))
    news2, qsofa, sofa = bedside_scores(store_of(record, tmp_path, split="train"))
    assert (news2.is_scored, qsofa.is_scored, sofa.is_scored) == (True, False, True)
    assert news2.parts_missing == ["spo2", "systolic", "pulse", "consciousness", "temperature"]
    assert (news2.parts_incomplete, qsofa.parts_missing) == (["oxygen"], ["systolic", "mentation"])
    assert (sofa.parts_missing, sofa.parts_incomplete) == (["respiration", "liver", "circulation", "brain"], ["kidney"])
