"""Discrimination and calibration of binary forecasts, and the bootstrap over subjects."""

import numpy as np
from numba import njit


def auroc(outcome: np.ndarray, score: np.ndarray) -> float:
    """The chance that a positive row outscores a negative one; a tie counts half. NaN with one class."""
    return float(_weighted_aurocs(outcome, score, np.zeros(len(score), np.int64), np.ones((1, 1), np.uint8))[0])


def auprc(outcome: np.ndarray, score: np.ndarray) -> float:
    """Average precision, with one threshold per distinct score. NaN without a positive row."""
    order, tie_ends = _ranked(outcome, -score.astype(np.float64))
    if not outcome.any():
        return np.nan
    found = np.cumsum(outcome[order] > 0)[tie_ends - 1]
    return float(np.diff(found, prepend=0) @ (found / tie_ends) / found[-1])


def brier(outcome: np.ndarray, risk: np.ndarray) -> float:
    return float(np.mean((risk.astype(np.float64) - outcome) ** 2))


def calibration(outcome: np.ndarray, risk: np.ndarray, bins: int = 10) -> list[tuple[float, float, int]]:
    """(mean risk, observed share, rows) in bins of about equal count. Equal risks share a bin."""
    place = np.searchsorted(np.quantile(risk, np.arange(1, bins) / bins), risk)
    groups = (place == index for index in np.unique(place))
    return [(float(risk[rows].mean()), float(outcome[rows].mean()), int(rows.sum())) for rows in groups]


class Bootstrap:
    """Subjects drawn with replacement, each with all its rows. All scores share the draws, so they are paired."""

    def __init__(self, subjects: int, draws: int = 1000, seed: int = 0) -> None:
        random = np.random.default_rng(seed)
        counts = [
            np.bincount(random.integers(subjects, size=subjects), minlength=subjects).astype(np.uint8)
            for _ in range(draws)
        ]
        self.counts = np.stack(counts, axis=1)  # (subjects, draws)

    def aurocs(self, outcome: np.ndarray, score: np.ndarray, subject: np.ndarray) -> np.ndarray:
        """One per draw; NaN where a draw has one class. `subject` numbers each row's subject from 0."""
        return _weighted_aurocs(outcome, score, subject, self.counts)


def interval(draws: np.ndarray) -> tuple[float, float]:
    """The 95% percentile interval of the draws that are defined."""
    low, high = np.nanpercentile(draws, [2.5, 97.5])
    return float(low), float(high)


def _ranked(outcome: np.ndarray, score: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows by rising score, and where in that order each run of equal scores stops."""
    if np.isnan(outcome).any() or np.isnan(score).any():
        raise ValueError("A NaN outcome would pass for a negative, and a NaN score for the highest. Drop those rows.")
    order = np.argsort(score)
    ranked = score[order]
    return order, np.append(np.flatnonzero(ranked[1:] != ranked[:-1]) + 1, len(order))


def _weighted_aurocs(outcome: np.ndarray, score: np.ndarray, subject: np.ndarray, counts: np.ndarray) -> np.ndarray:
    order, tie_ends = _ranked(outcome, score)
    return _mann_whitney(outcome[order] > 0, subject[order].astype(np.int64), tie_ends, counts)


@njit(cache=True, nogil=True, error_model="numpy")
def _mann_whitney(positive: np.ndarray, subject: np.ndarray, tie_ends: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """One sweep up the sorted rows serves all draws: the inner loops run over draws, and vectorise."""
    draws = counts.shape[1]
    wins, positives, negatives = np.zeros(draws), np.zeros(draws), np.zeros(draws)
    first = 0
    for stop in tie_ends:
        # A tie's positives meet the negatives before and after its own are added: each tied pair earns a half.
        for turn in range(3):
            for row in range(first, stop):
                if positive[row] and turn != 1:
                    for draw in range(draws):
                        wins[draw] += 0.5 * counts[subject[row], draw] * negatives[draw]
                        positives[draw] += 0.5 * counts[subject[row], draw]
                elif not positive[row] and turn == 1:
                    for draw in range(draws):
                        negatives[draw] += counts[subject[row], draw]
        first = stop
    return wins / (positives * negatives)
