"""TabICLv2, which is not fitted: it reads a sample of the training rows beside those that it is asked about."""

import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import numpy as np

from wardcast.errors import WardcastError
from wardcast.evaluation.baseline import TOO_FEW, Fitting
from wardcast.evaluation.question import Question
from wardcast.evaluation.settings import Evaluating
from wardcast.progress import track

ROWS_AT_ONCE = 2048


class InContext:
    def __init__(self, settings: Evaluating, fitting: Fitting | None) -> None:
        self.settings, self.fitting = settings, fitting
        self.classifier: Any = None

    def prepare(self) -> None:
        """Load the weights. They are downloaded only if no checkpoint is named."""
        try:
            from tabicl import TabICLClassifier
        except ImportError as error:
            raise WardcastError('The baseline tabicl needs its package. Run: pip install "wardcast[tabicl]"') from error
        path = self.settings.tabicl_checkpoint
        if path is not None and not Path(path).is_file():
            raise WardcastError(f"Setting evaluate.tabicl_checkpoint: {path} is not a file. Give TabICL's .ckpt file.")
        self.classifier = TabICLClassifier(model_path=path, allow_auto_download=path is None, batch_size=1)
        try:
            with redirect_stdout(sys.stderr):
                self.classifier.fit(np.arange(4.0)[:, None], [0, 0, 1, 1])
        except Exception as error:  # the hub's client and torch's reader each have errors of their own
            what = f"{path} cannot be read as TabICL's weights" if path else "TabICL's weights cannot be downloaded"
            raise WardcastError(
                f"{what} ({type(error).__name__}). Copy the classifier's .ckpt file from "
                "huggingface.co/jingang/TabICL, and name it in evaluate.tabicl_checkpoint."
            ) from error
        self.classifier.set_params(model_path=self.classifier.model_path_, allow_auto_download=False)

    def risks(self, question: Question, panel: np.ndarray) -> np.ndarray | str:
        """Or the reason why there are none."""
        if self.fitting is None:
            return "the training data is not at hand, and TabICL needs it as its context"
        if (outcomes := self.fitting.outcomes(question)) is None:
            return TOO_FEW
        known = np.flatnonzero(~np.isnan(outcomes[0]))
        rows = np.sort(np.random.default_rng(0).permutation(known)[: self.settings.tabicl_rows])
        context, outcome = self.fitting.panels[0][rows], outcomes[0][rows].astype(int)
        if outcome.min() == outcome.max():
            return "TabICL's context has only one outcome: raise evaluate.tabicl_rows"
        is_filled = ~np.isnan(context).all(axis=0)
        self.classifier.fit(context[:, is_filled], outcome)
        risks, firsts = np.empty(len(panel)), range(0, len(panel), ROWS_AT_ONCE)
        for first in track(firsts, "Asking TabICL", len(firsts)):
            some = slice(first, first + ROWS_AT_ONCE)
            risks[some] = self.classifier.predict_proba(panel[some, is_filled])[:, 1]
        return risks
