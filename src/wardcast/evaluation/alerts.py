"""Score a run's alerts and every baseline at the landmarks of one split."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl

from wardcast.cohorts.landmarks import Rows
from wardcast.evaluation import external
from wardcast.evaluation.alerting import decision_curve, operating_point, threshold_for
from wardcast.evaluation.baseline import MOST_TUNING_ROWS, RISKS
from wardcast.evaluation.bench import Bench
from wardcast.evaluation.question import Question, asked_at_discharge
from wardcast.evaluation.results import ConceptReadout, Results, Subgroup
from wardcast.evaluation.scorers import Scorers, Scores
from wardcast.evaluation.scoring import Scoreboard
from wardcast.evaluation.subgroups import subgroups_of
from wardcast.progress import track
from wardcast.store import HOUR, NEVER, ConceptFlag

BY_SUBGROUP = ("model", "gbm")
Thresholds = dict[tuple[Question, str], tuple[float, str]]  # by question and scorer, with where it comes from


def evaluate_alerts(bench: Bench) -> tuple[Results, pl.DataFrame]:
    """The aggregates, and the patient-level rows behind them."""
    groups, board, dumps = subgroups_of(bench), bench.board(), []
    bench.prepare_baselines(bench.questions)
    scorers, thresholds = Scorers(bench, bench.store, bench.rows, whole=True), _thresholds(bench)
    more: dict[str, Any] = {"subgroups": [], "operating_points": [], "decision_curves": [], "recalibrations": []}
    for question in track(bench.questions, "Comparing", len(bench.questions)):
        outcome, at_risk = bench.outcome(question), question.at_risk(bench.store, bench.rows)
        risks, rankings = scorers.probabilities(question, at_risk), scorers.rankings(question)
        dumps.append(_dump(bench, question, outcome, risks | rankings).filter(at_risk))
        for scorer, scores in (risks | rankings).items():
            fit = bench.baselines.fit_of(scorer, question) if scorer in RISKS else None
            cell = board.add(question, outcome, scorer, scores, fit.setting if fit else None, is_risk=scorer in risks)
            if cell.undefined or isinstance(scores, str):
                continue
            if scorer in risks and bench.training is None:
                more["recalibrations"].append(external.recalibration(bench, question, scorer, outcome, scores))
            if question.protocol != "incidence":
                continue
            if scorer in risks:
                more["decision_curves"].append(decision_curve(question, scorer, outcome, scores))
            if scorer in BY_SUBGROUP:
                more["subgroups"] += _by_subgroup(board, groups, question, scorer, outcome, scores)
            if found := thresholds.get((question, scorer)):
                about = {"scorer": scorer, "threshold_from": found[1], "alert_share": bench.settings.alert_share}
                more["operating_points"].append(operating_point(bench, question, outcome, scores, found[0], **about))

    first_day = [hours for hours in bench.horizons if hours <= 24]
    results = Results(
        **bench.stamp(),
        **more,
        cells=board.cells,
        bedside=scorers.bedside,
        differences=board.differences(),
        means=board.means(
            [first_day, bench.horizons] if 0 < len(first_day) < len(bench.horizons) else [bench.horizons],
            leaving_out=asked_at_discharge(bench.run.manifest),
        ),
        concepts=_readouts(bench, board, scorers),
        forecasts=scorers.forecasts.results() if scorers.forecasts else None,
        coverage=external.coverage(bench) if bench.training is None and len(bench.rows.step) else None,
    )
    return results, pl.concat(dumps, how="diagonal_relaxed") if dumps else pl.DataFrame()


def _thresholds(bench: Bench) -> Thresholds:
    """Other data meets the thresholds of the run's own evaluation, if there is one. Else its tuning split sets them."""
    store, share = bench.training, bench.settings.alert_share
    if store is None:
        frozen = {
            (point.question, point.scorer): (point.threshold, "the run's own evaluation")
            for results in Results.saved_in(bench.run.folder).values()
            if results.provenance.is_training_data
            for point in results.operating_points
            # A baseline that is fitted anew here has a scale of its own.
            if point.alert_share == share and (bench.baselines.is_own or point.scorer not in (*RISKS, "tabicl"))
        }
        if frozen or "tuning" not in bench.store.splits or bench.settings.since:
            return frozen
    subjects = store.fitting_subjects()[1] if store else bench.store.subjects_in("tuning")
    rows = bench.landmarks(store := store or bench.store, subjects)
    scorers, found = Scorers(bench, store, _some_subjects(rows, MOST_TUNING_ROWS)), Thresholds()
    for question in (question for question in bench.questions if question.protocol == "incidence"):
        if (at_risk := question.at_risk(store, scorers.rows)).any():
            for scorer, scores in (scorers.probabilities(question, at_risk) | scorers.rankings(question)).items():
                if not isinstance(scores, str):
                    found[question, scorer] = threshold_for(scores[at_risk], share), "the tuning split"
    return found


def _some_subjects(rows: Rows, most: int) -> Rows:
    """Random ones, until they have `most` rows. The lowest ids may all be of one hospital or period."""
    _, owner, counts = np.unique(rows.subject, return_inverse=True, return_counts=True)
    order = np.random.default_rng(0).permutation(len(counts))
    return rows.take(np.isin(owner, order[counts[order].cumsum() - counts[order] < most]))


def _by_subgroup(
    board: Scoreboard, groups: Mapping[str, pl.Series], question: Question, scorer: str, outcome: np.ndarray,
    risk: np.ndarray,
) -> list[Subgroup]:  # fmt: skip
    found = []
    for by, labels in groups.items():
        for group in labels.unique().sort():
            if (rows := (labels == group).to_numpy() & ~np.isnan(outcome)).any():
                fields = board.discrimination(np.where(rows, outcome, np.nan), risk)[0]
                fields |= {} if "undefined" in fields else {"predicted": risk[rows].mean()}
                found.append(
                    Subgroup.model_validate(question._asdict() | fields | {"by": by, "group": group, "scorer": scorer})
                )
    return found


def _readouts(bench: Bench, board: Scoreboard, scorers: Scorers) -> list[ConceptReadout]:
    """Each concept's probability against its running label, where it could be assessed."""
    readouts = []
    for place, concept in enumerate(bench.run.network.names.concepts):
        flags = bench.store.steps.concepts[bench.rows.step, bench.store.codebook["concepts"].index(concept)]
        label = np.where(flags & ConceptFlag.OBSERVED, (flags & ConceptFlag.EVER) > 0, np.nan)
        fields = board.discrimination(label, scorers.read["probability"][:, place])[0]
        readouts.append(ConceptReadout(concept=concept, **fields))
    return readouts


def _dump(bench: Bench, question: Question, outcome: np.ndarray, scores: Mapping[str, Scores]) -> pl.DataFrame:
    """Rows that the protocol drops have a null outcome."""
    store, rows = bench.store, bench.rows
    column, visit = list(store.codebook["outcomes"]).index(question.event), store.steps.visit[rows.step]
    start, onset, first = (
        store.visits.start[visit],
        store.outcomes.onset[visit, column],
        store.subjects.first_step[rows.subject],
    )
    return rows.keys(store).with_columns(
        person_id=bench.people[bench.person],
        visit_start=pl.Series(start).cast(pl.Datetime("us")),
        steps_seen=(rows.step + 1 - first).astype(np.int32),
        events_seen=(
            store.steps.first_event[rows.step] + store.steps.size[rows.step] - store.steps.first_event[first]
        ).astype(np.int32),
        protocol=pl.lit(question.protocol),
        event=pl.lit(question.event),
        horizon_hours=pl.lit(question.horizon_hours, pl.Float64),
        hours_to_onset=pl.Series(np.where(onset < NEVER, (onset - rows.time) / HOUR, np.nan), nan_to_null=True),
        outcome=pl.Series(outcome, nan_to_null=True).cast(pl.Boolean),
        **{
            name: pl.lit(None, pl.Float64) if isinstance(each, str) else pl.Series(each)
            for name, each in scores.items()
        },
    )
