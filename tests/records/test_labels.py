from datetime import datetime, timedelta

import polars as pl
import pytest

from wardcast.errors import WardcastError
from wardcast.records import open_dataset, read_label_rows
from wardcast.records.labels import label_account, read_labels

NOON = datetime(2021, 3, 4, 12)


def test_label_folder_keeps_every_row_in_order(tmp_path):
    rows = pl.DataFrame({"patient_id": [2, 1, 1], "prediction_time": [NOON] * 3, "boolean_value": [None] * 3})
    rows.cast({"patient_id": pl.Int32, "prediction_time": pl.Datetime("ns")}).write_parquet(tmp_path / "0.parquet")
    rows.clear().write_parquet(tmp_path / "1.parquet")
    assert read_label_rows(tmp_path).rows() == [(2, NOON), (1, NOON), (1, NOON)]
    assert read_label_rows(tmp_path / "1.parquet").schema == read_label_rows(tmp_path).schema


@pytest.mark.parametrize("written", ["2021-03-04T12:00:00.000", "2021-03-04 12:00", "2021-03-04T07:00:00-05:00"])
def test_csv_from_a_spreadsheet_is_read(tmp_path, written):
    (tmp_path / "at.csv").write_bytes(
        f"\ufeffSubject_ID,prediction_time\r\n9007199254740993,{written}\r\n\r\n".encode()
    )
    assert read_label_rows(tmp_path / "at.csv").rows() == [(2**53 + 1, NOON)]


@pytest.mark.parametrize(
    ("row", "message"), [("1,03/04/2021", "not ISO"), ("1,", "no value"), ("1.2E+17,2021-03-04", "float")]
)
def test_unreadable_label_row_is_refused(tmp_path, row, message):
    (tmp_path / "at.csv").write_text(f"subject_id,prediction_time\n{row}\n")
    with pytest.raises(WardcastError, match=rf"at\.csv.*{message}"):
        read_label_rows(tmp_path / "at.csv")


def test_zoned_labels_are_refused_for_naive_events():
    data = open_dataset(pl.DataFrame({"subject_id": [1], "time": [NOON], "code": ["HR"]}))
    labels = pl.DataFrame({"subject_id": [1], "prediction_time": [NOON]})
    assert read_label_rows(labels, data=data).equals(labels)
    with pytest.raises(WardcastError, match="label frame has times with a zone and the events frame"):
        read_label_rows(labels.with_columns(pl.col("prediction_time").dt.replace_time_zone("UTC")), data=data)


def labels_of(**values):
    return pl.DataFrame({"subject_id": [1, 2], "prediction_time": NOON, **values})


@pytest.mark.parametrize(
    ("column", "written", "values"),
    [
        ("boolean_value", [True, False], [True, False]),
        ("boolean_value", [1.0, 0.0], [True, False]),
        ("boolean_value", ["TRUE", "0"], [True, False]),
        ("integer_value", [3.0, -1.0], [3, -1]),
        ("float_value", [0.5, 2.0], [0.5, 2]),
        ("categorical_value", ["007", "7.0"], ["007", "7.0"]),
    ],
)
def test_the_filled_value_column_is_used_and_the_spare_ones_are_not(column, written, values):
    spare = {"boolean_value": None, "integer_value": float("nan"), "float_value": None}
    spare["categorical_value"] = pl.Series([None, None], dtype=pl.String)
    found = read_labels(labels_of(**spare | {column: written}))
    assert found.drop("subject_id", "prediction_time").to_dict(as_series=False) == {column: values}


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"boolean_value": [True, None]}, "no value"),
        ({"boolean_value": [0, 2]}, 'for example "2"'),
        ({"integer_value": [1.5, 2.0]}, r'for example "1\.5"'),
        ({"boolean_value": [[True], [False]]}, "cannot be read"),
    ],
)
def test_a_label_is_never_guessed(values, message):
    with pytest.raises(WardcastError, match=message):
        read_labels(labels_of(**values))


def test_every_label_row_is_under_one_heading():
    early = NOON - timedelta(microseconds=1)
    rows = [(1, NOON), (1, NOON), (1, early), (2, NOON), (7, NOON), (8, NOON), (9, NOON)]
    labels = pl.DataFrame(rows, ["subject_id", "prediction_time"], orient="row")
    account = label_account(labels, pl.DataFrame({"subject_id": [1, 2], "first_time": [NOON, None]}))
    assert account == {"usable": 1, "repeated": 1, "no_prior_events": 2, "unknown_subject": 3}
