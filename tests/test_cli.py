import json
import shutil
import subprocess
import sys

import polars as pl
import pytest

from wardcast.cli import run_command


def command(capsys, *arguments):
    """The exit status, stdout and stderr."""
    status = run_command([str(argument) for argument in arguments])
    return status, *capsys.readouterr()


def answer(capsys, *arguments):
    status, out, err = command(capsys, *arguments, "--json")
    assert status == 0, err
    return json.loads(out)


def test_the_whole_job_from_a_store(capsys, tmp_path):
    data, store, run, risks = (tmp_path / name for name in ("my [data]", "store", "run *1", "risks.parquet"))
    answer(capsys, "synth", "ward", "--out", data, "--subjects", 120)
    answer(capsys, "prepare", data, "--out", store)
    trained = answer(capsys, "train", store, "--out", run, "--set", "max_steps=3", "--set", "alerts=death")
    assert (trained["steps"], trained["alerts"], trained["simulated"]) == (3, ["death"], True)

    status, _, err = command(capsys, "predict", run, data, "--out", risks, "--set", "horizons_hours=4,48")
    assert (status, "SIMULATED" in err) == (0, True)
    frame = pl.read_parquet(risks)
    assert frame.columns == ["subject_id", "prediction_time", "event", "horizon_hours", "risk", "risk_if_followed"]
    assert (frame["subject_id"].n_unique(), set(frame["horizon_hours"])) == (120, {4, 48})
    assert frame.select((pl.col("risk") > 0) & pl.col("risk_if_followed").is_between("risk", 1)).to_series().all()

    status, out, _ = command(capsys, "evaluate", run, store)
    assert (status, "SIMULATED" in out, "too small" in out) == (0, True, True)
    assert answer(capsys, "report", run) == {"report": str(run / "report.html")}
    assert {path.name for path in tmp_path.iterdir()} == {path.name for path in (data, store, run, risks)}


def test_predicting_at_label_rows_keeps_their_times(capsys, evaluated_run, ward, tmp_path):
    events = pl.read_parquet(ward / "data/held_out").filter(pl.col("code").str.starts_with("HOSPITAL_ADMISSION"))
    labels = events.select("subject_id", prediction_time=pl.col("time") + pl.duration(minutes=37)).head(20)
    labels.write_csv(tmp_path / "labels.csv")
    out = tmp_path / "concepts.parquet"
    answer(capsys, "predict", evaluated_run, ward, "--out", out, "--at", tmp_path / "labels.csv", "--what", "concepts")
    concepts = pl.read_parquet(out)
    assert concepts.columns == ["subject_id", "prediction_time", "concept", "probability"]
    assert set(concepts.select(labels.columns).rows()) == set(labels.rows())


def missing(folder):
    shutil.rmtree(folder)


def empty(folder):
    shutil.rmtree(folder)
    folder.mkdir()


def truncated(folder):
    shard = next(folder.glob("data/train/*.parquet"))
    shard.write_bytes(shard.read_bytes()[:-200])


def wrong_column(folder):
    shard = next(folder.glob("data/train/*.parquet"))
    pl.read_parquet(shard.read_bytes()).rename({"code": "item"}).write_parquet(shard)


@pytest.mark.parametrize(
    ("spoil", "options", "words"),
    [
        (missing, [], "does not exist"),
        (empty, [], "parquet"),
        (truncated, [], ".parquet"),
        (wrong_column, [], '"code"'),
        (None, ["--set", "histroy=false"], 'Did you mean "history"'),
        (None, ["--config", "absent.yaml"], "absent.yaml cannot be read"),
        (None, ["--resume", "--overwrite"], "Pass only one"),
        (None, ["--frobnicate"], "--frobnicate"),
    ],
)
def test_bad_input_gets_one_message_and_leaves_nothing(capsys, ward, tmp_path, spoil, options, words):
    data = shutil.copytree(ward, tmp_path / "data")
    if spoil:
        spoil(data)
    status, out, err = command(capsys, "train", data, "--out", tmp_path / "run", *options)
    assert (status, out, len(err.splitlines())) == (2, "", 1)
    assert words in err
    assert {path.name for path in tmp_path.iterdir()} <= {"data"}


def test_an_existing_output_is_kept_unless_it_is_ours_and_replacing_it_is_asked(capsys, ward, evaluated_run, tmp_path):
    (tmp_path / "thesis.txt").write_text("years of work")
    assert command(capsys, "train", ward, "--out", tmp_path, "--overwrite")[0] == 2
    assert command(capsys, "train", ward, "--out", evaluated_run)[0] == 2
    assert command(capsys, "predict", evaluated_run, ward, "--out", tmp_path / "thesis.txt")[0] == 2
    assert (tmp_path / "thesis.txt").read_text() == "years of work"


def test_help_loads_no_heavy_library():
    script = "import sys, wardcast.cli; wardcast.cli.run_command(['train', '--help']); print(*sys.modules)"
    printed = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert "--resume" in printed
    assert not {"torch", "numba", "polars", "lightgbm"} & set(printed)


def test_overwriting_spares_inputs_and_other_files(capsys, ward, evaluated_run, tmp_path):
    run = shutil.copytree(evaluated_run, tmp_path / "run")
    data = shutil.copytree(ward, run / "meds")
    before = {path: path.read_bytes() for path in run.rglob("*.*")}
    for arguments in (
        ["predict", run, data, "--out", next(data.glob("data/train/*"))],
        ["predict", run, data, "--out", data / "data/risks.parquet"],
        ["predict", run, data, "--out", run / "results/alerts.rows.parquet"],
        ["report", run, "--out", run / "weights.safetensors"],
        ["train", data, "--out", run],
    ):
        assert command(capsys, *arguments, "--overwrite")[0] == 2
    assert before == {path: path.read_bytes() for path in run.rglob("*.*")}
    for _ in range(2):
        answer(capsys, "predict", run, data, "--split", "tuning", "--out", tmp_path / "risks.parquet", "--overwrite")


def test_label_rows_that_match_nobody_are_refused(capsys, ward, evaluated_run, tmp_path):
    (tmp_path / "at.csv").write_text("subject_id,prediction_time\n987654,2020-01-01 10:00\n")
    status, _, err = command(
        capsys, "predict", evaluated_run, ward, "--at", tmp_path / "at.csv", "--out", tmp_path / "p"
    )
    assert (status, "1 are of subjects who are not in the data" in err) == (2, True)


def test_text_ids_come_back_in_predictions(capsys, ward, evaluated_run, tmp_path):
    events = pl.read_parquet(ward / "data/tuning").with_columns(subject_id=pl.format("P{}", "subject_id"))
    events.write_parquet(tmp_path / "events.parquet")
    answer(capsys, "predict", evaluated_run, tmp_path / "events.parquet", "--out", tmp_path / "risks.parquet")
    assert set(pl.read_parquet(tmp_path / "risks.parquet")["source_id"]) == set(events["subject_id"])


def test_check_fails_on_an_error_and_still_prints_its_findings(capsys, ward, tmp_path):
    assert command(capsys, "check", ward)[0] == 0
    truncated(shutil.copytree(ward, tmp_path / "data"))
    status, out, _ = command(capsys, "check", tmp_path / "data", "--json")
    assert (status, "error" in {finding["severity"] for finding in json.loads(out)["findings"]}) == (2, True)
