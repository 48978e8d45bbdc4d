"""A numeric task's data as one small SVG. Only counts by bin are drawn, never a subject."""

from typing import Any

import altair as alt
import numpy as np
import polars as pl
import vl_convert

CLASSES, COLOURS = ["Negative", "Positive"], ["#0b6aa8", "#d9730d"]
BINS, GRID = 40, 20
PANEL = {"width": 260, "height": 190}


def _chart(rows: list[dict[str, Any]]) -> Any:
    return alt.Chart({"values": rows}, **PANEL)  # type: ignore[arg-type]


def _edges(values: np.ndarray, bins: int) -> np.ndarray:
    """Without the far tails, which would squeeze the rest. Counts get a bin each."""
    if not len(values):
        return np.array([0.0, 1.0])
    if (values == values.round()).all() and 1 < np.ptp(values) <= 10 * bins:
        return np.arange(values.min() - 0.5, values.max() + 1)
    low, high = np.quantile(values.astype(np.float64), [0.001, 0.999])
    return np.linspace(low, high, bins + 1) if low < high else low + np.array([-0.5, 0.5])


def _by_class(sample: pl.DataFrame, column: str, name: str) -> Any:
    values, positive = sample[column].to_numpy(), sample["boolean_value"].to_numpy()
    edges, rows = _edges(values[np.isfinite(values)], BINS), []
    for label, members in zip(CLASSES, (~positive, positive), strict=True):
        shares = np.histogram(values[members], edges)[0] / max(members.sum(), 1)
        steps = zip(edges.tolist(), [*shares.tolist(), float(shares[-1])], strict=True)
        rows += [{"label": label, "value": edge, "share": share} for edge, share in steps]
    name += f" (missing in {missing:.0%})" if (missing := np.isnan(values).mean()) else ""
    return (
        _chart(rows)
        .mark_area(interpolate="step-after", opacity=0.3, line=True)
        .encode(
            x=alt.X("value:Q", title=name, scale=alt.Scale(zero=False, nice=False), axis=alt.Axis(tickCount=5)),
            y=alt.Y("share:Q", title="Share of the class", stack=None, axis=alt.Axis(format="~%", tickCount=4)),
            color=alt.Color("label:N", title=None, scale=alt.Scale(domain=CLASSES, range=COLOURS)),
        )
    )


def _boundary(sample: pl.DataFrame) -> Any:
    """The share of positives by the first two labs."""
    first, second, positive = (sample[name].to_numpy() for name in ("LAB1", "LAB2", "boolean_value"))
    counts, x, y = np.histogram2d(first, second, [_edges(first, GRID), _edges(second, GRID)])
    positives = np.histogram2d(first[positive], second[positive], [x, y])[0]
    rows = [
        {"x": x[i], "x2": x[i + 1], "y": y[j], "y2": y[j + 1], "share": positives[i, j] / counts[i, j]}
        for i, j in np.argwhere(counts)
    ]
    tight = alt.Scale(zero=False, nice=False)
    shades = alt.Scale(domain=[0, 0.5, 1], range=[COLOURS[0], "#f3f3f3", COLOURS[1]], interpolate="rgb")
    return (
        _chart(rows)
        .mark_rect(aria=False)
        .encode(
            x=alt.X("x:Q", title="LAB1", scale=tight),
            y=alt.Y("y:Q", title="LAB2", scale=tight),
            x2="x2:Q",
            y2="y2:Q",
            color=alt.Color("share:Q", title=None, scale=shades, legend=alt.Legend(format="%", title="Positive")),
        )
    )


def plot_task(sample: pl.DataFrame, title: str, statistic_name: str) -> str:
    """`sample` has boolean_value, statistic and score, and LAB1 and LAB2 where those are measured once each."""
    panels = [_by_class(sample, "statistic", statistic_name), _by_class(sample, "score", "Optimal score")]
    chart = alt.hconcat(*panels)
    if "LAB2" in sample.columns:
        chart = alt.hconcat(chart, _boundary(sample)).resolve_scale(color="independent")
    chart = chart.properties(title=title).configure(font="Helvetica, Arial, sans-serif").configure_view(stroke=None)
    chart = chart.configure_axis(grid=False, titleFontWeight="normal").configure_legend(orient="top")
    return vl_convert.vegalite_to_svg(chart.to_dict(validate=False), allowed_base_urls=[])
