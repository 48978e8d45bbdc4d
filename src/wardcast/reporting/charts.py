"""The report's charts, drawn to SVG so that the page needs no script and no network."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import altair as alt
import polars as pl
import vl_convert

from wardcast.evaluation.results import DecisionCurve
from wardcast.reporting.card import Curve, Evaluation
from wardcast.reporting.table import duration, scorer_title, title
from wardcast.store import YEAR_HOURS

MODEL, GBM, GREY = "#0b6aa8", "#d9730d", "#8a94a0"
OTHERS = ("#4d8b31", "#8e5bb5", "#b42318", "#1b9e9e", "#8c6d31", "#d6589f", "#1d2733")
MEASURES = {
    "hazard": "Alert hazards",
    "next_event": "Next events",
    "next_time": "Time to next step",
    "masked_token": "Masked tokens",
    "masked_value": "Masked values",
    "concept": "Concepts",
    "label": "Label loss",
    "loss": "Validation loss",
    "auroc": "Validation AUROC",
}
DIAGONAL = "On the dashed line, events happen as often as predicted."
PERCENT = alt.Axis(format="~%", tickCount=3)
Rows = list[dict[str, Any]]


class Chart(NamedTuple):
    svg: str
    legend: str = ""


def _svg(chart: Any) -> str:
    chart = chart.configure(font="Helvetica, Arial, sans-serif", background="transparent", aria=False).configure_view(
        stroke=None
    )
    chart = chart.configure_axis(
        gridColor="#e9ecef", labelFontSize=11, titleFontSize=11, titleFontWeight="normal", labelLimit=260
    )
    chart = chart.configure_header(labelFontSize=12, labelFontWeight="bold", labelLimit=260).configure_legend(
        orient="top", labelFontSize=12
    )
    return vl_convert.vegalite_to_svg(chart.to_dict(validate=False), allowed_base_urls=[])


def _chart(rows: list[dict[str, Any]]) -> Any:
    return alt.Chart(alt.Data(values=rows))


def _by_scorer(rows: Rows) -> Any:
    others, shown = iter(OTHERS * len(rows)), list(dict.fromkeys(row["scorer"] for row in rows))
    colours = [{"Model": MODEL, "GBM": GBM}.get(name) or next(others) for name in shown]
    return alt.Color("scorer:N", title=None, scale=alt.Scale(domain=shown, range=colours))


def _panels(layers: Any, rows: Rows) -> str:
    order = list(dict.fromkeys(row["panel"] for row in rows))
    panels = layers.properties(width=175, height=140).facet(alt.Facet("panel:N", title=None, sort=order), columns=4)
    return _svg(panels.resolve_scale(x="independent", y="independent"))


def _question(cell: Any) -> str:
    return f"{title(cell.event)}, {duration(cell.horizon_hours)}"


def of_evaluation(evaluation: Evaluation) -> Iterator[tuple[str, Chart]]:
    """Each with the name of the table that it stands above."""
    if alerts := evaluation.alerts:
        for protocol in dict.fromkeys(cell.protocol for cell in alerts.cells):
            own = [(_question(c), c) for c in alerts.cells if c.protocol == protocol and c.auroc is not None]
            if own:
                yield f"differences-{protocol}", Chart(_aurocs(own), "The chart has the AUROCs themselves.")
            if any(cell.calibration for _, cell in own):
                yield f"calibration-{protocol}", Chart(_calibration(own), DIAGONAL)
        if curves := [curve for curve in alerts.decision_curves if curve.points]:
            yield "decision-curves", Chart(_decisions(curves), "The dashed line is for acting on everybody.")
        if readouts := [(title(each.concept), each) for each in alerts.concepts if each.auroc is not None]:
            yield "concepts", Chart(_aurocs(readouts))
    for part in ("test", "validation") if evaluation.task else ():
        scores = [score for score in getattr(evaluation.task, "scores", ()) if score.part == part and score.calibration]
        if scores:
            yield (
                f"task-calibration-{part}",
                Chart(_calibration([(scorer_title(s.scorer), s) for s in scores]), DIAGONAL),
            )


def learning_curves(curves: Sequence[Curve]) -> str:
    rows = [
        {"panel": label, "step": step, "value": value, "split": curve.split, "fold": curve.fold}
        for measure, label in MEASURES.items()
        for curve in curves
        if curve.measure == measure
        for step, value in zip(curve.steps, curve.values, strict=True)
    ]
    lines = _chart(rows).encode(
        x=alt.X("step:Q", title="Step", axis=alt.Axis(tickCount=4)),
        y=alt.Y("value:Q", title=None, scale=alt.Scale(zero=False)),
        color=alt.Color("split:N", title=None, scale=alt.Scale(domain=["train", "tuning"], range=[GREY, MODEL])),
        detail="fold:N",
    )
    dots = lines.mark_circle(size=30, opacity=1).transform_filter(alt.datum.split == "tuning")
    return _panels(lines.mark_line(strokeWidth=1.5) + dots, rows)


def _aurocs(cells: Sequence[tuple[str, Any]]) -> str:
    rows = [
        {"label": label, "scorer": scorer_title(getattr(cell, "scorer", "model")), "auroc": cell.auroc}
        | dict(zip(("low", "high"), cell.auroc_ci, strict=True))
        for label, cell in cells
    ]
    scorers, labels = (list(dict.fromkeys(row[key] for row in rows)) for key in ("scorer", "label"))
    base = _chart(rows).encode(
        y=alt.Y("label:N", title=None, sort=labels, scale=alt.Scale(paddingInner=0.3)),
        yOffset=alt.YOffset("scorer:N", sort=scorers),
        color=_by_scorer(rows) if len(scorers) > 1 else alt.value(MODEL),
    )
    scale = alt.Scale(zero=False, domainMax=1)
    x = alt.X("low:Q", title="AUROC, with its 95% interval", scale=scale, axis=alt.Axis(tickCount=6))
    layers = base.mark_rule(strokeWidth=2).encode(x=x, x2="high:Q")
    layers += base.mark_circle(size=45, opacity=1).encode(x="auroc:Q")
    return _svg(layers.properties(width=620, height=(11 + 9 * len(scorers)) * len(labels)))


def _calibration(cells: Sequence[tuple[str, Any]]) -> str:
    rows = [
        {"panel": label, "scorer": scorer_title(cell.scorer), **point.model_dump()}
        for label, cell in cells
        for point in cell.calibration or ()
    ]
    base = _chart(rows).encode(x=alt.X("predicted:Q", title="Predicted", axis=PERCENT))
    ideal = base.mark_line(color=GREY, strokeDash=[3, 3], strokeWidth=1).encode(y="predicted:Q")
    curves = base.mark_line(point=True, strokeWidth=1.5).encode(
        y=alt.Y("observed:Q", title="Observed", axis=PERCENT), color=_by_scorer(rows)
    )
    return _panels(ideal + curves, rows)


def _decisions(curves: Sequence[DecisionCurve]) -> str:
    rows = [
        {"panel": _question(curve), "scorer": scorer_title(curve.scorer), **point.model_dump()}
        for curve in curves
        for point in curve.points
    ]
    base = _chart(rows).encode(x=alt.X("threshold:Q", title="Risk to act at", axis=PERCENT))
    everybody = base.mark_line(color=GREY, strokeDash=[3, 3], strokeWidth=1).encode(y="net_benefit_of_all:Q")
    lines = base.mark_line(strokeWidth=1.5).encode(
        y=alt.Y("net_benefit:Q", title="Net benefit", axis=alt.Axis(tickCount=4)), color=_by_scorer(rows)
    )
    # Acting on everybody soon falls far below 0, and would flatten the rest.
    return _panels(everybody.transform_filter(alt.datum.net_benefit_of_all > -0.02) + lines, rows)


def patient(trace: pl.DataFrame, in_years: bool) -> str:
    """`trace`: event, hours, onset_hours, and one risk column per scorer."""
    axis, unit_hours = ("Years since the first event", YEAR_HOURS) if in_years else ("Hours into the visit", 1)
    long = (
        trace.with_columns(pl.col("hours", "onset_hours") / unit_hours)
        .unpivot(
            pl.selectors.matches("^(model|gbm)$"),
            index=["event", "hours", "onset_hours"],
            variable_name="scorer",
            value_name="risk",
        )
        .drop_nulls("risk")
    )
    rows = [row | {"event": title(row["event"]), "scorer": scorer_title(row["scorer"])} for row in long.to_dicts()]
    base = _chart(rows)
    lines = base.mark_line(point=True, strokeWidth=1.5).encode(
        x=alt.X("hours:Q", title=axis, axis=alt.Axis(tickCount=4)),
        y=alt.Y("risk:Q", title=None, axis=alt.Axis(format="~%", tickCount=4)),
        color=_by_scorer(rows),
    )
    onset = base.mark_rule(color="#b42318", strokeDash=[4, 3]).encode(x="max(onset_hours):Q")
    panels = (lines + onset).properties(width=185, height=130).facet(alt.Facet("event:N", title=None), columns=4)
    return _svg(panels.resolve_scale(y="independent").resolve_axis(x="independent"))
