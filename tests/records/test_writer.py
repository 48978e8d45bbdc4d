import json
import shutil
from datetime import datetime

import meds
import polars as pl
import pyarrow.parquet as pq
import pytest

from wardcast.errors import WardcastError
from wardcast.records import EVENT_SCHEMA, open_dataset, write_dataset

EVENTS = pl.DataFrame(
    [(1, datetime(2021, 3, 4), "HR", 80.0, 5), (1, None, "GENDER//F", None, None), (2, None, "GENDER//M", None, None)],
    schema=EVENT_SCHEMA,
    orient="row",
)
SPLITS = pl.DataFrame({"subject_id": [1, 2], "split": ["train", "held_out"]})


def write(out, splits=SPLITS, **options):
    described = pl.DataFrame({"code": ["HR"], "description": ["Heart rate"], "parent_codes": [["LOINC/8867-4"]]})
    with write_dataset(out, {"dataset_name": "two", "simulated": True}, described, **options) as writer:
        writer.add(EVENTS, splits)
    return out


def test_output_is_valid_meds(tmp_path):
    out = write(tmp_path / "out")
    shard = pq.read_table(out / "data/train/0.parquet")
    meds.DataSchema.validate(shard)
    assert shard["code"].to_pylist() == ["GENDER//F", "HR"]
    codes = pq.read_table(out / meds.code_metadata_filepath)
    meds.CodeMetadataSchema.validate(codes)
    assert codes["code"].to_pylist() == ["GENDER//F", "GENDER//M", "HR"]
    meds.SubjectSplitSchema.validate(pq.read_table(out / meds.subject_splits_filepath))
    meds.DatasetMetadataSchema.validate(json.loads((out / meds.dataset_metadata_filepath).read_text()))


def test_simulated_mark_and_splits_survive_loss_of_metadata(tmp_path):
    shutil.rmtree(write(tmp_path / "out") / "metadata")
    data = open_dataset(tmp_path / "out")
    assert data.simulated and data.metadata == {} and data.splits.equals(SPLITS)


def test_failure_leaves_nothing(tmp_path):
    with pytest.raises(WardcastError, match="cannot name a split"):
        write(tmp_path / "out", SPLITS.with_columns(split=pl.lit("a/b")))
    with pytest.raises(ValueError, match="two shards"), write_dataset(tmp_path / "out", {}) as writer:
        writer.add(EVENTS, SPLITS)
        writer.add(EVENTS, SPLITS)
    assert list(tmp_path.iterdir()) == []


def test_only_our_own_output_is_overwritten_and_only_when_asked(tmp_path):
    out = write(tmp_path / "out")
    with pytest.raises(WardcastError, match="already exists"):
        write(out)
    (write(out, overwrite=True) / "metadata/wardcast.json").unlink()
    with pytest.raises(WardcastError, match="is kept"):
        write(out, overwrite=True)
