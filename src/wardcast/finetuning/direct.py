"""The direct path: a ridge logistic regression on the history panel and on counts of tokens.

With a few thousand labels it is hard to beat, and a network that is averaged with it needs to learn only the rest.
"""

import numpy as np
import torch
from scipy.optimize import minimize
from scipy.sparse import csr_matrix
from scipy.special import ndtri
from torch import Tensor, nn

from wardcast import metrics

SHARES = np.array([0.001, 0.005, 0.02, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.98, 0.995, 0.999])
PENALTIES = 8 / 2.0 ** np.arange(12)  # tried in turn, until the validation loss rises
MOST_ROWS = 50_000
AGE_COLUMN, AGE_SCALE = -2, 4  # age has one column, where a signal has sixteen


class DirectPath(nn.Module):
    """Each statistic is ranked on a normal scale, and has one slope above its median and another below."""

    knots: Tensor
    heights: Tensor
    slopes: Tensor  # the panel's, the tokens', and the intercept

    def __init__(self, columns: int, tokens: int) -> None:
        super().__init__()
        self.register_buffer("knots", torch.zeros(columns, len(SHARES)))
        self.register_buffer("heights", torch.zeros(columns, len(SHARES)))
        self.register_buffer("slopes", torch.zeros(2 * columns + tokens + 1))

    def logits(self, panel: np.ndarray, counts: csr_matrix) -> np.ndarray:
        blocks = (slice(first, first + MOST_ROWS) for first in range(0, len(panel), MOST_ROWS))
        return np.concatenate([_logits(self._hinges(panel[b]), counts[b].log1p(), self.slopes.numpy()) for b in blocks])

    def fit(
        self, panel: np.ndarray, counts: csr_matrix, outcome: np.ndarray, weight: np.ndarray, validates: np.ndarray
    ) -> None:
        """A feature is penalised less the more it correlates with the outcome in the training rows."""
        train, validation = (
            np.sort(np.random.default_rng(0).permutation(np.flatnonzero(rows))[:MOST_ROWS])
            for rows in (~validates, validates)
        )
        self._place_knots(panel[train])
        dense, sparse, truth, share = self._hinges(panel[train]), counts[train].log1p(), outcome[train], weight[train]
        checked = self._hinges(panel[validation]), counts[validation].log1p()

        def through(rows: np.ndarray, power: int = 1) -> np.ndarray:
            """Each feature's sum over the rows, so weighted."""
            rows, tables = rows.astype(np.float32), (dense, sparse) if power == 1 else (dense**2, sparse.power(2))
            return np.concatenate([rows @ table for table in tables], dtype=np.float64)

        even, rate = share / share.sum(), np.average(truth, weights=share)
        mean = through(even)
        variance = (through(even, 2) - mean**2).clip(0) * (through(even, 2) > 1.0001 * mean**2)
        relevance = np.abs(through(even * (truth - rate))) / np.sqrt(variance + 1e-12) * (variance > 0)
        scale = np.sqrt(relevance / max(relevance.sum() / max(np.count_nonzero(variance), 1), 1e-12) + 0.2)
        scale *= (variance > 0) / np.sqrt(max(variance @ scale**2, 1e-12))

        def slopes_of(free: np.ndarray) -> np.ndarray:
            return np.append(free[:-1] * scale, free[-1] - free[:-1] * scale @ mean).astype(np.float32)

        def cost(free: np.ndarray, penalty: float) -> tuple[float, np.ndarray]:
            logits = _logits(dense, sparse, slopes_of(free)).astype(np.float64)
            error = share * (metrics.sigmoid(logits) - truth)
            gradient = np.append((through(error) - mean * error.sum()) * scale + penalty * free[:-1], error.sum())
            return metrics.log_loss(truth, logits, share) * share.sum() + penalty * free[:-1] @ free[:-1] / 2, gradient

        free, best = np.append(0 * scale, metrics.log_odds(rate)), np.inf
        for penalty in PENALTIES:
            free = minimize(cost, free, (penalty,), "L-BFGS-B", jac=True, options={"maxiter": 100, "ftol": 1e-6}).x
            loss = metrics.log_loss(outcome[validation], _logits(*checked, slopes_of(free)), weight[validation])
            if loss >= best:
                break
            best = loss
            self.slopes.copy_(torch.from_numpy(slopes_of(free)))

    def _place_knots(self, panel: np.ndarray) -> None:
        for column, values in enumerate(panel.T):
            if len(values := np.sort(values[np.isfinite(values)])):
                knots = values[(SHARES * (len(values) - 1)).round().astype(np.int64)]
                rank = (np.searchsorted(values, knots) + np.searchsorted(values, knots, side="right")) / 2
                self.knots.numpy()[column], self.heights.numpy()[column] = knots, ndtri(rank / len(values))
        self.heights[AGE_COLUMN] *= AGE_SCALE

    def _hinges(self, panel: np.ndarray) -> np.ndarray:
        curves = zip(panel.T, self.knots.numpy(), self.heights.numpy(), strict=True)
        ranks = np.nan_to_num(np.stack([np.interp(*curve) for curve in curves], axis=1, dtype=np.float32))
        return np.hstack([ranks.clip(min=0), ranks.clip(max=0)])


def _logits(dense: np.ndarray, sparse: csr_matrix, slopes: np.ndarray) -> np.ndarray:
    return dense @ slopes[: dense.shape[1]] + sparse @ slopes[dense.shape[1] : -1] + slopes[-1]
