"""The examples in the docs do what they say."""

import re
from pathlib import Path

import polars as pl

import wardcast
from wardcast.reporting import registry

DOCS = Path(__file__).parents[1] / "docs"


def titled_blocks(page):
    return dict(re.findall(r'```\w+ title="(.+?)"\n(.*?)```', (DOCS / page).read_text("utf-8"), re.DOTALL))


def write_example(folder):
    blocks = titled_blocks("spec.md")
    (folder / "exports").mkdir()
    for name, text in blocks.items():
        (folder / name).write_text(text, "utf-8")
    return [line.split() for line in blocks["events"].splitlines()]


def test_the_worked_spec_gives_the_events_shown(tmp_path):
    expected = write_example(tmp_path)
    report = wardcast.extract(tmp_path / "spec.yaml", tmp_path / "exports", tmp_path / "meds")
    ids = pl.read_parquet(tmp_path / "meds/metadata/subject_ids.parquet")
    events = pl.read_parquet(tmp_path / "meds/data/*/*.parquet").join(ids, left_on="subject_id", right_on="id")
    value = pl.col("numeric_value").cast(pl.String).str.strip_suffix(".0")
    time = pl.col("time").dt.to_string("%F %R").fill_null("-")
    lines = pl.concat_str("source_id", time, "code", value, "text_value", separator=" ", ignore_nulls=True)
    assert [line.split() for line in events.sort("source_id", "time", "code").select(lines).to_series()] == expected
    assert report["tables"]["labs"]["dropped_no_subject"] == 1
    assert wardcast.preview(tmp_path / "spec.yaml", tmp_path / "exports")[0].height == len(expected)


def test_a_draft_of_the_example_s_tables_extracts_as_it_stands(tmp_path):
    write_example(tmp_path)
    spec = wardcast.draft(tmp_path / "exports", tmp_path / "draft.yaml")
    assert "A-17" not in spec.read_text()
    events = wardcast.preview(spec, tmp_path / "exports")[0]
    found = {
        code: (f"{time:%d %R}", value)
        for code, time, value in events.drop_nulls("time").select("code", "time", "numeric_value").rows()
    }
    assert found["LAB//CRP//mg/L"] == ("15 00:10", 5)
    assert (found["VITALS//pulse"], found["VITALS//bp_2"]) == (("13 08:20", 104), ("13 08:20", 60))
    assert {"MEDS_BIRTH", "HOSPITAL_ADMISSION", "HOSPITAL_DISCHARGE"} < found.keys()


def test_the_python_example_runs(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    exec(re.search(r"```python\n(.*?)```", (DOCS / "commands.md").read_text("utf-8"), re.DOTALL)[1], {})
    assert (tmp_path / "run/report.html").is_file() and "death" in capsys.readouterr().out


def test_the_worked_definitions_give_the_onsets_shown(tmp_path):
    blocks, file = titled_blocks("definitions.md"), tmp_path / "hospital.yaml"
    file.write_text(blocks[file.name], "utf-8")
    events = pl.read_csv(blocks["events"].encode(), try_parse_dates=True)
    onsets = [
        [what, name, f"{onset:%H:%M}"]
        for what in ("concepts", "alerts")
        for name, onset in wardcast.label(events, None, {"task_set": "ward"}, what=what, definitions=file)
        .select(pl.nth(2), "onset")
        .rows()
    ]
    assert onsets == [line.split() for line in blocks["onsets"].splitlines()]


def test_the_registry_page_is_up_to_date():
    assert (DOCS / "registry.md").read_text("utf-8") == registry.page(), "run `make docs`"
