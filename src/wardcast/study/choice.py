"""Which arm to use. Only validation rows come here, so the test figures stay free of the choice."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from wardcast import metrics

ERRORS = 2  # standard errors that a lead must exceed
LEAST_LEAD = 0.001  # near an AUROC of 1, a smaller one can be certain and still not matter
KEYS = ("subject_id", "prediction_time", "boolean_value", "weight")


@dataclass(frozen=True)
class Contest:
    """The arms of one task, or the mean of several tasks."""

    arms: list[str]
    auroc: np.ndarray  # (arms,), the mean over seeds
    error: np.ndarray  # (arms, arms), the standard error of each difference
    seeds: int

    @property
    def best(self) -> int:
        return int(self.auroc.argmax())

    @property
    def noise(self) -> np.ndarray:
        return np.maximum(ERRORS * self.error[self.best], LEAST_LEAD)

    @property
    def level(self) -> list[str]:
        """The best arm, and those within noise of it."""
        behind = self.auroc.max() - self.auroc
        return [arm for arm, is_level in zip(self.arms, behind <= self.noise, strict=True) if is_level]

    def among(self, arms: Sequence[str]) -> "Contest":
        which = [self.arms.index(arm) for arm in arms]
        return Contest(list(arms), self.auroc[which], self.error[np.ix_(which, which)], self.seeds)


def contest(validation: Mapping[str, Mapping[Any, pl.DataFrame]]) -> Contest | None:
    """From each arm's rows, by seed. Takes the seeds in which every arm was scored on the same rows."""
    first, arms = next(iter(validation.values())), list(validation)
    seeds = [
        seed
        for seed in first
        if all(
            seed in rows and rows[seed].select(KEYS).equals(first[seed].select(KEYS)) for rows in validation.values()
        )
    ]
    if not seeds:
        return None
    aurocs = np.array([[_auroc(validation[arm][seed]) for seed in seeds] for arm in arms])
    # With all seeds' rows in one table, a subject who validates in several still counts once.
    rank = pl.col("model").rank() / pl.len()
    ranks = [np.concatenate([validation[arm][seed].select(rank)["model"].to_numpy() for seed in seeds]) for arm in arms]
    rows = pl.concat(first[seed] for seed in seeds)
    outcome, weight, error = _outcome(rows), rows["weight"].to_numpy(), np.zeros((len(arms), len(arms)))
    subject = np.unique(rows["subject_id"].to_numpy(), return_inverse=True)[1]
    for one, other in zip(*np.triu_indices(len(arms), 1), strict=True):
        of_rows = metrics.delong_sd(outcome, [ranks[one], ranks[other]], subject, weight)
        of_seeds = np.var(aurocs[one] - aurocs[other], ddof=1) / len(seeds) if len(seeds) > 1 else 0
        error[one, other] = error[other, one] = math.sqrt(of_rows**2 + of_seeds)
    return Contest(arms, aurocs.mean(axis=1), error, len(seeds))


def pooled(contests: Sequence[Contest]) -> Contest:
    """Of the same arms. Each task counts alike."""
    error = np.sqrt(np.sum([each.error**2 for each in contests], axis=0)) / len(contests)
    auroc = np.mean([each.auroc for each in contests], axis=0)
    return Contest(contests[0].arms, auroc, error, min(each.seeds for each in contests))


def recommend(found: Contest, arms: Sequence[str]) -> dict[str, Any]:
    """`arms` are all that the study has, the default first."""
    default, best, level = arms[0], found.arms[found.best], found.level
    chosen, lead, noise = default if default in level else best, None, None
    advice = f"Use {chosen}."
    if default in found.arms and default != best:
        at = found.arms.index(default)
        lead, noise = float(found.auroc.max() - found.auroc[at]), float(found.noise[at])
        verdict = "within" if chosen == default else "more than"
        advice += f" On validation, {best} leads the default by {lead:.3f}, which is {verdict} the noise ({noise:.3f})."
    else:
        advice += f" It {'is the default, and ' * (best == default)}has the best validation AUROC."
    if others := [arm for arm in level if arm not in (best, chosen)]:
        advice += f" Within noise of the best{' too' * (best != chosen)}: {', '.join(others)}."
    if absent := [arm for arm in arms if arm not in found.arms]:
        advice += f" Not compared, for lack of results: {', '.join(absent)}."
    if found.seeds == 1:
        advice += " With one seed, the noise leaves out the luck of training."
    return {
        "use": chosen, "best": best, "best_validation_auroc": float(found.auroc.max()), "lead_over_default": lead,
        "noise": noise, "within_noise": ", ".join(level), "seeds": found.seeds, "advice": advice,
    }  # fmt: skip


def _outcome(rows: pl.DataFrame) -> np.ndarray:
    return rows["boolean_value"].cast(pl.Float32).to_numpy()


def _auroc(rows: pl.DataFrame) -> float:
    return metrics.auroc(_outcome(rows), rows["model"].to_numpy(), rows["weight"].to_numpy())
