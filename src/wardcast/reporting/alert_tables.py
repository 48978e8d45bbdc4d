"""The tables of a run's alerts."""

from collections.abc import Iterator
from typing import Any, get_args

from wardcast.cohorts.landmarks import Protocol
from wardcast.evaluation.results import Cell, Forecasts, Results
from wardcast.reporting.table import GAP, HOURS, PERCENT, Figure, Row, Table, duration, scorer_title, title

PROTOCOLS = {
    "followed": "Among patients who have the event or are still observed at the horizon. Those who leave earlier are "
    "dropped.",
    "incidence": "Among all patients at risk; leaving observation without the event counts as no event. This is the "
    "risk that a clinician would be shown.",
}


def asked(cell: Any) -> Row:
    return {"Event": title(cell.event), "Horizon": Figure(cell.horizon_hours, form=HOURS)}


def scored(cell: Any) -> Row:
    return asked(cell) | {"Scorer": scorer_title(cell.scorer)}


def counted(cell: Any) -> Row:
    note = cell.undefined and f"Undefined: {cell.undefined}"
    return {"Rows": cell.rows, "Positive": cell.positives, "AUROC": Figure(cell.auroc, cell.auroc_ci), "Note": note}


def alert_tables(results: Results) -> Iterator[Table]:
    for protocol in get_args(Protocol):
        yield from _of_protocol(results, protocol)
    yield Table(
        "bedside", "Bedside scores", "A part that the data lacks earns no points, which may weaken the score.",
        [
            {"Score": scorer_title(each.scorer), "Scored": "yes" if each.is_scored else "no"}
            | {"Parts missing": ", ".join(each.parts_missing), "Parts incomplete": ", ".join(each.parts_incomplete)}
            for each in results.bedside
        ],
    )  # fmt: skip
    yield from _of_use(results)
    yield Table(
        "subgroups", "Subgroups", "Under the incidence protocol. Each group is as it was known at the row's time.",
        [
            asked(each) | {"By": each.by, "Group": each.group, "Scorer": scorer_title(each.scorer)} | counted(each)
            | {"Mean risk": Figure(each.predicted, form=PERCENT)}
            for each in results.subgroups
        ],
    )  # fmt: skip
    yield from _of_other_data(results)
    yield from _of_forecasts(results.forecasts) if results.forecasts else ()
    yield Table(
        "concepts", "Concept readout",
        "How well the model knows, at each landmark, whether a concept's rule has triggered in this visit. This is "
        "recognition of the past, not a forecast.",
        [{"Concept": title(each.concept)} | counted(each) for each in results.concepts],
    )  # fmt: skip


def _of_protocol(results: Results, protocol: str) -> Iterator[Table]:
    cells = [cell for cell in results.cells if cell.protocol == protocol]
    gaps = {(gap.question, gap.scorer): Figure(gap.auroc, gap.auroc_ci, GAP) for gap in results.differences}
    models = {cell.question: cell for cell in cells if cell.scorer == "model"}

    def across(model: Cell) -> Row:
        row = asked(model) | {"Rows": model.rows, "Positive": model.positives}
        if model.undefined:
            return row | {"Note": f"Too small to score ({model.undefined})"}
        return row | {scorer_title(c.scorer): Figure(c.auroc) for c in cells if c.question == model.question}

    yield Table(
        f"auroc-{protocol}", f"AUROC: {protocol} protocol", PROTOCOLS[protocol], list(map(across, models.values()))
    )
    yield Table(
        f"means-{protocol}", f"Mean AUROC: {protocol} protocol", "Over the events that both can be scored on.",
        [
            {"Horizons": ", ".join(map(duration, mean.horizons_hours)), "Cells": mean.cells}
            | {"Model": Figure(mean.model), "GBM": Figure(mean.gbm)}
            | {"Model minus GBM": Figure(mean.model - mean.gbm, mean.difference_ci, GAP)}
            for mean in results.means if mean.protocol == protocol
        ],
    )  # fmt: skip
    cells = [cell for cell in cells if cell.question in models and not models[cell.question].undefined]
    yield Table(
        f"differences-{protocol}", f"Paired differences: {protocol} protocol",
        "On the same rows and the same draws of patients, with 95% intervals.",
        [
            scored(cell) | counted(cell)
            | {"Model minus it": gaps.get((cell.question, cell.scorer)), "AUPRC": Figure(cell.auprc)}
            for cell in cells
        ],
    )  # fmt: skip
    yield Table(
        f"calibration-{protocol}", f"Calibration: {protocol} protocol",
        "A slope of 1 and an intercept of 0 are ideal. Above 0, risks are too low. The error is the mean gap between "
        "predicted and observed risk over tenths of the rows.",
        [
            scored(cell) | {"Brier": Figure(cell.brier, form=".4f")}
            | {"Slope": Figure(cell.calibration_slope, form=".2f")}
            | {"Intercept": Figure(cell.calibration_intercept, form="+.2f"), "Error": Figure(cell.calibration_error)}
            for cell in cells if cell.brier is not None
        ],
    )  # fmt: skip


def _of_use(results: Results) -> Iterator[Table]:
    points = results.operating_points
    set_by = "; ".join(dict.fromkeys(f"{p.alert_share:.1%} of the rows at risk, by {p.threshold_from}" for p in points))
    yield Table(
        "operating-points", "Operating points",
        f"Each threshold is set to flag at most {set_by}. An alert is a flag that follows none. Lead time is the "
        "median and the quartiles, from the first flag within the horizon.",
        [
            scored(p) | {
                "Threshold": Figure(p.threshold, form=".3g"),
                "Sensitivity": Figure(p.sensitivity, p.sensitivity_ci, ".0%"),
                "PPV": Figure(p.ppv, p.ppv_ci, ".0%"),
                "Alerts per 100 days": Figure(p.alerts_per_100_days, form=".1f"),
                "Onsets": p.onsets,
                "Warned": p.onsets_warned,
                "Lead hours": Figure(p.lead_hours[1], p.lead_hours[::2], ".0f") if p.lead_hours else None,
            }
            for p in points
        ],
    )  # fmt: skip
    thresholds = sorted({point.threshold for curve in results.decision_curves for point in curve.points})
    yield Table(
        "decision-curves", "Decision curves",
        "Net benefit of acting above each risk: true flags for each row, less false ones at that risk's odds. "
        "Acting on nobody has 0.",
        [
            scored(curve) | {f"{100 * threshold:g}%": None for threshold in thresholds}
            | {f"{100 * point.threshold:g}%": Figure(point.net_benefit) for point in curve.points}
            for curve in results.decision_curves if curve.points
        ],
    )  # fmt: skip


def _of_other_data(results: Results) -> Iterator[Table]:
    if found := results.coverage:
        known: Row = {
            "Events with a known code": Figure(found.known_events, form=".0%"),
            "Known codes": Figure(found.known_codes, form=".0%"),
            "Signals present": len(found.signals_present),
            "Note": "Missing: " + ", ".join(found.signals_missing) if found.signals_missing else None,
        }
        yield Table("coverage", "Coverage", "How much of this data the run can read.", [known])
    yield Table(
        "recalibration", "Recalibration",
        "The line that maps a scorer's logits to this data. Each half of the patients is judged by the other's line.",
        [
            {"Protocol": each.protocol} | scored(each)
            | {"Slope": Figure(each.slope, form=".2f"), "Intercept": Figure(each.intercept, form="+.2f")}
            | {"Brier after": Figure(each.brier, form=".4f"), "Error after": Figure(each.calibration_error)}
            for each in results.recalibrations
        ],
    )  # fmt: skip


def _of_forecasts(found: Forecasts) -> Iterator[Table]:
    yield Table(
        "next-events", "Forecasts: next events",
        "About a random member of the next step. Set top-1 counts a likeliest token that is in the step, and of the "
        "member's family.",
        [
            {"Family": title(each.family), "Events": each.events, "Cross-entropy": Figure(each.cross_entropy)}
            | {"Perplexity": Figure(each.perplexity, form=".1f"), "Top-1": Figure(each.top_1, form=PERCENT)}
            | {"Top-5": Figure(each.top_5, form=PERCENT), "Set top-1": Figure(each.set_top_1, form=PERCENT)}
            for each in found.next_events
        ],
    )  # fmt: skip
    time = found.next_time
    yield Table(
        "next-time", "Forecasts: time to the next step", "The share of landmarks whose next step comes so soon.",
        [
            {"Within": Figure(gap.within_hours, form=HOURS), "Predicted": Figure(gap.predicted, form=PERCENT)}
            | {"Observed": Figure(gap.observed, form=PERCENT), "Log loss of all gaps": Figure(time.log_loss)}
            for gap in time.gaps
        ],
    )  # fmt: skip
    if values := found.next_values:
        row: Row = {"Events": values.events, "CRPS": Figure(values.crps), "Median's error": Figure(values.median_error)}
        row |= {f"D{place + 1}": Figure(share, form=".0%") for place, share in enumerate(values.coverage)}
        about = "On the standardised scale. D1 to D9 are the shares of values at or under each forecast decile."
        yield Table("next-values", "Forecasts: next values", about, [row])
