"""What an alert would do on the ward: its operating point, and its decision curve."""

from typing import Any

import numpy as np

from wardcast import metrics
from wardcast.evaluation.bench import Bench
from wardcast.evaluation.question import Question
from wardcast.evaluation.results import Decision, DecisionCurve, OperatingPoint
from wardcast.store import HOUR

RISK_THRESHOLDS = (0.005, 0.01, 0.02, 0.03, 0.05, 0.075, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5)


def threshold_for(scores: np.ndarray, share: float) -> float:
    """The lowest score that no more than `share` of them exceed."""
    return float(np.sort(scores)[len(scores) - 1 - int(share * len(scores) + 1e-9)])


def operating_point(
    bench: Bench, question: Question, outcome: np.ndarray, scores: np.ndarray, threshold: float, **about: Any
) -> OperatingPoint:
    """Alerts and days count every row at risk, also those whose outcome is censored."""
    store, column = bench.store, list(bench.store.codebook["outcomes"]).index(question.event)
    at_risk = np.flatnonzero(question.at_risk(store, bench.rows))
    rows, outcome, person, is_flagged = (
        bench.rows.take(at_risk),
        outcome[at_risk],
        bench.person[at_risk],
        scores[at_risk] > threshold,
    )
    visit = store.steps.visit[rows.step]
    opens = np.diff(visit, prepend=-1) != 0
    alerts = int((is_flagged & (opens | ~np.roll(is_flagged, 1))).sum())
    ends = np.minimum(
        *(table[visit[opens], column] for table in (store.outcomes.follow_up_end, store.outcomes.at_risk_until))
    )
    if not store.is_registry:  # death is followed beyond a visit that has fallen silent, and nobody is watched there
        steps = store.steps_of(np.unique(rows.subject))
        steps, last = steps[store.steps.visit[steps] >= 0], np.zeros(len(store.visits.start), np.int64)
        last[store.steps.visit[steps]] = store.steps.time[steps]
        ends = np.minimum(ends, last[visit[opens]])
    days = (ends - rows.time[opens]).clip(0).sum(dtype=np.float64) / (24 * HOUR)

    is_positive, is_counted = outcome == 1, is_flagged & ~np.isnan(outcome)
    is_true = is_flagged & is_positive
    warned, firsts = np.unique(visit[is_true], return_index=True)
    lead = (store.outcomes.onset[warned, column] - rows.time[is_true][firsts]) / HOUR
    shares: dict[str, Any] = {}
    for name, among in (("sensitivity", is_positive), ("ppv", is_counted)):
        draws = bench.bootstrap.shares(is_true, among, person)
        shares |= (
            {name: is_true.sum() / among.sum(), f"{name}_ci": metrics.interval(draws)}
            if among.any()
            else {name: None, f"{name}_ci": None}
        )
    return OperatingPoint(
        **question._asdict(),
        **about,
        **shares,
        threshold=threshold,
        rows=int((~np.isnan(outcome)).sum()),
        positives=int(is_positive.sum()),
        flagged=int(is_counted.sum()),
        true_flags=int(is_true.sum()),
        flagged_subjects=len(np.unique(person[is_counted])),
        warned_subjects=len(np.unique(person[is_true])),
        alerts=alerts,
        alerts_per_100_days=100 * alerts / days if days else None,
        onsets=len(np.unique(visit[is_positive])),
        onsets_warned=len(warned),
        lead_hours=tuple(np.percentile(lead, [25, 50, 75]).tolist()) if len(lead) else None,
    )


def decision_curve(question: Question, scorer: str, outcome: np.ndarray, risk: np.ndarray) -> DecisionCurve:
    """Net benefit (Vickers and Elkin, 2006): true flags, less false ones at the threshold's odds, for each row."""
    known = ~np.isnan(outcome)
    truth, risk, points = outcome[known], risk[known], []
    for threshold in RISK_THRESHOLDS:
        flagged, true, odds = (
            int((risk >= threshold).sum()),
            int(truth[risk >= threshold].sum()),
            threshold / (1 - threshold),
        )
        points.append(
            Decision(
                threshold=threshold,
                flagged=flagged,
                true_flags=true,
                net_benefit=(true - (flagged - true) * odds) / len(truth),
                net_benefit_of_all=truth.mean() - (1 - truth.mean()) * odds,
            )
        )
    return DecisionCurve(
        **question._asdict(), scorer=scorer, rows=len(truth), positives=int(truth.sum()), points=points
    )
