"""A rule for each field that may pass. A type or a field that is not listed refuses the export.

Fields that are a Literal, a boolean or another listed type are closed as they are, and need no entry.
"""

from typing import Any

from wardcast.evaluation import ablation, aggregates, comparison, missingness, notes_probe, results
from wardcast.finetuning import results as tasks
from wardcast.gate import rules, words
from wardcast.gate.rules import Passage, Rule, Whole, change, count, hours, keyed, loss, named, never, real, size, unit
from wardcast.reporting import card


def _run_name(digest: str) -> Rule:
    return lambda name, passage: name if passage.is_allowed(name) else f"run-{passage.beside(digest)[:8]}"


def _period(day: str, passage: Passage) -> str | None:
    """A shifted year is one patient's own."""
    return rules.year(day, passage) if passage.beside("dates") == "real" else None


def _group(name: str, passage: Passage) -> str:
    by = passage.beside("by")
    return name if by == "year" and name in map(str, range(1900, 2100)) else named(by)(name, passage)


def _net_benefit(value: float, passage: Passage) -> float:
    """Worked out again from the rounded counts."""
    odds = (threshold := unit(passage.beside("threshold"), passage)) / max(1 - threshold, 1e-3)
    flagged, true, rows = (passage.rounded(passage.beside(name)) for name in ("flagged", "true_flags", "rows"))
    return real((true - (flagged - true) * odds) / rows, passage)


def _net_benefit_of_all(value: float, passage: Passage) -> float:
    odds = (threshold := unit(passage.beside("threshold"), passage)) / max(1 - threshold, 1e-3)
    positives, rows = (passage.rounded(passage.beside(name)) for name in ("positives", "rows"))
    return real((positives - (rows - positives) * odds) / rows, passage)


def _alert_rate(rate: float, passage: Passage) -> float:
    alerts = passage.beside("alerts")
    return loss(rate * passage.rounded(alerts) / alerts, passage)


reason, event, scorer, word = rules.worded(words.REASONS), named("event"), named("scorer"), named("setting")
COUNTS = "rows positives positive_subjects negative_subjects"
# Each key names one field or several.
_LISTED: dict[type, dict[str, Any]] = {
    aggregates.Aggregate: {},
    aggregates.Result: {},
    aggregates.Counted: {f"{COUNTS} skipped_draws": count, "undefined": reason, "auroc auroc_ci": unit},
    aggregates.CalibrationBin: {"predicted": unit, "observed": rules.share_of("rows"), "rows": count},
    aggregates.Asked: {"event": event, "horizon_hours": hours},
    aggregates.Stamp: {
        "wardcast": rules.release, "commit": rules.commit, "protocol_version": size, "run": _run_name("run_digest"),
        "run_digest data_fingerprint": rules.digest,
    },
    aggregates.Provenance: {
        "split": named("split"), "since": rules.year, "subjects landmarks": count, "draws": size,
        "subjects_fitted_on ids_shared": rules.warning_count, "gbm_fitted_on": named("data"),
    },

    card.Card: {
        "name": _run_name("digest"), "digest": rules.digest, "host": never, "commit": rules.commit,
        "purpose": lambda text, passage: text if passage.is_allowed(text) else None, "wardcast": rules.release,
        "min_count parameters steps selected_steps": size, "train_subjects tuning_subjects events": count,
        "first_weights": named("run"), "alerts": event, "concepts": event, "left_out": keyed(event, reason),
        "unread": named("file"),
    },
    card.Design: {
        "preset backbone objective step values bottleneck timescale": word, "layers width": size,
        "landmark_hours": hours, "seed": rules.seed, "before": rules.year,
    },
    card.Tuned: {"method head stop_on": word, "folds": size},
    card.Source: {"name": named("data"), "fingerprint": rules.digest, "subjects": count, "first last": _period},
    card.AttritionStep: {"step": rules.worded(words.STEPS), "subjects rows outcomes non_outcomes": count},
    card.Curve: {"fold steps": size, "values": real},
    card.Evaluation: {"name": named("evaluation")},

    results.Results: {},
    results.Cell: {
        "scorer": scorer, "auprc brier calibration_error": rules.error, "calibration_slope": real,
        "calibration_intercept": rules.offset,
        "tuned": never,
    },
    results.Difference: {"scorer": scorer, "auroc auroc_ci": change},
    results.Mean: {"horizons_hours": hours, "cells": size, "model gbm": unit, "difference_ci": change},
    results.ConceptReadout: {"concept": event},
    results.Subgroup: {"group": _group, "scorer": scorer, "predicted": unit},
    results.OperatingPoint: {
        "scorer": scorer, "threshold": rules.threshold, "alert_share": unit, "alerts_per_100_days": _alert_rate,
        "rows positives flagged true_flags flagged_subjects warned_subjects alerts onsets onsets_warned": count,
        "sensitivity": rules.share_of("positives"), "sensitivity_ci": rules.shares_around("positives"),
        "ppv": rules.share_of("flagged"), "ppv_ci": rules.shares_around("flagged"),
        "lead_hours": lambda lead, passage: float(round(loss(lead, passage))),
    },
    results.Decision: {
        "threshold": unit, "flagged true_flags": count, "net_benefit": _net_benefit,
        "net_benefit_of_all": _net_benefit_of_all,
    },
    results.DecisionCurve: {"scorer": scorer, "rows positives": count},
    results.Recalibration: {
        "scorer": scorer, "rows positives": count, "slope": real, "intercept": rules.offset,
        "brier calibration_error": rules.error,
    },
    results.Coverage: {
        "known_events known_codes": lambda share, passage: round(unit(share, passage), 2),
        "signals_present signals_missing": named("signal"),
    },
    results.BedsideScore: {"parts_missing parts_incomplete": named("part")},
    results.Forecasts: {},
    results.NextEvents: {
        "family": named("family"), "events subjects": count, "cross_entropy": loss, "perplexity": rules.figure(0, 1e13),
        "top_1 top_5 set_top_1": rules.share_of("events"),
    },
    results.NextTime: {"rows subjects": count, "log_loss": loss},
    results.GapShare: {"within_hours": hours, "predicted": unit, "observed": rules.share_of("rows")},
    results.NextValues: {"events subjects": count, "crps median_error": loss, "coverage": rules.share_of("events")},

    tasks.TaskResults: {
        "folds": size, "test_period": rules.year, "dropped": keyed(rules.worded(words.CAUSES), count),
        "cautions": Whole(lambda found, _: list(dict.fromkeys(words.sentence_for(c, words.CAUTIONS) for c in found))),
    },
    tasks.Score: {
        "scorer": scorer, "fold": size, COUNTS: count, "undefined": reason, "confusion": never,
        "log_loss": rules.coarse(0, 1e6, per_row=3), "auprc brier": rules.error,
        "auroc auroc_ci delong_sd mean_probability": unit, "observed accuracy": rules.share_of("rows"),
        "calibration_slope": real,
    },
    tasks.AcrossFolds: {"scorer": scorer, "auroc_mean auroc_sd auprc_mean auprc_sd": unit},
    tasks.Difference: {"baseline": scorer, "auroc auroc_ci": change, "delong_p": unit},
    tasks.Importance: {"scorer": scorer, "feature": named("feature"), "gain_share": unit},

    comparison.Comparison: {"long_from": size},
    comparison.Arm: {"name": named("run"), "seeds": rules.seed, "differs_in": word},
    comparison.Gap: {
        "arm": named("run"), "auroc reference_auroc seed_sd": unit, "difference difference_ci with_seeds_ci": real,
    },
    comparison.ComparedCell: {"event": event, "horizon_hours": hours},
    comparison.ComparedMean: {"cells": size},

    ablation.Ablation: {"columns": keyed(lambda group, _: group, size)},
    ablation.AblationCell: {"difference difference_ci": change, "share": real},
    missingness.Missingness: {},
    missingness.Copy: {
        "probability": unit, "lag_hours": hours, "seed": rules.seed, "data_fingerprint": rules.digest,
        "events events_changed subjects_changed": count,
    },
    missingness.DegradedCell: {
        "auprc calibration_error": rules.error, "auroc_change auroc_change_ci auprc_change auprc_change_ci": change,
        "calibration_error_change calibration_error_change_ci minus_gbm minus_gbm_ci": change,
    },
    notes_probe.NotesProbe: {"notes notes_without_time": count},
    notes_probe.NotesCell: {"rows_with_notes": count, "difference difference_ci": change},
}  # fmt: skip
SCHEMA: dict[type, dict[str, Rule]] = {
    kind: {name: rule for names, rule in listed.items() for name in names.split()} for kind, listed in _LISTED.items()
}
