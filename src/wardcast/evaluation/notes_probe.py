"""Whether notes tell the GBM anything that the panel does not."""

from typing import ClassVar, Literal

import polars as pl

from wardcast.evaluation.aggregates import Asked, Counted, Interval, Provenance, Result
from wardcast.evaluation.bench import Bench


class NotesCell(Counted, Asked):
    features: Literal["panel", "panel_and_notes"]
    rows_with_notes: int  # of `rows`, those with a note at or before them
    difference: float | None = None  # its AUROC minus that of the panel alone
    difference_ci: Interval | None = None


class NotesProbe(Result):
    kind: ClassVar[str] = "notes"

    provenance: Provenance
    notes: int
    notes_without_time: int  # which are not used
    cells: list[NotesCell]

    def table(self) -> pl.DataFrame:
        return pl.DataFrame([cell.model_dump() for cell in self.cells], infer_schema_length=None)


def probe_notes(bench: Bench) -> NotesProbe:
    raise NotImplementedError
