"""The figures of each finished cell, and their means over the seeds."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

import polars as pl

from wardcast import metrics
from wardcast.evaluation import results as alerts
from wardcast.finetuning import results as tasks
from wardcast.study.datasets import DataSet
from wardcast.study.plan import Cell
from wardcast.synthetic.numeric import OPTIMAL_SCORES

Row = dict[str, Any]
FIGURES = ("validation_auroc", "test_auroc", "test_auprc", "test_rows", "optimal_auroc", "gap", "efficiency")
LEAST_SIGNAL = 0.01  # an optimum nearer to chance than this would make the efficiency all noise


def grouped(rows: Iterable[Row], *keys: str) -> dict[tuple[Any, ...], list[Row]]:
    groups = defaultdict(list)
    for row in rows:
        groups[tuple(row[key] for key in keys)].append(row)
    return groups


def results_of(cell: Cell) -> Path:
    return cell.job.output / "results" if cell.job.function == "finetune" else cell.job.output


def dumped_rows(cell: Cell, part: str) -> pl.DataFrame:
    rows = pl.scan_parquet(results_of(cell) / tasks.ROWS, glob=False).filter(part=part)
    return rows.select("subject_id", "prediction_time", "boolean_value", "weight", "model").collect()


def cell_scores(cell: Cell, data: DataSet) -> Iterator[Row]:
    """One row for each scorer, if the cell has results."""
    place, folder = cell.place, results_of(cell)
    for scorer, figures in (_of_task(cell, data) if (folder / tasks.RESULTS).is_file() else _of_alerts(folder)).items():
        where = {"stage": cell.stage, "task": place.course, "arm": place.arm, "scorer": scorer, "seed": place.seed}
        yield where | dict.fromkeys(FIGURES) | figures


def _of_alerts(folder: Path) -> dict[str, Row]:
    """The mean over events and horizons, under the `followed` protocol."""
    if not alerts.Results.path_in(folder).is_file():
        return {}
    results = alerts.Results.load(folder)
    return {
        scorer: {"test_auroc": getattr(mean, scorer), "simulated": results.simulated}
        for mean in results.means
        for scorer in ("model", "gbm")
        if mean.protocol == "followed"
    }


def _of_task(cell: Cell, data: DataSet) -> dict[str, Row]:
    results = tasks.TaskResults.load(results_of(cell))
    found: dict[str, Row] = defaultdict(dict)
    for score in (score for score in results.scores if score.fold is None):
        found[score.scorer] |= {f"{score.part}_auroc": score.auroc, "simulated": results.simulated}
        found[score.scorer] |= {"test_auprc": score.auprc, "test_rows": score.rows} if score.part == "test" else {}
    on_own_labels = data.labels is not None and data.labels.key in [each.key for each in cell.job.inputs]
    if data.has_optimum and on_own_labels and found["model"].get("test_auroc") is not None:
        scores = pl.read_parquet(data.events.path / OPTIMAL_SCORES, glob=False)
        rows = dumped_rows(cell, "test").join(scores, on="subject_id")
        optimum = metrics.auroc(rows["boolean_value"].cast(pl.Float32).to_numpy(), rows["score"].to_numpy())
        for row in found.values():
            row |= {"optimal_auroc": optimum, "gap": optimum - row["test_auroc"]}
            row["efficiency"] = (row["test_auroc"] - 0.5) / (optimum - 0.5) if optimum > 0.5 + LEAST_SIGNAL else None
    return found


def over_seeds(scores: Iterable[Row]) -> list[Row]:
    keys, means = ("stage", "task", "arm", "scorer"), []
    for place, rows in grouped(scores, *keys).items():
        mean: Row = dict(zip(keys, place, strict=True)) | {"seeds": len(rows)}
        for figure in FIGURES:
            values = [row[figure] for row in rows if row[figure] is not None]
            mean[figure] = fmean(values) if values else None
            if figure in ("validation_auroc", "test_auroc"):
                mean[f"{figure}_sd"] = stdev(values) if len(values) > 1 else None
        means.append(mean | {"simulated": rows[0]["simulated"]})
    return means
