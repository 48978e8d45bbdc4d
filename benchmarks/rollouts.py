"""The time per sampled step of a rollout, after histories of different lengths: `python benchmarks/rollouts.py`."""

import argparse
import tempfile
from datetime import datetime, timedelta
from itertools import islice
from pathlib import Path
from time import perf_counter

import numpy as np
import polars as pl

import wardcast
from wardcast.cohorts.landmarks import Rows
from wardcast.preparation import write_store
from wardcast.records import open_dataset
from wardcast.runs import Run
from wardcast.score.sampler import Sampler
from wardcast.store import NEVER, open_store

VITALS = {"heart_rate//bpm": (85, 14), "resp_rate//breaths/min": (18, 3), "map_arterial//mmHg": (76, 9)}


def record(subject_id: int, steps: int) -> pl.DataFrame:
    """Hourly vital signs, with no discharge."""
    random, start = np.random.default_rng(subject_id), datetime(2000, 1, 1)
    time = pl.datetime_range(start, start + timedelta(hours=steps - 1), "1h", eager=True)
    frames = (
        pl.DataFrame({"subject_id": subject_id, "time": time, "numeric_value": random.normal(*usual, steps)})
        .cast({"subject_id": pl.Int64, "numeric_value": pl.Float32})
        .with_columns(code=pl.lit(f"LAB//{name}"))
        for name, usual in VITALS.items()
    )
    return pl.concat(frames).sort("time")


def step_milliseconds(run: Run, history: int, samples: int, folder: Path) -> float:
    """The median over the steps at which every sample is still running. Reading the history is not timed."""
    folder.mkdir()
    write_store(open_dataset(record(0, history)), folder, run.manifest.codebook)
    store, last = open_store(folder), np.array([history - 1])
    sampler, seconds = Sampler(run, store), []
    (origin,) = sampler.origins(Rows(np.array([0]), last, store.steps.time[last]))
    for seed in range(3):
        began = perf_counter()
        for _, place, _ in islice(sampler.walk(origin, NEVER // 2, range(samples), seed), 20):
            if len(place.sample) == samples:
                seconds.append(perf_counter() - began)
            began = perf_counter()
    return 1000 * float(np.median(seconds))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--histories", type=int, nargs="+", default=[100, 10_000, 100_000])
    parser.add_argument("--samples", type=int, default=64)
    parser.add_argument("--preset", default="tiny")
    options = parser.parse_args()
    data = pl.concat(record(subject, 100) for subject in range(100))
    print(f"Milliseconds per sampled step of {options.samples} futures, preset {options.preset}.\n")
    print("| Backbone | " + " | ".join(f"After {steps:,} steps" for steps in options.histories) + " |")
    print("|---|" + "---:|" * len(options.histories))
    for backbone in ("hybrid", "transformer"):
        with tempfile.TemporaryDirectory() as scratch:
            settings = {"backbone": backbone, "preset": options.preset, "max_steps": 40, "train.lanes": 4}
            run = wardcast.train(data, Path(scratch, "run"), settings | {"train.checks": 1})
            times = (step_milliseconds(run, n, options.samples, Path(scratch, str(n))) for n in options.histories)
            print(f"| `{backbone}` | " + " | ".join(f"{time:.1f}" for time in times) + " |", flush=True)


if __name__ == "__main__":
    main()
