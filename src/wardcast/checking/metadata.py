"""Conformance of the files beside the events, and of the shards with each other."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, get_args

import polars as pl

from wardcast.checking.findings import Dates, Ledger
from wardcast.checking.shards import MENDED, Scanned
from wardcast.files import read_document
from wardcast.records import layout
from wardcast.records.columns import as_text
from wardcast.records.conventions import Conventions, read_conventions
from wardcast.records.ids import IdMap
from wardcast.records.splits import CONVENTIONAL, UNASSIGNED, conventional_names, split_rows
from wardcast.records.writer import REPORT

CODES = "metadata/codes.parquet"
SPLIT_SCHEMA = pl.Schema({"subject_id": pl.Int64(), "split": pl.String()})


def check_about(root: Path, ledger: Ledger) -> tuple[dict[str, Any], Conventions]:
    path, metadata, conventions = root / layout.ABOUT, {}, Conventions()
    if not path.exists():
        ledger.add("warning", "dataset-json-missing", path, "It is absent. Add it, with the data's name and version.")
    with ledger.attempt("dataset-json-unreadable", path):
        metadata = layout.read_metadata(root)
        conventions = read_conventions(metadata, str(path))
    if metadata.get("dates", "undeclared") not in get_args(Dates):
        ledger.add(
            "warning", "dates-unknown", path, 'Its "dates" is not understood. Write "real", "shifted" or "pseudotime".'
        )
    if metadata.get("time_zone", "UTC") != "UTC":
        ledger.add(
            "warning",
            "time-zone-ignored",
            path,
            'Only "UTC" is understood as its "time_zone". Convert the times, or remove the key.',
        )
    return metadata, conventions


def draw_time_only(root: Path, ledger: Ledger) -> list[str] | None:
    """The lab events that our extraction found to carry only a draw time. None for data from other tools."""
    if (path := root / REPORT).exists():
        with ledger.attempt("report-unreadable", path):
            listed = read_document(path, "dataset", 1).get("draw_time_only")
            return [str(each) for each in listed] if isinstance(listed, list) else None
    return None


def check_codes(root: Path, shards: Sequence[Scanned], ledger: Ledger) -> None:
    if not (path := root / CODES).exists():
        ledger.add("warning", "codes-missing", path, "It is absent. Add it, with a row for every code.")
        return
    with ledger.attempt("codes-unreadable", path):
        listed = set(as_text(layout.read_columns(path, ["code"])["code"], str(path)))
        if unlisted := {code for shard in shards for code in shard.codes} - listed:
            ledger.add(
                "warning",
                "codes-unlisted",
                path,
                f"It lacks {len(unlisted):,} codes of the data, such as {min(unlisted)}. List every code.",
            )


def check_across_shards(name: str, shards: Sequence[Scanned], ledger: Ledger) -> None:
    if shards:
        subjects = pl.concat(shard.subjects for shard in shards)
        if twice := subjects.filter(subjects.is_duplicated()).n_unique():
            ledger.add(
                "error",
                "subject-in-two-shards",
                name,
                f"{twice:,} subjects have rows in several shards. {MENDED} Keep each subject in one.",
            )
    clocks = {zoned: shard.name for shard in shards for zoned in shard.clocks}
    if len(clocks) > 1:
        ledger.add(
            "error",
            "time-zones-mixed",
            name,
            f"{clocks[True]} has times with a zone and {clocks[False]} has times without. Give all times a zone, or "
            "none.",
        )


def check_splits(
    root: Path, shards: Sequence[Scanned], folders: list[str] | None, id_map: IdMap, ledger: Ledger
) -> pl.DataFrame | None:
    """Every subject and split that the file declares, or else the `folders` of the shards. None if neither does."""
    parts = (
        shard.subjects.to_frame().with_columns(split=pl.lit(split))
        for shard, split in zip(shards, folders or [UNASSIGNED] * len(shards), strict=True)
    )
    by_folder = pl.concat([SPLIT_SCHEMA.to_frame(), *parts]).unique()
    path, declared = layout.splits_file(root), None
    if path is None:
        basis = "Folder names decide the splits" if folders else "Subjects are split 80/10/10 by a hash of their id"
        ledger.add(
            "warning",
            "splits-missing",
            root / "metadata" / layout.SPLIT_FILES[0],
            f"It is absent. {basis}. Add it, so that every tool uses the same splits.",
        )
    else:
        with ledger.attempt("splits-unreadable", path):
            declared = split_rows(path, id_map).unique()
            _compare_splits(path, declared, by_folder, ledger)
    splits = by_folder if declared is None and folders else declared
    if splits is not None:
        where = path or root
        if twice := splits.filter(pl.col("subject_id").is_duplicated())["subject_id"].n_unique():
            ledger.add(
                "error",
                "subject-in-two-splits",
                where,
                f"{twice:,} subjects are in several splits, which leaks between them. Keep each in one.",
            )
        _check_split_names(set(splits["split"].unique()), where, ledger)
    return splits


def _check_split_names(names: set[str], where: Path, ledger: Ledger) -> None:
    renamed, remedy = conventional_names(names), f"name the splits {', '.join(CONVENTIONAL)}."
    if renamed:
        pairs = ", ".join(f'"{given}" as {read_as}' for given, read_as in renamed.items())
        ledger.add("note", "splits-renamed", where, f"Wardcast reads {pairs}. For other MEDS tools, {remedy}")
    absent = [name for name in CONVENTIONAL if name not in {*names, *renamed.values()}]
    if "train" in absent:
        ledger.add(
            "warning",
            "no-training-split",
            where,
            f"No subject is in `train`, so the data can be scored but not trained on. To train, {remedy}",
        )
    elif absent and (others := sorted(names - {*CONVENTIONAL, *renamed, UNASSIGNED})):
        ledger.add(
            "warning",
            "splits-unused",
            where,
            f"No split is {' or '.join(absent)}, and these are used only when asked for by name: {', '.join(others)}. "
            f"If that is not meant, {remedy}",
        )


def _compare_splits(path: Path, declared: pl.DataFrame, by_folder: pl.DataFrame, ledger: Ledger) -> None:
    if pl.read_parquet_schema(path) != dict(SPLIT_SCHEMA) or path.name != layout.SPLIT_FILES[0]:
        ledger.add(
            "warning",
            "splits-schema",
            path,
            f"Its name, columns or types are not those of MEDS 0.4. {MENDED} Save subject_id (int64) and split "
            f"(string) alone, as {layout.SPLIT_FILES[0]}.",
        )
    unlisted = by_folder.join(declared, on="subject_id", how="anti")
    if len(unlisted):
        in_split_folder = (unlisted["split"] != UNASSIGNED).any()
        ledger.add(
            "error" if in_split_folder else "warning",
            "subjects-unassigned",
            path,
            f"It omits {unlisted['subject_id'].n_unique():,} subjects, who are then in no split. List every subject.",
        )
    named = by_folder.filter(pl.col("split") != UNASSIGNED).join(declared, on="subject_id", how="semi")
    if moved := named.join(declared, on=["subject_id", "split"], how="anti")["subject_id"].n_unique():
        ledger.add(
            "error",
            "split-differs-from-folder",
            path,
            f"It gives {moved:,} subjects another split than their folder's. Wardcast follows the file, and other "
            "tools the folders. Make them agree.",
        )
