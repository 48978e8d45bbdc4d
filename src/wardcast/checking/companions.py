"""Conformance of label files and sidecars, and whether they are about the subjects of the events."""

from pathlib import Path

import polars as pl

from wardcast.checking.findings import Ledger
from wardcast.records import Dataset, layout
from wardcast.records.columns import TEXT, as_ids, find_columns, refuse_nulls
from wardcast.records.ids import IdMap
from wardcast.records.labels import LABEL_ROW_SCHEMA, LABEL_VALUES, label_account, read_labels

KINDS = {"timestamps": (pl.Datetime,), "text": TEXT, "booleans": (pl.Boolean,), "vectors": (pl.Array, pl.List)}
# The columns that each sidecar needs, and those that it may have, with their kind if it matters.
SIDECARS: dict[str, tuple[dict[str, str | None], dict[str, str | None]]] = {
    "microbiology": ({"time": "timestamps", "spec_type_desc": "text", "positive_culture": "booleans"}, {}),
    "antibiotic_orders": ({"time": "timestamps", "drug": "text"}, {"stoptime": "timestamps", "route": "text"}),
    "notes": ({"note_id": None, "text": "text"}, {"charttime": "timestamps", "storetime": "timestamps"}),
    "note_embeddings": ({"note_id": None, "embedding": "vectors"}, {}),
    "sites": ({"site": None}, {"time": "timestamps"}),
}
LABEL_FAULTS = {
    "repeated": "{} rows repeat another's subject and time. Keep one of each.",
    "unknown_subject": "{} rows are of subjects who have no events, and get no forecast. Use the events' ids.",
    "no_prior_events": "{} rows come before their subject's first event, and get no forecast. Check their times.",
}


def check_labels(root: Path, data: Dataset | None, first_times: pl.DataFrame | None, ledger: Ledger) -> None:
    """Each file or folder in labels/ is one task. `first_times` is None unless every subject is known."""
    folder = root / "labels"
    files = _files(folder, "labels-unreadable", ledger)
    for task in dict.fromkeys(folder / file.relative_to(folder).parts[0] for file in files):
        with ledger.attempt("labels-unreadable", task):
            labels = read_labels(task, data=data)
            _check_label_schema(task, [file for file in files if file.is_relative_to(task)], ledger)
            _check_label_values(task, labels, ledger)
            account = {} if first_times is None else label_account(labels, first_times)
            for fault, message in LABEL_FAULTS.items():
                if count := account.get(fault):
                    slug = f"labels-{fault.replace('_', '-')}"
                    ledger.add("warning", slug, task, message.format(f"{count:,} of {len(labels):,}"))


def _check_label_schema(task: Path, files: list[Path], ledger: Ledger) -> None:
    wanted = {**LABEL_ROW_SCHEMA, **LABEL_VALUES}
    found = (column for file in files for column in pl.read_parquet_schema(file).items())
    if wrong := sorted({name for name, dtype in found if name not in wanted or dtype != wanted[name]}):
        ledger.add(
            "warning",
            "labels-schema",
            task,
            f"These columns have a name or type that MEDS labels do not: {', '.join(wrong)}. Other MEDS tools may "
            "refuse them: convert or remove them.",
        )


def _check_label_values(task: Path, labels: pl.DataFrame, ledger: Ledger) -> None:
    values = labels.select(pl.selectors.by_name(*LABEL_VALUES, require_all=False))
    if labels.is_empty():
        ledger.add("warning", "labels-empty", task, "It has no rows. Check how its cohort was chosen.")
    elif not values.width:
        ledger.add("note", "labels-without-values", task, "No value column is filled, so it gives only times.")
    elif values.n_unique() == 1:
        message = "Every row has the same label, so no metric is defined. Check how the label was made."
        ledger.add("warning", "labels-one-class", task, message)


def check_sidecars(root: Path, id_map: IdMap, subjects: pl.Series | None, ledger: Ledger) -> None:
    """`subjects` is None unless every subject is known."""
    for file in _files(root / "sidecars", "sidecar-unreadable", ledger):
        with ledger.attempt("sidecar-unreadable", file), layout.reading(file):
            table, where = layout.scan(file), str(file)
            _check_sidecar_columns(file, schema := table.collect_schema(), ledger)
            ids = table.group_by(find_columns(schema.names(), where, ["subject_id"])).len().collect(engine="streaming")
            named = refuse_nulls(as_ids(ids["subject_id"], where, id_map), where)
            if subjects is not None and (count := ids["len"].filter(~named.is_in(subjects.implode())).sum()):
                ledger.add(
                    "warning",
                    "sidecar-unknown-subject",
                    file,
                    f"{count:,} of {ids['len'].sum():,} rows are of subjects who have no events. Use the events' ids.",
                )


def _check_sidecar_columns(file: Path, schema: pl.Schema, ledger: Ledger) -> None:
    needed, optional = SIDECARS.get(file.stem, ({}, {}))
    types = {name.strip().lower(): dtype for name, dtype in schema.items()}
    faults = [f'"{name}" is absent' for name in needed if name not in types]
    faults += [
        f'"{name}" holds {types[name]}, not {kind}'
        for name, kind in (needed | optional).items()
        if kind and name in types and types[name].base_type() not in (*KINDS[kind], pl.Null)
    ]
    if faults:
        ledger.add("warning", "sidecar-columns", file, f"Column {'; '.join(faults)}. Add or convert them.")


def _files(folder: Path, slug: str, ledger: Ledger) -> list[Path]:
    with ledger.attempt(slug, folder):
        return layout.files_under(folder, ".parquet") if folder.is_dir() else []
    return []
