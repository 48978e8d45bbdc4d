"""`finetune`, and `predict` and `evaluate` on its runs, as a user meets them."""

import json
import re
import shutil
from datetime import timedelta
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import yaml
from sklearn.metrics import average_precision_score, log_loss, roc_auc_score
from tasks import CREATININE, IS_TESTED, KEYS, PULSE, QUICK, RISK, TASK, hospital, labels, meds, scored_rows, tune

import wardcast
from wardcast import WardcastError
from wardcast.cli import run_command
from wardcast.finetuning.network import TaskNetwork
from wardcast.finetuning.settings import Tuning
from wardcast.settings import read_settings, task_settings


def test_the_figures_are_those_of_the_scored_rows(tuned):
    rows = scored_rows(tuned)
    for score in tuned.results.scores:
        if score.fold is None or score.scorer == "model":
            column = score.scorer if score.fold is None else f"model_fold_{score.fold}"
            outcome, risk = rows.filter(part=score.part).select("boolean_value", column).drop_nulls()
            expected = [measure(outcome, risk) for measure in (roc_auc_score, average_precision_score, log_loss)]
            assert [score.auroc, score.auprc, score.log_loss] == pytest.approx(expected, abs=1e-4)
            assert score.confusion["false_positives"] == (~outcome & (risk >= 0.5)).sum()
    gap, model, gbm = tuned.results.differences[-2], *map(tuned.results.headline, ("model", "gbm"))
    assert (gap.part, gap.baseline, gap.auroc) == ("test", "gbm", pytest.approx(model.auroc - gbm.auroc))
    assert tuned.results.importance[0].feature.startswith("creatinine.")


def test_a_task_is_one_command_and_its_run_serves_the_others(pretrained, data, tmp_path, capsys):
    def command(*arguments):
        return run_command(list(map(str, arguments))), *capsys.readouterr()

    task, config, run = tmp_path / "task.yaml", tmp_path / "config.yaml", tmp_path / "run"
    task.write_text(yaml.safe_dump(TASK))
    config.write_text(yaml.safe_dump(QUICK | {"model.layers": 2}))
    tuning = ("finetune", pretrained.folder, data, "--task", task, "--out", run, "--config", config)
    status, out, _ = command(*tuning, "--json")
    test = json.loads(out)["scores"][-1]
    assert (status, test["part"], test["rows"], test["positives"]) == (0, "test", 30, 10)
    assert "Pretraining has seen" in json.loads(out)["cautions"][0]

    status, out, _ = command("evaluate", run, data, "--labels", run / "cohort")
    assert status == 0 and f"{test['auroc']:.3f}" in out
    status, out, _ = command("predict", run, data, "--at", run / "cohort", "--out", tmp_path / "risks", "--json")
    assert (status, json.loads(out)["rows"]) == (0, 120)
    assert pl.read_parquet(tmp_path / "risks").columns == [*KEYS, "boolean_value", "predicted_boolean_value", RISK]
    for mistake, message in {
        tuning: "--overwrite",
        ("finetune", data, "--out", run): "--task FILE",
        ("finetune", run, data, task, "--out", run): "Labels go after",
        ("finetune", run, data, "--task", task, "--out", tmp_path / "new"): "fine-tuned for one task",
        ("train", data, "--out", run, "--resume"): "fine-tuned for one task",
        ("train", data, "--out", tmp_path / "new", "--set", f"init_from={run}"): "fine-tuned for one task",
        ("evaluate", run, data, "--labels", run / "cohort"): "--name",
        ("evaluate", run, data, "--name", "other"): "--labels",
        ("evaluate", pretrained.folder, data, "--labels", run / "cohort"): "wardcast finetune",
        ("predict", run, data, "--out", tmp_path / "new"): "--at",
        ("predict", run, data, "--out", tmp_path / "new", "--what", "concepts"): "risks and embeddings",
    }.items():
        status, out, err = command(*mistake)
        assert (status, out) == (2, "") and message in err, mistake


def test_a_loaded_fine_tuned_run_is_no_source(tuned, data, tmp_path):
    with pytest.raises(WardcastError, match="fine-tuned for one task"):
        tune(data, tmp_path / "run", None, tuned)


def test_a_store_serves_as_the_data(tuned, data, tmp_path):
    wardcast.prepare(data, store := tmp_path / "store")
    run = tune(store, tmp_path / "run")
    np.testing.assert_allclose(
        wardcast.predict(run, store, at=labels())[RISK], scored_rows(tuned).sort(KEYS)["model"], atol=1e-5
    )
    with pytest.raises(WardcastError, match="is a store"):
        tune(store, tmp_path / "new", task=TASK)
    with pytest.raises(WardcastError, match="was fitted on the test set"):
        tune(store, tmp_path / "new", labels=wardcast.cohort(data, TASK | {"test": {"share": 0.3}}))


def test_text_ids_come_back_as_written(tmp_path):
    named = pl.format("P-{}", "subject_id").alias("subject_id")
    events, rows = hospital().with_columns(named), labels().with_columns(named)
    run = tune(events, tmp_path / "run", labels=rows)
    for what, each in (("risks", 1), ("embeddings", 2)):
        found = wardcast.predict(run, events, at=rows[:3], what=what)
        assert sorted(found["source_id"]) == sorted(["P-0", "P-1", "P-2"] * each)


STRANGERS, EARLY = pl.col("subject_id") + 1000, pl.col("prediction_time") - timedelta(days=2)


def of_positives(change):
    return labels().with_columns(pl.when("boolean_value").then(change).otherwise(change.meta.output_name()))


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (labels().clear(), "has no label rows"),
        (labels().drop("boolean_value"), "has no boolean_value"),
        (labels().with_columns(boolean_value=False), "0 subjects whose label is true.*No row was dropped"),
        (labels().with_columns(STRANGERS), "the last 120 are of subjects who are not in the data"),
        (of_positives(STRANGERS), "0 subjects whose label is true.*40 are of subjects who are not in the data"),
        (of_positives(EARLY), "0 subjects whose label is true.*40 come before the subject's first event"),
        (labels().filter(IS_TESTED), "the development set has 0 subjects"),
        (labels(6), "1 subjects whose label is true, and fine-tuning takes at least 2"),
    ],
)
def test_labels_that_cannot_be_fitted_name_the_step_that_lost_them(data, tmp_path, rows, message):
    with pytest.raises(WardcastError, match=message):
        tune(data, tmp_path / "run", labels=rows)
    assert not list(tmp_path.iterdir())


def test_an_empty_cohort_names_its_step(data, tmp_path):
    with pytest.raises(WardcastError, match='excluded at the step "younger than 110"'):
        tune(data, tmp_path / "run", task=TASK | {"age": {"min": 110}})


def test_tiny_data_accounts_for_its_rows_and_claims_no_figure(data, tmp_path):
    rows = labels(14)
    extra = [rows[0], rows[1].with_columns(boolean_value=True), rows[:3].with_columns(STRANGERS)]
    results = tune(data, tmp_path / "run", {"finetune.baselines": True}, labels=pl.concat([rows, *extra])).results
    assert results.dropped == {
        "repeat another": 1,
        "contradict another at the same time": 2,
        "are of subjects who are not in the data": 3,
    }
    assert "3 are of subjects who are not in the data" in results.cautions[0]
    assert (results.headline().rows, results.headline().auroc) == (3, None)
    assert "too few patients" in results.headline().undefined


def test_without_history_unknown_signals_are_not_warned_of(tmp_path, caplog):
    data = meds(tmp_path / "meds", hospital().with_columns(pl.col("code").replace({CREATININE: "A", PULSE: "B"})))
    for history in (False, True):
        results = tune(data, tmp_path / str(history), {"history": history}, labels=labels().filter(~IS_TESTED)).results
        assert ("known vital sign" in caplog.text) == history
    assert results.headline().part == "validation" and "no test set" in results.cautions[-1]


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"finetune.fold": 2}, "finetune.folds"),
        ({"finetune.folds": 0}, "finetune.folds: 0 will not do"),
        ({"finetune.unfreeze": 2}, "nothing is frozen"),
        ({"finetune.unfreeze": 50, "finetune.frozen_layers": 1}, "an epoch before the last"),
        ({"finetune.method": "lora", "finetune.frozen_layers": 1}, "decides what is frozen"),
        ({"finetune.method": "probe", "finetune.head": "bigru"}, "a probe is linear"),
        ({"train.learning_rate": 0.1}, "Set finetune.learning_rate"),
        ({"backbone": "transformer"}, "the run was trained with 'hybrid'"),
        ({"before": "2015-01-01"}, "it belongs to `train`"),
        ({"init_from": "other"}, "it belongs to `train`"),
    ],
)
def test_a_setting_that_would_be_ignored_is_refused(pretrained, given, message):
    with pytest.raises(WardcastError, match=message):
        task_settings(read_settings(given), pretrained.manifest.settings)


def test_a_pretraining_setting_beside_those_of_fine_tuning_is_pointed_out(data, tmp_path, caplog):
    tune(data, tmp_path / "run", {"train.epochs": 3})
    assert "Fine-tuning reads finetune.epochs" in caplog.text


def test_a_fit_that_diverges_names_its_own_setting(data, tmp_path, monkeypatch):
    monkeypatch.setattr(TaskNetwork, "begin_at", lambda self, rate: self.head[-1].bias.data.fill_(np.nan))
    with pytest.raises(WardcastError, match=r"at step 0. Fine-tune again with a lower finetune.learning_rate"):
        tune(data, tmp_path / "run")


def test_a_moved_run_predicts_the_same(tuned, data, tmp_path):
    moved = shutil.copytree(tuned.folder, tmp_path / "moved")
    assert wardcast.predict(moved, data, at=labels(5)).equals(wardcast.predict(tuned, data, at=labels(5)))
    assert str(tuned.folder.parent) not in (moved / "run.json").read_text()


@pytest.mark.parametrize("name", ["run.json", "weights.safetensors", "folds.safetensors", "baselines/trees.json"])
def test_a_damaged_run_is_refused(tuned, tmp_path, name):
    file = shutil.copytree(tuned.folder, tmp_path / "run") / name
    content = bytearray(file.read_bytes())
    content[content.rindex(b"1") if name.endswith("json") else -2] ^= 2
    file.write_bytes(content)
    with pytest.raises(WardcastError, match="Restore"):
        wardcast.load(tmp_path / "run")


def test_the_manual_lists_every_setting():
    page = (Path(__file__).parents[2] / "docs/finetuning.md").read_text("utf-8")
    assert vars(Tuning()).keys() <= set(re.findall(r"^\| `(\w+)`", page, re.MULTILINE))
