"""The studies that go from a source's tables to an export."""

import pytest
from studies import example, write_study

import wardcast
from wardcast.cli import run_command


@pytest.mark.parametrize("source", ["mimic-iv", "eicu", "gemini"])
def test_an_example_plans_each_stage_once(source, tmp_path):
    study = example(source)
    (tmp_path / "tables").mkdir()
    study["data"][source]["from"], study["seeds"] = "tables", [0, 1]
    stages = [outcome.stage for outcome in wardcast.run_study(write_study(tmp_path, **study), dry_run=True).stages]
    assert stages[-3:] == [f"tables/{source}", *(f"export/{source}/default-seed{seed}" for seed in (0, 1))]
    assert len(stages) == 12


@pytest.mark.parametrize(("stage", "key", "value"), [("ablation", "only", "ablaton"), ("tables", "published", "eic")])
def test_a_misspelt_choice_is_refused_before_any_work(stage, key, value, tmp_path):
    study = example("eicu")
    study["stages"][stage][key] = value
    with pytest.raises(wardcast.WardcastError, match=rf"stages\.{stage}.*Did you mean"):
        wardcast.run_study(write_study(tmp_path, **study), dry_run=True)


def test_a_study_file_that_multiplies_itself_is_refused(tmp_path):
    lines = ["a0: &a0 [x]", *(f"a{n + 1}: &a{n + 1} [{', '.join([f'*a{n}'] * 9)}]" for n in range(30))]
    (tmp_path / "study.yaml").write_text("\n".join(lines))
    with pytest.raises(wardcast.WardcastError, match="larger or more deeply nested"):
        wardcast.run_study(tmp_path / "study.yaml")


def test_a_study_prints_the_published_figures_and_exports_its_results(tmp_path, capsys):
    study = example("gemini")
    study["data"] = {"ward": {"synth": "ward", "subjects": 60}}
    study["settings"] = {"max_steps": 2, "alerts": ["acute_kidney_injury"], "horizons_hours": [24]}
    study["stages"] = {name: study["stages"][name] for name in ("train", "alerts", "tables", "export")}
    assert run_command(["run", str(write_study(tmp_path, **study))]) == 0
    assert "0.976" in capsys.readouterr().out
    assert "too few patients" in (tmp_path / "study-results/export/ward/default-seed0/card.json").read_text()
