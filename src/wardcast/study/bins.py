"""The best number of bins against the size of the data, and the power law through those points."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl
from scipy import stats

from wardcast.records import open_dataset
from wardcast.store import is_store
from wardcast.study.choice import Contest
from wardcast.study.datasets import DataSet
from wardcast.study.scores import Row, grouped
from wardcast.tokens.bins import FEWEST_VALUES
from wardcast.training.values import POWER_LAW, power_law_bins

BINS = "encoding.bins"
FEWEST_POINTS, LEAST_SPAN = 3, 2  # the largest n is so many times the smallest


def sweeps(arms: Mapping[str, Mapping[str, Any]]) -> dict[str, dict[str, int]]:
    """Arms that differ only in their number of bins, fewest first, by the settings that they share."""
    found: dict[str, dict[str, int]] = defaultdict(dict)
    for bins, arm in sorted((int(own[BINS]), arm) for arm, own in arms.items() if str(own.get(BINS)).isdigit()):
        shared = " ".join(f"{key}={str(value).lower()}" for key, value in sorted(arms[arm].items()) if key != BINS)
        found[shared or "shared settings"][arm] = bins
    return {name: sweep for name, sweep in found.items() if len(set(sweep.values())) > 1}


def distinct_values(data: DataSet) -> Row | None:
    """Of the median code. `n` is the paper's: in train and tuning, unrounded. `power_law` counts `n_rounded`."""
    if is_store(data.events.path):
        return None
    dataset, value = open_dataset(data.events.path), pl.col("numeric_value")
    trains = pl.col("subject_id").is_in(dataset.splits.filter(split="train")["subject_id"].implode())
    wanted = pl.col("code").cast(pl.String).str.starts_with("S/" if data.has_optimum else "")
    seen: list[pl.DataFrame] = []
    for batch in dataset.batches(["train", "tuning"], ordered=False):
        events = batch.events.filter(value.is_not_null(), wanted)
        part = events.select(pl.col("code").cast(pl.String), value, trains=trains, uses=pl.lit(1, pl.Int64))
        seen = [pl.concat([*seen, part]).group_by("code", value).agg(pl.max("trains"), pl.sum("uses"))]
    rounded = value.filter("trains").cast(pl.Float64).round_sig_figs(4)
    codes = seen[0].group_by("code").agg(pl.sum("uses"), n=pl.len(), n_rounded=rounded.n_unique()) if seen else None
    if codes is None or (codes := codes.filter(pl.col("uses") >= FEWEST_VALUES)).is_empty():
        return None
    return codes.select(pl.col("n", "n_rounded").median().cast(pl.Int64)).row(0, named=True)


def best_bins(found: Contest, sweep: Mapping[str, int], size: Row) -> Row:
    """`found` has the sweep's arms, fewest bins first."""
    tried, level = [sweep[arm] for arm in found.arms], [sweep[arm] for arm in found.level]
    return size | {
        "best_bins": tried[found.best],
        "fewest_within_noise": min(level),
        "most_within_noise": max(level),
        "is_flat": len(level) == len(tried),
        "is_at_edge": tried[found.best] in (tried[0], tried[-1]),
        "paper_bins": int(POWER_LAW[0] * size["n"] ** POWER_LAW[1]),
        "default_bins": int(power_law_bins(np.array(size["n_rounded"]))),
    }


def power_laws(points: Sequence[Row]) -> Iterator[Row]:
    """For each sweep: over all its data, and over each kind of task that has enough sizes."""
    for (stage, sweep), of_sweep in grouped(points, "stage", "sweep").items():
        kinds = {kind: rows for (kind,), rows in grouped(of_sweep, "kind").items()}
        apart = {kind: rows for kind, rows in kinds.items() if len(kinds) > 1 and len(rows) >= FEWEST_POINTS}
        for tasks, rows in ({"all": of_sweep} | apart).items():
            yield {"stage": stage, "sweep": sweep, "tasks": tasks} | power_law(rows)


def power_law(points: Sequence[Row]) -> Row:
    """B = a n^b, by least squares on the logarithms. A flat optimum lies where it does by luck, and is left out."""
    used = [point for point in points if not point["is_flat"]]
    n, bins = (np.array([point[key] for point in used], float) for key in ("n", "best_bins"))
    fit: Row = dict.fromkeys(("a", "b", "b_low", "b_high", "r_squared")) | {"points": len(used)}
    fit |= {"paper_a": POWER_LAW[0], "paper_b": POWER_LAW[1]}
    notes = [f"Left out, as no count beats another: {len(points) - len(used)}."] * (len(used) < len(points))
    if len(used) < FEWEST_POINTS or n.max() < LEAST_SPAN * n.min():
        notes.insert(0, f"No fit: it takes {FEWEST_POINTS} data sets with an optimum, and n that at least doubles.")
    elif bins.min() == bins.max():
        fit |= {"a": float(bins[0]), "b": 0.0}
        notes.insert(0, "The same count is best at every size.")
    else:
        line = stats.linregress(np.log(n), np.log(bins))
        low, high = (float(line.slope + side * stats.t.ppf(0.975, len(used) - 2) * line.stderr) for side in (-1, 1))
        fit |= {"a": float(np.exp(line.intercept)), "b": float(line.slope), "r_squared": float(line.rvalue**2)}
        fit |= {"b_low": low, "b_high": high}
        zero, paper = ("covers" if low <= value <= high else "excludes" for value in (0, POWER_LAW[1]))
        notes.insert(0, f"The interval of b {zero} 0 and {paper} the paper's {POWER_LAW[1]}.")
    if edges := sum(point["is_at_edge"] for point in used):
        notes.append(f"Best at an end of the sweep, so the optimum may lie beyond it: {edges}.")
    return fit | {"note": " ".join(notes)}
