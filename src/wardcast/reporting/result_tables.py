"""The tables of each kind of result."""

from collections.abc import Callable, Iterator
from typing import Any

from wardcast.evaluation.ablation import Ablation
from wardcast.evaluation.comparison import Comparison, Gap
from wardcast.evaluation.missingness import Missingness
from wardcast.evaluation.notes_probe import NotesProbe
from wardcast.evaluation.results import Results
from wardcast.finetuning.results import TaskResults
from wardcast.reporting.alert_tables import alert_tables, asked, counted, scored
from wardcast.reporting.card import Evaluation, stamp_of
from wardcast.reporting.description import day
from wardcast.reporting.table import GAP, P_VALUE, PERCENT, Figure, Row, Table, scorer_title, text, title

PARTS = {
    "test": "Each row is scored by the ensemble of the folds.",
    "validation": "Each row is scored by the fold that did not train on it. These rows chose when to stop and fitted "
    "the calibration, so they flatter a little.",
}


def tables_of(evaluation: Evaluation) -> list[Table]:
    return [table for result in evaluation.results for table in TABLES[result.kind](result) if table.rows]


def cautions_of(*results: Any) -> list[str]:
    def of(result: Any) -> list[str]:
        if isinstance(result, TaskResults):
            return result.cautions
        about: Any = result if isinstance(result, Results) else stamp_of(result)
        return about.cautions()

    return list(dict.fromkeys(caution for result in results for caution in of(result)))


def _of_task(results: TaskResults) -> Iterator[Table]:
    for part, about in PARTS.items():
        scores = [score for score in results.scores if score.part == part]
        gaps: dict[str, Row] = {
            gap.baseline: {"Model minus it": Figure(gap.auroc, gap.auroc_ci, GAP)}
            | {"DeLong p": Figure(gap.delong_p, form=P_VALUE)}
            for gap in results.differences
            if gap.part == part
        }
        when = f" The test is out of time, from {day(results.test_period)}." if results.test_period else ""
        pooled = [score for score in scores if score.fold is None]
        yield Table(
            f"task-{part}", f"{title(part)} set", about + when * (part == "test"),
            [
                {"Scorer": scorer_title(score.scorer)} | counted(score) | {"AUPRC": Figure(score.auprc)}
                | gaps.get(score.scorer, {})
                for score in pooled
            ],
        )  # fmt: skip
        yield Table(
            f"task-calibration-{part}", f"{title(part)} set: calibration", "A slope of 1 is ideal.",
            [
                {"Scorer": scorer_title(score.scorer), "Brier": Figure(score.brier, form=".4f")}
                | {"Predicted": Figure(score.mean_probability, form=PERCENT)}
                | {"Observed": Figure(score.observed, form=PERCENT)}
                | {"Slope": Figure(score.calibration_slope, form=".2f")}
                for score in pooled if score.brier is not None
            ],
        )  # fmt: skip
        folds: list[Row] = [
            {"Scorer": scorer_title(score.scorer), "Fold": str(score.fold + 1)}
            | counted(score)
            | {"AUPRC": Figure(score.auprc)}
            for score in scores
            if score.fold is not None and results.folds > 1
        ]
        folds += [
            {"Scorer": scorer_title(each.scorer), "Fold": what, "AUROC": Figure(auroc), "AUPRC": Figure(auprc)}
            for each in results.across_folds
            for what, auroc, auprc in (("mean", each.auroc_mean, each.auprc_mean), ("SD", each.auroc_sd, each.auprc_sd))
            if each.part == part and results.folds > 1
        ]
        yield Table(f"task-folds-{part}", f"{title(part)} set: each fold", "", folds)
    yield Table(
        "dropped-labels", "Label rows left out", "Scores are weighted for censoring.",
        [{"Because they": cause, "Rows": rows} for cause, rows in results.dropped.items()],
    )  # fmt: skip
    yield Table(
        "importance", "Feature importance",
        "What the GBMs rely on, over all folds. It says nothing about the network, or about causes. Look here for a "
        "feature that tells of the outcome.",
        [
            {"Scorer": scorer_title(each.scorer), "Feature": each.feature}
            | {"Share of the gain": Figure(each.gain_share, form=PERCENT)}
            for each in results.importance
        ],
    )  # fmt: skip


def _of_comparison(found: Comparison) -> Iterator[Table]:
    def apart(gap: Gap) -> Row:
        difference = Figure(gap.difference, gap.with_seeds_ci or gap.difference_ci, GAP)
        figures: Row = {"AUROC": Figure(gap.auroc), "Reference": Figure(gap.reference_auroc), "Difference": difference}
        return {"Arm": gap.arm} | figures | {"Seed SD": Figure(gap.seed_sd), "Verdict": gap.verdict}

    arms: list[Row] = [
        {"Arm": arm.name, "Seeds": ", ".join(map(text, arm.seeds)), "Note": ", ".join(arm.differs_in) or None}
        | {"Run digests": ", ".join(each.run_digest[:12] for each in arm.provenance)}
        for arm in found.arms
    ]
    yield Table("arms", "Comparison: arms", "The first is the reference. A note lists the settings that differ.", arms)
    about = (
        "Each arm minus the reference, on the same rows. With one seed in an arm, the interval covers patients only "
        "and the difference is a hypothesis: another seed may reverse it."
    ) + (f" A long history has more than {found.long_from:,} {found.long_unit}." if found.long_from else "")
    yield Table(
        "comparison-means", "Comparison: means", about,
        [
            {"Protocol": mean.protocol, "Histories": mean.history, "Cells": mean.cells} | apart(gap)
            for mean in found.means for gap in mean.gaps
        ],
    )  # fmt: skip
    yield Table(
        "comparison", "Comparison: each cell", about,
        [
            {"Protocol": cell.protocol} | asked(cell) | {"Histories": cell.history} | row
            for cell in found.cells for row in list(map(apart, cell.gaps)) or [{"Note": counted(cell)["Note"]}]
        ],
    )  # fmt: skip


def _of_ablation(found: Ablation) -> Iterator[Table]:
    yield Table(
        "ablation", "Feature-group ablation",
        "The GBM refitted without each group of features, and with it alone. The share is of its lead over the model: "
        "lost without the group, or kept with it alone.",
        [
            {"Protocol": cell.protocol} | scored(cell)
            | {"Features": f"{cell.features} {cell.group or ''}".replace("_", " ").strip()} | counted(cell)
            | {"Minus the full GBM": Figure(cell.difference, cell.difference_ci, GAP)}
            | {"Share": Figure(cell.share, form=".0%")}
            for cell in found.cells
        ],
    )  # fmt: skip


def _of_missingness(found: Missingness) -> Iterator[Table]:
    yield Table(
        "degradations", "Missingness: degraded copies", "A copy in which nothing changes is not scored.",
        [
            {"Copy": title(copy.name), "Events": copy.events, "Changed": copy.events_changed}
            | {"Patients changed": copy.subjects_changed}
            for copy in found.copies
        ],
    )  # fmt: skip
    yield Table(
        "missingness", "Missingness",
        "Nothing is refitted. Each change is from the same scorer on the clean data. "
        "The error is that of calibration.",
        [
            {"Protocol": cell.protocol} | asked(cell) | {"Copy": title(cell.degradation)} | scored(cell) | {
                "AUROC": Figure(cell.auroc),
                "Change": Figure(cell.auroc_change, cell.auroc_change_ci, GAP),
                "Minus GBM": Figure(cell.minus_gbm, cell.minus_gbm_ci, GAP),
                "AUPRC change": Figure(cell.auprc_change, cell.auprc_change_ci, GAP),
                "Error change": Figure(cell.calibration_error_change, cell.calibration_error_change_ci, GAP),
                "Note": counted(cell)["Note"],
            }
            for cell in found.cells
        ],
    )  # fmt: skip


def _of_notes(found: NotesProbe) -> Iterator[Table]:
    yield Table(
        "notes", "Notes probe", "The GBM with and without what the notes so far add to its features.",
        [
            {"Protocol": cell.protocol} | asked(cell) | {"Features": cell.features.replace("_", " ")} | counted(cell)
            | {"Rows with notes": cell.rows_with_notes}
            | {"Minus the panel": Figure(cell.difference, cell.difference_ci, GAP)}
            for cell in found.cells
        ],
    )  # fmt: skip


TABLES: dict[str, Callable[[Any], Iterator[Table]]] = {
    "alerts": alert_tables,
    "task": _of_task,
    "comparison": _of_comparison,
    "ablation": _of_ablation,
    "missingness": _of_missingness,
    "notes": _of_notes,
}
