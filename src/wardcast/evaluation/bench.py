"""What every analysis of a run stands on: one set of rows, one bootstrap, and the baselines."""

from collections.abc import Sequence
from functools import cached_property
from importlib.metadata import version
from typing import Any, get_args

import numpy as np

from wardcast import lineage
from wardcast.cohorts.landmarks import Protocol, Rows, landmarks
from wardcast.errors import WardcastError, suggest
from wardcast.evaluation.aggregates import PROTOCOL_VERSION, Provenance
from wardcast.evaluation.baseline import RISKS, Baselines
from wardcast.evaluation.in_context import InContext
from wardcast.evaluation.question import Question
from wardcast.evaluation.scoring import Scoreboard
from wardcast.evaluation.settings import Evaluating
from wardcast.metrics import Bootstrap
from wardcast.records import Dataset
from wardcast.runs import Run, source_commit
from wardcast.score.batch import read_panel
from wardcast.store import Store, as_hours

DRAWS = 1000


class Bench:
    """`training` is the store that the run was trained on, if this is that data. `data` is None for a store."""

    def __init__(
        self, run: Run, store: Store, split: str, horizons_hours: Sequence[float], settings: Evaluating | None = None,
        training: Store | None = None, data: Dataset | None = None,
    ) -> None:  # fmt: skip
        split = store.split_named(split)  # under any spelling, the tuning split is no held-out one
        self.run, self.store, self.split, self.data = run, store, split, data
        self.settings, self.horizons = settings or Evaluating(), sorted(set(horizons_hours))
        own = run.manifest.data["fingerprint"]
        self.training = next((each for each in (store, training) if each and each.fingerprint == own), None)
        if run.network.arm.objective == "masked":
            raise WardcastError(
                f"{run.folder} is a masked model, and has no alerts to score. Its losses are in its report."
            )
        subjects = store.subjects_in(split)
        if not len(subjects):
            raise WardcastError(f'The split "{split}" has no subject with timed events. Choose another with --split.')
        self.rows = self.landmarks(store, subjects)
        if self.settings.since:
            self.rows = self._from(np.datetime64(self.settings.since, "us"))
            subjects = np.unique(self.rows.subject)
        group = store.subjects.group  # one person may be several subjects, whose rows are not independent
        self.people, seen = np.unique(group[subjects]), lineage.overlap(run, store, subjects)
        self.fitted, self.same_ids = len(np.unique(group[subjects][seen.fitted])), int(seen.same_id.sum())
        if self.fitted and split not in ("train", "tuning"):
            raise WardcastError(
                f'{self.fitted} of the {len(self.people)} patients in "{split}" trained or tuned {run.folder}, so '
                "their scores would flatter it. Evaluate with the splits that it was trained with."
            )
        self.person = np.searchsorted(self.people, group[self.rows.subject])
        # Another period's training split would show a baseline the future.
        can_fit = "train" in store.splits and len(store.subjects_in("train")) > 1 and not self.settings.since
        self.baselines = Baselines(run.folder, own, self.training, store if can_fit else None)
        self.tabicl = InContext(self.settings, self.baselines.fitting)
        self.questions = [
            Question(protocol, event, hours)
            for protocol in get_args(Protocol)
            for event in run.network.names.alerts
            for hours in run.manifest.horizons_of(event, self.horizons)
        ]
        self.chosen = self._chosen()

    def landmarks(self, store: Store, subjects: np.ndarray) -> Rows:
        return landmarks(store, subjects, discharges=self.run.manifest.asks_at_discharge)

    @cached_property
    def bootstrap(self) -> Bootstrap:
        return Bootstrap(len(self.people), DRAWS)

    @cached_property
    def panel(self) -> np.ndarray:
        return read_panel(self.store, self.rows)

    def prepare_baselines(self, questions: list[Question]) -> None:
        if "tabicl" in self.settings.baselines:
            self.tabicl.prepare()
        for scorer in (name for name in RISKS if name in self.settings.baselines):
            self.baselines.prepare(scorer, questions)

    def outcome(self, question: Question) -> np.ndarray:
        return question.outcome(self.store, self.rows)

    def board(self) -> Scoreboard:
        return Scoreboard(self.person, self.bootstrap)

    def stamp(self) -> dict[str, Any]:
        """The fields that every result has. Ask once the baselines are prepared."""
        provenance = Provenance(
            wardcast=version("wardcast"),
            commit=source_commit(),
            protocol_version=PROTOCOL_VERSION,
            run=self.run.folder.resolve().name,
            run_digest=self.run.manifest.digest,
            data_fingerprint=self.store.fingerprint,
            is_training_data=self.training is not None,
            split=self.split,
            since=self.settings.since,
            subjects=len(self.people),
            subjects_fitted_on=self.fitted,
            ids_shared=self.same_ids,
            landmarks=len(self.rows.step),
            draws=DRAWS,
            gbm_fitted_on=self.baselines.fitted_on,
        )
        return {"simulated": self.store.simulated or self.run.manifest.data["simulated"], "provenance": provenance}

    def _from(self, since: np.datetime64) -> Rows:
        if (kind := lineage.kind_of_dates(self.store)) != "real":
            raise WardcastError(f"Setting evaluate.since: this data's dates are {kind}, so no date divides it.")
        lineage.require_earlier(self.run, since, "the period to score")
        if not len((rows := self.rows.take(self.rows.time >= since.astype(np.int64))).step):
            raise WardcastError(
                f'Setting evaluate.since: "{self.split}" has no landmark that late. Give an earlier day.'
            )
        return rows

    def _chosen(self) -> list[Question]:
        """The questions that `evaluate.cells` names, under the followed protocol unless it names the other."""
        if self.settings.cells is None:
            return [question for question in self.questions if question.protocol == "followed"]
        known, chosen = {str(question): question for question in self.questions}, []
        for cell in self.settings.cells:
            *names, hours = cell.split("/")
            name = "/".join(
                [*(["followed"] if len(names) == 1 else []), *names, f"{as_hours(hours)}".removesuffix(".0")]
            )
            if name not in known:
                raise WardcastError(f'Setting evaluate.cells: the run has no cell "{cell}". {suggest(name, known)}')
            chosen.append(known[name])
        return list(dict.fromkeys(chosen))
