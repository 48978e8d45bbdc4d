"""Discrimination and calibration of binary forecasts, and the bootstrap over subjects."""

import numpy as np
from numba import njit

Weight = np.ndarray | None  # of each row; None counts them alike


def auroc(outcome: np.ndarray, score: np.ndarray, weight: Weight = None) -> float:
    """The chance that a positive row outscores a negative one; a tie counts half. NaN with one class."""
    return float(_aurocs(outcome, score, np.zeros(len(score), np.int64), np.ones((1, 1), np.uint8), weight)[0])


def auprc(outcome: np.ndarray, score: np.ndarray, weight: Weight = None) -> float:
    """Average precision, with one threshold per distinct score. NaN without a positive row."""
    order, tie_ends = _ranked(outcome, -score.astype(np.float64))
    if not outcome.any():
        return np.nan
    weight = _filled(weight, outcome)[order]
    found, flagged = (np.cumsum(each)[tie_ends - 1] for each in (weight * (outcome[order] > 0), weight))
    return float(np.diff(found, prepend=0) @ (found / flagged) / found[-1])


def brier(outcome: np.ndarray, risk: np.ndarray, weight: Weight = None) -> float:
    return float(np.average((risk.astype(np.float64) - outcome) ** 2, weights=weight))


def log_loss(outcome: np.ndarray, logit: np.ndarray, weight: Weight = None) -> float:
    return float(np.average(np.logaddexp(0, np.where(outcome, -logit, logit)), weights=weight))


def calibration(
    outcome: np.ndarray, risk: np.ndarray, bins: int = 10, weight: Weight = None
) -> list[tuple[float, float, int]]:
    """(mean risk, observed share, rows) in bins of about equal count. Equal risks share a bin."""
    _, place = np.unique(np.searchsorted(np.quantile(risk, np.arange(1, bins) / bins), risk), return_inverse=True)
    weight = _filled(weight, outcome)
    means = (np.bincount(place, weight * column) / np.bincount(place, weight) for column in (risk, outcome))
    return list(zip(next(means).tolist(), next(means).tolist(), np.bincount(place).tolist(), strict=True))


def recalibration(outcome: np.ndarray, logit: np.ndarray, weight: Weight = None, prior: float = 1e-6) -> np.ndarray:
    """The slopes and then the intercept of a logistic regression on logits: (rows,), or (scores, rows).

    `prior` is a precision that pulls towards their plain mean.
    """
    design, weight = np.vstack([logit, np.ones(len(outcome))]).T, _filled(weight, outcome)
    line = identity = np.append(np.full(design.shape[1] - 1, 1 / (design.shape[1] - 1)), 0)

    def cost(line: np.ndarray) -> float:
        return log_loss(outcome, design @ line, weight) * weight.sum() + prior * ((line - identity) ** 2).sum() / 2

    for _ in range(50):
        risk = sigmoid(design @ line)
        curvature = design.T @ (design * (weight * risk * (1 - risk))[:, None]) + prior * np.eye(len(line))
        step = np.linalg.solve(curvature, design.T @ (weight * (risk - outcome)) + prior * (line - identity))
        while cost(line - step) > cost(line) and np.abs(step).max() > 1e-9:
            step /= 2
        line = line - step
        if np.abs(step).max() < 1e-7:
            break
    return line


def log_odds(risk: float) -> float:
    return float(np.log(risk) - np.log1p(-risk))


def calibration_error(curve: list[tuple[float, float, int]]) -> float:
    predicted, observed, rows = np.array(curve).T
    return float(np.average(np.abs(predicted - observed), weights=rows))


def calibration_in_the_large(outcome: np.ndarray, logit: np.ndarray) -> float:
    """What must be added to the logits for the mean risk to be the observed share."""
    shift = 0.0
    for _ in range(100):
        risk = sigmoid(logit + shift)
        shift += (step := float(np.clip((outcome - risk).sum() / (risk * (1 - risk)).sum(), -1, 1)))
        if abs(step) < 1e-8:
            break
    return shift


def logits_of(risk: np.ndarray) -> np.ndarray:
    risk = risk.astype(np.float64).clip(1e-9, 1 - 1e-9)
    return np.log(risk) - np.log1p(-risk)


def sigmoid(logit: np.ndarray) -> np.ndarray:
    return np.exp(-np.logaddexp(0, -logit))


def delong_sd(outcome: np.ndarray, scores: list[np.ndarray], subject: np.ndarray, weight: Weight = None) -> float:
    """The standard error of one score's AUROC, or of the difference between two on the same rows.

    DeLong's estimate, with each subject's rows summed as Obuchowski (1997) does. Weights are taken as known.
    """
    weight, is_positive = _filled(weight, outcome), outcome > 0
    shares = [weight * side / (weight @ side) for side in (is_positive, ~is_positive)]
    placement = np.zeros(len(outcome))
    for sign, score in zip((1, -1), scores, strict=False):
        rank = np.unique(score, return_inverse=True)[1]
        positives, negatives = ((tied := np.bincount(rank, share)).cumsum() - tied / 2 for share in shares)
        placement += sign * np.where(is_positive, negatives[rank], 1 - positives[rank])
    sums = [np.bincount(subject, share * (placement - shares[0] @ placement)) for share in shares]
    sizes = np.array([len(np.unique(some)) for some in (subject[is_positive], subject[~is_positive], subject)])
    products = np.array([sums[0] @ sums[0], sums[1] @ sums[1], 2 * sums[0] @ sums[1]])
    return float(np.sqrt(max(products @ (sizes / (sizes - 1).clip(1)), 0)))


class Bootstrap:
    """Subjects drawn with replacement, each with all its rows. All scores share the draws, so they are paired."""

    def __init__(self, subjects: int, draws: int = 1000, seed: int = 0) -> None:
        random = np.random.default_rng(seed)
        counts = [
            np.bincount(random.integers(subjects, size=subjects), minlength=subjects).astype(np.uint8)
            for _ in range(draws)
        ]
        self.counts = np.stack(counts, axis=1)  # (subjects, draws)

    def aurocs(self, outcome: np.ndarray, score: np.ndarray, subject: np.ndarray, weight: Weight = None) -> np.ndarray:
        """One per draw; NaN where a draw has one class. `subject` numbers each row's subject from 0."""
        return _aurocs(outcome, score, subject, self.counts, weight)

    def shares(self, hit: np.ndarray, among: np.ndarray, subject: np.ndarray) -> np.ndarray:
        """One per draw: how many rows are a `hit`, for each that is `among`. NaN where none is."""
        hits, rows = (np.bincount(subject[each], minlength=len(self.counts)) for each in (hit, among))
        some = np.flatnonzero(hits + rows)
        totals = np.stack([hits[some], rows[some]]).astype(np.float64) @ self.counts[some]
        return totals[0] / np.where(totals[1] > 0, totals[1], np.nan)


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


def _filled(weight: Weight, outcome: np.ndarray) -> np.ndarray:
    return np.ones(len(outcome)) if weight is None else weight.astype(np.float64)


def _aurocs(
    outcome: np.ndarray, score: np.ndarray, subject: np.ndarray, counts: np.ndarray, weight: Weight
) -> np.ndarray:
    order, tie_ends = _ranked(outcome, score)
    return _mann_whitney(
        outcome[order] > 0, subject[order].astype(np.int64), _filled(weight, outcome)[order], tie_ends, counts
    )


@njit(cache=True, nogil=True, error_model="numpy")
def _mann_whitney(
    positive: np.ndarray, subject: np.ndarray, weight: np.ndarray, tie_ends: np.ndarray, counts: np.ndarray
) -> np.ndarray:
    """One sweep up the sorted rows serves all draws: the inner loops run over draws, and vectorise."""
    draws = counts.shape[1]
    wins, positives, negatives = np.zeros(draws), np.zeros(draws), np.zeros(draws)
    first = 0
    for stop in tie_ends:
        # A tie's positives meet the negatives before and after its own are added: each tied pair earns a half.
        for turn in range(3):
            for row in range(first, stop):
                drawn, size = counts[subject[row]], weight[row]
                if positive[row] and turn != 1:
                    for draw in range(draws):
                        wins[draw] += 0.5 * size * drawn[draw] * negatives[draw]
                        positives[draw] += 0.5 * size * drawn[draw]
                elif not positive[row] and turn == 1:
                    for draw in range(draws):
                        negatives[draw] += size * drawn[draw]
        first = stop
    return wins / (positives * negatives)
