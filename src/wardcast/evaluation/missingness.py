"""How the frozen model and baselines fare when the record loses events, or gets its results late."""

from pathlib import Path
from typing import Any, ClassVar, Literal

import numpy as np
import polars as pl

from wardcast.clinical.definitions import Bedside
from wardcast.cohorts.landmarks import Rows, rows_at
from wardcast.errors import WardcastError
from wardcast.evaluation.aggregates import Aggregate, Asked, Counted, Interval, Provenance, Result
from wardcast.evaluation.bench import Bench
from wardcast.evaluation.degradation import DEGRADATIONS, Family, Name, Transform, code_kinds, degraded
from wardcast.evaluation.paired import UNSHOWN, auprcs, calibration_errors, difference
from wardcast.evaluation.question import Question
from wardcast.evaluation.scorers import Scorers
from wardcast.files import scratch_beside
from wardcast.preparation.edited import Editor
from wardcast.store import Store

SEED = 0
Figures = dict[tuple[Question, str], dict[str, np.ndarray]]  # by question and scorer, then by name; with their draws


class Copy(Aggregate):
    """One degraded copy of the split. It was made from the data that the provenance names."""

    name: Name
    transform: Transform
    family: Family | None
    probability: float | None
    lag_hours: float | None
    seed: int
    data_fingerprint: str
    events: int  # of the scored subjects, before the edit
    events_changed: int  # with none, the copy has no cells
    subjects_changed: int


class DegradedCell(Counted, Asked):
    """Each change is from the same scorer on the clean data."""

    degradation: Name
    scorer: Literal["model", "gbm", "logistic", "tabicl", Bedside]
    auprc: float | None = None
    calibration_error: float | None = None
    auroc_change: float | None = None
    auroc_change_ci: Interval | None = None
    auprc_change: float | None = None
    auprc_change_ci: Interval | None = None
    calibration_error_change: float | None = None
    calibration_error_change_ci: Interval | None = None
    minus_gbm: float | None = None  # the model's AUROC, on the same copy
    minus_gbm_ci: Interval | None = None


class Missingness(Result):
    kind: ClassVar[str] = "missingness"

    provenance: Provenance
    copies: list[Copy]
    cells: list[DegradedCell]

    def table(self) -> pl.DataFrame:
        """A copy that changes nothing has one row, which says so."""
        hidden = UNSHOWN | {"auprc_change_ci", "calibration_error_change_ci"}
        rows = [cell.model_dump(exclude=hidden) for cell in self.cells]
        rows += [
            {"degradation": copy.name, "undefined": "it changes no event"}
            for copy in self.copies
            if not copy.events_changed
        ]
        frame = pl.DataFrame(rows, infer_schema_length=None)
        return frame.select(pl.selectors.by_name("degradation", require_all=False), pl.exclude("degradation"))


def degrade(bench: Bench, folder: Path) -> Missingness:
    """The copies lie in a temporary folder beside `folder`, one at a time."""
    if bench.data is None:
        raise WardcastError("The missingness protocol edits events. Give the MEDS folder instead of the store.")
    if not len(subjects := np.unique(bench.rows.subject)):
        raise WardcastError(f'The split "{bench.split}" has no landmarks. Choose another with --split.')
    bench.prepare_baselines(bench.chosen)
    editor, keys, copies = Editor(bench.data, bench.store, subjects), bench.rows.keys(bench.store), []
    kinds = code_kinds(bench.store.code_names, editor.encoder.meanings, editor.book.registry, editor.book.mapping)
    events = int(bench.store.steps.size[bench.store.steps_of(subjects)].sum())
    cells, clean = _cells(bench, "clean", bench.store, bench.rows, {})
    changed: list[tuple[int, int]] = []  # events and subjects, by batch

    def edit(batch: pl.DataFrame) -> pl.DataFrame:
        batch, owners = degraded(batch, kinds, how, SEED)
        changed.append((len(owners), owners.n_unique()))
        return batch

    for name, how in DEGRADATIONS.items():
        changed.clear()
        with scratch_beside(folder / name) as scratch:
            store = editor.write(scratch, edit)
            counts = dict(zip(("events_changed", "subjects_changed"), np.sum(changed, axis=0).tolist(), strict=True))
            about = {"name": name, "seed": SEED, "data_fingerprint": store.fingerprint, "events": events}
            copies.append(Copy.model_validate(how._asdict() | about | counts))
            if copies[-1].events_changed:
                rows = rows_at(store, keys)
                assert rows.keys(store).equals(keys), "an edit has moved a subject's first event"
                cells += _cells(bench, name, store, rows, clean)[0]
    return Missingness(**bench.stamp(), copies=copies, cells=cells)


def _cells(bench: Bench, name: Name, store: Store, rows: Rows, clean: Figures) -> tuple[list[DegradedCell], Figures]:
    """The scorers read `store`. The outcomes are those of the clean data."""
    scorers, board, cells, figures = Scorers(bench, store, rows), bench.board(), [], Figures()
    for question in bench.chosen:
        known = ~np.isnan(outcome := bench.outcome(question))
        risks, fields = scorers.probabilities(question, known), dict[str, dict[str, Any]]()
        for scorer, scores in (risks | scorers.rankings(question)).items():
            fields[scorer], aurocs = board.discrimination(outcome, scores)
            own = figures[question, scorer] = {}
            if aurocs is not None and not isinstance(scores, str):
                scored = outcome[known], scores[known], bench.person[known], bench.bootstrap
                own |= {"auroc": aurocs, "auprc": auprcs(*scored)}
                own |= {"calibration_error": calibration_errors(*scored)} if scorer in risks else {}
            for figure, values in own.items():
                before = clean.get((question, scorer), {}).get(figure)
                fields[scorer] |= {figure: values[0]} | difference(f"{figure}_change", values, before)
        model, gbm = (figures.get((question, scorer), {}).get("auroc") for scorer in ("model", "gbm"))
        fields["model"] |= difference("minus_gbm", model, gbm)
        cells += [
            DegradedCell.model_validate(question._asdict() | found | {"degradation": name, "scorer": scorer})
            for scorer, found in fields.items()
        ]
    return cells, figures
