import json
import shutil

import polars as pl
import pytest
from polars.testing import assert_frame_equal
from sklearn.metrics import average_precision_score, brier_score_loss, roc_auc_score

import wardcast
from wardcast import WardcastError
from wardcast.records import open_dataset

KEYS = ["subject_id", "prediction_time", "event", "horizon_hours"]


def saved(run):
    results = run / "results"
    return json.loads((results / "alerts.json").read_text()), pl.read_parquet(results / "alerts.rows.parquet")


def test_every_cell_can_be_recomputed_from_the_row_dump(evaluated_run):
    results, rows = saved(evaluated_run)
    assert results["simulated"] is True
    assert sum(cell["scorer"] == "model" for cell in results["cells"]) == 2 * 3 * 2
    scored = [cell for cell in results["cells"] if cell["auroc"] is not None]
    assert {cell["scorer"] for cell in scored} >= {"model", "gbm", "logistic", "concept", "next_event"}
    for cell in scored:
        used = rows.filter(**{key: cell[key] for key in ("protocol", "event", "horizon_hours")}).drop_nulls("outcome")
        truth, risk = used["outcome"], used[cell["scorer"]]
        assert (cell["rows"], cell["positives"]) == (len(used), truth.sum())
        brier = brier_score_loss(truth, risk) if cell["scorer"] in ("model", "gbm", "logistic") else None
        expected = roc_auc_score(truth, risk), average_precision_score(truth, risk), brier
        assert (cell["auroc"], cell["auprc"], cell["brier"]) == pytest.approx(expected, abs=1e-6)
        assert cell["auroc_ci"][0] < cell["auroc"] < cell["auroc_ci"][1]


def test_both_scorers_learn_the_simulator(evaluated_run):
    for mean in saved(evaluated_run)[0]["means"]:
        assert min(mean["model"], mean["gbm"]) > 0.62


@pytest.mark.parametrize(("protocol", "column"), [("followed", "risk_if_followed"), ("incidence", "risk")])
def test_each_protocol_scores_the_risk_that_predict_gives_for_it(evaluated_run, ward, protocol, column):
    predicted = wardcast.predict(evaluated_run, ward, split="held_out").select(*KEYS, model=column)
    scored = saved(evaluated_run)[1].filter(protocol=protocol).select(*KEYS, "model")
    assert_frame_equal(scored.sort(KEYS), predicted.sort(KEYS), abs_tol=1e-5)


def test_other_data_meets_the_same_trees_and_is_kept_apart_by_name(evaluated_run, tmp_path):
    run = shutil.copytree(evaluated_run, tmp_path / "run")
    wardcast.synth("ward", tmp_path / "other", subjects=900, seed=4)
    with pytest.raises(WardcastError, match="--name"):
        wardcast.evaluate(run, tmp_path / "other")
    other = wardcast.evaluate(run, tmp_path / "other", name="other")
    assert (other.provenance.is_training_data, other.provenance.gbm_fitted_on) == (False, "the run's training data")
    assert saved(run)[0] == saved(evaluated_run)[0]
    assert (run / "baselines/gbm.json").read_bytes() == (evaluated_run / "baselines/gbm.json").read_bytes()
    with pytest.raises(WardcastError, match="cannot name a folder"):
        wardcast.evaluate(run, tmp_path / "other", name="../elsewhere")


def test_patients_who_trained_the_run_cannot_pass_as_held_out(evaluated_run, ward, tmp_path):
    resplit = shutil.copytree(ward, tmp_path / "meds")
    splits = open_dataset(ward).splits.with_columns(pl.col("split").shuffle(seed=0))
    splits.write_parquet(resplit / "metadata/subject_splits.parquet")
    with pytest.raises(WardcastError, match="trained or tuned"):
        wardcast.evaluate(evaluated_run, resplit, name="resplit")
    assert not (evaluated_run / "results/resplit").exists()


def test_copies_of_a_patient_in_one_group_are_no_new_evidence(evaluated_run, ward, tmp_path):
    run, held_out = shutil.copytree(evaluated_run, tmp_path / "run"), pl.read_parquet(ward / "data/held_out")
    twice = pl.concat([held_out, held_out.with_columns(pl.col("subject_id") + 10**6)])
    for folder in ("data/held_out", "metadata"):
        (tmp_path / "meds" / folder).mkdir(parents=True)
    twice.write_parquet(tmp_path / "meds/data/held_out/0.parquet")
    groups = twice.select("subject_id", group_id=pl.col("subject_id") % 10**6).unique()
    groups.write_parquet(tmp_path / "meds/metadata/subject_groups.parquet")
    once, doubled = saved(run)[0], wardcast.evaluate(run, tmp_path / "meds", name="twice")
    assert doubled.provenance.subjects == once["provenance"]["subjects"]
    for before, after in zip(once["cells"], doubled.cells, strict=True):
        assert (after.rows, after.positive_subjects) == (2 * before["rows"], before["positive_subjects"])
        assert after.auroc_ci == pytest.approx(before["auroc_ci"], abs=1e-3)


def rewritten(ward, folder, change):
    shutil.copytree(ward, folder)
    for shard in folder.glob("data/*/*.parquet"):
        change(pl.read_parquet(shard.read_bytes()), shard.parent.name).write_parquet(shard)
    return folder


def test_training_patients_are_known_again_after_a_change_of_clock(evaluated_run, ward, tmp_path):
    later = rewritten(ward, tmp_path / "meds", lambda rows, _: rows.with_columns(pl.col("time").dt.offset_by("1h")))
    splits = open_dataset(ward).splits.with_columns(split=pl.lit("held_out"))
    splits.write_parquet(later / "metadata/subject_splits.parquet")
    with pytest.raises(WardcastError, match="trained or tuned"):
        wardcast.evaluate(evaluated_run, later, name="later")


def test_in_data_without_discharges_survivors_leave_and_are_not_censored(evaluated_run, ward, tmp_path):
    run, is_discharge = shutil.copytree(evaluated_run, tmp_path / "run"), pl.col("code").str.contains("^HOSPITAL_DISCH")
    wardcast.evaluate(run, rewritten(ward, tmp_path / "meds", lambda rows, _: rows.filter(~is_discharge)), name="other")
    rows = pl.read_parquet(run / "results/other/alerts.rows.parquet").filter(protocol="incidence")
    assert len(rows) and not rows["outcome"].has_nulls()


def test_held_out_records_do_not_shape_the_gbm(ward, tmp_path):
    def doubled(rows, split):
        return rows.with_columns(pl.col("numeric_value") * (2 if split == "held_out" else 1))

    settings, trees = {"max_steps": 1, "alerts": ["death"], "horizons_hours": [24]}, []
    for number, data in enumerate((ward, rewritten(ward, tmp_path / "meds", doubled))):
        wardcast.evaluate(wardcast.train(data, tmp_path / str(number), settings), data)
        trees.append(str(json.loads((tmp_path / str(number) / "baselines/gbm.json").read_text())["fits"]))
    assert trees[0] == trees[1] and "leaf_value" in trees[0]
