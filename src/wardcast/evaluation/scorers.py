"""Every scorer's answer for one set of rows. The model is read once for all that it gives."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from wardcast.clinical.definitions import Mapping, Registry
from wardcast.clinical.meanings import resolve
from wardcast.cohorts.landmarks import Rows
from wardcast.evaluation.baseline import RISKS
from wardcast.evaluation.bedside import TOO_FEW_PARTS, bedside_scores
from wardcast.evaluation.bench import Bench
from wardcast.evaluation.forecasts import ForecastTally
from wardcast.evaluation.question import Question
from wardcast.model.network import Encoded
from wardcast.score.batch import feed_of, read_model, read_panel
from wardcast.score.predictions import concept_reading, risk_reading
from wardcast.store import Store
from wardcast.tokens.vocabulary import UNKNOWN
from wardcast.training.feed import Feed

# Each protocol drops other rows, and so asks for another probability.
RISK_FOR = {"followed": "risk_if_followed", "incidence": "risk"}
Scores = np.ndarray | str  # or the reason why there are none


class Scorers:
    """With `whole`, the model's other outputs are read too: concepts, next events, and how good those forecasts are."""

    def __init__(self, bench: Bench, store: Store, rows: Rows, *, whole: bool = False) -> None:
        self.bench, self.store, self.rows, run = bench, store, rows, bench.run
        self.read_at = sorted({question.horizon_hours for question in bench.questions})
        feed, heads, read_risks = feed_of(run, store), run.network.heads, risk_reading(run.network, self.read_at)
        self.forecasts = ForecastTally(run.network, feed) if whole else None
        self.marks = _tokens_of_events(bench, feed) if whole else {}
        self.bedside = bedside_scores(store) if "bedside" in bench.settings.baselines else []

        def reading(encoded: Encoded, steps: np.ndarray) -> dict[str, Tensor]:
            found = read_risks(encoded)
            if self.forecasts is None:
                return found
            forecast = heads(encoded.parts)
            chances = heads.next_event_probabilities(forecast)
            self.forecasts.add(forecast, chances, steps)
            return found | concept_reading(encoded) | {f"mass:{e}": chances[:, t].sum(1) for e, t in self.marks.items()}

        self.read = read_model(run, store, rows, reading, feed=feed, with_steps=True)

    @cached_property
    def panel(self) -> np.ndarray:
        is_the_bench = self.store is self.bench.store and self.rows is self.bench.rows
        return self.bench.panel if is_the_bench else read_panel(self.store, self.rows)

    def model(self, question: Question) -> np.ndarray:
        event, horizon = self.bench.run.network.names.alerts.index(question.event), question.horizon_hours
        return self.read[RISK_FOR[question.protocol]][:, event, self.read_at.index(horizon)]

    def probabilities(self, question: Question, wanted: np.ndarray) -> dict[str, Scores]:
        """Of the scorers that give a risk. Baselines score only the `wanted` rows, and have NaN for the others."""
        found: dict[str, Scores] = {"model": self.model(question)}
        for scorer in (name for name in self.bench.settings.baselines if name in RISKS):
            found[scorer] = self.at(wanted, lambda panel, s=scorer: self.bench.baselines.risks(s, question, panel))  # type: ignore[misc]
        if "tabicl" in self.bench.settings.baselines and question in self.bench.chosen:
            found["tabicl"] = self.at(wanted, lambda panel: self.bench.tabicl.risks(question, panel))
        return found

    def rankings(self, question: Question) -> dict[str, Scores]:
        """Of those that only put the rows in order. One that cannot speak of the event is left out."""
        concepts, found = self.bench.run.network.names.concepts, dict[str, Scores]()
        concept = self.bench.run.manifest.codebook["outcomes"][question.event]["concept"]
        if concept in concepts and "probability" in self.read:
            found["concept"] = self.read["probability"][:, concepts.index(concept)]
        if question.event in self.marks:
            found["next_event"] = self.read[f"mass:{question.event}"]
        for column, score in enumerate(self.bedside):
            totals = self.store.steps.bedside[self.rows.step, column].astype(np.float64)
            found[score.scorer] = totals if score.is_scored else TOO_FEW_PARTS
        return found

    def at(self, wanted: np.ndarray, score: Callable[[np.ndarray], Scores]) -> Scores:
        if isinstance(scored := score(self.panel[wanted]), str):
            return scored
        filled = np.full(len(wanted), np.nan)
        filled[wanted] = scored
        return filled


def _tokens_of_events(bench: Bench, feed: Feed) -> dict[str, Tensor]:
    """For each alert event that is a code, the tokens of its codes."""
    book, tokens = feed.store.codebook, feed.store.codes.tokens[: len(feed.store.code_names)]
    roles = resolve(feed.store.code_names, Registry(**book["registry"]), Mapping(**book["mapping"])).roles
    marks = {}
    for event in bench.run.network.names.alerts:
        alert = book["outcomes"][event]
        if (has := roles.get(alert["role"] or alert["code"])) is not None:
            marks[event] = torch.from_numpy(np.setdiff1d(tokens[has], [UNKNOWN]).astype(np.int64))
    return {event: found for event, found in marks.items() if len(found)}
