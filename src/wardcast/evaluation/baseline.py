"""The fitted baselines. Each is fitted once for a data set, and kept with every run that is scored beside it."""

from collections.abc import Callable, Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from wardcast.cohorts.landmarks import Rows, landmarks
from wardcast.errors import WardcastError
from wardcast.evaluation.aggregates import PROTOCOL_VERSION
from wardcast.evaluation.gbm import Fitted, Tuner, tree_risks
from wardcast.evaluation.logistic import fit_logistic, logistic_risks
from wardcast.evaluation.question import Question
from wardcast.files import read_document, write_document
from wardcast.progress import track
from wardcast.score.batch import read_panel
from wardcast.store import Store

VERSION = 1
MOST_TRAINING_ROWS, MOST_TUNING_ROWS, FEWEST_ROWS = 1_000_000, 200_000, 50
TOO_FEW = "the training or tuning split has too few rows, or only one outcome"
RISKS: dict[str, Callable[[str, np.ndarray], np.ndarray]] = {"gbm": tree_risks, "logistic": logistic_risks}


class Fitting:
    """The landmarks that baselines are fitted and tuned on. They depend on the data alone, and not on the run."""

    def __init__(self, store: Store) -> None:
        self.store = store

    @cached_property
    def rows(self) -> list[Rows]:
        """Those to train on, and those to tune on."""
        random, parts = np.random.default_rng(0), []
        for subjects, most in zip(self.store.fitting_subjects(), (MOST_TRAINING_ROWS, MOST_TUNING_ROWS), strict=True):
            rows = landmarks(self.store, subjects, discharges=True)
            parts.append(rows.take(np.sort(random.permutation(len(rows.step))[:most])))
        return parts

    @cached_property
    def panels(self) -> list[np.ndarray]:
        return [read_panel(self.store, rows) for rows in self.rows]

    def outcomes(self, question: Question) -> tuple[np.ndarray, np.ndarray] | None:
        """None if they are too few to fit on."""
        train, tuning = (question.outcome(self.store, rows) for rows in self.rows)
        is_enough = np.isfinite(train).sum() >= FEWEST_ROWS and all(0 in each and 1 in each for each in (train, tuning))
        return (train, tuning) if is_enough else None

    def fit(self, scorer: str, questions: list[Question]) -> dict[str, Fitted | None]:
        known = {question: both for question in questions if (both := self.outcomes(question))}
        fits: list[Fitted] = []
        if known and scorer == "gbm":
            tuner = Tuner(self.panels[0], self.panels[1])
            fits = [tuner.fit(*both) for both in track(known.values(), "Tuning the GBM", len(known))]
        elif known:
            train, tuning = (np.stack(part, axis=1) for part in zip(*known.values(), strict=True))
            fits = [Fitted(*fit) for fit in fit_logistic(self.panels[0], self.panels[1], train, tuning)]
        return dict.fromkeys(map(str, questions)) | dict(zip(map(str, known), fits, strict=True))


class Baselines:
    """Those that are saved with the run meet other data unseen, as the model does.

    `own` is the run's training data, if that is at hand. With nothing saved, the `other` data's training split serves.
    """

    def __init__(self, run: Path, fingerprint: str, own: Store | None, other: Store | None) -> None:
        self.run, self.key = run, {"data_fingerprint": fingerprint, "protocol_version": PROTOCOL_VERSION}
        self.is_own = own is not None or other is None or any(self._saved(run, scorer) for scorer in RISKS)
        store = own if self.is_own else other
        self.fitting = Fitting(store) if store else None
        self.fits: dict[str, dict[str, Fitted | None]] = {}

    @property
    def fitted_on(self) -> str | None:
        if not any(self.fits.values()):
            return None
        return "the run's training data" if self.is_own else "the training split of the evaluated data"

    def prepare(self, scorer: str, questions: list[Question]) -> None:
        """Take what this run has, then what the runs beside it have for the same data, and fit the rest."""
        fits = self.fits.setdefault(scorer, self._saved(self.run, scorer) if self.is_own else {})
        had, names = len(fits), set(map(str, questions))
        for neighbour in self._neighbours(scorer) if self.is_own else ():
            if names <= fits.keys():
                break
            fits |= {name: fit for name, fit in neighbour.items() if name in names - fits.keys()}
        if self.fitting and (missing := [question for question in questions if str(question) not in fits]):
            fits |= self.fitting.fit(scorer, missing)
        if self.is_own and len(fits) > had:
            content = self.key | {"fits": dict(sorted(fits.items()))}
            write_document(self.run / "baselines" / f"{scorer}.json", scorer, VERSION, content)

    def refitting(self, questions: list[Question]) -> tuple[Fitting, dict[Question, Fitted]]:
        """For an analysis that fits the GBM anew: the rows to fit on, and the GBM of each question that has one."""
        if self.fitting is None:
            raise WardcastError(f"This analysis refits the GBM. Give it the data that {self.run} was trained on.")
        self.prepare("gbm", questions)
        return self.fitting, {question: fit for question in questions if (fit := self.fit_of("gbm", question))}

    def fit_of(self, scorer: str, question: Question) -> Fitted | None:
        return self.fits[scorer].get(str(question))

    def risks(self, scorer: str, question: Question, panel: np.ndarray) -> np.ndarray | str:
        """Or the reason why there are none."""
        if (fit := self.fit_of(scorer, question)) is not None:
            return RISKS[scorer](fit.model, panel)
        if str(question) in self.fits[scorer]:
            return TOO_FEW
        name = "GBM" if scorer == "gbm" else "logistic regression"
        return f"no {name} has been fitted: evaluate the run on its training data first, at this horizon"

    def _saved(self, run: Path, scorer: str) -> dict[str, Fitted | None]:
        if not (path := run / "baselines" / f"{scorer}.json").is_file():
            return {}
        saved: dict[str, Any] = read_document(path, scorer, VERSION)
        if {key: saved.get(key) for key in self.key} != self.key:
            return {}
        return {question: Fitted(*fit) if fit else None for question, fit in saved["fits"].items()}

    def _neighbours(self, scorer: str) -> Iterator[dict[str, Fitted | None]]:
        for path in sorted(self.run.resolve().parent.glob(f"[!.]*/baselines/{scorer}.json")):
            try:
                yield self._saved(path.parents[1], scorer)
            except WardcastError:  # another run's damage is not this one's concern
                continue
