"""Whether notes tell the GBM anything that the panel does not."""

from typing import ClassVar, Literal

import numpy as np
import polars as pl

from wardcast.evaluation.aggregates import Asked, Counted, Interval, Provenance, Result
from wardcast.evaluation.baseline import TOO_FEW
from wardcast.evaluation.bench import Bench
from wardcast.evaluation.gbm import Tuner, tree_risks
from wardcast.evaluation.note_features import HOURS_SINCE_LAST, note_features, read_notes
from wardcast.evaluation.paired import UNSHOWN, difference
from wardcast.progress import track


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
        return pl.DataFrame([cell.model_dump(exclude=UNSHOWN) for cell in self.cells], infer_schema_length=None)


def probe_notes(bench: Bench) -> NotesProbe:
    """The GBM with notes is tuned as the one without them was, and on the same rows."""
    notes = read_notes(bench.data)
    fitting, fits = bench.baselines.refitting(bench.chosen)
    train, tuning = (
        np.hstack([panel, note_features(notes, fitting.store, rows)])
        for panel, rows in zip(fitting.panels, fitting.rows, strict=True)
    )
    tuner, features = Tuner(train, tuning) if fits else None, note_features(notes, bench.store, bench.rows)
    panel, has_note = np.hstack([bench.panel, features]), ~np.isnan(features[:, HOURS_SINCE_LAST])
    board, cells = bench.board(), []
    for question in track(bench.chosen, "Tuning the GBM with notes", len(bench.chosen)):
        outcome = bench.outcome(question)
        about = question._asdict() | {"rows_with_notes": int((has_note & ~np.isnan(outcome)).sum())}
        risks = tree_risks(fits[question].model, bench.panel) if question in fits else TOO_FEW
        fields, without = board.discrimination(outcome, risks)
        cells.append(NotesCell.model_validate(about | fields | {"features": "panel"}))
        if without is not None and tuner and (outcomes := fitting.outcomes(question)):
            fields, with_notes = board.discrimination(outcome, tree_risks(tuner.fit(*outcomes).model, panel))
            fields |= difference("difference", with_notes, without)
        cells.append(NotesCell.model_validate(about | fields | {"features": "panel_and_notes"}))
    return NotesProbe(**bench.stamp(), notes=len(notes), notes_without_time=notes["time"].null_count(), cells=cells)
