"""Read, repair and write MEDS data."""

from wardcast.records.columns import EVENT_SCHEMA
from wardcast.records.dataset import Batch, Dataset, open_dataset
from wardcast.records.labels import read_label_rows
from wardcast.records.splits import UNASSIGNED, hashed_splits
from wardcast.records.writer import DatasetWriter, write_dataset

__all__ = [
    "EVENT_SCHEMA",
    "UNASSIGNED",
    "Batch",
    "Dataset",
    "DatasetWriter",
    "hashed_splits",
    "open_dataset",
    "read_label_rows",
    "write_dataset",
]
