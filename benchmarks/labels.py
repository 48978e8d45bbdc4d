"""How fast all 29 concepts are labelled: on a MEDS folder, and on one ICU stay of growing length.

Run with `python benchmarks/labels.py [DATA]`. Each time is the median of five calls of `wardcast.label`, from the
parquet files to the table, after one call that loads the compiled code.
"""

import logging
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import numpy as np
import polars as pl

import wardcast
from wardcast.clinical.definitions import builtin_mappings, builtin_registry

MIMIC = next(mapping for mapping in builtin_mappings() if mapping.name == "mimic-iv")
HAPPENINGS = ["INFUSION_START//221906", "INFUSION_END//221906", "PROCEDURE//START//225792", "LAB//RESULT//52033//UNK"]


def write_stay(folder: Path, events: int, per_step: int) -> Path:
    """A step a minute, with a culture and an antibiotic order every six hours. Nearly every event is a reading."""
    random, signals = np.random.default_rng(0), builtin_registry().signals
    codes = [f"LAB//{items[-1]}//{signals[name].unit}" for name, items in MIMIC.items.items()] + HAPPENINGS
    usual = [next(filter(None, (*signals[name].usual, 80))) for name in MIMIC.items] + [0.1] * len(HAPPENINGS)
    kind, minute = random.integers(len(codes), size=events), np.arange(events) // per_step
    rows = pl.DataFrame(
        {
            "time": pl.Series(60_000_000 * (minute + 600)).cast(pl.Datetime("us")),
            "code": pl.Series(codes).gather(kind).scatter(0, "ICU_ADMISSION//MICU"),
            "numeric_value": pl.Series(np.array(usual)[kind] * random.lognormal(0, 0.2, events), dtype=pl.Float32),
        }
    ).with_columns(subject_id=1, visit_id=1, text_value=pl.when(pl.col("code") == HAPPENINGS[-1]).then(pl.lit("ART.")))
    rows.write_parquet(folder / "data/0.parquet", mkdir=True)
    for name in ("microbiology", "antibiotic_orders"):
        rows.select("subject_id", "time").gather_every(360 * per_step).write_parquet(
            folder / f"sidecars/{name}.parquet", mkdir=True
        )
    return folder


def report(name: str, data: Path) -> None:
    events, seconds = pl.scan_parquet(data / "data/**/*.parquet").select(pl.len()).collect().item(), []
    for _ in range(6):
        start = time.perf_counter()
        labels = wardcast.label(data)
        seconds.append(time.perf_counter() - start)
    taken, concepts = median(seconds[1:]), labels["concept"].n_unique()
    print(f"| {name} | {events:,} | {concepts} | {taken:.2f} | {events / taken / 1e6:.1f} M |", flush=True)


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    print("| Data | Events | Concepts | Seconds | Events/s |\n|---|--:|--:|--:|--:|")
    for given in sys.argv[1:]:
        report(Path(given).name, Path(given))
    for events, per_step in ((10**5, 6), (10**6, 6), (10**7, 6), (10**6, 1)):
        with tempfile.TemporaryDirectory() as scratch:
            report(f"One stay, {per_step} per step", write_stay(Path(scratch), events, per_step))
