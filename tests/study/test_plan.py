"""A study is checked whole before any work."""

from unittest.mock import patch

import pytest
from studies import EXAMPLES, write_study

import wardcast
from wardcast import WardcastError
from wardcast.study.runner import foresee

SOUND = {"data": {"a": {"synth": "shift"}}, "stages": {"fit": {"do": "finetune"}}}
TRAIN = {"pre": {"do": "train"}}


def due(folder, **content):
    return [outcome.stage for outcome in wardcast.run_study(write_study(folder, **content), dry_run=True).stages]


SIMULATED = [file for file in sorted(EXAMPLES.glob("*.yaml")) if "extract:" not in file.read_text("utf-8")]


@pytest.mark.parametrize("file", SIMULATED, ids=lambda file: file.stem)
def test_each_example_is_sound_and_a_dry_run_writes_nothing(file, tmp_path):
    results = wardcast.run_study(file, tmp_path / "out", dry_run=True)
    assert {outcome.status for outcome in results.stages} == {"due"}
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"seed": [1]}, 'seed: unknown key. Did you mean "seeds"'),
        ({"seeds": [1, 1]}, "among the seeds twice"),
        ({"settings": {"seed": 1}}, "under `seeds`"),
        ({"arms": {"../up": {}}}, "cannot name a folder"),
        ({"arms": {"film": {}, "FiLM": {}}}, "differs only by capitals"),
        ({"arms": {"x": {}, "y": {"vaules": "film"}}}, 'arms.y: Unknown setting "vaules". Did you mean "values"'),
        ({"arms": {"x": {}, "y": {"encoding.bins": 4}}}, "stages.fit, arm y: Setting encoding.bins"),
        ({"data": {"a": "nowhere"}}, "data.a: .*nowhere does not exist"),
        ({"data": {"a": {"synth": "shfit"}}}, 'Did you mean "shift"'),
        ({"data": {"a": {"synth": "shift", "parameters": {"sds": 1}}}}, 'Did you mean "sd"'),
        ({"data": {"a": {"synth": "shift", "from": "x"}}}, "from does not go with synth"),
        ({"data": {"a": {"extract": "eicuu", "from": "."}}}, 'Did you mean "eicu"'),
        ({"data": {"a": {"extract": "eicu", "from": "."}}}, "would lie among its inputs"),
        ({"data": {"a": {"synth": "ward"}}}, "no labels of its own"),
        ({"stages": {"summary": {"do": "train"}}}, "a folder of its own"),
        ({"stages": {"fit": {"do": "fine-tune"}}}, 'Did you mean "finetune"'),
        ({"stages": {"fit": {"do": "finetune", "lables": "x"}}}, 'Did you mean "labels"'),
        ({"stages": {"fit": {"do": "finetune", "data": "b"}}}, 'No data is named "b"'),
        ({"stages": {"fit": {"do": "train", "what": "risks"}}}, "train takes no what"),
        ({"stages": {"test": {"do": "evaluate"}}}, "needs a run"),
        ({"stages": {"fit": {"do": "finetune", "run": "pre"}} | TRAIN}, "no earlier train stage"),
        ({"stages": TRAIN | {"fit": {"do": "finetune", "run": "pree"}}}, 'Did you mean "pre"'),
        ({"stages": TRAIN | {"p": {"do": "predict", "run": "pre", "what": "risk"}}}, 'Did you mean "risks"'),
        (
            {"stages": TRAIN | {"fit": {"do": "finetune", "run": "pre", "settings": {"values": "film"}}}},
            "the run was trained with 'token'",
        ),
        ({"stages": {"c": {"do": "cohort", "task": {"index": "daeth"}}}}, 'stages.c: .*Did you mean "death"'),
    ],
)
def test_a_mistake_is_named_with_its_place_before_anything_is_written(change, message, tmp_path):
    with pytest.raises(WardcastError, match=f"study.yaml.*{message}"):
        wardcast.run_study(write_study(tmp_path, **SOUND | change))
    assert [path.name for path in tmp_path.iterdir()] == ["study.yaml"]


def test_arms_that_differ_only_in_fine_tuning_share_their_pretraining(tmp_path):
    arms, stages = {"full": {}, "lora": {"finetune.method": "lora"}}, {"fit": {"do": "finetune", "run": "pre"}}
    assert due(tmp_path, data=SOUND["data"], arms=arms, stages=TRAIN | stages) == [
        "data/a", "pre/a/full-seed0", "fit/a/full-seed0", "fit/a/lora-seed0",
    ]  # fmt: skip


def test_a_run_is_taken_to_other_data_and_sizes_multiply(tmp_path):
    data = {"a": {"synth": "ward"}, "b": {"synth": "ward", "subjects": [10, 20]}}
    stages = {"pre": {"do": "train", "data": "a"}, "test": {"do": "evaluate", "run": "pre", "data": ["a", "b-20"]}}
    assert due(tmp_path, data=data, stages=stages) == [
        "data/a", "data/b-10", "data/b-20", "pre/a/default-seed0", "test/a/default-seed0", "test/a.b-20/default-seed0",
    ]  # fmt: skip


def test_other_data_is_evaluated_after_the_runs_own_whose_baselines_it_meets(tmp_path):
    data = {"a": {"synth": "ward"}, "b": {"synth": "ward", "seed": 1}}
    stages = {"pre": {"do": "train", "data": "a"}, "test": {"do": "evaluate", "run": "pre", "data": ["b", "a"]}}
    with patch("wardcast.study.runner.foresee", wraps=foresee) as foreseen:
        due(tmp_path, data=data, stages=stages)
    own, other = foreseen.call_args.args[0][-2:]
    assert own.name == "test/a/default-seed0" and own.name in other.after
