"""Score a run's alerts and the GBM's at the landmarks of one split."""

from collections.abc import Sequence
from importlib.metadata import version
from typing import get_args

import numpy as np
import polars as pl

from wardcast.cohorts.landmarks import Protocol, Rows, landmarks
from wardcast.errors import WardcastError
from wardcast.evaluation.baseline import Baseline, baseline_for
from wardcast.evaluation.question import Question
from wardcast.evaluation.results import ConceptReadout, Provenance, Results
from wardcast.evaluation.scoring import Scoreboard
from wardcast.lineage import overlap
from wardcast.metrics import Bootstrap
from wardcast.progress import track
from wardcast.runs import Run
from wardcast.score.batch import read_model, read_panel
from wardcast.score.predictions import concept_reading, risk_reading
from wardcast.store import HOUR, NEVER, ConceptFlag, Store

PROTOCOL_VERSION = 1
DRAWS = 1000
# Each protocol drops other rows, and so asks for another probability.
RISK_FOR = {"followed": "risk_if_followed", "incidence": "risk"}


def evaluate_alerts(
    run: Run, store: Store, split: str, horizons_hours: Sequence[float]
) -> tuple[Results, pl.DataFrame]:
    """The aggregates, and the patient-level rows behind them."""
    subjects, names, horizons = store.subjects_in(split), run.network.names, sorted(set(horizons_hours))
    if run.network.arm.objective == "masked":
        raise WardcastError(
            f"{run.folder} is a masked model, and has no alerts to score. Its losses are in its report."
        )
    if not len(subjects):
        raise WardcastError(f'The split "{split}" has no subject with timed events. Choose another with --split.')
    group = store.subjects.group  # one person may be several subjects, whose rows are not independent
    groups = np.unique(group[subjects])
    seen = overlap(run, store, subjects)
    fitted, same_ids = len(np.unique(group[subjects][seen.fitted])), int(seen.same_id.sum())
    if fitted and split not in ("train", "tuning"):
        raise WardcastError(
            f'{fitted} of the {len(groups)} patients in "{split}" trained or tuned {run.folder}, so their scores '
            "would flatter it. Evaluate with the splits that it was trained with."
        )
    rows = landmarks(store, subjects, discharges=run.manifest.asks_at_discharge)
    asked = [(event, hours) for event in names.alerts for hours in run.manifest.horizons_of(event, horizons)]
    read_at = sorted({*horizons, *(hours for _, hours in asked)})
    read_risks = risk_reading(run.network, read_at)
    scores = read_model(run, store, rows, lambda encoded: read_risks(encoded) | concept_reading(encoded))
    questions = [Question(protocol, *pair) for protocol in get_args(Protocol) for pair in asked]
    baseline = baseline_for(run, store, questions)
    panel = read_panel(store, rows)

    board, dumps = Scoreboard(np.searchsorted(groups, group[rows.subject]), Bootstrap(len(groups), DRAWS)), []
    for question in track(questions, "Comparing", len(questions)):
        outcome, trees = question.outcome(store, rows), baseline.trees.get(str(question))
        model = scores[RISK_FOR[question.protocol]][
            :, names.alerts.index(question.event), read_at.index(question.horizon_hours)
        ]
        gbm = trees.predict(panel) if trees else None
        board.add(question, outcome, "model", model)
        board.add(
            question,
            outcome,
            "gbm",
            _why_no_trees(baseline, question) if gbm is None else gbm,
            trees.setting if trees else None,
        )
        dumps.append(_dump(store, rows, question, outcome, model, gbm))

    provenance = Provenance(
        wardcast=version("wardcast"),
        protocol_version=PROTOCOL_VERSION,
        data_fingerprint=store.fingerprint,
        is_training_data=store.fingerprint == run.manifest.data["fingerprint"],
        split=split,
        subjects=len(groups),
        subjects_fitted_on=fitted,
        ids_shared=same_ids,
        landmarks=len(rows.step),
        draws=DRAWS,
        gbm_fitted_on=baseline.fitted_on,
    )
    first_day = [hours for hours in horizons if hours <= 24]
    results = Results(
        simulated=store.simulated or run.manifest.data["simulated"],
        provenance=provenance,
        cells=board.cells,
        differences=board.differences(),
        means=board.means([first_day, horizons] if 0 < len(first_day) < len(horizons) else [horizons]),
        concepts=_readouts(board, store, rows, names.concepts, scores),
    )
    return results, pl.concat(dumps) if dumps else pl.DataFrame()


def _why_no_trees(baseline: Baseline, question: Question) -> str:
    if str(question) in baseline.trees:
        return "the training or tuning split has too few rows, or only one outcome"
    return "no GBM has been fitted: evaluate the run on its training data first, at this horizon"


def _readouts(
    board: Scoreboard, store: Store, rows: Rows, concepts: list[str], scores: dict[str, np.ndarray]
) -> list[ConceptReadout]:
    """Each concept's probability against its running label, where it could be assessed."""
    readouts = []
    for place, concept in enumerate(concepts):
        flags = store.steps.concepts[rows.step, store.codebook["concepts"].index(concept)]
        label = np.where(flags & ConceptFlag.OBSERVED, (flags & ConceptFlag.EVER) > 0, np.nan)
        readouts.append(board.readout(concept, label, scores["probability"][:, place]))
    return readouts


def _dump(
    store: Store, rows: Rows, question: Question, outcome: np.ndarray, model: np.ndarray, gbm: np.ndarray | None
) -> pl.DataFrame:
    """The rows at risk. Those that the protocol drops have a null outcome."""
    column, visit = list(store.codebook["outcomes"]).index(question.event), store.steps.visit[rows.step]
    start, onset = store.visits.start[visit], store.outcomes.onset[visit, column]
    table = rows.keys(store).with_columns(
        visit_start=pl.Series(start).cast(pl.Datetime("us")),
        protocol=pl.lit(question.protocol),
        event=pl.lit(question.event),
        horizon_hours=pl.lit(question.horizon_hours, pl.Float64),
        hours_to_onset=pl.Series(np.where(onset < NEVER, (onset - rows.time) / HOUR, np.nan), nan_to_null=True),
        outcome=pl.Series(outcome, nan_to_null=True).cast(pl.Boolean),
        model=model,
        gbm=pl.lit(None, pl.Float64) if gbm is None else pl.Series(gbm, dtype=pl.Float64),
    )
    return table.filter(store.at_risk(rows.step, np.array([column]), rows.time)[:, 0])
