"""The page about a study, from its summary tables."""

from collections.abc import Mapping
from typing import Any

import altair as alt

from wardcast.reporting.charts import GBM, GREY, MODEL, _chart, _svg
from wardcast.reporting.page import render

Rows = list[dict[str, Any]]
INK = "#1d2733"


def render_study(name: str, description: str, tables: Mapping[str, Rows], *, simulated: bool) -> str:
    sections = []
    for stage in dict.fromkeys(row["stage"] for row in tables["arms"]):
        own = {table: [row for row in rows if row["stage"] == stage] for table, rows in tables.items()}
        models = [row for row in own["arms"] if row["scorer"] == "model"]
        tested = [row for row in own["scores"] if row["scorer"] == "model" and row["test_auroc"] is not None]
        rated = [row for row in models if row["efficiency"] is not None]
        sweeps = dict.fromkeys(row["sweep"] for row in own["best_bins"])
        sections.append(own | {
            "name": stage,
            "aurocs": _aurocs(tested) if tested else None,
            "efficiency": _efficiency(rated) if rated else None,
            "sweeps": [_sweep(sweep, own) for sweep in sweeps],
        })  # fmt: skip
    study = {"name": name, "description": description, "stages": tables["stages"], "sections": sections}
    return render([], template="study.html", simulated=simulated, study=study)


def _order(rows: Rows, key: str) -> list[Any]:
    return list(dict.fromkeys(row[key] for row in rows))


def _aurocs(scores: Rows) -> str:
    base, tasks = _chart(scores), _order(scores, "task")
    scale = alt.Scale(zero=False, padding=8, nice=False)
    by_arm = base.encode(y=alt.Y("arm:N", title=None, scale=alt.Scale(domain=_order(scores, "arm"))))
    seeds = by_arm.mark_circle(size=40, opacity=0.55, color=MODEL).encode(
        x=alt.X("test_auroc:Q", title="Test AUROC", scale=scale, axis=alt.Axis(tickCount=4))
    )
    means = by_arm.mark_tick(color=INK, thickness=2, size=13, opacity=1).encode(x="mean(test_auroc):Q")
    optimum = base.mark_rule(color=GBM, strokeDash=[4, 3], strokeWidth=1.5).encode(x="mean(optimal_auroc):Q")
    layers = seeds + means + optimum if any(row["optimal_auroc"] for row in scores) else seeds + means
    panels = layers.properties(width=250 if len(tasks) > 1 else 560, height=19 * len(_order(scores, "arm")))
    facets = panels.facet(alt.Facet("task:N", title=None, sort=tasks), columns=3)
    return _svg(facets.resolve_scale(x="independent"))


def _efficiency(means: Rows) -> str:
    arms, tasks = _order(means, "arm"), _order(means, "task")
    base = _chart(means).encode(
        x=alt.X("arm:N", title=None, sort=arms, axis=alt.Axis(orient="top", labelAngle=0 if len(arms) < 9 else -40)),
        y=alt.Y("task:N", title=None, sort=tasks),
    )
    shade = alt.Scale(domain=[0, 0.8, 1], range=["#f5b57f", "#ffffff", "#8cc1e6"], clamp=True, interpolate="rgb")
    cells = base.mark_rect(stroke="white").encode(color=alt.Color("efficiency:Q", scale=shade, legend=None))
    figures = base.mark_text(color=INK).encode(text=alt.Text("efficiency:Q", format=".2f"))
    return _svg((cells + figures).properties(width=min(100 * len(arms), 800), height=24 * len(tasks)))


def _sweep(sweep: str, tables: Mapping[str, Rows]) -> dict[str, Any]:
    curves, points, laws = (
        [row for row in tables[name] if row["sweep"] == sweep] for name in ("bins", "best_bins", "power_laws")
    )
    return {"name": sweep, "points": points, "laws": laws, "curves": _curves(curves), "law": _law(points, laws[0])}


def _bins_axis(channel: Any, field: str, title: str, ticks: list[int] | None = None) -> Any:
    axis = alt.Axis(values=ticks, format="d") if ticks else alt.Axis(format="d")
    return channel(f"{field}:Q", title=title, scale=alt.Scale(type="log", base=2, nice=False, padding=12), axis=axis)


def _curves(curves: Rows) -> str:
    base = _chart(curves).encode(
        x=_bins_axis(alt.X, "bins", "Bins", _order(curves, "bins")),
        y=alt.Y("validation_auroc:Q", title=None, scale=alt.Scale(zero=False), axis=alt.Axis(tickCount=4)),
    )
    fill = alt.condition(alt.datum.within_noise, alt.value(MODEL), alt.value("white"))
    layers = base.mark_line(color=MODEL, strokeWidth=1.5) + base.mark_point(color=MODEL, opacity=1).encode(fill=fill)
    panels = layers.properties(width=185, height=120).facet(
        alt.Facet("task:N", title=None, sort=_order(curves, "task")), columns=4
    )
    return _svg(panels.resolve_scale(y="independent").resolve_axis(x="independent"))


def _law(points: Rows, law: Mapping[str, Any]) -> str:
    laws = {"The paper's law": (law["paper_a"], law["paper_b"])}
    laws |= {} if law["a"] is None else {"Fitted here": (law["a"], law["b"])}
    sizes = [point["n"] for point in points]
    ends = [
        {"law": name, "n": n, "best_bins": a * n**b} for name, (a, b) in laws.items() for n in (min(sizes), max(sizes))
    ]
    x = alt.X("n:Q", title="Distinct values of a code, n", scale=alt.Scale(type="log", nice=False, padding=30))
    y, base = _bins_axis(alt.Y, "best_bins", "Best number of bins"), _chart(points).encode(x=x)
    ranges = base.mark_rule(color=GREY, opacity=0.5).encode(
        y=_bins_axis(alt.Y, "fewest_within_noise", "Best number of bins"), y2="most_within_noise:Q"
    )
    dots = base.mark_point(size=60, color=INK, opacity=0.8).encode(
        y=y,
        shape=alt.Shape("kind:N", title=None),
        fill=alt.condition(alt.datum.is_flat, alt.value("white"), alt.value(INK)),
    )
    colour = alt.Color("law:N", title=None, scale=alt.Scale(domain=list(laws), range=[GBM, MODEL]))
    lines = _chart(ends).mark_line().encode(x=x, y=y, color=colour)
    return _svg((ranges + lines + dots).properties(width=620, height=280))
