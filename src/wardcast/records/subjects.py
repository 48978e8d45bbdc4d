"""Who the subjects are: which of them are one person, and what the source called them."""

from pathlib import Path

import polars as pl

from wardcast.errors import WardcastError
from wardcast.records.columns import as_ids, as_text, refuse_nulls
from wardcast.records.ids import ID_MAP_SCHEMA, IdMap
from wardcast.records.layout import read_columns
from wardcast.records.splits import UNASSIGNED

GROUPS = "metadata/subject_groups.parquet"
SOURCE_IDS = "metadata/subject_ids.parquet"
GROUP_SCHEMA = pl.Schema({"subject_id": pl.Int64(), "group_id": pl.Int64()})


def read_groups(root: Path, id_map: IdMap | None = None) -> pl.DataFrame:
    """`subject_id` and `group_id` as declared; empty if the data set declares none."""
    if not (path := root / GROUPS).exists():
        return GROUP_SCHEMA.to_frame()
    where, rows = str(path), read_columns(path, GROUP_SCHEMA.names())
    groups = pl.DataFrame([refuse_nulls(as_ids(column, where, id_map), where) for column in rows]).unique()
    if twice := len(groups) - groups["subject_id"].n_unique():
        raise WardcastError(f"{where}: {twice:,} rows put a subject in a second group. List each subject once.")
    return groups


def with_groups(subjects: pl.DataFrame, groups: pl.DataFrame) -> pl.DataFrame:
    """Adds `group_id`, which is the subject's own id where none is declared."""
    if groups.is_empty():
        return subjects.with_columns(group_id="subject_id")
    joined = subjects.join(groups, on="subject_id", how="left", maintain_order="left")
    return joined.with_columns(pl.col("group_id").fill_null(pl.col("subject_id")))


def refuse_divided_groups(splits: pl.DataFrame, groups: pl.DataFrame, where: str) -> None:
    if groups.is_empty():
        return
    used = with_groups(splits.filter(pl.col("split") != UNASSIGNED), groups).select("group_id", "split").unique()
    divided = used.filter(pl.col("group_id").is_duplicated()).sort("group_id", "split")
    if len(divided):
        raise WardcastError(
            f'{where}: subjects who are one person are in both "{divided[0, "split"]}" and "{divided[1, "split"]}", '
            f"which would leak between them (groups affected: {divided['group_id'].n_unique():,}). "
            f"Keep each group of {GROUPS} in one split."
        )


def read_source_ids(root: Path) -> pl.DataFrame:
    if not (path := root / SOURCE_IDS).exists():
        return ID_MAP_SCHEMA.to_frame()
    where, rows = str(path), read_columns(path, ID_MAP_SCHEMA.names())
    columns = [as_ids(rows["id"], where), as_text(rows["source_id"], where)]
    table = pl.DataFrame([refuse_nulls(column, where) for column in columns]).unique()
    if table["id"].is_duplicated().any():
        raise WardcastError(f"{where} gives one id to two source ids, which merges patients. Extract the data again.")
    return table


def with_source_ids(frame: pl.DataFrame, hashed: pl.DataFrame) -> pl.DataFrame:
    """Add the ids as the source wrote them, for data in which some were text."""
    named = frame.join(hashed, left_on="subject_id", right_on="id", how="left", maintain_order="left")
    return named.with_columns(pl.col("source_id").fill_null(pl.col("subject_id").cast(pl.String)))
