"""The whole job on open records."""

import polars as pl

import wardcast


def test_the_mimic_demo_runs_and_its_report_says_what_is_too_small(shared_data, tmp_path):
    data, run = shared_data / "mimic-iv-demo-meds", tmp_path / "run"
    trained = wardcast.train(data, run, {"max_steps": 10})
    assert len(trained.network.names.alerts) == 7 and "sidecars" in trained.manifest.left_out["sepsis3"]
    assert wardcast.predict(run, data)["subject_id"].n_unique() == 100
    results = wardcast.evaluate(run, data, {"horizons_hours": 24})
    assert not results.simulated
    assert [cell.auroc for cell in results.cells if cell.scorer in ("model", "gbm")] == [None] * 32
    page = wardcast.report(run).read_text(encoding="utf-8")
    assert page.count("Too small to score (") == 16
    assert "imulated" not in page


def test_a_short_run_on_physionet_2019_forecasts_all_four_events(shared_data, tmp_path):
    data, run = tmp_path / "meds", tmp_path / "run"
    wardcast.extract("physionet-2019", shared_data / "physionet-2019/training_setA.tar.gz", data)
    splits = pl.read_parquet(data / "metadata/subject_splits.parquet")
    # A fifth of the fitting subjects is enough, and keeps the GBM's tuning short.
    splits = splits.filter((pl.col("split") == "held_out") | (pl.col("subject_id") % 5 == 0))
    splits.write_parquet(data / "metadata/subject_splits.parquet")
    wardcast.train(data, run, {"preset": "tiny", "max_steps": 200, "train.checks": 1, "horizons_hours": 8})
    results = wardcast.evaluate(run, data)
    events = {"sepsis", "acute_kidney_injury", "sustained_hypotension_map", "elevated_lactate"}
    assert {cell.event for cell in results.cells} == events
    # Far above this range would be a leak.
    assert all(0.68 < cell.auroc < 0.93 for cell in results.cells if cell.scorer in ("model", "gbm", "logistic"))
