"""Every way in which a data set departs from MEDS or could mislead a model, and a profile of what it holds."""

from dataclasses import replace
from pathlib import Path
from typing import get_args

import polars as pl

from wardcast.checking.companions import check_labels, check_sidecars
from wardcast.checking.findings import Finding, Findings, Ledger, Profile, Severity
from wardcast.checking.metadata import check_about, check_across_shards, check_codes, check_splits, draw_time_only
from wardcast.checking.profile import Examined, examine
from wardcast.checking.shards import Scanned, scan_shard
from wardcast.clinical.own_files import Definitions
from wardcast.progress import track
from wardcast.records import layout
from wardcast.records.conventions import Conventions
from wardcast.records.dataset import Declared, index_shards
from wardcast.records.shards import FRAME, event_table
from wardcast.records.splits import folder_splits
from wardcast.records.subjects import GROUPS, SOURCE_IDS, read_groups, read_source_ids, refuse_divided_groups

__all__ = ["Finding", "Findings", "Profile", "check"]


def check(data: Path | str | pl.DataFrame, definitions: Definitions | None = None) -> Findings:
    """Check a MEDS folder, a part of one, or a frame of events. Whatever is wrong with it is a finding."""
    ledger, examined, definitions = Ledger(), None, definitions or Definitions()
    name = FRAME if isinstance(data, pl.DataFrame) else str(data)
    with ledger.attempt("no-data", name), layout.reading(name):
        if isinstance(data, pl.DataFrame):
            declared = Declared()
            shards = [scan_shard(data.lazy(), name, Conventions(), declared.id_map, ledger)] if len(data) else []
            check_across_shards(name, shards, ledger)
            examined = _examine(name, shards, declared, None, definitions, ledger)
        else:
            examined = _check_folder(Path(data), name, definitions, ledger)
    findings = sorted(ledger.found.values(), key=lambda finding: get_args(Severity).index(finding.severity))
    return Findings(data=name, findings=findings, profile=examined.profile if examined else None)


def _check_folder(path: Path, name: str, definitions: Definitions, ledger: Ledger) -> Examined | None:
    root, top, files = layout.locate(path)
    metadata, conventions = check_about(root, ledger)
    declared, scanned = Declared(metadata, root=root), {}
    for file in track(files, "Checking shards", len(files)):
        with ledger.attempt("unreadable-shard", file):
            if (table := event_table(file)) is None:
                ledger.add("note", "file-without-events", file, "It is empty or holds labels, and is skipped. Move it.")
            else:
                scanned[file] = scan_shard(table, str(file), conventions, declared.id_map, ledger)
    shards = list(scanned.values())
    check_across_shards(name, shards, ledger)
    check_codes(root, shards, ledger)
    splits = check_splits(root, shards, folder_splits(list(scanned), top), declared.id_map, ledger)
    with ledger.attempt("source-ids-unreadable", root / SOURCE_IDS):
        read_source_ids(root)
    with ledger.attempt("groups-unreadable", root / GROUPS):
        declared = replace(declared, groups=read_groups(root, declared.id_map))
    if splits is not None:
        # A subject in two splits has its own finding, and is profiled in one.
        splits = splits.sort("subject_id", "split").unique("subject_id", keep="first")
        with ledger.attempt("group-in-two-splits", root / GROUPS):
            refuse_divided_groups(splits, declared.groups, str(root / GROUPS))
    declared = replace(declared, splits=splits, simulated=layout.is_simulated(metadata, scanned))
    examined = _examine(name, shards, declared, draw_time_only(root, ledger), definitions, ledger)
    # A subject who is absent from some of the shards may be in the others.
    has_gaps = any(slug in ("unreadable-shard", "profile-partial") for slug, _ in ledger.found)
    is_whole = not has_gaps and (path.samefile(root) or path.samefile(top))
    first_times = examined.first_times if examined and is_whole else None
    check_labels(root, examined.data if examined else None, first_times, ledger)
    check_sidecars(root, declared.id_map, None if first_times is None else first_times["subject_id"], ledger)
    return examined


def _examine(
    name: str,
    shards: list[Scanned],
    declared: Declared,
    drawn: list[str] | None,
    definitions: Definitions,
    ledger: Ledger,
) -> Examined | None:
    """The profile of the shards that can be read on one clock."""
    usable = [shard for shard in shards if shard.readable and shard.codes and len(shard.clocks) < 2]
    clock = next((shard.clocks for shard in usable if shard.clocks), set())
    readable = [shard.readable for shard in usable if shard.readable and shard.clocks <= clock]
    if not readable:
        if not any(finding.severity == "error" for finding in ledger.found.values()):
            ledger.add("error", "no-data", name, "It holds no events. Give rows of subject_id, time and code.")
        return None
    if left_out := len(shards) - len(readable):
        ledger.add(
            "note",
            "profile-partial",
            name,
            f"The profile omits {left_out:,} shards with errors. Check again once they are mended.",
        )
    with ledger.attempt("profile-failed", name), layout.reading(name):
        return examine(index_shards(name, readable, declared), drawn, definitions, ledger)
    return None
