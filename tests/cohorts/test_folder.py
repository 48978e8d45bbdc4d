"""What the command writes and says."""

import json
import re
from pathlib import Path
from xml.etree import ElementTree

import polars as pl
import pyarrow.parquet as pq
import pytest
import yaml
from cohorts.cases import frame, task, write_meds
from meds import LabelSchema

import wardcast
from wardcast import WardcastError
from wardcast.cli import run_command
from wardcast.cohorts.folder import cohort_at
from wardcast.cohorts.task import Part

DOSE = (0, "DRUG")
CHARTS = [[DOSE], [DOSE, (5, "STROKE"), (-1, "OLD")], [(0, "VISIT")]]


@pytest.fixture
def command(tmp_path):
    data = write_meds(tmp_path / "meds", frame(*CHARTS * 2), ["train"] * 3 + ["held_out"] * 3)
    (tmp_path / "task.yaml").write_text(yaml.safe_dump(task(test={})))
    return ["cohort", str(data), "--task", str(tmp_path / "task.yaml"), "--out", str(tmp_path / "out")]


def test_the_folder_holds_meds_labels_and_reads_back(command, tmp_path, capsys):
    assert run_command([*command, "--json"]) == 0
    said, out = json.loads(capsys.readouterr().out), tmp_path / "out"
    assert said["parts"]["test"] == {"subjects": 2, "rows": 2, "outcome": 1, "event_free": 1, "death": 0, "censored": 0}
    for file in (out / "labels").iterdir():
        LabelSchema.validate(pq.read_table(file))
    found, saved = wardcast.cohort(command[1], command[3]), cohort_at(out)
    assert saved.about == found.about and saved.rows.equals(found.rows) and saved.attrition.equals(found.attrition)
    assert pl.read_csv(out / "attrition.csv").equals(found.attrition)
    assert cohort_at(out / "labels/test.parquet").rows["subject_id"].to_list() == [3, 4]
    assert cohort_at(tmp_path / "meds") is None
    words = " ".join(ElementTree.parse(out / "attrition.svg").getroot().itertext())
    assert "6 subjects in the data 2 excluded: no drug 4 remain 4 subjects in the cohort" in words


def test_mistakes_give_status_2_and_leave_the_output_as_it_was(command, tmp_path, capsys):
    assert run_command(command) == 0 and "no drug" in capsys.readouterr().out
    assert run_command(command) == 2 and "--overwrite" in capsys.readouterr().err
    assert run_command([*command, "--overwrite"]) == 0
    assert run_command([*command[:-1], command[1], "--overwrite"]) == 2
    assert run_command([command[0], str(tmp_path / "absent"), *command[2:], "--overwrite"]) == 2
    for content in (b"", b"- a list", b"index: [", b"index: a\nindex: b", b"\xff\x00\x01", b"index: 2020-13-45"):
        (tmp_path / "task.yaml").write_bytes(content)
        assert run_command([*command, "--overwrite"]) == 2 and "task.yaml" in capsys.readouterr().err
    assert run_command([*command[:3], str(tmp_path), *command[4:], "--overwrite"]) == 2
    assert len(cohort_at(tmp_path / "out").rows) == 4


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"age": {"min": 18}}, 'empty. Its last subjects were excluded at the step "no date of birth"'),
        ({"events": {"drug": {"codes": "DRUGS"}}}, 'excluded at the step "no drug". The event "drug" matches no row'),
        ({"events": {"stroke": {"codes": "I63, I64"}}}, "None was there even before the exclusions"),
        ({"exclude": "old"}, 'nobody is with "stroke" in follow-up. The last were excluded at the step "with old up'),
        ({"include": "old"}, 'known to be without "stroke" in follow-up. The last were excluded at the step "without'),
        ({"test": {"event": "old"}}, "The test set has one class"),
    ],
)
def test_an_empty_or_one_class_cohort_names_the_step_and_keeps_its_types(tmp_path, caplog, keys, message):
    keys = keys | {"events": {"old": {"codes": "OLD"}} | keys.get("events", {})}
    wardcast.cohort(frame(*CHARTS), task(), tmp_path / "full")
    found = wardcast.cohort(frame(*CHARTS), task(**keys), tmp_path / "out")
    assert message in " ".join(found.about["problems"]) and found.about["problems"] == caplog.messages
    for file in ("labels/development.parquet", "labels/test.parquet", "rows.parquet", "subjects.parquet"):
        assert pl.read_parquet_schema(tmp_path / "out" / file) == pl.read_parquet_schema(tmp_path / "full" / file)


def test_a_cohort_without_an_outcome_has_rows_to_score(tmp_path):
    found = wardcast.cohort(frame(*CHARTS, [DOSE, (0, "MEDS_DEATH")]), task(outcome=None, follow_up=None), tmp_path)
    assert found.labels().columns == ["subject_id", "prediction_time"] and len(found.labels()) == 2
    assert found.about["problems"] == []


def test_text_ids_come_back_as_written(tmp_path):
    events = frame(*CHARTS).with_columns(pl.col("subject_id").replace_strict({0: "007", 1: "A-1", 2: "7"}))
    (tmp_path / "drop.csv").write_text("subject_id\n007\n")
    wardcast.cohort(events, task(subjects={"drop": str(tmp_path / "drop.csv")}), tmp_path / "out")
    assert pl.read_parquet(tmp_path / "out/rows.parquet")["source_id", "status"].rows() == [("A-1", "outcome")]
    subjects = pl.read_parquet(tmp_path / "out/subjects.parquet")
    assert dict(subjects["source_id", "excluded"].rows()) == {"007": "in the list to drop", "A-1": None, "7": "no drug"}
    LabelSchema.validate(pq.read_table(tmp_path / "out/labels/development.parquet"))


@pytest.mark.parametrize("kind", [pl.String, pl.Categorical, pl.Enum(["", "1", "2"]), pl.Int32])
def test_codes_of_any_type_and_subjects_without_any(tmp_path, kind):
    events = frame([(0, "1"), (1, "2")], [(0, None)], [(0, None if kind == pl.Int32 else "")]).cast({"code": kind})
    keys = task(events={"drug": {"codes": 1}, "stroke": {"codes": 2}})
    found = wardcast.cohort(write_meds(tmp_path, events), keys)
    assert found.subjects["excluded"].to_list() == [None, "no drug", "no drug"] and found.labels()["boolean_value"][0]
    with pytest.raises(WardcastError, match="has a code"):
        wardcast.cohort(events[2:], keys)


def test_the_manual_s_task_runs_and_every_key_is_in_the_manual(tmp_path, monkeypatch):
    page = (Path(__file__).parents[2] / "docs/cohorts.md").read_text("utf-8")
    blocks = dict(re.findall(r'```\w+ title="(.+?)"\n(.*?)```', page, re.DOTALL))
    monkeypatch.chdir(tmp_path)
    Path("stroke.yaml").write_text(blocks["stroke.yaml"])
    assert [run_command(line.split()[1:]) for line in blocks["commands"].splitlines()] == [0, 0]
    about = cohort_at(Path("stroke")).about
    assert about["problems"] == [] and all(about["parts"]["development"].values())
    keys = {key for part in Part.__subclasses__() for key in part.written_keys()}
    assert [key for key in keys if not re.search(rf"[`.{{]{key}[`.:]", page)] == []
