"""A cohort on disk."""

from pathlib import Path

import polars as pl

from wardcast.cohorts.cohort import PARTS, Cohort
from wardcast.cohorts.diagram import flow_diagram
from wardcast.files import read_document, write_document
from wardcast.records.layout import reading, scan
from wardcast.spreadsheets import write_csv

MARKER, ROWS, SUBJECTS, LABELS = "cohort.json", "rows.parquet", "subjects.parquet", "labels"
VERSION = 1


def save_cohort(cohort: Cohort, folder: Path) -> None:
    (folder / LABELS).mkdir()
    for part in PARTS:
        cohort.labels(part).write_parquet(folder / LABELS / f"{part}.parquet")
    cohort.rows.write_parquet(folder / ROWS)
    cohort.subjects.write_parquet(folder / SUBJECTS)
    write_csv(cohort.attrition, folder / "attrition.csv", "necessary")
    (folder / "attrition.svg").write_text(flow_diagram(cohort), encoding="utf-8")
    content = cohort.about | {"attrition": cohort.attrition.to_dicts()}
    write_document(folder / MARKER, "cohort", VERSION, content)


def cohort_at(path: Path) -> Cohort | None:
    """The cohort that `path` is, or whose label files it is. One part's file gives that part."""
    path = path.resolve()
    folder = path.parent.parent if path.parent.name == LABELS else path.parent if path.name in (LABELS, ROWS) else path
    if not (folder / MARKER).is_file() or not path.exists():
        return None
    about = read_document(folder / MARKER, "cohort", VERSION)
    with reading(folder / ROWS):
        rows, subjects = scan(folder / ROWS).collect(), scan(folder / SUBJECTS).collect()
    if path.parent.name == LABELS:
        if path.stem not in PARTS:
            return None
        rows = rows.filter(part=path.stem)
    return Cohort(rows, subjects, pl.DataFrame(about.pop("attrition")), about)
