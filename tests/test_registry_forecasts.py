"""The whole job, on the simulated registry."""

from datetime import datetime

import numpy as np
import polars as pl
import pytest
from registries import STROKE, as_meds, day, people, simulated, stroke_definition

import wardcast
from wardcast.errors import WardcastError

YEAR = 8760.0


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return as_meds(tmp_path_factory.mktemp("registry") / "meds", simulated(1200))


@pytest.fixture(scope="module")
def run(data):
    settings = {"max_steps": 60, "model.layers": 1, "train.checks": 1}
    return wardcast.train(data, data.parent / "run", settings, definitions=stroke_definition(data.parent))


def test_five_year_risks_match_the_incidence_that_evaluation_and_the_report_show(run, data):
    assert run.manifest.settings["horizons_hours"] == [YEAR, 2 * YEAR, 5 * YEAR]
    results = wardcast.evaluate(run, data, {"horizons_hours": "5y"})
    for cell in (cell for cell in results.cells if cell.scorer == "model" and cell.protocol == "incidence"):
        predicted = np.mean([tenth.predicted for tenth in cell.calibration])
        assert cell.auroc > 0.7 and predicted == pytest.approx(cell.positives / cell.rows, rel=0.35)
    page = wardcast.report(run).read_text("utf-8")
    assert "Stroke, 5 y" in page and "Years since the first event" in page


def test_a_date_years_after_the_last_event_has_a_risk_that_owes_nothing_to_other_people(run):
    events = people(
        *([(0, "MEDICATION//ATC//N02BE01"), (9, code)] for code in ("X", STROKE, "EMIGRATION", "MEDS_DEATH"))
    )
    at = pl.DataFrame({"subject_id": [1, 2, 3, 4], "prediction_time": day(4000)})
    risks = wardcast.predict(run, events, at=at)
    assert risks.select("subject_id", "event").unique(maintain_order=True).rows() == [
        (1, "death"), (1, "stroke"), (2, "death"),
    ]  # fmt: skip
    later = pl.concat([at, pl.DataFrame({"subject_id": [1], "prediction_time": datetime(2020, 1, 1)})])
    alone = wardcast.predict(run, events.filter(subject_id=1), at=later).filter(prediction_time=day(4000))
    assert alone["risk"].to_list() == pytest.approx(risks.filter(subject_id=1)["risk"].to_list(), abs=1e-4)


def test_every_kind_of_prediction_is_given_or_refused(run):
    events = simulated(5, seed=1)
    assert wardcast.predict(run, events, what="survival")["horizon_hours"].max() == 20 * YEAR
    assert "STILL_FOLLOWED" in wardcast.predict(run, events, what="next-events")["token"]
    assert len(wardcast.predict(run, events, what="embeddings"))
    with pytest.raises(WardcastError, match="only within a hospital visit"):
        wardcast.predict(run, events, what="rollouts")
    with pytest.raises(WardcastError, match=r"Choose from .* 90d, 180d, 1y"):
        wardcast.predict(run, events, settings={"horizons_hours": "4y"})


def test_other_time_bins_take_the_weights_of_those_that_are_the_same(run, data, tmp_path):
    settings = {"init_from": run.folder, "time_bins_hours": "1y,2y,4y", "max_steps": 1, "train.learning_rate": 1e-9}
    other = wardcast.train(data, tmp_path / "run", settings | {"train.checks": 1})
    assert other.manifest.settings["horizons_hours"] == [YEAR, 2 * YEAR]
    ours, theirs = (each.network.heads.hazards[2].bias.tolist() for each in (other, run))
    assert ours[1] == pytest.approx(theirs[6]) and ours[0] != pytest.approx(theirs[0])


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"time_bins_hours": "1y,40y"}, "nobody is followed for more than"),
        ({"time_bins_hours": "2y,1y"}, "rising order"),
        ({"horizons_hours": 8}, "Choose from"),
        ({"timescale": "hospital"}, "prepared with registry"),
    ],
)
def test_times_that_the_data_cannot_serve_are_refused(data, tmp_path, settings, message):
    wardcast.prepare(data, tmp_path / "store")
    with pytest.raises(WardcastError, match=message):
        wardcast.train(tmp_path / "store", tmp_path / "run", settings)
