"""Calibration on the simulated registry, at dates that have nothing to do with a person's events.

python benchmarks/registry.py FOLDER
"""

import sys
from datetime import datetime
from pathlib import Path

import polars as pl

import wardcast
from wardcast.synthetic.registry import simulate_registry


def main(folder: Path) -> None:
    for name, seed in (("train", 0), ("fresh", 1)):
        simulate_registry(folder / name, seed=seed, overwrite=True)
    (definitions := folder / "stroke.yaml").write_text('alerts: {stroke: {code: "DIAGNOSIS//ICD//10//I63*"}}')
    if not (folder / "run").exists():
        wardcast.train(folder / "train", folder / "run", definitions=definitions)

    time, code, asked = pl.col("time"), pl.col("code"), pl.col("prediction_time")
    events = pl.read_parquet(folder / "fresh/data/*/*.parquet").drop_nulls("time").filter(code != "MEDS_BIRTH")
    dates = pl.DataFrame({"prediction_time": [datetime(year, 7, 1) for year in (1999, 2004, 2009, 2014, 2019)]})
    at = events.select(pl.col("subject_id").unique()).join(dates, how="cross").sort("prediction_time")
    codes = {"stroke": "I63", "death": "MEDS_DEATH", "emigration": "EMIGRATION"}
    firsts = events.group_by("subject_id").agg(
        time.filter(code.str.contains(text)).min().alias(name) for name, text in codes.items()
    )
    deadline = asked + pl.duration(hours=pl.col("horizon_hours"))
    rows = (
        wardcast.predict(folder / "run", folder / "fresh", at=at)
        .sort("prediction_time")
        .join_asof(events.sort("time"), left_on=asked, right_on=time, by="subject_id", check_sortedness=False)
        .join(firsts, on="subject_id")
        .with_columns(
            years=pl.col("horizon_hours") // 8760,
            outcome=(pl.when(event="stroke").then("stroke").otherwise("death") <= deadline).fill_null(False),
            long_silent=((asked - time).dt.total_days() > 5 * 365),
            tenth=(10 * (pl.col("risk").rank() - 1) // pl.len()).over("event", "horizon_hours"),
        )
        .filter(pl.col("outcome") | (pl.col("emigration") > deadline).fill_null(True))
    )
    with pl.Config(tbl_rows=-1, float_precision=4):
        for keys in (["event", "years"], ["event", "years", "long_silent"], ["event", "years", "tenth"]):
            figures = rows.group_by(keys).agg(pl.len(), pl.mean("risk"), pl.mean("outcome"), cases=pl.sum("outcome"))
            print(figures.sort(keys))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
