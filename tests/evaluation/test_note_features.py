import numpy as np
import polars as pl
import pytest
from charts import ADMISSION, DISCHARGE, at_hour, chart, store_of

from wardcast import WardcastError
from wardcast.cohorts.landmarks import landmarks
from wardcast.evaluation.note_features import note_features, read_notes
from wardcast.records import open_dataset

NAN = np.nan


def with_notes(folder, *notes):
    """Two subjects alike, and notes from (subject, hour charted, hour stored, vector)."""
    stays = [(0, ADMISSION), (10, "heart_rate", 70), (34, DISCHARGE), (178, ADMISSION)]
    for part in ("data", "sidecars"):
        (folder / part).mkdir()
    pl.concat(chart(*stays, subject_id=n) for n in (1, 2)).write_parquet(folder / "data/0.parquet")
    rows = [(n, *(hour and at_hour(hour) for hour in times), vector) for n, *times, vector in notes]
    frame = pl.DataFrame(rows, ["subject_id", "charttime", "storetime", "embedding"], orient="row")
    frame.write_parquet(folder / "sidecars/note_embeddings.parquet")
    return open_dataset(folder)


def test_a_note_counts_from_when_it_could_be_read(tmp_path):
    notes = [(1, 1, 10, [2.0]), (1, 9, 11, [4.0]), (1, 11, 5, [12.0]), (1, 2, None, [99.0]), (2, 170, 178, [7.0])]
    data = with_notes(tmp_path, *notes)
    store = store_of(tmp_path, tmp_path / ".store", split="train")
    expected = [
        [0, 0, NAN, NAN, NAN],
        [1, 1, 0, 2, 2],
        [2, 3, 23, 6, 8],  # the note of hour 10 is 24 hours old
        [0, 0, 167, 8, 8],  # and now a week, in another visit
        *[[0, 0, NAN, NAN, NAN]] * 3,
        [1, 1, 0, 7, 7],
    ]
    rows = landmarks(store, store.subjects_in(None))
    np.testing.assert_array_equal(note_features(read_notes(data), store, rows), expected)
    assert note_features(read_notes(data).clear(), store, rows)[:, 0].tolist() == [0] * 8


def test_without_any_storetime_the_charttime_serves_with_a_warning(tmp_path, caplog):
    assert read_notes(with_notes(tmp_path, (1, 3, None, [1.0])))["time"].count() == 1
    assert "no storetime" in caplog.text


@pytest.mark.parametrize(
    ("notes", "message"),
    [
        ([(1, 1, 2, [1.0]), (1, 1, 2, [1.0, 2.0])], "as many finite numbers"),
        ([(1, 1, 2, [1.0]), (1, 1, 2, None)], "as many finite numbers"),
        ([(1, 1, 2, "text")], "as many finite numbers"),
        ([(3, 1, 2, [1.0])], "no timed note of the data's subjects"),
    ],
)
def test_a_sidecar_that_cannot_serve_is_refused(tmp_path, notes, message):
    with pytest.raises(WardcastError, match=message):
        read_notes(with_notes(tmp_path, *notes))
