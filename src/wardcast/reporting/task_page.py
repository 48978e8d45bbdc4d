"""The part of the page about a fine-tuned run."""

from collections.abc import Sequence
from typing import Any

import altair as alt

from wardcast.finetuning.results import Importance, Score, TaskResults, saved_task_results
from wardcast.finetuning.run import TaskRun
from wardcast.reporting.charts import GBM, GREY, MODEL, _chart, _svg
from wardcast.reporting.page import render
from wardcast.runs import Run

SCORERS = {"model": "Model", "gbm": "GBM on history", "gbm_presence": "GBM on presence"}
COLOURS = dict(zip(SCORERS.values(), (MODEL, GBM, "#6b7f2a"), strict=True))
CURVES = {"label": "Training loss", "loss": "Validation loss", "auroc": "Validation AUROC"}
CURVE_POINTS, FEATURES = 100, 15


def render_runs(runs: Sequence[Run | TaskRun]) -> str:
    """Pretrained runs come first."""
    tasks = [_section(run) for run in runs if isinstance(run, TaskRun)]
    simulated = any(each["results"].simulated for task in tasks for each in task["evaluations"])
    simulated |= any(run.manifest.data["simulated"] for run in runs)
    pretrained = [run for run in runs if isinstance(run, Run)]
    return render(pretrained, "task.html", simulated=simulated, tasks=tasks, scorers=SCORERS)


def _section(run: TaskRun) -> dict[str, Any]:
    log = run.log()
    return {
        "name": run.folder.resolve().name,
        "manifest": run.manifest,
        "learning": _learning_curves(log),
        "selected_steps": list({entry["fold"]: entry["selected_step"] for entry in log}.values()),
        "evaluations": [
            _evaluation(None if folder.parent == run.folder else folder.name, results)
            for folder, results in saved_task_results(run.folder).items()
        ],
    }


def _evaluation(name: str | None, results: TaskResults) -> dict[str, Any]:
    parts = []
    for part in ("test", "validation"):
        if not (scores := [score for score in results.scores if score.part == part]):
            continue
        pooled = [score for score in scores if score.fold is None]
        scored = [score for score in pooled if score.auroc is not None]
        parts.append({
            "name": part,
            "pooled": pooled,
            "folds": [[score for score in scores if score.fold == fold] for fold in range(results.folds)],
            "across": {each.scorer: each for each in results.across_folds if each.part == part},
            "gaps": {gap.baseline: gap for gap in results.differences if gap.part == part},
            "aurocs": _aurocs(scores, scored) if scored else None,
            "calibration": _calibration(scored) if scored else None,
        })  # fmt: skip
    importance = _importance(results.importance) if results.importance else None
    return {"name": name, "results": results, "parts": parts, "importance": importance}


def _colour(rows: list[dict[str, Any]]) -> Any:
    shown = list(dict.fromkeys(row["scorer"] for row in rows))
    return alt.Color("scorer:N", legend=None, scale=alt.Scale(domain=shown, range=[COLOURS[name] for name in shown]))


def _aurocs(scores: list[Score], pooled: list[Score]) -> str:
    rows = [
        {"scorer": SCORERS[score.scorer], "auroc": score.auroc} | dict(zip(("low", "high"), ends, strict=True))
        for score in pooled
        if (ends := score.auroc_ci)
    ]
    folds = [{"scorer": SCORERS[score.scorer], "auroc": score.auroc} for score in scores if score.fold is not None]
    by_scorer = {"y": alt.Y("scorer:N", title=None, sort=list(SCORERS.values())), "color": _colour(rows)}
    x = alt.X("low:Q", title="AUROC", scale=alt.Scale(zero=False), axis=alt.Axis(tickCount=6))
    base = _chart(rows).encode(**by_scorer)
    ticks = _chart(folds).mark_tick(size=16, opacity=0.6).encode(x="auroc:Q", **by_scorer)
    layers = base.mark_rule(strokeWidth=2).encode(x=x, x2="high:Q") + ticks
    layers += base.mark_circle(size=80, opacity=1).encode(x="auroc:Q")
    return _svg(layers.properties(width=620, height=30 * len(rows)))


def _calibration(pooled: list[Score]) -> str:
    rows = [{"scorer": SCORERS[s.scorer], **point.model_dump()} for s in pooled for point in s.calibration or ()]
    percent = alt.Axis(format="~%", tickCount=4)
    base = _chart(rows).encode(x=alt.X("predicted:Q", title="Predicted", axis=percent))
    ideal = base.mark_line(color=GREY, strokeDash=[3, 3], strokeWidth=1).encode(y="predicted:Q")
    curves = base.mark_line(point=True, strokeWidth=1.5).encode(
        y=alt.Y("observed:Q", title="Observed", axis=percent), color=_colour(rows)
    )
    panels = (ideal + curves).properties(width=220, height=180)
    return _svg(panels.facet(alt.Facet("scorer:N", title=None, sort=list(SCORERS.values())), columns=3))


def _learning_curves(log: list[dict[str, Any]]) -> str:
    """One batch's loss is noisy, so steps are averaged in runs."""
    rows = []
    for fold in dict.fromkeys(entry["fold"] for entry in log):
        for key, curve in CURVES.items():
            entries = [entry for entry in log if entry["fold"] == fold and key in entry]
            stride = len(entries) // CURVE_POINTS + 1
            for some in (entries[first : first + stride] for first in range(0, len(entries), stride)):
                is_kept = key != "label" and any(entry["step"] == entry["selected_step"] for entry in some)
                value = sum(entry[key] for entry in some) / len(some)
                rows.append(
                    {"fold": fold + 1, "curve": curve, "step": some[-1]["step"], "value": value, "kept": is_kept}
                )
    base = _chart(rows).encode(
        x=alt.X("step:Q", title="Step", axis=alt.Axis(tickCount=4)),
        y=alt.Y("value:Q", title=None, scale=alt.Scale(zero=False)),
        color=alt.Color("fold:N", title="Fold"),
    )
    layers = base.mark_line(strokeWidth=1.2) + base.mark_circle(size=60, opacity=1).transform_filter(alt.datum.kept)
    panels = layers.properties(width=250, height=170).facet(
        alt.Facet("curve:N", title=None, sort=list(CURVES.values())), columns=3
    )
    return _svg(panels.resolve_scale(y="independent"))


def _importance(importance: list[Importance]) -> str:
    panels = []
    for scorer in dict.fromkeys(each.scorer for each in importance):
        rows = [each.model_dump() for each in importance if each.scorer == scorer][:FEATURES]
        bars = _chart(rows).mark_bar(color=COLOURS[SCORERS[scorer]])
        bars = bars.encode(
            x=alt.X(
                "gain_share:Q", title=f"{SCORERS[scorer]}: share of the gain", axis=alt.Axis(format="~%", tickCount=4)
            ),
            y=alt.Y("feature:N", title=None, sort=None),
        )
        panels.append(bars.properties(width=220, height=17 * len(rows)))
    return _svg(alt.hconcat(*panels))
