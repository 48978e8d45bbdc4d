"""The baseline: gradient-boosted trees on the history panel, tuned for each cell."""

from typing import Any, NamedTuple

import lightgbm
import numpy as np

GRID = (
    {"learning_rate": 0.05, "num_leaves": 31, "min_data_in_leaf": 100, "feature_fraction": 0.3, "lambda_l2": 10},
    {"learning_rate": 0.05, "num_leaves": 63, "min_data_in_leaf": 300, "feature_fraction": 0.15, "lambda_l2": 100},
    {"learning_rate": 0.1, "num_leaves": 7, "min_data_in_leaf": 20, "feature_fraction": 0.3, "lambda_l2": 30},
)
MOST_ROUNDS = 2000
PATIENCE = 30
FIXED = {
    "objective": "binary", "metric": "binary_logloss", "max_bin": 63, "feature_pre_filter": False,
    "force_col_wise": True, "deterministic": True, "verbosity": -1,
}  # fmt: skip


class Fitted(NamedTuple):
    model: str  # trees are in LightGBM's text format
    setting: dict[str, Any]


def tree_risks(trees: str, panel: np.ndarray) -> np.ndarray:
    return np.asarray(lightgbm.Booster(model_str=trees).predict(panel)) if len(panel) else np.empty(0)


class Tuner:
    """Bins the panel once, for all the cells that are fitted on its rows."""

    def __init__(self, train: np.ndarray, tuning: np.ndarray, seed: int = 0) -> None:
        self.fixed = FIXED | {"seed": seed}
        self.train = lightgbm.Dataset(train, np.zeros(len(train)), params=self.fixed).construct()
        self.tuning = lightgbm.Dataset(
            tuning, np.zeros(len(tuning)), reference=self.train, params=self.fixed
        ).construct()

    def fit(self, train_outcome: np.ndarray, tuning_outcome: np.ndarray) -> Fitted:
        """The setting and number of rounds with the lowest log loss on the tuning rows. NaN outcomes are left out."""
        train, tuning = _labelled(self.train, train_outcome), _labelled(self.tuning, tuning_outcome)
        tuning.reference = train  # they share bins already, and LightGBM would otherwise try to make them again
        fits = []
        for setting in GRID:
            stop = lightgbm.early_stopping(PATIENCE, verbose=False)
            booster = lightgbm.train(self.fixed | setting, train, MOST_ROUNDS, valid_sets=[tuning], callbacks=[stop])
            found = {
                "rounds": booster.best_iteration,
                "tuning_log_loss": booster.best_score["valid_0"]["binary_logloss"],
            }
            fits.append(Fitted(booster.model_to_string(), setting | found))
        return min(fits, key=lambda fit: fit.setting["tuning_log_loss"])

    def refit(self, train_outcome: np.ndarray, tuned: dict[str, Any]) -> str:
        """The trees of a setting and number of rounds that were chosen before."""
        setting, train = {key: tuned[key] for key in GRID[0]}, _labelled(self.train, train_outcome)
        return lightgbm.train(self.fixed | setting, train, tuned["rounds"]).model_to_string()


def _labelled(binned: lightgbm.Dataset, outcome: np.ndarray) -> lightgbm.Dataset:
    rows = np.flatnonzero(~np.isnan(outcome))
    return binned.subset(rows.tolist()).construct().set_label(outcome[rows])
