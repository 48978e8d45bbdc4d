"""From each scorer's logits, fold by fold, to a task's results."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl

from wardcast import metrics
from wardcast.evaluation.aggregates import CalibrationBin
from wardcast.finetuning.examples import Examples
from wardcast.finetuning.questions import KEYS
from wardcast.finetuning.results import AcrossFolds, Difference, Part, Score

FEWEST_PEOPLE = 10  # with each label, for the folds together
TOO_GOOD = 0.99


def ensemble(logits: np.ndarray) -> np.ndarray:
    """(folds, rows), NaN where a fold has no say. The mean logit keeps the folds' calibration."""
    return np.nanmean(logits, axis=0)


class Scoreboard:
    def __init__(self) -> None:
        self.scores: list[Score] = []
        self.across_folds: list[AcrossFolds] = []
        self.differences: list[Difference] = []
        self.cautions: list[str] = []
        self.dumps: list[pl.DataFrame] = []

    def add(self, part: Part, examples: Examples, logits: Mapping[str, np.ndarray]) -> None:
        """Each scorer's logits are (folds, rows). All have NaN in the same places."""
        is_scored = np.flatnonzero(~np.isnan(logits["model"]).all(axis=0))
        examples, logits = examples.take(is_scored), {name: each[:, is_scored] for name, each in logits.items()}
        outcome, weight, (people, person) = (
            examples.outcome,
            examples.weight,
            np.unique(examples.group, return_inverse=True),
        )
        bootstrap, pooled, draws = metrics.Bootstrap(len(people)), {}, {}
        for scorer, folds in logits.items():
            each = []
            for number, (fold, has) in enumerate(zip(folds, ~np.isnan(folds), strict=True)):
                figures = _figures(outcome[has], fold[has], weight[has], person[has], 1)
                each.append(Score(part=part, scorer=scorer, fold=number, **figures))
            pooled[scorer] = logit = ensemble(folds)
            figures = _figures(outcome, logit, weight, person, FEWEST_PEOPLE)
            if "auroc" in figures:
                draws[scorer] = np.append(figures["auroc"], bootstrap.aurocs(outcome, logit, person, weight))
                curve = metrics.calibration(outcome, metrics.sigmoid(logit), weight=weight)
                figures |= {
                    "auroc_ci": metrics.interval(draws[scorer][1:]),
                    "calibration_slope": metrics.recalibration(outcome, logit, weight)[0],
                    "calibration": [CalibrationBin(predicted=p, observed=o, rows=n) for p, o, n in curve],
                }
                self.across_folds += [_across(each)] if all(score.auroc is not None for score in each) else []
            self.scores += [*each, Score(part=part, scorer=scorer, fold=None, **figures)]
        for baseline in [name for name in draws if name != "model"]:
            gap = draws["model"] - draws[baseline]
            error = metrics.delong_sd(outcome, [pooled["model"], pooled[baseline]], person, weight)
            p = math.erfc(abs(gap[0]) / error / math.sqrt(2)) if error else float(gap[0] == 0)
            self.differences.append(
                Difference(part=part, baseline=baseline, auroc=gap[0], auroc_ci=metrics.interval(gap[1:]), delong_p=p)
            )
        if any(found[0] >= TOO_GOOD for found in draws.values()):
            self.cautions.append(
                f"An AUROC of {TOO_GOOD} or more is rare in real records. Check that nothing in the input, such as the "
                "baselines' most important features, tells of the outcome."
            )
        columns = pooled | {f"model_fold_{number}": fold for number, fold in enumerate(logits["model"])}
        risks = {name: 1 / (1 + (-pl.Series(logit, nan_to_null=True)).exp()) for name, logit in columns.items()}
        self.dumps.append(examples.questions.rows.select(*KEYS, "boolean_value", "weight", part=pl.lit(part), **risks))


def _figures(
    outcome: np.ndarray, logit: np.ndarray, weight: np.ndarray, person: np.ndarray, fewest: int
) -> dict[str, Any]:
    figures: dict[str, Any] = {"rows": len(outcome), "positives": int(outcome.sum())}
    with_it, without = (len(np.unique(person[outcome == answer])) for answer in (1, 0))
    figures |= {"positive_subjects": with_it, "negative_subjects": without}
    for count, who in ((with_it, "with the outcome"), (without, "without it")):
        if count < fewest:
            return figures | {"undefined": f"too few patients {who}: {count}, and it takes {fewest}"}
    risk, is_flagged = metrics.sigmoid(logit), logit >= 0
    cells = np.bincount((2 * outcome + is_flagged).astype(np.int64), minlength=4).tolist()
    return figures | {
        "auroc": metrics.auroc(outcome, logit, weight),
        "delong_sd": metrics.delong_sd(outcome, [logit], person, weight),
        "auprc": metrics.auprc(outcome, logit, weight),
        "brier": metrics.brier(outcome, risk, weight),
        "log_loss": metrics.log_loss(outcome, logit, weight),
        "mean_probability": np.average(risk, weights=weight),
        "observed": np.average(outcome, weights=weight),
        "accuracy": np.average(is_flagged == outcome, weights=weight),
        "confusion": dict(
            zip(("true_negatives", "false_positives", "false_negatives", "true_positives"), cells, strict=True)
        ),
    }


def _across(folds: list[Score]) -> AcrossFolds:
    figures: dict[str, Any] = {}
    for name in ("auroc", "auprc"):
        values = [getattr(score, name) for score in folds]
        figures |= {f"{name}_mean": np.mean(values), f"{name}_sd": np.std(values, ddof=1) if len(values) > 1 else None}
    return AcrossFolds(part=folds[0].part, scorer=folds[0].scorer, **figures)
