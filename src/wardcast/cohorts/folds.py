"""Stratified folds of people."""

import numpy as np

from wardcast.training.edits import draws

ONE_FOLD_IN = 10  # a single fold validates on a tenth
FOLDS, TEST_SHARE, INDEX_DATE = range(3)  # what a draw is for


def chance(seed: int, ids: np.ndarray, purpose: int) -> np.ndarray:
    """Uniform in [0, 1), from the seed and the id alone."""
    return draws(seed, np.zeros(len(ids), np.int64), ids, purpose)


def deal_folds(group: np.ndarray, is_positive: np.ndarray, folds: int, seed: int) -> np.ndarray:
    """The fold that validates on each row; -1 if none does. A person's rows stay together.

    People are shuffled and dealt in turn, those with an outcome first.
    """
    people, person = np.unique(group, return_inverse=True)
    order = np.lexsort((chance(seed, people, FOLDS), np.bincount(person, is_positive, len(people)) == 0))
    fold = np.empty(len(people), np.int64)
    fold[order] = np.arange(len(people)) % (folds if folds > 1 else ONE_FOLD_IN)
    return np.where(fold < folds, fold, -1)[person]
