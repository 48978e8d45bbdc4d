import json

import numpy as np
import pytest
import torch
from sklearn.linear_model import LogisticRegression

from wardcast.evaluation.logistic import _design, fit_logistic, logistic_risks


def test_each_cell_is_scikit_learn_s_ridge_fit_on_its_own_rows():
    random = np.random.default_rng(0)
    panel = (random.normal(size=(6000, 20)) + random.normal(size=(6000, 1))).astype(np.float32)
    panel[random.random(6000) < 0.3, :2] = np.nan
    logits = np.stack([panel[:, 5] - panel[:, 6] - 1, 2 * np.isnan(panel[:, 0]) + panel[:, 9] - 5], axis=1)
    outcomes = (random.random(logits.shape) < 1 / (1 + np.exp(-logits))).astype(float)
    outcomes[::3, 1] = np.nan
    fits = fit_logistic(panel[:4000], panel[4000:], outcomes[:4000], outcomes[4000:])
    for (model, setting), outcome in zip(fits, outcomes[:4000].T, strict=True):
        saved, known = json.loads(model), ~np.isnan(outcome)
        design = _design(panel, torch.tensor(saved["knots"]), torch.tensor(saved["shape"]), saved["flagged"]).numpy()
        strength = setting["penalty"] * known.sum() * outcome[known].var()
        plain = LogisticRegression(C=1 / strength, tol=1e-8, max_iter=1000).fit(design[:4000][known], outcome[known])
        assert logistic_risks(model, panel[4000:]) == pytest.approx(plain.predict_proba(design[4000:])[:, 1], abs=0.01)
