"""Write small study files, and shrink the shipped ones."""

from pathlib import Path

import yaml

EXAMPLES = Path(__file__).parents[1] / "examples"
QUICK = {"history": False, "max_steps": 25, "finetune": {"folds": 1, "baselines": False}}


def write_study(folder, **content):
    (folder / "study.yaml").write_text(yaml.safe_dump(content, sort_keys=False), "utf-8")
    return folder / "study.yaml"


def example(name):
    return yaml.safe_load((EXAMPLES / f"{name}.yaml").read_text("utf-8"))


def redone(results):
    assert all(outcome.stands for outcome in results.stages), results.stages
    return [outcome.stage for outcome in results.stages if outcome.status == "done"]
