"""Figures with their bootstrap draws, so that any two on the same rows have a paired difference.

Each is an array: the estimate, then one value per draw.
"""

from typing import Any

import numpy as np
from numba import njit

from wardcast import metrics

BINS = 10
UNSHOWN = {"positive_subjects", "negative_subjects", "skipped_draws", "auroc_ci"}  # in a table of differences


def difference(name: str, ours: np.ndarray | None, theirs: np.ndarray | None) -> dict[str, Any]:
    """The fields `name` and `name_ci`, if both figures are defined."""
    if ours is None or theirs is None:
        return {}
    return {name: ours[0] - theirs[0], f"{name}_ci": metrics.interval((ours - theirs)[1:])}


def auprcs(outcome: np.ndarray, score: np.ndarray, subject: np.ndarray, bootstrap: metrics.Bootstrap) -> np.ndarray:
    order = np.argsort(score)[::-1]
    draws = _average_precisions(outcome[order] > 0, score[order].astype(np.float64), subject[order], bootstrap.counts)
    return np.append(metrics.auprc(outcome, score), draws)


def calibration_errors(
    outcome: np.ndarray, risk: np.ndarray, subject: np.ndarray, bootstrap: metrics.Bootstrap
) -> np.ndarray:
    """Every draw keeps the bins of the whole sample."""
    place = np.searchsorted(np.quantile(risk, np.arange(1, BINS) / BINS), risk)
    sums = np.zeros((BINS + 1, len(bootstrap.counts)))  # by subject: the excess risk in each bin, then the rows
    np.add.at(sums, (place, subject), risk - outcome)
    np.add.at(sums[BINS], subject, 1)
    totals = np.column_stack([sums.sum(axis=1), sums @ bootstrap.counts])
    return np.abs(totals[:BINS]).sum(axis=0) / np.where(totals[BINS] > 0, totals[BINS], np.nan)


@njit(cache=True, nogil=True, error_model="numpy")
def _average_precisions(positive: np.ndarray, score: np.ndarray, subject: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """One sweep down the sorted rows serves all draws."""
    draws = counts.shape[1]
    area, found, tied, flagged = np.zeros(draws), np.zeros(draws), np.zeros(draws), np.zeros(draws)
    has_tied = False
    for row in range(len(score)):
        drawn = counts[subject[row]]
        for draw in range(draws):
            flagged[draw] += drawn[draw]
            tied[draw] += drawn[draw] * positive[row]
        has_tied |= positive[row]
        if has_tied and (row + 1 == len(score) or score[row + 1] != score[row]):
            for draw in range(draws):
                found[draw] += tied[draw]
                area[draw] += tied[draw] * found[draw] / max(flagged[draw], 1)
                tied[draw] = 0
            has_tied = False
    return area / found
