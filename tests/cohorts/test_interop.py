"""Labels from the real `aces-cli`, and scores from the real meds-evaluation."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest

import wardcast
from wardcast.cli import run_command

TASKS = Path(__file__).parent / "equivalents"
ACES = Path(__file__).parents[2] / ".venv/aces/bin/aces-cli"
COLUMNS = ["subject_id", "prediction_time", "boolean_value"]


@pytest.fixture(scope="module")
def aces_labels(ward, tmp_path_factory):
    """A folder with the output of each task, as ACES left it."""
    if not ACES.exists():
        pytest.skip("needs ACES in an environment of its own: `make .venv/aces/.installed`")
    folder = tmp_path_factory.mktemp("aces")
    shards = ",".join(f"{file.parent.name}/{file.stem}" for file in ward.glob("data/*/*.parquet"))
    for name in ("stay", "window"):
        command = [ACES, "--multirun", f"config_path={TASKS / name}.aces.yaml", f"cohort_dir={folder}"]
        command += [f"cohort_name={name}", "data=sharded", "data.standard=meds", f"data.root={ward / 'data'}"]
        subprocess.run([*command, f"data.shard={shards}"], check=True, stdout=subprocess.DEVNULL)
    return folder


@pytest.mark.parametrize("name", ["stay", "window"])
def test_our_labels_equal_those_of_aces(ward, aces_labels, name):
    ours = wardcast.cohort(ward, TASKS / f"{name}.yaml").labels().sort(COLUMNS)
    assert ours.equals(pl.read_parquet(aces_labels / name / "*/*.parquet").select(COLUMNS).sort(COLUMNS))
    assert 30 < ours["boolean_value"].sum() < len(ours) - 30 and ours["subject_id"].is_duplicated().any()


def test_labels_from_aces_fine_tune_a_run_whose_predictions_meds_evaluation_scores_as_we_do(
    ward, aces_labels, tmp_path, capsys
):
    pytest.importorskip("meds_evaluation", reason="needs the dev extra")
    labels, run, risks = aces_labels / "stay", tmp_path / "run", tmp_path / "risks.parquet"
    data, is_tested = shutil.copytree(ward, tmp_path / "meds"), pl.col("subject_id") % 2 == 0  # enough for an AUROC
    splits = pl.read_parquet(data / "metadata/subject_splits.parquet")
    splits = splits.with_columns(split=pl.when(is_tested).then(pl.lit("held_out")).otherwise(pl.lit("train")))
    splits.write_parquet(data / "metadata/subject_splits.parquet")
    quick = ["--set", "max_steps=4", "finetune.folds=2", "finetune.baselines=false", "--json"]
    assert run_command([*map(str, ("finetune", data, "--labels", labels, "--out", run)), *quick]) == 0
    scores = json.loads(capsys.readouterr().out)["scores"]
    ours = next(s for s in scores if (s["part"], s["scorer"], s["fold"]) == ("test", "model", None))
    assert run_command([*map(str, ("predict", run, data, "--at", labels, "--split", "held_out", "--out", risks))]) == 0
    held_out = pl.read_parquet(labels / "*/*.parquet").filter(is_tested).select(COLUMNS).sort(COLUMNS)
    assert pl.read_parquet(risks).select(COLUMNS).sort(COLUMNS).equals(held_out) and ours["rows"] == len(held_out)
    command = [sys.executable, "-m", "meds_evaluation", f"predictions_path={risks}", "output_file=scores.json"]
    subprocess.run(command, check=True, cwd=tmp_path)
    theirs = json.loads((tmp_path / "scores.json").read_text())["samples_equally_weighted"]
    assert (theirs["roc_auc_score"], theirs["average_precision_score"]) == pytest.approx((ours["auroc"], ours["auprc"]))
