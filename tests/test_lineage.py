"""No run is tested on people or on a period that it has learned from."""

import shutil

import polars as pl
import pytest
from tasks import (
    CREATININE,
    IS_TESTED,
    TASK,
    admission,
    at_hour,
    have_same_weights,
    hospital,
    labels,
    meds,
    pretrain,
    scored_rows,
    tune,
)

import wardcast
from wardcast import WardcastError

LATER = TASK | {"test": {"split": "held_out", "from": "2015-01-01"}}
ALL_HELD_OUT = pl.lit("held_out")


def renumbered(frame, by=1000):
    return frame.with_columns(pl.col("subject_id") + by)


@pytest.fixture(scope="module")
def north(tmp_path_factory):
    return meds(tmp_path_factory.mktemp("lineage") / "north", hospital(), dataset_name="north")


@pytest.fixture(scope="module")
def south(north):
    return meds(north.parent / "south", renumbered(hospital(seed=1)), dataset_name="south")


@pytest.fixture(scope="module")
def chained(north, south):
    """Pretrained in the north, and then in the south."""
    return pretrain(south, north.parent / "chained", init_from=pretrain(north, north.parent / "first").folder)


@pytest.fixture(scope="module")
def tuned(chained, south):
    return tune(south, south.parent / "tuned", None, chained, labels=renumbered(labels()))


def test_a_run_lists_its_sources_with_their_people_and_period(tuned):
    sources, fitted = tuned.manifest.data["sources"], [admission(n) for n in range(120) if n % 4 != 3]
    assert [(each["name"], each["subjects"]) for each in sources] == [("north", 90), ("south", 90), ("south", 90)]
    assert sources[0]["first"].startswith(min(fitted).isoformat())
    assert sources[0]["last"][:7] == f"{max(fitted):%Y-%m}"


def test_people_from_anywhere_in_the_chain_are_no_test_set(chained, tuned, north, south, tmp_path):
    resplit = meds(
        tmp_path / "meds", hospital(), pl.when(pl.col("subject_id") < 40).then(ALL_HELD_OUT).otherwise(pl.lit("train"))
    )
    with pytest.raises(WardcastError, match=r"30 of the 40 test subjects trained or tuned .* in north"):
        tune(resplit, tmp_path / "run", None, chained)
    with pytest.raises(WardcastError, match=r"90 of the 90 test subjects .* in north"):
        wardcast.evaluate(tuned, north, labels=labels(), split="train")
    with pytest.raises(WardcastError, match=r"90 of the 90 test subjects .* in south"):
        wardcast.evaluate(tuned, south, labels=renumbered(labels()), split="train")


def test_another_id_of_a_fitted_person_is_no_test_subject_even_if_the_first_has_no_label(tuned, tmp_path):
    events = pl.concat([hospital(1), renumbered(hospital(30, seed=2), 2000)])
    data = meds(tmp_path / "meds", events, ALL_HELD_OUT, groups={0: 7, 2005: 7})
    with pytest.raises(WardcastError, match="1 of the 30 test subjects"):
        wardcast.evaluate(tuned, data, labels=renumbered(labels(30), 2000))


def test_one_person_s_ids_share_a_fold(tmp_path):
    data = meds(tmp_path / "meds", hospital(), groups={n: n % 60 for n in range(120)})
    rows = scored_rows(tune(data, tmp_path / "run", labels=labels(hours=(6, 12))))
    folds = rows.group_by(pl.col("subject_id") % 60).agg(pl.col("model_fold_0").count())["model_fold_0"]
    assert set(folds) == {0, 4}


def test_other_people_are_scored_and_shared_ids_are_pointed_out(tuned, tmp_path):
    data = meds(tmp_path / "meds", hospital(60, seed=3, year=2011), ALL_HELD_OUT)
    results = wardcast.evaluate(tuned, data, labels=labels(60, year=2011), name="west")
    assert (results.headline().rows, results.headline().positives) == (60, 20) and results.headline().auroc > 0.8
    assert results.cautions[0].startswith("45 test subjects have the id")
    assert len(scored_rows(tuned, "west")) == 60 and tuned.results.headline().rows == 30


def test_a_list_of_subjects_from_another_run_is_refused(chained, tuned, north, tmp_path):
    run = shutil.copytree(tuned.folder, tmp_path / "run")
    shutil.copy(chained.folder / "subjects.safetensors", run)
    with pytest.raises(WardcastError, match="is not this run's"):
        wardcast.evaluate(run, north, labels=labels())


def test_a_run_that_reaches_into_the_test_period_is_refused(chained, tuned, north, tmp_path):
    with pytest.raises(WardcastError, match=r"reaches into the test period.*before=2015-01-01"):
        tune(north, tmp_path / "run", None, chained, task=LATER)
    with pytest.raises(WardcastError, match=r"Fine-tune on a cohort with test.from: 2015-01-01"):
        wardcast.evaluate(tuned, north, labels=wardcast.cohort(north, LATER))


def test_shifted_dates_have_no_test_period(north, tmp_path):
    shifted = meds(tmp_path / "shifted", hospital(), dates="shifted")
    with pytest.raises(WardcastError, match="whose dates are shifted"):
        tune(north, tmp_path / "run", None, pretrain(shifted, tmp_path / "source"), task=LATER)
    undeclared = meds(tmp_path / "undeclared", hospital(year=2150))
    with pytest.raises(WardcastError, match="shifted"):
        tune(undeclared, tmp_path / "run", task=TASK | {"test": {"split": "held_out", "from": "2155-01-01"}})


@pytest.mark.parametrize("arm", ["token", "film", "pretrained"])
def test_an_out_of_time_run_owes_nothing_to_the_test_period(north, tmp_path, arm):
    def fitted(data, name):
        if arm != "pretrained":
            return tune(data, tmp_path / name, {"values": arm}, task=LATER)
        source = pretrain(data, tmp_path / f"{name} source", before="2015-01-01")
        return tune(data, tmp_path / name, {"before": "2015-01-01"}, source, task=LATER)

    late = [at_hour(1e5, code, range(120), 9) for code in ("NEW", CREATININE)]
    run, changed = fitted(north, "run"), fitted(meds(tmp_path / "meds", pl.concat([hospital(), *late])), "changed")
    assert have_same_weights(run, changed)
    rows, is_later = scored_rows(run), pl.col("prediction_time").dt.year() >= 2015
    assert rows.select(((pl.col("part") == "test") == is_later).all()).item()
    assert run.results.headline().rows == len(labels().filter(IS_TESTED, is_later))
    again = wardcast.evaluate(run, north, labels=run.folder / "cohort")
    assert again.test_period.startswith("2015-01-01") and again.headline() == run.results.headline()
