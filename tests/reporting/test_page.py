import json
import shutil

import pytest
from playwright.sync_api import sync_playwright

import wardcast


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")):
        pytest.skip("needs Chromium on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


def opened(browser, path, width=1200):
    page, requests = browser.new_context(offline=True, viewport={"width": width, "height": 900}).new_page(), []
    page.on("request", lambda request: requests.append(request.url))
    page.goto(path.as_uri())
    assert requests == [path.as_uri()]
    return page


def test_the_page_draws_every_chart_offline_with_the_saved_figures(browser, evaluated_run, tmp_path):
    page = opened(browser, wardcast.report(evaluated_run, tmp_path / "report.html"))
    assert "shows one patient" in page.locator("h1 + p").inner_text()
    headings = page.locator("h3").all_inner_texts()
    topics = [
        "Learning curves",
        "Paired differences",
        "Calibration",
        "Operating points",
        "Decision curves",
        "Subgroups",
    ]
    topics += ["Forecasts", "Bedside scores", "Concept readout", "One patient's risk"]
    assert all("SIMULATED" in heading for heading in headings)
    assert [topic for topic in topics if topic not in " ".join(headings)] == []
    figures = page.locator("figure svg").all()
    assert len(figures) == 8
    for figure in figures:
        assert figure.bounding_box()["height"] > 100
        assert figure.locator(".role-mark path").count() >= 4
    cells = json.loads((evaluated_run / "results/alerts.json").read_text())["cells"]
    cells = [cell for cell in cells if cell["scorer"] in ("model", "gbm")]
    rows = page.locator("[id*=auroc] + p + div tr:has(td)").all()
    for row, model, gbm in zip(rows, cells[::2], cells[1::2], strict=True):
        shown = row.locator("td").all_inner_texts()
        assert (
            model["undefined"] in shown[-1]
            if model["undefined"]
            else shown[4:6] == [f"{cell['auroc']:.3f}" for cell in (model, gbm)]
        )


def test_a_page_needs_no_gbm(ward, evaluated_run, tmp_path):
    run = shutil.copytree(evaluated_run, tmp_path / "run")
    wardcast.evaluate(run, ward, {"evaluate.baselines": [], "horizons_hours": [24]}, overwrite=True)
    page = wardcast.report(run, overwrite=True).read_text("utf-8")
    assert "AUROC: followed" in page and "GBM" not in page


def test_a_runs_name_stays_text_and_the_page_fits_a_phone(browser, evaluated_run, tmp_path):
    run = shutil.copytree(evaluated_run, tmp_path / "<i>ward & co", ignore=shutil.ignore_patterns("results"))
    page = opened(browser, wardcast.report([run, evaluated_run], tmp_path / "report.html"), width=390)
    assert "<i>ward & co" in page.locator("h2").first.inner_text()
    assert "has not been evaluated" in page.inner_text("body")
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
