"""What rests on too few patients, and what depends on that. It goes before anything is rounded."""

from collections.abc import Callable, Sequence
from typing import Any

from wardcast.evaluation import comparison, missingness, results
from wardcast.evaluation.aggregates import CalibrationBin, Counted
from wardcast.finetuning.results import Score, TaskResults
from wardcast.gate.rules import Passage
from wardcast.reporting.card import Card

Changes = dict[str, Any]  # new values for some of an aggregate's fields


def is_small(cell: Counted | Score, least: int) -> bool:
    return min(cell.positive_subjects, cell.negative_subjects, cell.positives, cell.rows - cell.positives) < least


def _sound(cells: Sequence[Any], key: str, least: int) -> set[Any]:
    """The keys that have cells, and no small one."""
    return {getattr(cell, key) for cell in cells} - {getattr(cell, key) for cell in cells if is_small(cell, least)}


def _of_card(card: Card, passage: Passage) -> Changes:
    least = passage.min_count
    sizes = [card.sources[-1].subjects, card.train_subjects, card.tuning_subjects]
    folds = [score for each in card.evaluations if each.task for score in each.task.scores if score.part != "test"]
    is_few = any(size is not None and size < least for size in sizes) or any(is_small(each, least) for each in folds)
    undated = {"first": None, "last": None}
    return {
        "curves": [] if is_few or (card.design.finetune and not folds) else card.curves,
        "sources": [each.model_copy(update=undated) if each.subjects < least else each for each in card.sources],
    }


def _of_alerts(found: results.Results, passage: Passage) -> Changes:
    least = passage.min_count
    sound = _sound(found.cells, "question", least)
    spoilt = {cell.protocol for cell in found.cells if cell.auroc is not None and cell.question not in sound}
    kept: Changes = {
        name: [each for each in getattr(found, name) if each.question in sound]
        for name in ("differences", "subgroups", "operating_points", "decision_curves", "recalibrations")
    }
    timed = found.forecasts and min(found.forecasts.next_time.subjects, found.forecasts.next_time.rows) >= least
    return kept | {
        "means": [mean for mean in found.means if mean.protocol not in spoilt],
        # That a small group exists at all is withheld: it may be one patient's year or site.
        "subgroups": [
            each for each in kept["subgroups"] if max(each.positive_subjects, each.negative_subjects) >= least
        ],
        "decision_curves": [each for each in kept["decision_curves"] if each.rows >= least],
        "forecasts": found.forecasts if timed else None,
        "coverage": found.coverage if found.provenance.subjects >= least else None,
    }


def _of_cell(cell: results.Cell | Score, passage: Passage) -> Changes:
    """Neighbouring bins are joined until each has enough rows with the event, and without."""

    def joined(some: list[CalibrationBin]) -> CalibrationBin:
        rows = sum(each.rows for each in some)
        means = (sum(getattr(b, name) * b.rows for b in some) / max(rows, 1) for name in ("predicted", "observed"))
        return CalibrationBin(predicted=next(means), observed=next(means), rows=rows)

    bins, waiting = list[CalibrationBin](), list[CalibrationBin]()
    for each in cell.calibration or ():
        whole = joined(waiting := [*waiting, each])
        if round(min(whole.observed, 1 - whole.observed) * whole.rows, 6) >= passage.min_count:
            bins, waiting = [*bins, whole], []
    return {"calibration": [*bins[:-1], joined([bins[-1], *waiting])] if bins else None}


def _of_operating_point(point: results.OperatingPoint, passage: Passage) -> Changes:
    least, changes = passage.min_count, Changes()
    if min(point.warned_subjects, point.true_flags, point.onsets_warned, point.positives, point.flagged) < least:
        changes |= dict.fromkeys(("true_flags", "onsets_warned", "warned_subjects"), 0)
        changes |= dict.fromkeys(("sensitivity", "sensitivity_ci", "ppv", "ppv_ci", "lead_hours"))
    if min(point.flagged_subjects, point.alerts) < least:
        changes |= {"flagged": 0, "alerts": 0, "alerts_per_100_days": None, "ppv": None, "ppv_ci": None}
    return changes


def _of_decision_curve(curve: results.DecisionCurve, passage: Passage) -> Changes:
    return {"points": [p for p in curve.points if min(p.true_flags, p.flagged - p.true_flags) >= passage.min_count]}


def _of_forecasts(found: results.Forecasts, passage: Passage) -> Changes:
    def is_enough(part: Any) -> bool:
        return part is not None and min(part.subjects, part.events) >= passage.min_count

    values = found.next_values if is_enough(found.next_values) else None
    return {"next_events": list(filter(is_enough, found.next_events)), "next_values": values}


def _of_task(found: TaskResults, passage: Passage) -> Changes:
    pooled = _sound([score for score in found.scores if score.fold is None], "part", passage.min_count)
    in_all_folds = _sound(found.scores, "part", passage.min_count)
    return {
        "differences": [each for each in found.differences if each.part in pooled],
        "across_folds": [each for each in found.across_folds if each.part in in_all_folds],
        # How many patients have a code is not known here, so none counts as common.
        "importance": [each for each in found.importance if "validation" in pooled and passage.is_safe(each.feature)],
    }


def _of_comparison(found: comparison.Comparison, passage: Passage) -> Changes:
    spoilt = {(cell.protocol, cell.history) for cell in found.cells if cell.gaps and is_small(cell, passage.min_count)}
    return {"means": [mean for mean in found.means if (mean.protocol, mean.history) not in spoilt]}


def _of_missingness(found: missingness.Missingness, passage: Passage) -> Changes:
    few = {copy.name for copy in found.copies if copy.subjects_changed < passage.min_count}
    return {
        "copies": [
            each.model_copy(update={"events_changed": 0}) if each.name in few else each for each in found.copies
        ],
        "cells": [cell for cell in found.cells if cell.degradation not in few],
    }


THINNED: dict[type, Callable[[Any, Passage], Changes]] = {
    Card: _of_card,
    results.Results: _of_alerts,
    results.Cell: _of_cell,
    results.OperatingPoint: _of_operating_point,
    results.DecisionCurve: _of_decision_curve,
    results.Forecasts: _of_forecasts,
    Score: _of_cell,
    TaskResults: _of_task,
    comparison.Comparison: _of_comparison,
    missingness.Missingness: _of_missingness,
}
