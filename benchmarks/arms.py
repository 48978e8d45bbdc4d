"""Each backbone and concept module on PhysioNet 2019, and one step per event against bundles at equal wall time.

Run with `python benchmarks/arms.py DATA SCRATCH`, where DATA is the extracted training set A. Every arm has the `small`
size, and as many steps as fit in the time that the default takes. The score is the mean AUROC of four alerts at 8 and
24 hours, `followed`, at the tuning split's landmarks.
"""

import sys
import time
from pathlib import Path
from typing import Any

import numpy as np

import wardcast
from wardcast import metrics
from wardcast.cohorts.landmarks import landmarks, outcome_within
from wardcast.runs import Run
from wardcast.score.batch import read_model
from wardcast.score.predictions import risk_reading
from wardcast.settings import resolve_settings
from wardcast.store import Store, open_store
from wardcast.training.job import plan

HORIZONS = (8, 24)
ARMS: list[dict[str, Any]] = [
    {"bottleneck": "mixture"},
    {"bottleneck": "none"},
    {"backbone": "transformer"},
    {"step": "event"},
    {"backbone": "modernbert", "model.max_context": 128},
]


def mean_auroc(run: Run, store: Store) -> float:
    rows, aurocs = landmarks(store, store.subjects_in("tuning")), []
    risks = read_model(run, store, rows, risk_reading(run.network, HORIZONS))["risk_if_followed"]
    for column, event in enumerate(run.network.names.alerts):
        for place, hours in enumerate(HORIZONS):
            outcome = outcome_within(store, rows, event, hours, "followed")
            aurocs.append(metrics.auroc(outcome[~np.isnan(outcome)], risks[~np.isnan(outcome), column, place]))
    return float(np.mean(aurocs))


def seconds_per_step(store: Store, settings: dict[str, Any]) -> float:
    trainer, times = plan(store, resolve_settings(settings))[1], []
    for _ in range(15):
        start = time.perf_counter()
        trainer.train_step()
        times.append(time.perf_counter() - start)
    return float(np.median(times[5:]))


def report(store: Path, out: Path, arm: dict[str, Any], settings: dict[str, Any]) -> int:
    """Returns the number of steps."""
    start = time.perf_counter()
    run = wardcast.train(store, out, arm | settings, overwrite=True)
    seconds, steps = time.perf_counter() - start, run.summary()["steps"]
    name = ", ".join(f"`{key}: {value}`" for key, value in arm.items()) or "default"
    print(f"| {name} | {steps:,} | {seconds:.0f} | {mean_auroc(run, open_store(store)):.3f} |", flush=True)
    return steps


def main(data: Path, scratch: Path) -> None:
    wardcast.prepare(data, scratch / "store", overwrite=True)
    store, fixed = open_store(scratch / "store"), {"preset": "small", "train.checks": 3}
    print("| Arm | Steps | Seconds | Mean AUROC |\n|---|--:|--:|--:|")
    steps = report(scratch / "store", scratch / "run", {}, fixed)
    for arm in ARMS:
        share = seconds_per_step(store, fixed) / seconds_per_step(store, fixed | arm)
        report(scratch / "store", scratch / "run", arm, fixed | {"train.epochs": 1000, "max_steps": int(steps * share)})


if __name__ == "__main__":
    if len(sys.argv) != 3:
        raise SystemExit(__doc__)
    main(*map(Path, sys.argv[1:]))
