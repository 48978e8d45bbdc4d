"""Gradient-boosted trees on the model's folds: on the history panel, and on which tokens are present."""

from collections.abc import Sequence
from typing import TypeAlias

import lightgbm
import numpy as np
from scipy.sparse import csr_matrix

from wardcast.evaluation.gbm import FIXED, GRID, MOST_ROUNDS

Table: TypeAlias = np.ndarray | csr_matrix
PATIENCE = 50
# BONSAI's XGBoost settings, under LightGBM's names. Its gamma of 1 is a gain of 1 here too.
PRESENCE = {
    "max_depth": 4, "num_leaves": 16, "learning_rate": 0.1, "bagging_fraction": 0.8, "bagging_freq": 1,
    "feature_fraction": 0.8, "min_sum_hessian_in_leaf": 3, "min_data_in_leaf": 1, "min_gain_to_split": 1,
    "lambda_l2": 1,
}  # fmt: skip
SMALL_TREES = {
    "learning_rate": 0.03, "num_leaves": 12, "min_data_in_leaf": 30, "feature_fraction": 0.15, "lambda_l2": 10,
    "bagging_fraction": 0.8, "bagging_freq": 1,
}  # fmt: skip
GRIDS = {"gbm": (*GRID, SMALL_TREES), "gbm_presence": (PRESENCE,)}


def fit_trees(
    scorer: str, table: Table, outcome: np.ndarray, weight: np.ndarray, folds: Sequence[np.ndarray], seed: int
) -> list[str]:
    """One model for each fold's validation rows, of the setting with the lowest log loss over all folds."""
    fixed = FIXED | {"seed": seed}
    binned = lightgbm.Dataset(table, outcome, weight=weight, params=fixed).construct()
    fits: list[list[tuple[float, str]]] = [[] for _ in GRIDS[scorer]]
    for validates in folds:
        train, validation = (
            binned.subset(np.flatnonzero(rows).tolist()).construct() for rows in (~validates, validates)
        )
        validation.reference = train  # they share bins already
        for setting, found in zip(GRIDS[scorer], fits, strict=True):
            stop = lightgbm.early_stopping(PATIENCE, verbose=False)
            booster = lightgbm.train(fixed | setting, train, MOST_ROUNDS, valid_sets=[validation], callbacks=[stop])
            found.append((booster.best_score["valid_0"]["binary_logloss"], booster.model_to_string()))
    return [trees for _, trees in min(fits, key=lambda found: sum(loss for loss, _ in found))]


def tree_logits(trees: str, table: Table) -> np.ndarray:
    return np.asarray(lightgbm.Booster(model_str=trees).predict(table, raw_score=True))


def gain_shares(models: Sequence[str]) -> np.ndarray:
    """Each column's share of the gain, over all folds."""
    gain = np.sum([lightgbm.Booster(model_str=trees).feature_importance("gain") for trees in models], axis=0)
    return gain / max(gain.sum(), 1e-12)
