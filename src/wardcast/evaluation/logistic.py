"""The baseline of ridge logistic regression on the history panel. All cells are fitted in one product."""

import json
from typing import Any

import numpy as np
import torch
from torch.nn.functional import binary_cross_entropy_with_logits

from wardcast.model.embedding import HistoryEncoder
from wardcast.model.kernels.curves import curves
from wardcast.model.kernels.linear import linear

PENALTIES = (1.0, 0.1, 0.01)  # beside the mean loss over the variance of the outcome
MOST_ROWS, KNOT_ROWS, ITERATIONS = 100_000, 20_000, 60


def _design(panel: np.ndarray, knots: torch.Tensor, shape: torch.Tensor, flagged: list[int]) -> torch.Tensor:
    """Each column's rank on a normal scale, 0 where it is missing; then flags for what is missing."""
    rows = torch.from_numpy(np.ascontiguousarray(panel))
    return torch.cat([curves(rows, knots, shape), rows[:, flagged].isnan().float()], 1)


def fit_logistic(
    train: np.ndarray, tuning: np.ndarray, train_outcomes: np.ndarray, tuning_outcomes: np.ndarray
) -> list[tuple[str, dict[str, Any]]]:
    """For each column of the outcomes, a model as text and its setting. NaN outcomes are left out."""
    rows = np.random.default_rng(0).permutation(len(train))[:MOST_ROWS]
    ranks = HistoryEncoder(train.shape[1], 1).requires_grad_(False)
    ranks.fit(torch.from_numpy(train[rows[:KNOT_ROWS]]))
    patterns = np.packbits(np.isnan(train[rows[:KNOT_ROWS]]), axis=0)
    flagged = np.unique(patterns, axis=1, return_index=True)[1].tolist()
    design, checked = (_design(panel, ranks.knots, ranks.curves, flagged) for panel in (train[rows], tuning))
    truths = [torch.from_numpy(each).float() for each in (train_outcomes[rows], tuning_outcomes)]
    rate = (truths[0].nansum(0) + 0.5) / (truths[0].isfinite().sum(0) + 1)

    def loss_of(logits: torch.Tensor, truth: torch.Tensor) -> torch.Tensor:
        each = binary_cross_entropy_with_logits(logits, truth.nan_to_num(), truth.isfinite().float(), reduction="none")
        return each.sum(0) / truth.isfinite().sum(0).clamp(min=1)

    # The columns are nearly collinear. In whitened ones, and scaled by their rates, all cells converge together.
    mean = design.mean(0)
    spread, axes = torch.linalg.eigh((design.sub_(mean).T @ design / len(design)).double())
    best, cells = torch.full_like(rate, torch.inf), design.new_zeros(len(rate), design.shape[1] + 2)
    slopes, bias = design.new_zeros(len(rate), design.shape[1]), rate.logit().requires_grad_()
    for penalty in PENALTIES:
        size = (spread.clamp(min=0) + penalty).sqrt()
        free, whiten = (slopes.double() @ axes * size).float().requires_grad_(), (axes / size).T.float()
        optimiser = torch.optim.LBFGS(
            [free, bias], max_iter=ITERATIONS, history_size=10, tolerance_change=1e-5, line_search_fn="strong_wolfe"
        )

        def cost(free: torch.Tensor = free, whiten: torch.Tensor = whiten, penalty: float = penalty) -> torch.Tensor:
            free.grad = bias.grad = None
            weight = free @ whiten
            total = (loss_of(linear(design, weight, bias), truths[0]) / (rate * (1 - rate))).sum()
            (total := total + penalty * weight.square().sum() / 2).backward()
            return total

        optimiser.step(cost)
        slopes = free.detach() @ whiten
        intercept = bias.detach() - slopes @ mean
        loss = loss_of(linear(checked, slopes, intercept), truths[1])
        found = torch.cat([slopes, intercept[:, None], torch.full_like(rate, penalty)[:, None]], 1)
        cells, best = torch.where((loss < best)[:, None], found, cells), torch.minimum(loss, best)
    shared = {"knots": ranks.knots.tolist(), "shape": ranks.curves.tolist(), "flagged": flagged}
    return [
        (
            json.dumps(shared | {"slopes": cell[:-2], "intercept": cell[-2]}),
            {"penalty": cell[-1], "tuning_log_loss": loss},
        )
        for cell, loss in zip(cells.tolist(), best.tolist(), strict=True)
    ]


def logistic_risks(model: str, panel: np.ndarray) -> np.ndarray:
    saved = json.loads(model)
    knots, shape, slopes = (torch.tensor(saved[key]) for key in ("knots", "shape", "slopes"))
    blocks = np.array_split(panel, -(-len(panel) // MOST_ROWS) or 1)
    logits = torch.cat([_design(block, knots, shape, saved["flagged"]) @ slopes for block in blocks])
    return (logits.double() + saved["intercept"]).sigmoid().numpy()
