"""From each scorer's risks on one set of rows to cells, paired differences and means."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from wardcast import metrics
from wardcast.errors import WardcastError
from wardcast.evaluation.aggregates import CalibrationBin
from wardcast.evaluation.question import Question
from wardcast.evaluation.results import Cell, Difference, Mean

FEWEST_ROWS = 50
FEWEST_SUBJECTS = 10  # with each outcome: rows of one patient are not independent evidence


class Scoreboard:
    """`subject` numbers the subject of each row from 0. Every outcome and score that it is given has those rows."""

    def __init__(self, subject: np.ndarray, bootstrap: metrics.Bootstrap) -> None:
        self.subject, self.bootstrap = subject, bootstrap
        self.cells: list[Cell] = []
        self.aurocs: dict[Question, dict[str, np.ndarray]] = {}  # per scorer: the estimate, then each draw

    def add(
        self, question: Question, outcome: np.ndarray, scorer: str, score: np.ndarray | str,
        tuned: Mapping[str, float] | None = None, *, is_risk: bool = True,
    ) -> Cell:  # fmt: skip
        """Score the rows whose outcome is not NaN. A scorer without scores gives the reason in their place."""
        fields, aurocs = self.discrimination(outcome, score)
        if aurocs is not None and not isinstance(score, str):
            self.aurocs.setdefault(question, {})[scorer] = aurocs
            known = ~np.isnan(outcome)
            fields |= {"auprc": metrics.auprc(outcome[known], score[known])}
            fields |= _calibration(outcome[known], score[known]) if is_risk else {}
        self.cells.append(Cell(**question._asdict(), scorer=scorer, tuned=dict(tuned) if tuned else None, **fields))
        return self.cells[-1]

    def differences(self) -> list[Difference]:
        gaps = (
            (question, scorer, found["model"] - theirs)
            for question, found in self.aurocs.items()
            for scorer, theirs in found.items()
            if scorer != "model"
        )
        return [
            Difference(**question._asdict(), scorer=scorer, auroc=gap[0], auroc_ci=metrics.interval(gap[1:]))
            for question, scorer, gap in gaps
        ]

    def means(self, horizon_sets: Sequence[list[float]], leaving_out: Sequence[str] = ()) -> list[Mean]:
        paired = [q for q, both in self.aurocs.items() if "gbm" in both and q.event not in leaving_out]
        means = []
        for protocol in dict.fromkeys(question.protocol for question in paired):
            for horizons in horizon_sets:
                by_event = [
                    [Question(protocol, event, hours) for hours in horizons]
                    for event in sorted({q.event for q in paired})
                ]
                if cells := [question for group in by_event if set(group) <= set(paired) for question in group]:
                    model, gbm = (
                        np.mean([self.aurocs[q][scorer] for q in cells], axis=0) for scorer in ("model", "gbm")
                    )
                    gap = metrics.interval((model - gbm)[1:])
                    means.append(
                        Mean(
                            protocol=protocol,
                            horizons_hours=horizons,
                            cells=len(cells),
                            model=model[0],
                            gbm=gbm[0],
                            difference_ci=gap,
                        )
                    )
        return means

    def discrimination(self, outcome: np.ndarray, score: np.ndarray | str) -> tuple[dict[str, Any], np.ndarray | None]:
        """The fields of `Counted`; and the AUROC followed by its draws, if it is defined."""
        known = ~np.isnan(outcome)
        with_event, without = (len(np.unique(self.subject[outcome == value])) for value in (1, 0))
        fields: dict[str, Any] = {
            "rows": int(known.sum()),
            "positives": int(np.nansum(outcome)),
            "positive_subjects": with_event,
            "negative_subjects": without,
        }
        for count, fewest, what in (
            (with_event, FEWEST_SUBJECTS, "patients with the event"),
            (without, FEWEST_SUBJECTS, "patients without it"),
            (fields["rows"], FEWEST_ROWS, "rows"),
        ):
            if count < fewest:
                return fields | {"undefined": f"too few {what}: {count}, and it takes {fewest}"}, None
        if isinstance(score, str):
            return fields | {"undefined": score}, None
        if score.shape != outcome.shape or np.isnan(score[known]).any():
            raise WardcastError(
                "A scorer has no risk for some of the rows. Scorers are compared on the same rows only."
            )
        estimate = metrics.auroc(outcome[known], score[known])
        draws = self.bootstrap.aurocs(outcome[known], score[known], self.subject[known])
        fields |= {"auroc": estimate, "auroc_ci": metrics.interval(draws), "skipped_draws": int(np.isnan(draws).sum())}
        return fields, np.append(estimate, draws)


def _calibration(outcome: np.ndarray, risk: np.ndarray) -> dict[str, Any]:
    curve, logit = metrics.calibration(outcome, risk), metrics.logits_of(risk)
    return {
        "brier": metrics.brier(outcome, risk),
        "calibration_slope": metrics.recalibration(outcome, logit)[0],
        "calibration_intercept": metrics.calibration_in_the_large(outcome, logit),
        "calibration_error": metrics.calibration_error(curve),
        "calibration": [CalibrationBin(predicted=p, observed=o, rows=n) for p, o, n in curve],
    }
