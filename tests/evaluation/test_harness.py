"""What a hospital asks of an evaluation, and the comparison of runs."""

import json
import shutil
from datetime import datetime
from unittest.mock import patch

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import roc_auc_score

import wardcast
from wardcast import WardcastError
from wardcast.cli import run_command
from wardcast.cohorts.landmarks import Rows
from wardcast.evaluation.alerts import _some_subjects
from wardcast.evaluation.baseline import Fitting
from wardcast.evaluation.results import ROWS, Results
from wardcast.model.network import Network
from wardcast.records import open_dataset

EVENT = "sustained_hypotension_map"
SETTINGS = {"max_steps": 8, "alerts": [EVENT], "horizons_hours": [24]}
CELL = {"protocol": "incidence", "event": EVENT, "horizon_hours": 24.0}
ALONE = {"evaluate.baselines": []}


def rows_of(run, name=""):
    return pl.read_parquet(run / "results" / name / ROWS).filter(**CELL)


def events_of(data):
    return pl.concat(batch.events for batch in open_dataset(data).batches())


def one(found, **fields):
    (each,) = (each for each in found if all(getattr(each, key) == value for key, value in (CELL | fields).items()))
    return each


@pytest.fixture(scope="module")
def ward(tmp_path_factory):
    """With half of its patients held out, so that subgroups can be scored."""
    folder = tmp_path_factory.mktemp("ward") / "meds"
    wardcast.synth("ward", folder, subjects=900, seed=3)
    names = pl.Series(["train"] * 4 + ["tuning"] + ["held_out"] * 5)
    splits = open_dataset(folder).splits
    splits.with_columns(split=names.gather(splits["subject_id"] % 10)).write_parquet(
        folder / "metadata/subject_splits.parquet"
    )
    return folder


@pytest.fixture(scope="module")
def arms(ward, tmp_path_factory):
    """Two seeds of two arms, side by side."""
    folder, runs = tmp_path_factory.mktemp("arms"), []
    wardcast.prepare(ward, folder / "store")
    for arm, own in enumerate([{}, {"backbone": "transformer", "model.max_context": 16, "model.value_head": True}]):
        for seed in range(2):
            runs.append(
                wardcast.train(folder / "store", folder / f"{arm}-{seed}", SETTINGS | own | {"seed": seed}).folder
            )
            wardcast.evaluate(runs[-1], folder / "store", ALONE)
    return runs


def test_a_threshold_flags_its_share_of_the_tuning_rows(arms, ward):
    point = one(Results.load(arms[0] / "results").operating_points, scorer="model")
    tuning = wardcast.predict(arms[0], ward, split="tuning").filter(event=EVENT, horizon_hours=24)["risk"]
    assert (tuning > point.threshold).mean() == pytest.approx(0.05, abs=1.5 / len(tuning))
    known = rows_of(arms[0]).drop_nulls("outcome")
    flagged = known.filter(pl.col("model") > point.threshold)["outcome"]
    assert (point.ppv, point.sensitivity) == pytest.approx((flagged.mean(), flagged.sum() / known["outcome"].sum()))


def test_subgroups_are_those_of_the_records_and_of_the_table_of_sites(arms, ward, tmp_path):
    run, events = shutil.copytree(arms[0], tmp_path / "run"), events_of(ward)
    sites = events.select("subject_id").unique().with_columns(site=pl.format("=site {}", pl.col("subject_id") % 2))
    sites.write_csv(tmp_path / "sites.csv")
    results = wardcast.evaluate(run, ward, ALONE | {"evaluate.sites": str(tmp_path / "sites.csv")}, overwrite=True)
    rows = rows_of(run).drop_nulls("outcome").join(events.filter(code="MEDS_BIRTH"), on="subject_id")
    age = (pl.col("prediction_time") - pl.col("time")).dt.total_hours() / 8766
    for by, group, is_in in [
        ("sex", "female", pl.col("subject_id").is_in(events.filter(code="GENDER//F")["subject_id"].implode())),
        ("age", "65 to 79", age.is_between(65, 80, closed="left")),
        ("site", "=site 1", pl.col("subject_id") % 2 == 1),
    ]:
        found, own = one(results.subgroups, by=by, group=group, scorer="model"), rows.filter(is_in)
        assert (found.rows, found.positives) == (len(own), own["outcome"].sum())
        assert found.undefined or found.auroc == pytest.approx(roc_auc_score(own["outcome"], own["model"]))
    assert any(each.auroc for each in results.subgroups if each.by == "site")


def test_forecast_figures_follow_from_the_predicted_next_events(arms, ward):
    forecasts = Results.load(arms[2] / "results").forecasts
    events = events_of(ward).drop_nulls("time").filter(~pl.col("code").is_in(["MEDS_BIRTH", "SEPSIS_ONSET"]))
    steps = events.group_by("subject_id", "time").agg("code").sort("subject_id", "time")
    steps = steps.with_columns(pl.col("time", "code").shift(-1).over("subject_id").name.prefix("next_")).drop_nulls()
    top = wardcast.predict(arms[2], ward, split="held_out", what="next-events").filter(rank=1)
    rows = top.join(steps, left_on=["subject_id", "prediction_time"], right_on=["subject_id", "time"])
    hours = (rows["next_time"] - rows["prediction_time"]).dt.total_microseconds() / 3.6e9
    assert forecasts.next_time.rows == len(rows)
    assert [gap.observed for gap in forecasts.next_time.gaps[:3]] == pytest.approx(
        [(hours <= h).mean() for h in (1, 8, 24)]
    )
    everything, *families = forecasts.next_events
    assert everything.events == rows["next_code"].list.len().sum() == sum(family.events for family in families)
    has_code = [token.partition("::")[0] in codes for token, codes in rows.select("token", "next_code").rows()]
    assert 0 < everything.top_1 < everything.set_top_1 <= np.mean(has_code)
    assert everything.top_1 < everything.top_5 and everything.perplexity == pytest.approx(
        np.exp(everything.cross_entropy)
    )
    assert forecasts.next_values.coverage == sorted(forecasts.next_values.coverage) and forecasts.next_values.crps > 0


def test_the_model_reads_each_step_once_and_baselines_come_from_the_run_beside_it(arms, ward, tmp_path):
    first, second = (shutil.copytree(run, tmp_path / run.name) for run in arms[:2])
    expected = wardcast.evaluate(first, ward, overwrite=True)
    run, read, forward = wardcast.load(second), [], Network.forward

    def counting(network, inputs, *more):
        read.append(inputs.starts.numel())
        return forward(network, inputs, *more)

    with patch.object(Fitting, "fit", side_effect=AssertionError), patch.object(Network, "forward", counting):
        found = wardcast.evaluate(run, ward, overwrite=True)
    assert all(one(found.cells, scorer=name) == one(expected.cells, scorer=name) for name in ("gbm", "logistic"))
    scored = events_of(ward).join(open_dataset(ward).splits.filter(pl.col("split") != "train"), on="subject_id")
    assert sum(read) < 1.3 * scored.select("subject_id", "time").n_unique()
    assert (second / "baselines/gbm.json").read_bytes() == (first / "baselines/gbm.json").read_bytes()


def test_other_data_meets_frozen_thresholds_and_says_what_the_run_cannot_read(arms, tmp_path):
    run = shutil.copytree(arms[0], tmp_path / "run")
    wardcast.synth("ward", tmp_path / "other", subjects=300, seed=9)
    events = events_of(tmp_path / "other").with_columns(
        pl.col("subject_id") + 10**6, pl.col("code").str.replace("lactate", "something new")
    )
    (tmp_path / "renamed/held_out").mkdir(parents=True)
    events.write_parquet(tmp_path / "renamed/held_out/0.parquet")
    results = wardcast.evaluate(run, tmp_path / "renamed", ALONE, name="other")
    own, frozen = (one(each.operating_points, scorer="model") for each in (Results.load(run / "results"), results))
    assert (frozen.threshold, frozen.threshold_from) == (own.threshold, "the run's own evaluation")
    assert results.coverage.signals_missing == ["lactate"]
    scored = events.filter(pl.col("subject_id").is_in(rows_of(run, "other")["subject_id"].implode()))
    assert results.coverage.known_events == pytest.approx(
        1 - scored["code"].str.contains("something").mean(), abs=0.005
    )
    # Eight steps leave the model far from calibrated.
    assert one(results.recalibrations, scorer="model").brier < one(results.cells, scorer="model").brier


def test_a_calendar_split_scores_later_rows_with_baselines_from_before(ward, arms, tmp_path):
    day = events_of(ward).filter(pl.col("code") != "MEDS_BIRTH")["time"].median().date().isoformat()
    with pytest.raises(WardcastError, match=f"--set before={day}"):
        wardcast.evaluate(arms[0], ward, {"evaluate.since": day}, name="late")
    run, fitted, fit = wardcast.train(ward, tmp_path / "run", SETTINGS | {"before": day}).folder, [], Fitting.fit

    def watching(fitting, *more):
        fitted.append(np.datetime64(int(fitting.store.steps.time.max()), "us"))
        return fit(fitting, *more)

    with patch.object(Fitting, "fit", watching):
        results = wardcast.evaluate(run, ward, {"evaluate.since": day, "evaluate.baselines": "gbm"})
    assert len(fitted) == 1 and fitted[0] < np.datetime64(day)
    late = rows_of(arms[0]).filter(pl.col("prediction_time") >= datetime.fromisoformat(day))
    assert rows_of(run).select("subject_id", "outcome").equals(late.select("subject_id", "outcome"))
    assert results.provenance.is_training_data and one(results.cells, scorer="gbm").auroc


def test_arms_are_compared_by_their_seeds_mean_and_by_the_length_of_history(arms):
    found = wardcast.compare(arms, overwrite=True)
    assert [(arm.name, arm.seeds) for arm in found.arms] == [("0-0", [0, 1]), ("1-0", [0, 1])]
    assert {"backbone", "model.max_context"} <= set(found.arms[1].differs_in) and found.long_from == 16
    for history, is_in in {"all": True, "long": pl.col("steps_seen") > 16, "short": pl.col("steps_seen") <= 16}.items():
        dumps = (rows_of(run).drop_nulls("outcome").filter(is_in) for run in arms)
        aurocs = [roc_auc_score(rows["outcome"], rows["model"]) for rows in dumps]
        (gap,) = one(found.cells, history=history).gaps
        assert gap.difference == pytest.approx(np.mean(aurocs[2:]) - np.mean(aurocs[:2]))
        assert gap.verdict != "hypothesis" and gap.with_seeds_ci[0] < gap.difference < gap.with_seeds_ci[1]


def test_a_difference_from_one_seed_is_a_hypothesis(arms, capsys):
    assert run_command(["compare", str(arms[1]), str(arms[2]), str(arms[3]), "--overwrite"]) == 0
    assert "is a hypothesis" in capsys.readouterr().out
    saved = json.loads((arms[1] / "results/comparison.json").read_text())
    assert {gap["verdict"] for cell in saved["cells"] for gap in cell["gaps"]} == {"hypothesis"}


def test_other_rows_other_protocols_and_repeats_are_refused(arms, ward, tmp_path):
    first, second = (shutil.copytree(run, tmp_path / run.name) for run in (arms[0], arms[2]))
    with pytest.raises(WardcastError, match="given twice"):
        wardcast.compare([first, first, second], overwrite=True)
    with pytest.raises(WardcastError, match="wardcast evaluate"):
        wardcast.compare([first, second], name="absent")
    wardcast.evaluate(second, ward, ALONE, split="tuning", overwrite=True)
    with pytest.raises(WardcastError, match="other rows"):
        wardcast.compare([first, second], overwrite=True)
    with patch("wardcast.evaluation.bench.PROTOCOL_VERSION", 2):
        wardcast.evaluate(second, ward, ALONE, overwrite=True)
    with pytest.raises(WardcastError, match="under protocol 2"):
        wardcast.compare([first, second], overwrite=True)
    shutil.copy(first / "results" / ROWS, second / "results" / ROWS)
    with pytest.raises(WardcastError, match="of another run"):
        wardcast.compare([first, second], overwrite=True)


@pytest.mark.parametrize(
    ("pair", "message"),
    [
        ("evaluate.alert_share=5", "evaluate.alert_share"),
        ("evaluate.since=spring", "evaluate.since"),
        ("evaluate.baselines=forest", "evaluate.baselines"),
        ("evaluate.cells=death/24", "no cell"),
        ("evaluate.sites=absent.csv", "does not exist"),
    ],
)
def test_a_mistaken_setting_is_named(arms, pair, message, capsys):
    assert run_command(["evaluate", str(arms[0]), str(arms[0].parent / "store"), "--name", "x", "--set", pair]) == 2
    assert message in capsys.readouterr().err


def test_the_tuning_split_passes_for_held_out_under_no_name_and_in_no_analysis(arms, ward, tmp_path, capsys):
    runs = [shutil.copytree(run, tmp_path / run.name) for run in arms[:2]]
    for run in runs:
        assert wardcast.evaluate(run, ward, ALONE, split="validation", name="tuned").provenance.split == "tuning"
    ablation = ["evaluate", runs[0], ward, "--split", "dev", "--only", "ablation"]
    for command in (["compare", *runs, "--name", "tuned"], ablation):
        with patch.object(Fitting, "outcomes", return_value=None):
            assert run_command(list(map(str, command))) == 0
        assert "Not a held-out result" in capsys.readouterr().out


def test_a_frozen_threshold_goes_only_with_the_baseline_that_it_was_set_for(arms, ward, tmp_path):
    run, logistic = shutil.copytree(arms[0], tmp_path / "run"), {"evaluate.baselines": ["logistic"]}
    shutil.rmtree(run / "baselines", ignore_errors=True)
    wardcast.evaluate(run, ward, logistic, overwrite=True)
    wardcast.synth("ward", tmp_path / "other", subjects=900, seed=9)
    frozen = wardcast.evaluate(run, tmp_path / "other", logistic, name="frozen")
    assert frozen.provenance.gbm_fitted_on == "the run's training data"
    assert "logistic" in {point.scorer for point in frozen.operating_points}
    shutil.rmtree(run / "baselines")
    refitted = wardcast.evaluate(run, tmp_path / "other", logistic, name="refitted")
    assert one(refitted.cells, scorer="logistic").auroc
    assert "logistic" not in {point.scorer for point in refitted.operating_points}


def test_the_rows_that_set_a_threshold_are_whole_subjects_from_all_over_the_split():
    subject = np.repeat(np.arange(1000), 3)
    kept = _some_subjects(Rows(subject, np.arange(3000), np.zeros(3000)), 600).subject
    assert len(kept) == 600 and set(np.bincount(kept)) == {0, 3} and 0.4 < (kept >= 500).mean() < 0.6


def test_readmission_stays_out_of_the_means_even_at_the_others_horizon(ward, tmp_path):
    settings = SETTINGS | {"alerts": [EVENT, "readmission_30d"], "horizons_hours": [720], "max_steps": 2}
    runs = [wardcast.train(ward, tmp_path / str(seed), settings | {"seed": seed}) for seed in range(2)]
    results, _ = (wardcast.evaluate(run, ward, {"evaluate.baselines": ["gbm"]}) for run in runs)
    assert one(results.cells, scorer="gbm", event="readmission_30d", horizon_hours=720).auroc
    assert {mean.cells for mean in (*results.means, *wardcast.compare(runs).means)} == {1}
