"""Write a MEDS folder shard by shard, whole or not at all."""

import json
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any

import polars as pl

from wardcast.errors import WardcastError
from wardcast.files import whole_folder, write_document
from wardcast.records.columns import EVENT_SCHEMA
from wardcast.records.dataset import in_order
from wardcast.records.layout import NOT_EVENTS, SIMULATED_KEY

REPORT = "metadata/wardcast.json"
CODE_SCHEMA = pl.Schema({"code": pl.String(), "description": pl.String(), "parent_codes": pl.List(pl.String)})


class DatasetWriter:
    """`folder` is the draft of the data set, for sidecars; `report` and the codes' `descriptions` are saved with it."""

    def __init__(self, folder: Path, simulated: bool) -> None:
        self.folder = folder
        self.report: dict[str, Any] = {}
        self.codes: set[str] = set()
        self.descriptions = CODE_SCHEMA.to_frame()
        self.parquet_metadata = {SIMULATED_KEY: "true"} if simulated else None
        self._shards = Counter[str]()
        self._splits: list[pl.DataFrame] = []
        self._events = 0

    def add(self, events: pl.DataFrame, splits: pl.DataFrame) -> None:
        """Write whole subjects, as one new shard for each split. `splits` has subject_id and split for all of them."""
        types = pl.Schema(dict(EVENT_SCHEMA) | {"code": events["code"].dtype})  # an Enum is quicker until written
        events = in_order(events.select(*EVENT_SCHEMA.names(), "^text_value$").cast(types))
        splits = events.select(pl.col("subject_id").unique()).join(splits, on="subject_id", how="left", validate="1:1")
        if splits["split"].has_nulls():
            raise ValueError("Every subject needs a split.")
        for (split,), subjects in splits.partition_by("split", as_dict=True).items():
            if not re.fullmatch(r"\w[\w.-]{0,99}", split) or split in NOT_EVENTS:
                raise WardcastError(f'"{split}" cannot name a split. Use a plain name, such as held_out or hospital_b.')
            path = self.folder / "data" / split / f"{self._shards[split]}.parquet"
            shard = events.filter(pl.col("subject_id").is_in(subjects["subject_id"].implode()))
            write_table(shard, path, self.parquet_metadata)
            self._shards[split] += 1
        self.codes.update(events["code"].unique())
        self._splits.append(splits.select("subject_id", "split"))
        self._events += len(events)

    def _finish(self, metadata: Mapping[str, Any]) -> None:
        if not self._events:
            raise WardcastError("The input holds no events, so nothing was written. Check that it is the right one.")
        splits = pl.concat(self._splits).sort("subject_id")
        if splits["subject_id"].is_duplicated().any():
            raise ValueError("A subject was written to two shards.")
        folder = self.folder / "metadata"
        descriptions = self.descriptions.cast(CODE_SCHEMA)
        codes = pl.DataFrame({"code": sorted(self.codes)})
        write_table(codes.join(descriptions, on="code", how="left", maintain_order="left"), folder / "codes.parquet")
        write_table(splits, folder / "subject_splits.parquet")
        about = {"etl_name": "wardcast", "etl_version": version("wardcast"), "meds_version": version("meds")}
        about_text = json.dumps({**metadata, **about, "other_extension_columns": ["visit_id"]}, indent=1)
        (folder / "dataset.json").write_text(about_text + "\n", encoding="utf-8")
        sizes = dict(sorted(splits["split"].value_counts().rows()))
        self.report |= {"subjects": len(splits), "events": self._events, "splits": sizes}
        write_document(self.folder / REPORT, "dataset", 1, self.report)


def write_table(table: pl.DataFrame, path: Path, metadata: dict[str, str] | None = None) -> None:
    """MEDS asks for Arrow's 32-bit strings and lists, and polars would declare 64-bit ones."""
    import pyarrow as pa  # 35 MB that reading does without
    import pyarrow.parquet as pq

    narrow = {"code": pa.string(), "split": pa.string(), "description": pa.string()}
    narrow["parent_codes"] = pa.list_(pa.string())
    path.parent.mkdir(parents=True, exist_ok=True)
    arrow = table.to_arrow()
    schema = pa.schema([(column.name, narrow.get(column.name, column.type)) for column in arrow.schema], metadata)
    pq.write_table(
        arrow.cast(schema),
        path,
        compression="zstd",
        row_group_size=250_000,
        write_statistics=["subject_id"],
        use_dictionary=["code", "text_value"],
    )


@contextmanager
def write_dataset(
    out: Path, metadata: Mapping[str, Any], descriptions: pl.DataFrame | None = None, *, overwrite: bool = False
) -> Iterator[DatasetWriter]:
    """Yield a writer; `out` appears if the block succeeds.

    `metadata` goes to dataset.json, and `"simulated": True` there marks every shard too. `descriptions` has
    code, description and parent_codes. `overwrite` replaces only a folder that this function wrote.
    """
    with whole_folder(Path(out), REPORT, overwrite=overwrite) as draft:
        writer = DatasetWriter(draft, metadata.get("simulated") is True)
        if descriptions is not None:
            writer.descriptions = descriptions
        yield writer
        writer._finish(metadata)
