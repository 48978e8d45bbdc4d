"""What is reused, what is redone, and what survives."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import closing
from functools import partial

import polars as pl
import pytest
from filelock import FileLock
from interruptions import same_weights
from studies import redone, write_study

import wardcast
from wardcast import WardcastError, progress
from wardcast.cli import run_command
from wardcast.study import digests, jobs
from wardcast.study.workers import Workers

TASK = "index: any_event\nsubjects: {drop: drop.csv}\n"
KILLED_AT_STEP_5 = """
import os, signal, sys, wardcast.progress
wardcast.progress.listener.set(lambda *now: now[:2] == ("Training", 5) and os.kill(os.getpid(), signal.SIGKILL))
wardcast.run_study(sys.argv[1])
"""


@pytest.fixture
def study(tmp_path):
    """Two cohorts: of the user's data, and of data that is planted into it."""
    wardcast.synth("shift", tmp_path / "meds", subjects=60)
    (tmp_path / "task.yaml").write_text(TASK)
    (tmp_path / "drop.csv").write_text("subject_id\n1\n")
    data = {"own": "meds", "made": {"synth": "base", "subjects": 60}}
    file = write_study(tmp_path, data=data, stages={"who": {"do": "cohort", "task": "task.yaml"}})
    assert redone(wardcast.run_study(file)) == ["data/made", "who/own", "who/made"]
    return file


def test_only_a_change_of_content_redoes_a_stage(study, tmp_path, monkeypatch):
    (tmp_path / "task.yaml").write_text(f"# a remark\n{TASK}")
    (tmp_path / "meds/labels/more.parquet").write_text("not an event")
    moved = shutil.copytree(tmp_path, tmp_path.with_name(f"{tmp_path.name}-moved"), copy_function=shutil.copy)
    assert redone(wardcast.run_study(moved / study.name)) == []

    (tmp_path / "drop.csv").write_text("subject_id\n2\n")
    assert redone(wardcast.run_study(study)) == ["who/own", "who/made"]
    wardcast.synth("shift", tmp_path / "meds", subjects=60, seed=1, overwrite=True)
    assert redone(wardcast.run_study(study)) == ["who/own"]
    study.write_text(study.read_text().replace("60", "70"))
    assert redone(wardcast.run_study(study)) == ["data/made", "who/made"]
    monkeypatch.setattr(jobs, "RELEASE", "99")
    assert len(redone(wardcast.run_study(study))) == 3
    assert not (tmp_path / "study-results/set-aside").exists()


def test_an_edit_that_keeps_a_files_size_and_time_is_noticed(tmp_path, monkeypatch):
    monkeypatch.setattr(digests, "SETTLED_NS", -(10**9))
    (file := tmp_path / "events").write_text("one")
    first, about = digests.Digests(tmp_path / "cache"), file.stat()
    before = first.of_file(file)
    first.save()
    time.sleep(0.02)
    file.write_text("two")
    os.utime(file, ns=(about.st_atime_ns, about.st_mtime_ns))
    assert digests.Digests(tmp_path / "cache").of_file(file) != before


def test_a_damaged_output_is_made_again_and_the_users_files_are_kept(study, tmp_path):
    out = tmp_path / "study-results"
    shutil.rmtree(out / "who/made")
    (out / "who/own/rows.parquet").write_bytes(b"PAR1")
    for folder in ("who/own", "summary", "."):
        (out / folder / "notes.txt").write_text("mine")
    assert [outcome.status for outcome in wardcast.run_study(study, dry_run=True).stages] == ["reused", "due", "due"]
    assert redone(wardcast.run_study(study)) == ["who/own", "who/made"]
    assert len(pl.read_parquet(out / "who/own/rows.parquet")) == 59
    kept = {path.relative_to(out / "set-aside/1").as_posix() for path in (out / "set-aside").rglob("*.*")}
    assert kept == {"who/own/notes.txt", "who/own/rows.parquet", "summary/notes.txt"}
    assert (out / "notes.txt").exists()


def test_a_folder_that_is_in_use_or_not_a_studys_is_refused(study, tmp_path):
    with FileLock(tmp_path / "study-results/.study/lock"), pytest.raises(WardcastError, match="A study is running"):
        wardcast.run_study(study)
    with pytest.raises(WardcastError, match="not a study's folder"):
        wardcast.run_study(study, tmp_path / "meds")


def test_an_input_that_changes_under_a_stage_fails_it(study, tmp_path):
    (tmp_path / "drop.csv").write_text("subject_id\n2\n")
    token = progress.listener.set(lambda *_: (tmp_path / "drop.csv").write_text("subject_id\n3\n4\n"))
    try:
        assert "has changed since the study began" in wardcast.run_study(study).failed[0].why
    finally:
        progress.listener.reset(token)


def test_in_two_processes_a_failure_is_named_and_the_rest_goes_on(tmp_path, capsys):
    data = {"bad": {"synth": "base", "subjects": 5, "parameters": {"positives": 9}}, "good": {"synth": "base"}}
    data["good"]["subjects"] = 50
    file = write_study(tmp_path, data=data, stages={"who": {"do": "cohort", "task": {"index": "any_event"}}})
    assert run_command(["run", str(file), "--jobs", "2", "--json"]) == 1
    stages = json.loads(capsys.readouterr().out)["stages"]
    assert {stage["stage"]: stage["status"] for stage in stages} == {
        "data/bad": "failed", "data/good": "done", "who/bad": "skipped", "who/good": "done",
    }  # fmt: skip
    assert "positives is 9" in stages[0]["why"]
    assert "data/bad" in (tmp_path / "study-results/summary/report.html").read_text("utf-8")


def test_a_worker_has_one_thread_and_its_death_loses_only_its_job():
    before = dict(os.environ)
    with closing(Workers(2)) as workers:
        workers.start("dies", partial(os._exit, 9))
        workers.start("lives", partial(os.getenv, "POLARS_MAX_THREADS"))
        ended = dict([workers.next_ended(), workers.next_ended()])
    assert "status 9" in ended["dies"] and ended["lives"] == "1"
    assert dict(os.environ) == before


def test_a_killed_study_continues_from_its_checkpoint_to_the_same_weights(tmp_path):
    settings = {"max_steps": 8, "alerts": ["death"], "history": False, "train": {"checks": 2, "lanes": 2}}
    stages = {"store": {"do": "prepare"}, "pre": {"do": "train", "store": "store"}}
    file = write_study(tmp_path, data={"ward": {"synth": "ward", "subjects": 100}}, settings=settings, stages=stages)
    assert subprocess.run([sys.executable, "-c", KILLED_AT_STEP_5, file]).returncode == -signal.SIGKILL
    steps = []
    token = progress.listener.set(lambda task, done, _: task == "Training" and steps.append(done))
    try:
        results = wardcast.run_study(file)
    finally:
        progress.listener.reset(token)
    assert redone(results) == ["pre/ward/default-seed0"]
    assert steps == [5, 6, 7, 8]
    unbroken = wardcast.train(results.folder / "store/ward", tmp_path / "unbroken", settings)
    assert same_weights(wardcast.load(results.folder / "pre/ward/default-seed0"), unbroken)


def test_an_extraction_follows_its_tables(tmp_path):
    (tmp_path / "tables").mkdir()
    (table := tmp_path / "tables/labs.csv").write_text("patient_id,time,test,value\n1,2020-01-01 10:00,CRP,5\n")
    wardcast.draft(table.parent, tmp_path / "spec.yaml")
    data = {"labs": {"extract": "spec.yaml", "from": "tables"}}
    file = write_study(tmp_path, data=data, stages={"who": {"do": "cohort", "task": {"index": "any_event"}}})
    assert [len(redone(wardcast.run_study(file))) for _ in range(2)] == [2, 0]
    table.write_text(table.read_text() + "2,2020-01-02 10:00,CRP,7\n")
    assert redone(wardcast.run_study(file)) == ["data/labs", "who/labs"]
