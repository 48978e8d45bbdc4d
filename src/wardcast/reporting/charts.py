"""The report's charts, drawn to SVG so that the page needs no script and no network."""

from collections.abc import Sequence
from typing import Any

import altair as alt
import polars as pl
import vl_convert

from wardcast.evaluation.results import Cell, ConceptReadout
from wardcast.store import YEAR_HOURS, spelled

MODEL, GBM, GREY = "#0b6aa8", "#d9730d", "#8a94a0"
SCORERS = {"model": "Model", "gbm": "GBM"}
LOSSES = {
    "hazard": "Alert hazards",
    "next_event": "Next events",
    "next_time": "Time to next step",
    "masked_token": "Masked tokens",
    "masked_value": "Masked values",
    "concept": "Concepts",
}
NAMES = {"icu": "ICU", "aki": "AKI", "map": "(MAP)"}


def title(name: str) -> str:
    text = " ".join(NAMES.get(word, word) for word in name.split("_"))
    return text[0].upper() + text[1:]


def duration(hours: float) -> str:
    return spelled(hours, " ")


def _svg(chart: Any) -> str:
    chart = chart.configure(font="Helvetica, Arial, sans-serif", background="transparent").configure_view(stroke=None)
    chart = chart.configure_axis(
        gridColor="#e9ecef", labelFontSize=11, titleFontSize=11, titleFontWeight="normal", labelLimit=260
    )
    chart = chart.configure_header(labelFontSize=12, labelFontWeight="bold", labelLimit=260).configure_legend(
        orient="top", labelFontSize=12
    )
    return vl_convert.vegalite_to_svg(chart.to_dict(validate=False), allowed_base_urls=[])


def _chart(rows: list[dict[str, Any]]) -> Any:
    return alt.Chart(alt.Data(values=rows))


def _by_scorer() -> Any:
    return alt.Color("scorer:N", title=None, scale=alt.Scale(domain=list(SCORERS.values()), range=[MODEL, GBM]))


def learning_curves(log: list[dict[str, Any]]) -> str:
    rows = [
        {"step": entry["step"], "split": entry["split"], "loss": label, "value": entry[key]}
        for entry in log
        for key, label in LOSSES.items()
        if key in entry
    ]
    lines = _chart(rows).encode(
        x=alt.X("step:Q", title="Step", axis=alt.Axis(tickCount=4)),
        y=alt.Y("value:Q", title=None, scale=alt.Scale(zero=False)),
        color=alt.Color("split:N", title=None, scale=alt.Scale(domain=["train", "tuning"], range=[GREY, MODEL])),
    )
    layers = lines.mark_line(strokeWidth=1.5) + lines.mark_circle(size=30, opacity=1).transform_filter(
        alt.datum.split == "tuning"
    )
    panels = layers.properties(width=190, height=150).facet(
        alt.Facet("loss:N", title=None, sort=list(LOSSES.values())), columns=4
    )
    return _svg(panels.resolve_scale(y="independent"))


def _intervals(rows: list[dict[str, Any]], height_each: int, **channels: Any) -> Any:
    base = _chart(rows).encode(y=alt.Y("label:N", title=None, sort=None), **channels)
    x = alt.X(
        "low:Q",
        title="AUROC, with its 95% interval",
        scale=alt.Scale(zero=False, domainMax=1),
        axis=alt.Axis(tickCount=6),
    )
    layers = base.mark_rule(strokeWidth=2, color=MODEL).encode(x=x, x2="high:Q") + base.mark_circle(
        size=55, opacity=1, color=MODEL
    ).encode(x="auroc:Q")
    return layers.properties(width=620, height=height_each * len({row["label"] for row in rows}))


def _interval_row(label: str, scored: Cell | ConceptReadout) -> dict[str, Any]:
    return {"label": label, "auroc": scored.auroc} | dict(zip(("low", "high"), scored.auroc_ci or (), strict=True))


def aurocs(cells: Sequence[Cell]) -> str:
    rows = [
        _interval_row(f"{title(cell.event)}, {duration(cell.horizon_hours)}", cell) | {"scorer": SCORERS[cell.scorer]}
        for cell in cells
    ]
    return _svg(_intervals(rows, 26, color=_by_scorer(), yOffset=alt.YOffset("scorer:N", sort=list(SCORERS.values()))))


def readouts(concepts: Sequence[ConceptReadout]) -> str:
    return _svg(_intervals([_interval_row(title(readout.concept), readout) for readout in concepts], 20))


def calibration(cells: Sequence[Cell]) -> str:
    rows = [
        {
            "panel": f"{title(cell.event)}, {duration(cell.horizon_hours)}",
            "scorer": SCORERS[cell.scorer],
            **point.model_dump(),
        }
        for cell in cells
        for point in cell.calibration or ()
    ]
    percent = alt.Axis(format="~%", tickCount=3)
    base = _chart(rows).encode(x=alt.X("predicted:Q", title="Predicted", axis=percent))
    ideal = base.mark_line(color=GREY, strokeDash=[3, 3], strokeWidth=1).encode(y="predicted:Q")
    curves = base.mark_line(point=True, strokeWidth=1.5).encode(
        y=alt.Y("observed:Q", title="Observed", axis=percent), color=_by_scorer()
    )
    order = list(dict.fromkeys(row["panel"] for row in rows))
    panels = (
        (ideal + curves)
        .properties(width=170, height=140)
        .facet(alt.Facet("panel:N", title=None, sort=order), columns=4)
    )
    return _svg(panels.resolve_scale(x="independent", y="independent"))


def patient(trace: pl.DataFrame, in_years: bool) -> str:
    """`trace`: event, hours, onset_hours, and one risk column per scorer."""
    axis, unit_hours = ("Years since the first event", YEAR_HOURS) if in_years else ("Hours into the visit", 1)
    long = (
        trace.with_columns(pl.col("hours", "onset_hours") / unit_hours)
        .unpivot(list(SCORERS), index=["event", "hours", "onset_hours"], variable_name="scorer", value_name="risk")
        .drop_nulls("risk")
    )
    rows = [row | {"event": title(row["event"]), "scorer": SCORERS[row["scorer"]]} for row in long.to_dicts()]
    base = _chart(rows)
    lines = base.mark_line(point=True, strokeWidth=1.5).encode(
        x=alt.X("hours:Q", title=axis, axis=alt.Axis(tickCount=4)),
        y=alt.Y("risk:Q", title=None, axis=alt.Axis(format="~%", tickCount=4)),
        color=_by_scorer(),
    )
    onset = base.mark_rule(color="#b42318", strokeDash=[4, 3]).encode(x="max(onset_hours):Q")
    panels = (lines + onset).properties(width=185, height=130).facet(alt.Facet("event:N", title=None), columns=4)
    return _svg(panels.resolve_scale(y="independent").resolve_axis(x="independent"))
