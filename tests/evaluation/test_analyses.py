import shutil
import sys
from collections import Counter
from datetime import timedelta

import numpy as np
import polars as pl
import pytest
import torch

import wardcast
from wardcast import WardcastError
from wardcast.evaluation import in_context
from wardcast.evaluation.ablation import AblationCell, group_of, lead_over
from wardcast.evaluation.baseline import Fitting
from wardcast.evaluation.gbm import Tuner, tree_risks
from wardcast.evaluation.question import Question
from wardcast.evaluation.results import Results
from wardcast.evaluation.scorers import Scorers
from wardcast.evaluation.settings import Evaluating
from wardcast.history import Panel

QUESTION = Question("followed", "acute_kidney_injury", 24)
ONE_CELL = {"evaluate": {"cells": ["acute_kidney_injury/24"]}}


@pytest.fixture
def run(evaluated_run, tmp_path):
    return shutil.copytree(evaluated_run, tmp_path / "run")


def alert_cells(run):
    return {cell.scorer: cell for cell in Results.load(run / "results").cells if cell.question == QUESTION}


def test_the_groups_partition_the_panel():
    panel = Panel(["a", "b"], {"a": [0, 1], "b": [0, 1]}, {"insulin": 0}, ["RACE//x.last"])
    assert Counter(map(group_of, panel.columns)) == {
        "static": 3 + 1,
        "recency": 3 + 2 + 1,
        "latest_value": 2,
        "summary_statistics": 2 * 11,
        "counts": 2 + 2 * 3 + 3 + 7 * 3,
    }


def test_a_refit_on_all_columns_is_the_tuned_gbm():
    random = np.random.default_rng(0)
    panel = random.normal(size=(900, 8))
    outcome = np.where(random.random(900) < 0.1, np.nan, panel[:, 0] + random.normal(size=900) > 0)
    tuner = Tuner(panel[:600], panel[600:])
    fit = tuner.fit(outcome[:600], outcome[600:])
    assert np.array_equal(tree_risks(tuner.refit(outcome[:600], fit.setting), panel), tree_risks(fit.model, panel))


@pytest.mark.parametrize(("interval", "lead"), [((-0.2, -0.01), 0.1), ((-0.2, 0.01), None), (None, None)])
def test_a_lead_within_noise_has_no_shares(interval, lead):
    assert lead_over(AblationCell.model_construct(difference=-0.1, difference_ci=interval)) == lead


def test_the_ablation_measures_each_group_against_the_gbm_s_lead(run, ward, monkeypatch):
    monkeypatch.setattr(Scorers, "model", lambda self, _: np.zeros(len(self.rows.step)))
    found = wardcast.evaluate(run, ward, ONE_CELL, only="ablation")
    (full, model, *others), alerts = found.cells, alert_cells(run)
    assert (full.auroc, model.auroc) == pytest.approx((alerts["gbm"].auroc, 0.5))
    assert len(others) == 10 and {cell.rows for cell in found.cells} == {alerts["gbm"].rows}
    for cell in others:
        assert cell.difference == pytest.approx(cell.auroc - full.auroc)
        part = full.auroc - cell.auroc if cell.features == "without" else cell.auroc - model.auroc
        assert cell.share == pytest.approx(part / (full.auroc - model.auroc))
    assert next(cell for cell in others if (cell.features, cell.group) == ("only", "static")).difference_ci[1] < 0
    assert type(found).load(run / "results") == found and len(found.table()) == 12


def test_missingness_keeps_the_rows_and_costs_what_the_scorers_relied_on(run, ward, tmp_path):
    data = shutil.copytree(ward, tmp_path / "meds")
    for shard in data.glob("data/**/*.parquet"):
        pl.read_parquet(shard).filter(~pl.col("code").str.starts_with("MEDICATION")).write_parquet(shard)
    found = wardcast.evaluate(run, data, ONE_CELL, only="missingness")
    copies, cells = {c.name: c for c in found.copies}, {(c.degradation, c.scorer): c for c in found.cells}
    assert len({copy.data_fingerprint for copy in found.copies}) == 8
    assert copies["no_labs"].events_changed == copies["labs_8h_late"].events_changed > 0
    assert copies["no_medications"].events_changed == 0 and ("no_medications", "model") not in cells
    assert found.table().filter(degradation="no_medications")["undefined"].item() == "it changes no event"
    assert len({(cell.rows, cell.positives) for cell in found.cells}) == 1
    blind, clean = cells["no_vitals", "gbm"], cells["clean", "gbm"]
    for figure in ("auroc", "auprc", "calibration_error"):
        assert getattr(blind, f"{figure}_change") == pytest.approx(getattr(blind, figure) - getattr(clean, figure))
    assert blind.auroc_change_ci[1] < 0 and cells["no_vitals", "model"].auroc_change < -0.02
    assert cells["no_vitals", "model"].minus_gbm == pytest.approx(cells["no_vitals", "model"].auroc - blind.auroc)
    assert cells["no_labs", "news2"].auroc_change_ci == (0, 0)  # it reads no lab
    assert not list((run / "results").glob(".*"))


def test_notes_help_only_if_they_are_stored_in_time(run, ward, tmp_path):
    with pytest.raises(WardcastError, match="embed-notes"):
        wardcast.evaluate(run, ward, ONE_CELL, only="notes")
    data = shutil.copytree(ward, tmp_path / "meds")
    onsets = wardcast.label(ward).filter(concept=QUESTION.event).drop_nulls("onset")
    onsets = onsets.filter(pl.col("subject_id") % 5 > 0)  # a perfect clue would take the most rounds
    notes = onsets.select("subject_id", charttime=pl.col("onset") - timedelta(hours=24), embedding=pl.lit([1.0]))
    gains = {}
    for late in (0, 24):
        stored = notes.with_columns(storetime=pl.col("charttime") + timedelta(hours=late))
        stored.write_parquet(data / "sidecars/note_embeddings.parquet")
        panel, both = wardcast.evaluate(run, data, ONE_CELL, only="notes", overwrite=True).cells
        gains[late] = both.auroc
    assert panel.auroc == pytest.approx(alert_cells(run)["gbm"].auroc)
    assert gains[0] > 0.92 > gains[24]


def test_bedside_scores_get_cells_differences_and_operating_points(evaluated_run):
    results = Results.load(evaluated_run / "results")
    assert results.bedside[0].is_scored
    for part in (results.cells, results.differences, results.operating_points):
        assert {each.scorer for each in part} >= {score.scorer for score in results.bedside if score.is_scored}
    news2 = [cell for cell in results.cells if cell.scorer == "news2" and cell.event == "sustained_hypotension_map"]
    assert news2[0].auroc > 0.55 and news2[0].brier is None


@pytest.fixture(scope="module")
def checkpoint(tmp_path_factory):
    """Of a tiny TabICL that has learned nothing."""
    from tabicl._model.tabicl import TabICL

    config = {"embed_dim": 8, "col_num_inds": 2, "row_num_cls": 1}
    config |= {f"{part}_{size}": 1 for part in ("col", "row", "icl") for size in ("num_blocks", "nhead")}
    torch.manual_seed(0)
    weights = {name: each + 0.2 * torch.randn_like(each) for name, each in TabICL(**config).state_dict().items()}
    torch.save({"config": config, "state_dict": weights}, path := tmp_path_factory.mktemp("tabicl") / "tiny.ckpt")
    return str(path)


def test_tabicl_has_a_bounded_context_and_one_answer_however_rows_are_batched(checkpoint, monkeypatch):
    random, fitting = np.random.default_rng(0), Fitting(None)
    panel = np.where(random.random((500, 5)) < [0, 0.3, 0.3, 0.9, 1], np.nan, random.normal(size=(500, 5)))
    fitting.panels, fitting.outcomes = [panel], lambda _: [np.where(np.arange(500) < 50, np.nan, panel[:, 0] > 0)]
    scorer = in_context.InContext(Evaluating(tabicl_rows=300, tabicl_checkpoint=checkpoint), fitting)
    scorer.prepare()
    whole = scorer.risks(QUESTION, panel[:20])
    monkeypatch.setattr(in_context, "ROWS_AT_ONCE", 7)
    assert whole.std() > 1e-4 and scorer.risks(QUESTION, panel[:20]) == pytest.approx(whole, abs=1e-5)
    assert scorer.classifier.n_samples_in_ == 300


def test_tabicl_scores_the_chosen_cells_on_the_rows_of_the_others(run, ward, checkpoint, monkeypatch):
    prepare = in_context.InContext.prepare
    monkeypatch.setattr(
        in_context.InContext, "prepare", lambda self: (prepare(self), self.classifier.set_params(n_estimators=1))
    )
    settings = ONE_CELL["evaluate"] | {"baselines": ["tabicl"], "tabicl_rows": 300, "tabicl_checkpoint": checkpoint}
    results = wardcast.evaluate(run, ward, {"evaluate": settings}, overwrite=True)
    (cell,) = (cell for cell in results.cells if cell.scorer == "tabicl")
    assert (cell.question, cell.rows) == (QUESTION, alert_cells(run)["model"].rows) and cell.brier is not None


def test_tabicl_says_what_it_lacks_and_downloads_only_without_a_checkpoint(tmp_path, monkeypatch):
    asked = []

    def offline(**request):
        asked.append(request)
        raise OSError("no network")

    def refuses(checkpoint, message):
        with pytest.raises(WardcastError, match=message):
            in_context.InContext(Evaluating(tabicl_checkpoint=checkpoint), None).prepare()

    monkeypatch.setattr("tabicl._sklearn.classifier.hf_hub_download", offline)
    refuses(str(path := tmp_path / "weights.ckpt"), "is not a file")
    path.write_text("not weights")
    refuses(str(path), "cannot be read as TabICL's weights")
    assert not asked
    refuses(None, "cannot be downloaded")
    monkeypatch.setitem(sys.modules, "tabicl", None)
    refuses(None, r"wardcast\[tabicl\]")
