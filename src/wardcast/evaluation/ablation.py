"""Which features the GBM owes its score to: it is refitted without each group of them, and on each alone."""

from typing import ClassVar, Literal, get_args

import numpy as np
import polars as pl

from wardcast.evaluation.aggregates import Asked, Counted, Interval, Provenance, Result
from wardcast.evaluation.baseline import TOO_FEW
from wardcast.evaluation.bench import Bench
from wardcast.evaluation.gbm import Tuner, tree_risks
from wardcast.evaluation.paired import UNSHOWN, difference
from wardcast.evaluation.question import Question
from wardcast.evaluation.scorers import Scorers, Scores
from wardcast.history import Panel
from wardcast.progress import track

Group = Literal["static", "recency", "latest_value", "summary_statistics", "counts"]


class AblationCell(Counted, Asked):
    scorer: Literal["model", "gbm"]
    features: Literal["all", "without", "only"]
    group: Group | None = None
    difference: float | None = None  # its AUROC minus that of the GBM with all features
    difference_ci: Interval | None = None
    share: float | None = None  # of the GBM's lead over the model: lost without the group, or kept with it alone


class Ablation(Result):
    kind: ClassVar[str] = "ablation"

    provenance: Provenance
    columns: dict[Group, int]  # of the panel
    cells: list[AblationCell]

    def table(self) -> pl.DataFrame:
        rows = [cell.model_dump(exclude=UNSHOWN) for cell in self.cells]
        return pl.DataFrame(rows, infer_schema_length=None)


def group_of(column: str) -> Group:
    statistic = column.rpartition(".")[2]
    if column.startswith("fact.") or column in ("age_years", "sex_female", "hours_since_origin"):
        return "static"
    if statistic.startswith("hours_") or statistic == "in_icu":
        return "recency"
    if statistic.startswith(("n_", "ever_")):
        return "counts"
    return "latest_value" if statistic == "last" else "summary_statistics"


def lead_over(model: AblationCell) -> float | None:
    """The GBM's, if it is more than noise. Shares of anything else would mean nothing."""
    return -model.difference if model.difference and model.difference_ci and model.difference_ci[1] < 0 else None


def ablate(bench: Bench) -> Ablation:
    fitting, fits = bench.baselines.refitting(bench.chosen)
    groups = np.array([group_of(column) for column in Panel(**bench.store.codebook["panel"]).columns])
    columns = {group: int((groups == group).sum()) for group in get_args(Group) if group in groups}
    board, scorers = bench.board(), Scorers(bench, bench.store, bench.rows)
    cells: dict[Question, list[AblationCell]] = {question: [] for question in bench.chosen}
    full: dict[Question, np.ndarray | None] = {}

    def add(question: Question, scores: Scores, scorer: str, features: str, group: Group | None = None) -> None:
        fields, aurocs = board.discrimination(bench.outcome(question), scores)
        if question in full:
            fields |= difference("difference", aurocs, full[question])
        full.setdefault(question, aurocs)
        if group and (lead := lead_over(cells[question][1])):
            lost = -fields["difference"] / lead
            fields["share"] = lost if features == "without" else 1 - lost
        about = {"scorer": scorer, "features": features, "group": group}
        cells[question].append(AblationCell.model_validate(question._asdict() | about | fields))

    for question in bench.chosen:
        add(question, tree_risks(fits[question].model, bench.panel) if question in fits else TOO_FEW, "gbm", "all")
        add(question, scorers.model(question), "model", "all")
    scored = [question for question in bench.chosen if full[question] is not None]
    variants = [(features, group) for features in ("without", "only") for group in columns] if scored else []
    for features, group in track(variants, "Refitting the GBM", len(variants)):
        kept = (groups == group) == (features == "only")
        tuner, panel = Tuner(fitting.panels[0][:, kept], fitting.panels[1][:, kept]), bench.panel[:, kept]
        for question in scored:
            trees = tuner.refit(question.outcome(fitting.store, fitting.rows[0]), fits[question].setting)
            add(question, tree_risks(trees, panel), "gbm", features, group)
    return Ablation(**bench.stamp(), columns=columns, cells=[cell for own in cells.values() for cell in own])
