from datetime import time

import polars as pl
import pytest

import wardcast
from wardcast.synthetic.registry import registry_shards, simulate_registry


def test_a_registry_is_seeded_date_only_and_passes_the_check(tmp_path):
    summary = simulate_registry(tmp_path / "meds", subjects=200, seed=1)
    events = pl.read_parquet(tmp_path / "meds/data/*/*.parquet").sort("subject_id", maintain_order=True)
    assert events.equals(next(registry_shards(200, 1)).events) and summary["events"] == len(events)
    charted = events.drop_nulls("time").filter(pl.col("code") != "MEDS_BIRTH")
    assert charted["time"].dt.time().unique().to_list() == [time.max]
    left = pl.col("time").filter(pl.col("code").is_in(["MEDS_DEATH", "EMIGRATION"])).min().over("subject_id")
    assert charted.filter(pl.col("time") > left).is_empty()
    found = wardcast.check(tmp_path / "meds")
    assert not found.findings and found.profile.timescale == "registry"


def test_strokes_happen_as_often_as_the_true_hazards_say():
    events, truth, _ = next(registry_shards(6000, 0))
    strokes = events.filter(pl.col("code").str.contains("I63"))
    # The hazards are those of 1 January. In the year, people age and fall ill, and some die.
    assert len(strokes) == pytest.approx(truth["stroke_hazard"].sum(), rel=0.1)
