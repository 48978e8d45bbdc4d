"""Whole studies, shrunk, and their pages."""

import json
import shutil

import polars as pl
import pytest
from playwright.sync_api import sync_playwright
from sklearn.metrics import roc_auc_score
from studies import QUICK, example, redone, write_study

import wardcast

MARKUP = "<i>ward & co"


@pytest.fixture(scope="module")
def opened():
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")):
        pytest.skip("needs Chromium on the PATH")

    def on_a_phone(path):
        page, requests = browser.new_context(offline=True, viewport={"width": 390, "height": 900}).new_page(), []
        page.on("request", lambda request: requests.append(request.url))
        page.goto(path.as_uri())
        assert requests == [path.as_uri()] and page.evaluate("document.documentElement.scrollWidth") <= 390
        assert MARKUP in page.inner_text("body") and not page.locator("i").count()
        assert all(figure.locator(".role-mark path").count() for figure in page.locator("figure svg").all())
        return page

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        yield on_a_phone


@pytest.fixture(scope="module")
def bonsai(tmp_path_factory):
    study = example("bonsai")
    study["data"]["registry"]["subjects"] = 4000
    study["settings"] |= {"max_steps": 2, "model": {"layers": 1, "max_context": 16}}
    study["stages"]["finetune"]["settings"]["finetune"] |= {"batch": 16, "folds": 2}
    file = write_study(tmp_path_factory.mktemp("bonsai"), **study)
    results = wardcast.run_study(file)
    assert len(redone(results)) == 9
    return file, results.folder / "finetune/registry/default-seed0"


@pytest.fixture(scope="module")
def sweep(tmp_path_factory):
    file = write_study(
        tmp_path_factory.mktemp("sweep"),
        description=MARKUP,
        data={"sum": {"synth": "addition", "subjects": [500, 1500]}},
        settings=QUICK | {"values": "discrete"},
        arms={"two": {"encoding.bins": 2}, "007": {"encoding.bins": 7}},
        stages={"fit": {"do": "finetune"}},
    )
    results = wardcast.run_study(file)
    assert len(redone(results)) == 6
    return results


def test_bonsais_pipeline_is_out_of_time_and_a_lost_evaluation_alone_is_made_again(bonsai):
    file, run = bonsai
    tuned = wardcast.load(run)
    assert tuned.manifest.data["sources"][0]["last"] < "2018" < tuned.results.test_period
    assert "embedding" in pl.read_parquet_schema(run.parents[2] / "embeddings/registry/default-seed0.parquet")
    shutil.rmtree(run / "results/held-out")
    assert redone(wardcast.run_study(file)) == ["held-out/registry/default-seed0"]


def test_a_fine_tuned_runs_page_has_its_saved_figures(bonsai, opened, tmp_path):
    run = shutil.copytree(bonsai[1], tmp_path / MARKUP)
    page = opened(wardcast.report([run, bonsai[1].parents[2] / "pretrain/registry/default-seed0"]))
    text = page.text_content("body")
    topics = ["Run: default-seed0", "2017-12-31", "younger than 50", "Feature importance", "Evaluation: held-out"]
    assert [topic for topic in [*topics, "simulated", "out of time"] if topic not in text] == []
    scores = [score for score in wardcast.load(run).results.scores if score.auroc is not None]
    assert len(scores) >= 9 and all(f"{score.auroc:.3f}" in text for score in scores)


def test_a_fine_tuned_run_leaves_without_its_codes_dates_or_criteria(bonsai, tmp_path):
    wardcast.export(bonsai[1], tmp_path / "out")
    card, results = (tmp_path / "out/card.json").read_text(), wardcast.load(bonsai[1]).results
    assert results.provenance.run == "default-seed0" and results.provenance.run_digest in card
    assert any("//" in each.feature for each in results.importance)
    assert "too young" in card and not [each for each in ("//", "stroke", "2017-12") if each in card]


def test_the_optimum_is_that_of_the_test_subjects(sweep):
    data = sweep.folder / "data/sum-1500"
    splits = pl.read_parquet(data / "metadata/subject_splits.parquet")
    rows = splits.filter(split="held_out").join(pl.read_parquet(data / "labels/addition.parquet"), on="subject_id")
    rows = rows.join(pl.read_parquet(data / "sidecars/optimal_scores.parquet"), on="subject_id")
    optimum, row = roc_auc_score(rows["boolean_value"], rows["score"]), sweep.tables["scores"][-1]
    auroc = wardcast.load(sweep.folder / "fit/sum-1500/007-seed0").results.headline().auroc
    assert (row["optimal_auroc"], row["gap"]) == pytest.approx((optimum, optimum - auroc))
    assert row["efficiency"] == pytest.approx((auroc - 0.5) / (optimum - 0.5))
    assert sweep.tables["best_bins"][-1]["n"] == pytest.approx(len(splits) - len(rows), abs=2)


def test_the_choice_rests_on_validation_and_the_files_agree(sweep):
    best = sweep.table("arms").filter(task="sum-500")["validation_auroc"].max()
    assert sweep.tables["recommendations"][0]["best_validation_auroc"] == pytest.approx(best, abs=1e-4)
    assert json.loads((sweep.folder / "summary/summary.json").read_text())["arms"] == sweep.tables["arms"]
    assert '"007"' in (sweep.folder / "summary/arms.csv").read_text()


def test_the_studys_page_draws_every_chart(sweep, opened):
    page = opened(sweep.report)
    assert page.locator("figure svg").count() == 4
    assert all(words in page.inner_text("body") for words in ("Which arm to use", "own measure", "No fit", "0.237"))
