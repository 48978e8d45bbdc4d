from collections import Counter
from datetime import date, datetime

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from wardcast.errors import WardcastError
from wardcast.records import EVENT_SCHEMA, hashed_splits, open_dataset

NOON = datetime(2021, 3, 4, 12)


def chart(*subjects, **columns):
    rows = pl.DataFrame({"subject_id": subjects}).with_columns(time=NOON, code=pl.lit("HR"), numeric_value=80.0)
    return rows.with_columns(pl.Series(name, values) for name, values in columns.items())


def save(root, files):
    for name, frame in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        frame.write_parquet(root / name)
    return root


def read(data, splits=None, **options):
    batches = list(open_dataset(data, **options).batches(splits))
    counts = Counter()
    for batch in batches:
        assert batch.events.schema == EVENT_SCHEMA
        counts.update(batch.counts)
    return pl.concat(batch.events for batch in batches), counts


def splits_of(data):
    return dict(open_dataset(data).splits.rows())


@pytest.mark.parametrize("given", [".", "data", "data/train", "data/train/0.parquet"])
def test_splits_file_outranks_folders_whichever_part_is_given(tmp_path, given):
    declared = pl.DataFrame({"subject_id": [1, 99], "split": ["held_out", "train"]})
    save(tmp_path, {"data/train/0.parquet": chart(1, 2), "metadata/subject_splits.parquet": declared})
    assert splits_of(tmp_path / given) == {1: "held_out", 2: "unassigned"}
    assert open_dataset(tmp_path / given).counts["subjects_unassigned"] == 1


def test_folders_name_the_splits_without_a_splits_file(tmp_path):
    save(tmp_path, {"data/train/a/0.parquet": chart(1), "data/site/0.parquet": chart(2), "data/0.parquet": chart(3)})
    assert splits_of(tmp_path) == {1: "train", 2: "site", 3: "unassigned"}
    assert read(tmp_path, ["site"])[0]["subject_id"].to_list() == [2]
    assert list(open_dataset(tmp_path).batches(["tuning"])) == []


@pytest.mark.parametrize("in_file", [False, True])
@pytest.mark.parametrize(
    ("given", "read_as"),
    [
        *((f"train {name} test", "train tuning held_out") for name in ("val", "valid", "validation", "dev")),
        ("Training Test", "train held_out"),
        ("train test held_out", "train test held_out"),
        ("train dev val test", "train dev val held_out"),
    ],
)
def test_usual_names_of_splits_are_read_as_ours_unless_two_could_be_meant(tmp_path, caplog, in_file, given, read_as):
    names = dict(enumerate(given.split()))
    save(tmp_path, {f"data/{number if in_file else name}/0.parquet": chart(number) for number, name in names.items()})
    if in_file:
        listed = pl.DataFrame({"subject_id": list(names), "split": list(names.values())})
        save(tmp_path, {"metadata/subject_splits.parquet": listed})
    with caplog.at_level("INFO", "wardcast"):
        assert splits_of(tmp_path) == dict(enumerate(read_as.split()))
    assert ('est" is read as "held_out"' in caplog.text) == (given != read_as)


def test_a_folder_that_is_merely_called_test_is_not_held_out(tmp_path):
    assert splits_of(save(tmp_path / "test", {"0.parquet": chart(0)})) == {0: "train"}


def test_hashed_split_is_80_10_10_and_ignores_who_else_is_there():
    everyone = splits_of(chart(*range(-10_000, 10_000)))
    shares = Counter(everyone.values())
    assert [shares[name] / 20_000 for name in ("train", "tuning", "held_out")] == pytest.approx(
        [0.8, 0.1, 0.1], abs=0.01
    )
    assert splits_of(chart(*range(50))).items() <= everyone.items()


def test_hashed_split_follows_the_published_splitmix64_sequence():
    # From state 0 it gives 16294208416658607535, 7960286522194355700, 487617019471545679: last digits 5, 0 and 9.
    assert [hashed_splits(pl.Series([0]), seed)[0, "split"] for seed in range(3)] == ["train", "train", "held_out"]


def test_subject_in_two_splits_is_refused(tmp_path):
    save(tmp_path, {"data/train/0.parquet": chart(1, 2), "data/held_out/0.parquet": chart(2)})
    with pytest.raises(WardcastError, match='subject 2 is in both "held_out" and "train"'):
        open_dataset(tmp_path)
    save(tmp_path, {"metadata/subject_splits.parquet": pl.DataFrame({"subject_id": [1, 1], "split": ["a", "b"]})})
    with pytest.raises(WardcastError, match=r"subject_splits\.parquet: subject 1"):
        open_dataset(tmp_path)


@pytest.mark.parametrize("batch_rows", [1, 70, 10_000])
@pytest.mark.parametrize("shuffled", [False, True])
def test_batches_hold_whole_sorted_subjects_however_rows_are_sharded(tmp_path, batch_rows, shuffled):
    random = np.random.default_rng(0)
    times = [None if hour == 0 else datetime(1960, 1, 1, hour) for hour in random.integers(0, 9, 400)]
    rows = chart(*random.integers(-5, 25, 400).tolist(), time=times, numeric_value=np.arange(400.0))
    rows = rows if shuffled else rows.sort("subject_id", "time")
    save(tmp_path, {"0.parquet": rows[:5], "1.parquet": rows[5:330], "2[a].parquet": rows[330:]})
    data = open_dataset(tmp_path, batch_rows=batch_rows)
    batches = [batch.events for batch in data.batches()]
    assert len(batches) == data.batch_count
    assert sum(events["subject_id"].n_unique() for events in batches) == 30
    assert max(map(len, batches)) < batch_rows + rows["subject_id"].value_counts()["count"].max()
    for events in batches:
        expected = rows.join(events, on="subject_id", how="semi", maintain_order="left")
        expected = expected.sort("subject_id", "time", maintain_order=True)
        assert_frame_equal(events.drop("visit_id"), expected, check_dtypes=False)


def test_shards_may_differ_in_names_and_types(tmp_path):
    old = chart(1, hadm_id=[7.0]).rename({"subject_id": "patient_id", "time": "timestamp"})
    narrow = chart(2).cast({"subject_id": pl.UInt8, "time": pl.Datetime("ns"), "code": pl.Categorical})
    text = chart("3", time=["2021-03-04T12:00"], code=[250], numeric_value=[" 80 "], visit_id=["9"])
    bare = chart(2**62 + 1, time=[None]).drop("numeric_value")
    files = [old.rename({"numeric_value": "numerical_value"}), narrow, text, bare, chart(5).clear(), pl.DataFrame()]
    save(tmp_path, {f"data/{number}.parquet": file for number, file in enumerate(files)})
    assert read(tmp_path)[0].rows() == [
        (1, NOON, "HR", 80, 7),
        (2, NOON, "HR", 80, None),
        (3, NOON, "250", 80, 9),
        (2**62 + 1, None, "HR", None, None),
    ]


def test_labels_sidecars_and_hidden_files_are_not_events(tmp_path):
    labels = pl.DataFrame({"subject_id": [2], "prediction_time": [NOON]})
    save(tmp_path, {"0.parquet": chart(1), "task/0.parquet": labels, "sidecars/0.parquet": chart(3)})
    save(tmp_path, {"metadata/codes.parquet": pl.DataFrame({"code": ["HR"]})})
    (tmp_path / "._0.parquet").write_bytes(b"resource fork")
    assert list(splits_of(tmp_path)) == [1]


def test_every_row_is_accounted_for():
    values = [1.0, 1.0, 2.0, 3.0, float("nan"), float("-inf")]
    events, counts = read(chart(*[1] * 6, code=["007", "007", None, "", "A", "B"], numeric_value=values))
    assert events.select("code", "numeric_value").rows() == [("007", 1), ("007", 1), ("A", None), ("B", None)]
    assert +counts == Counter(
        rows_read=6, rows_kept=4, dropped_no_code=2, repaired_value_not_finite=2, duplicate_rows=1
    )


def test_death_at_midnight_follows_the_rest_of_its_day():
    midnight = datetime(2021, 3, 4)
    codes = ["MEDS_DEATH", "HR", "MEDS_DEATH//HOME", "MEDS_DEATH_RISK", "MEDS_DEATH"]
    rows = chart(1, 1, 2, 3, 4, code=codes, time=[midnight, NOON, midnight, midnight, NOON])
    events, counts = read(rows)
    day_end = datetime(2021, 3, 4, 23, 59, 59, 999_999)
    assert events["time"].to_list() == [NOON, day_end, day_end, midnight, NOON]
    assert counts["repaired_date_only_death"] == 2
    assert rows[0, "time"] == midnight


@pytest.mark.parametrize(
    "times",
    [
        pl.Series([NOON, datetime(2021, 3, 4)]).dt.replace_time_zone("America/Toronto"),
        ["2021-03-04T17:00:00Z", "2021-03-04 00:00:00-05:00"],
    ],
)
def test_zoned_times_become_utc_and_midnight_is_local(times):
    rows = chart(1, 1, time=times, code=["HR", "MEDS_DEATH"])
    assert open_dataset(rows).zoned
    assert read(rows)[0]["time"].to_list() == [datetime(2021, 3, 4, 17), datetime(2021, 3, 5, 4, 59, 59, 999_999)]


def test_zoned_and_naive_shards_are_refused(tmp_path):
    zoned = chart(2).with_columns(pl.col("time").dt.replace_time_zone("UTC"))
    with pytest.raises(WardcastError, match=r"1\.parquet has times with a zone and .*0\.parquet"):
        open_dataset(save(tmp_path, {"0.parquet": chart(1), "1.parquet": zoned}))


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (chart(1).drop("time"), 'no column "time"'),
        (chart("1.2E+17"), "went through a float"),
        (chart(1, None), "no value"),
        (chart(1.5), "not 64-bit integers"),
        (chart(2.0**53), "too large to be exact"),
        (chart(1, subject_id=pl.Series([2**63], dtype=pl.Int128)), "not 64-bit integers"),
        (chart(1, time=[1_600_000_000]), "Store it as timestamp"),
        (chart(1, time=[date(2021, 3, 4)]), "no time of day"),
        (chart(1, time=["03/04/2021 12:00"]), "not ISO 8601"),
        (chart(1, time=["21-03-04 12:00:00"]), "not ISO 8601"),
        (chart(1, 1, time=["2021-03-04 12:00Z", "2021-03-04 12:00"]), "no time zone while others do"),
        (chart(1, code=[250.1]), "Store it as text"),
        (chart(1, numeric_value=["1,500"]), "decimals or thousands"),
        (chart(1, numeric_value=[1e300]), "overflow float32"),
        (pl.DataFrame({"patient_id": [1], "events": [[{"time": NOON}]]}), "nested layout"),
    ],
)
def test_what_cannot_be_read_without_loss_is_refused(tmp_path, rows, message):
    with pytest.raises(WardcastError, match=rf"bad\.parquet.*{message}"):
        read(save(tmp_path, {"bad.parquet": rows}))


def test_missing_empty_and_truncated_inputs_are_named(tmp_path):
    with pytest.raises(WardcastError, match="absent does not exist"):
        open_dataset(tmp_path / "absent")
    with pytest.raises(WardcastError, match="holds no parquet files"):
        open_dataset(tmp_path)
    with pytest.raises(WardcastError, match="holds no events"):
        open_dataset(save(tmp_path, {"0.parquet": chart(1).clear()}))
    shard = save(tmp_path, {"0.parquet": chart(1)}) / "0.parquet"
    shard.write_bytes(shard.read_bytes()[:-20])
    with pytest.raises(WardcastError, match=r"0\.parquet cannot be read.*cut short"):
        open_dataset(tmp_path)


def test_two_data_sets_in_one_folder_are_not_merged(tmp_path):
    for site in "ab":
        save(tmp_path / site, {"data/0.parquet": chart(1), "metadata/codes.parquet": pl.DataFrame({"code": ["HR"]})})
    with pytest.raises(WardcastError, match="Give that folder"):
        open_dataset(tmp_path)


def test_mimic_demo_has_its_published_row_counts(shared_data):
    data = open_dataset(shared_data / "mimic-iv-demo-meds")
    assert Counter(data.splits["split"]) == {"train": 80, "tuning": 10, "held_out": 10}
    assert not data.simulated
    for split, rows in {"train": 803_992, "tuning": 69_620, "held_out": 42_554}.items():
        assert sum(len(batch.events) for batch in data.batches([split])) == rows


def test_the_mimic_demo_s_deaths_are_not_announced_before_they_happen(shared_data):
    events = pl.concat(batch.events for batch in open_dataset(shared_data / "mimic-iv-demo-meds").batches())
    died = events.filter(code="HOSPITAL_DISCHARGE//DIED").select("subject_id", discharged="time")
    died = died.join(events.filter(code="MEDS_DEATH"), on="subject_id")
    assert len(died) == 15 and (died["discharged"] >= died["time"]).all()
    coded = events.filter(pl.col("code").str.starts_with("DIAGNOSIS")).group_by("subject_id").agg(coded=pl.max("time"))
    assert died.join(coded, on="subject_id").select(pl.col("coded") == pl.col("discharged")).to_series().all()
