"""A small hospital with a known task, and short fine-tuning runs on it."""

import json
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import polars as pl
from charts import code_of

import wardcast

QUICK = {"max_steps": 3, "model.layers": 1, "finetune.folds": 2, "finetune.baselines": False}
CREATININE, PULSE, RARE = code_of("creatinine"), code_of("heart_rate"), "PROCEDURE//RARE"
KEYS = ["subject_id", "prediction_time"]
RISK = "predicted_boolean_probability"
TASK = {
    "events": {"admitted": {"codes": "HOSPITAL_ADMISSION"}, "fall": {"codes": "FALL"}},
    "index": "admitted",
    "input": {"until": "12h"},
    "outcome": "fall",
    "follow_up": {"from": "20h", "to": "3d", "known_until": "always"},
    "folds": 2,
}


def admission(subject: int, year: int = 2010) -> datetime:
    return datetime(year, 1, 1, 8) + timedelta(days=subject * 37 % 3650)


def hospital(subjects: int = 120, seed: int = 0, year: int = 2010) -> pl.DataFrame:
    """One stay each, over ten years. One in three falls at hour 30, and has a higher creatinine throughout."""
    random, rows = np.random.default_rng(seed), []
    for subject in range(subjects):
        falls, start = subject % 3 == 0, admission(subject, year)
        record = [(-random.uniform(2e5, 7e5), "MEDS_BIRTH", None), (0, "HOSPITAL_ADMISSION", None)]
        record += [(30, "FALL", None)] * falls + [(40, "HOSPITAL_DISCHARGE", None)]
        for hour in sorted(random.choice(np.arange(1, 24), 14, replace=False).tolist()):
            record += [(hour, CREATININE, random.lognormal(0.3 * falls, 0.3)), (hour, PULSE, random.normal(80, 10))]
            record += [(hour, f"MEDICATION//{random.integers(5)}", None)] + [(hour, RARE, None)] * (hour == 5)
        rows += [(subject, None, f"GENDER//{'FM'[subject % 2]}", None)]
        rows += [(subject, start + timedelta(hours=hour), code, value) for hour, code, value in record]
    schema = {"subject_id": pl.Int64, "time": pl.Datetime("us"), "code": pl.String, "numeric_value": pl.Float32}
    return pl.DataFrame(rows, schema, orient="row")


def at_hour(hour: float, code: str, subjects, value: float | None = None) -> pl.DataFrame:
    """One more event for each of the subjects."""
    times = [admission(subject) + timedelta(hours=hour) for subject in subjects]
    return pl.DataFrame({"subject_id": list(subjects), "time": times}).with_columns(
        code=pl.lit(code), numeric_value=pl.lit(value, pl.Float32)
    )


def labels(subjects: int = 120, hours=(12,), year: int = 2010) -> pl.DataFrame:
    rows = [(n, admission(n, year) + timedelta(hours=hour), n % 3 == 0) for n in range(subjects) for hour in hours]
    return pl.DataFrame(rows, [*KEYS, "boolean_value"], orient="row")


IS_TESTED = pl.col("subject_id") % 4 == 3
SPLIT = pl.when(IS_TESTED).then(pl.lit("held_out")).otherwise(pl.lit("train"))


def meds(folder: Path, events: pl.DataFrame, split=SPLIT, shards: int = 1, groups=None, **about: str) -> Path:
    for part in ("data", "metadata"):
        (folder / part).mkdir(parents=True)
    for shard in range(shards):
        events.filter(pl.col("subject_id").hash() % shards == shard).write_parquet(folder / f"data/{shard}.parquet")
    splits = events.select("subject_id").unique().with_columns(split=split)
    splits.write_parquet(folder / "metadata/subject_splits.parquet")
    if groups:
        table = pl.DataFrame({"subject_id": list(groups), "group_id": list(groups.values())})
        table.write_parquet(folder / "metadata/subject_groups.parquet")
    (folder / "metadata/dataset.json").write_text(json.dumps(about))
    return folder


def tune(data, out: Path, settings=None, source=None, **question):
    return wardcast.finetune(source, data, out, QUICK | (settings or {}), **(question or {"labels": labels()}))


def pretrain(data, out: Path, **settings):
    return wardcast.train(data, out, {"max_steps": 2, "model.layers": 1, "train.checks": 1} | settings)


def weights(run) -> dict[str, np.ndarray]:
    return {
        f"{fold}.{name}": weight.numpy()
        for fold, network in enumerate(run.networks)
        for name, weight in network.state_dict().items()
    }


def have_same_weights(run, other) -> bool:
    theirs = weights(other)
    return all(np.array_equal(weight, theirs[name]) for name, weight in weights(run).items())


def scored_rows(run, name: str = "") -> pl.DataFrame:
    return pl.read_parquet(run.folder / "results" / name / "task.rows.parquet")
