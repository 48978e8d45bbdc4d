"""The tasks as MEDS, alone and planted into other records."""

import json
import subprocess
import sys
from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest
from scipy.stats import ks_2samp

import wardcast
from wardcast.errors import WardcastError
from wardcast.records import hashed_splits, open_dataset, write_dataset
from wardcast.records.labels import read_labels
from wardcast.store import open_store
from wardcast.synthetic.numeric import TASKS, make_task, simulate_task
from wardcast.synthetic.task import Draw

IS_PLANTED, IS_LAB = pl.col("code").str.starts_with("S/"), pl.col("code").str.starts_with("S/LAB")
ADULTS, INFANT, UNDATED = 3000, 9001, 9002


def events_of(folder):
    return pl.concat(batch.events for batch in open_dataset(folder).batches(text=True)).sort(pl.all())


def labels_of(folder):
    return read_labels(folder / "labels", data=open_dataset(folder))


def assert_alike_in_both_classes(rows):
    for column in rows.drop("subject_id", "boolean_value").columns:
        classes = (part[column].to_physical().drop_nulls() for part in rows.partition_by("boolean_value"))
        assert ks_2samp(*classes, method="asymp").pvalue > 0.001, column


@pytest.mark.parametrize("kind", TASKS)
def test_the_written_labs_give_the_written_scores_and_precede_the_prediction(kind, tmp_path):
    summary = wardcast.synth(kind, tmp_path, subjects=300, seed=1)
    events, labels, task = events_of(tmp_path), labels_of(tmp_path), make_task(kind)
    assert json.loads((tmp_path / "metadata/wardcast.json").read_text())["task"] == summary["task"]
    assert summary["task"]["positives"] == labels["boolean_value"].sum()
    assert (tmp_path / "metadata/plot.svg").stat().st_size < 100_000

    planted = events.filter(IS_PLANTED).join(labels, on="subject_id", maintain_order="left")
    labs, diagnoses = planted.filter(IS_LAB), planted.filter(~IS_LAB)
    assert (planted["time"].dt.second() == 30).all()
    assert (labs["time"] < labs["prediction_time"]).all()
    assert (diagnoses["time"] - diagnoses["prediction_time"] == timedelta(hours=48)).all()
    assert (diagnoses["code"] == "S/DIAG_POSITIVE").to_list() == labels["boolean_value"].to_list()
    assert diagnoses["numeric_value"].is_null().all()

    place = labs["subject_id"].to_numpy() - 1, labs.select(pl.int_range(pl.len()).over("subject_id"))[:, 0].to_numpy()
    if kind == "missing-labs":  # a deleted lab leaves its slot empty
        place = place[0], labs["code"].str.slice(5).cast(int).to_numpy() - 1
    read = Draw(labels["boolean_value"].to_numpy(), np.zeros((300, task.slots)), np.full((300, task.slots), np.nan))
    read.labs[place], read.values[place] = labs["code"].str.slice(5).cast(int) - 1, labs["numeric_value"]
    assert pl.read_parquet(tmp_path / "sidecars/optimal_scores.parquet")["score"].to_numpy() == pytest.approx(
        task.chance(read)
    )


def test_the_length_and_timing_of_a_frequency_record_carry_no_signal(tmp_path):
    wardcast.synth("frequency", tmp_path, subjects=3000, parameters={"negative_mean": 3, "positive_mean": 15})
    time = pl.col("time").filter(IS_LAB)
    shapes = events_of(tmp_path).group_by("subject_id").agg(pl.len(), span=time.max() - time.min(), last=time.max())
    rows = shapes.join(labels_of(tmp_path), on="subject_id")
    assert rows["len"].n_unique() == 1
    assert_alike_in_both_classes(rows.with_columns(wait=pl.col("prediction_time") - pl.col("last")))


def test_the_seed_fixes_the_records(tmp_path):
    for name, seed in (("a", 3), ("b", 3), ("c", 4)):
        wardcast.synth("frequency", tmp_path / name, subjects=50, seed=seed)
    assert events_of(tmp_path / "a").equals(events_of(tmp_path / "b"))
    assert not events_of(tmp_path / "a").equals(events_of(tmp_path / "c"))


def test_the_labs_reach_the_store_with_their_values(tmp_path):
    wardcast.synth("addition", tmp_path / "data", subjects=200)
    wardcast.prepare(tmp_path / "data", tmp_path / "store")
    store = open_store(tmp_path / "store")
    stored = store.events.value[store.events.code == store.code_names.index("S/LAB3")]
    assert sorted(stored) == sorted(events_of(tmp_path / "data").filter(code="S/LAB3")["numeric_value"])


def test_one_subject_has_no_auroc_of_its_own(tmp_path):
    assert wardcast.synth("addition", tmp_path, subjects=1)["task"]["sample_optimal_auroc"] is None


def test_the_command_sets_parameters_without_loading_torch(tmp_path):
    command = ["synth", "shift", "--out", tmp_path, "--subjects", "90", "--set", "positives=7", "sd=0.2", "--json"]
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "wardcast", *command], capture_output=True, text=True, check=True
    )
    task = json.loads(done.stdout)["task"]
    assert (task["positives"], task["cohens_d"]) == (7, 0.2)
    assert " torch\n" not in done.stderr


@pytest.fixture(scope="module")
def host(tmp_path_factory):
    """Records of an hour to ten years. Every third adult dies at the end, an infant too, and one has no times."""
    folder, random = tmp_path_factory.mktemp("host"), np.random.default_rng(0)
    start = datetime(2010, 1, 1, 8)
    rows = [(INFANT, start, "MEDS_BIRTH"), (INFANT, start + timedelta(9), "MEDS_DEATH"), (UNDATED, None, "GENDER//F")]
    for subject in range(ADULTS):
        end = start + timedelta(hours=int(87_600 ** random.random()))
        rows += [(subject, start - timedelta(random.uniform(1000, 30_000)), "MEDS_BIRTH"), (subject, start, "NOTE")]
        rows += [(subject, end, "PULSE" if subject % 3 else "MEDS_DEATH")]
    events = pl.DataFrame(rows, ["subject_id", "time", "code"], orient="row").with_columns(
        numeric_value=None, visit_id="subject_id", text_value=pl.when(code="NOTE").then(pl.lit("well"))
    )
    described = pl.DataFrame({"code": ["PULSE"], "description": ["Heart rate"], "parent_codes": [["LOINC/8867-4"]]})
    with write_dataset(folder, {"dataset_name": "Clinic", "dates": "shifted"}, described) as writer:
        writer.add(events, hashed_splits(events["subject_id"], seed=8))
    (folder / "sidecars").mkdir()
    pl.DataFrame({"subject_id": [1], "note_id": [1], "text": ["well"]}).write_parquet(folder / "sidecars/notes.parquet")
    pl.DataFrame({"subject_id": [1], "group_id": [77_000]}).write_parquet(folder / "metadata/subject_groups.parquet")
    pl.DataFrame({"id": [2], "source_id": ["A2"]}).write_parquet(folder / "metadata/subject_ids.parquet")
    return folder


@pytest.fixture(scope="module")
def planted(host, tmp_path_factory):
    out, data = tmp_path_factory.mktemp("planted"), open_dataset(host, batch_rows=2000)
    return out, simulate_task("switch", out, into=data, parameters={"positives": 1000})


def test_planting_keeps_all_that_the_host_has(host, planted):
    out, summary = planted
    before, after = open_dataset(host), open_dataset(out)
    assert events_of(out).filter(~IS_PLANTED).equals(events_of(host))
    assert all(getattr(after, part).equals(getattr(before, part)) for part in ("splits", "groups", "source_ids"))
    assert (out / "sidecars/notes.parquet").read_bytes() == (host / "sidecars/notes.parquet").read_bytes()
    assert pl.read_parquet(out / "metadata/codes.parquet").filter(code="PULSE")[0, "description"] == "Heart rate"
    assert (after.metadata["dates"], after.simulated, summary["holds_real_records"]) == ("shifted", True, True)


def test_subjects_without_room_are_counted_and_nothing_is_planted_outside_a_life(planted):
    out, summary = planted
    assert [summary["task"][key] for key in ("subjects", "positives", "subjects_without_room")] == [ADULTS, 1000, 2]
    assert labels_of(out)["subject_id"].to_list() == list(range(ADULTS))
    born, died = (pl.col("time").filter(code=code).min().over("subject_id") for code in ("MEDS_BIRTH", "MEDS_DEATH"))
    assert events_of(out).filter(IS_PLANTED & ((pl.col("time") <= born) | (pl.col("time") >= died))).is_empty()


def test_the_host_says_nothing_about_the_label(host, planted):
    time, died = pl.col("time"), (pl.col("code") == "MEDS_DEATH").any().cast(int)
    lives = events_of(host).group_by("subject_id").agg(birth=time.min(), end=time.max(), died=died)
    rows = lives.join(labels_of(planted[0]), on="subject_id")
    assert_alike_in_both_classes(rows.with_columns(left=pl.col("end") - pl.col("prediction_time")))


def test_a_host_with_a_time_zone_gets_labels_on_its_clock(host, tmp_path):
    zoned = events_of(host).head(30).with_columns(pl.col("time").dt.replace_time_zone("Asia/Tokyo"))
    wardcast.synth("base", tmp_path, into=zoned)
    assert open_dataset(tmp_path).zoned
    assert len(labels_of(tmp_path)) == 10


def test_nothing_is_planted_after_the_declared_end_of_the_data(host, tmp_path):
    events = events_of(host).head(300)
    with write_dataset(tmp_path / "host", {"data_end": "2010-01-02"}) as writer:
        writer.add(events, hashed_splits(events["subject_id"]))
    wardcast.synth("base", tmp_path / "out", into=tmp_path / "host")
    assert events_of(tmp_path / "out").filter(IS_PLANTED)["time"].max() < datetime(2010, 1, 3)


def test_requests_that_cannot_be_met_are_explained(host, planted, tmp_path):
    for kind, options, message in (
        ("swich", {}, 'Did you mean "switch"'),
        ("ward", {"parameters": {"k": 2}}, "for the numeric tasks"),
        ("base", {"subjects": 0}, "at least 1 subject"),
        ("base", {"subjects": 5, "parameters": {"positives": 6}}, "only 5 subjects"),
        ("base", {"into": host, "subjects": 5}, "Leave out --subjects"),
        ("base", {"into": planted[0]}, "already holds a numeric task"),
        ("base", {"into": events_of(host).filter(subject_id=INFANT)}, "has room"),
    ):
        with pytest.raises(WardcastError, match=message):
            wardcast.synth(kind, tmp_path / "out", **options)
    with pytest.raises(WardcastError, match="would delete the input"):
        wardcast.synth("base", host, into=host, overwrite=True)
    assert not (tmp_path / "out").exists()
