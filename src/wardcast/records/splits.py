"""Which subjects a model may learn from."""

from collections.abc import Collection, Sequence
from pathlib import Path

import numpy as np
import polars as pl

from wardcast.errors import WardcastError
from wardcast.records.columns import as_ids, as_text, refuse_nulls
from wardcast.records.ids import IdMap
from wardcast.records.layout import read_columns
from wardcast.store import SPLIT_NAMES

CONVENTIONAL = ("train", "tuning", "held_out")
UNASSIGNED = "unassigned"


def conventional_names(names: Collection[str]) -> dict[str, str]:
    """The splits to read under another name: `test` is `held_out`, unless another split could be that too."""
    renamed = {}
    for wanted, spellings in SPLIT_NAMES.items():
        fitting = {name for name in names if name.lower() in spellings}
        if len(fitting) == 1 and wanted not in fitting:
            renamed[fitting.pop()] = wanted
    return renamed


def hashed_splits(subject_ids: pl.Series, seed: int = 0) -> pl.DataFrame:
    """An 80/10/10 split that depends on each id and the seed alone: adding subjects or upgrading moves nobody."""
    ids = subject_ids.cast(pl.Int64).unique().sort()
    # The output function of SplitMix64.
    mixed = ids.to_numpy().view(np.uint64) + np.uint64((seed + 1) * 0x9E3779B97F4A7C15 % 2**64)
    mixed = (mixed ^ (mixed >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
    mixed = (mixed ^ (mixed >> 27)) * np.uint64(0x94D049BB133111EB)
    tenth = ((mixed ^ (mixed >> 31)) % 10).astype(np.int64)
    return pl.DataFrame({"subject_id": ids, "split": pl.Series(CONVENTIONAL).gather(np.maximum(tenth - 7, 0))})


def folder_splits(files: Sequence[Path], top: Path) -> list[str] | None:
    """The split that each file's folder names, or None if no folder is named as splits usually are."""
    folders = [file.relative_to(top).parts[:-1] for file in files]
    named = [next((name for name in (*parts, top.name) if name in CONVENTIONAL), None) for parts in folders]
    usual = {name for spellings in SPLIT_NAMES.values() for name in spellings}
    if not any(named) and not any(parts[0].lower() in usual for parts in folders if parts):
        return None
    return [name or (parts[0] if parts else UNASSIGNED) for name, parts in zip(named, folders, strict=True)]


def read_splits(path: Path, id_map: IdMap | None = None) -> pl.DataFrame:
    return one_split_each(split_rows(path, id_map), str(path))


def split_rows(path: Path, id_map: IdMap | None = None) -> pl.DataFrame:
    where, rows = str(path), read_columns(path, ["subject_id", "split"])
    ids = refuse_nulls(as_ids(rows["subject_id"], where, id_map), where)
    return pl.DataFrame([ids, as_text(rows["split"], where)]).drop_nulls()


def one_split_each(splits: pl.DataFrame, where: str) -> pl.DataFrame:
    splits = splits.unique().sort("subject_id", "split")
    twice = splits.filter(pl.col("subject_id").is_duplicated())
    if len(twice):
        raise WardcastError(
            f'{where}: subject {twice[0, "subject_id"]} is in both "{twice[0, "split"]}" and "{twice[1, "split"]}", '
            f"which would leak between them (subjects affected: {twice['subject_id'].n_unique():,}). "
            "Keep each subject in one split."
        )
    return splits
