"""However a run is stopped, it goes on as if it had not been."""

import errno
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from charts import random_records, store_of
from interruptions import same_weights, train_until_interrupted

import wardcast
from wardcast import WardcastError, runs
from wardcast.training.optimiser import FlatAdamW

SHORT = {
    "max_steps": 6, "train.lanes": 3, "train.chunk_steps": 24, "train.checks": 3, "train.epochs": 50,
    "model.dropout": 0.1, "model.max_context": 16,
}  # fmt: skip
KILLED_WHILE_SAVING = """
import os, pathlib, signal, sys, wardcast

def write_half(path, content, write=pathlib.Path.write_bytes):
    if path.name == "checkpoint.safetensors" and pathlib.Path(sys.argv[2], path.name).exists():
        write(path, content[: len(content) // 2])
        os.kill(os.getpid(), signal.SIGKILL)
    write(path, content)

pathlib.Path.write_bytes = write_half
wardcast.train(sys.argv[1], sys.argv[2], {settings})
"""


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    store_of(random_records(0, 30), folder := tmp_path_factory.mktemp("store"))
    return folder


@pytest.fixture(scope="module")
def unbroken(store, tmp_path_factory):
    return wardcast.train(store, tmp_path_factory.mktemp("run"), SHORT)


def assert_resumes_as(unbroken, store, folder):
    resumed = wardcast.train(store, folder, resume=True)
    assert same_weights(resumed, unbroken)
    assert resumed.log() == unbroken.log()
    assert {path.name for path in folder.iterdir()} == {runs.MARKER, runs.WEIGHTS, runs.SUBJECTS, runs.LOG}


def saved_step(folder):
    return runs.read_tensors(folder / runs.CHECKPOINT)[1]["step"]


@pytest.mark.parametrize(
    ("arm", "steps"),
    [
        ({"backbone": "transformer", "train.accumulate": 2}, [1]),
        ({"backbone": "modernbert", "values": "film"}, [3]),
        ({"backbone": "modernbert", "objective": "masked", "values": "combined", "train.accumulate": 3}, [3]),
        ({"objective": "masked"}, [4]),
        ({"bottleneck": "mixture", "train.concepts.first_stage": 0.5}, [2, 4]),
        ({"train.steering.phases": 2, "train.steering.steps": 2, "train.concepts.forcing_start": 0.5}, [6, 9]),
    ],
    ids=str,
)
def test_every_arm_resumes_to_the_very_same_weights_after_sigterm(store, tmp_path, arm, steps):
    unbroken = wardcast.train(store, tmp_path / "unbroken", SHORT | arm)
    for step in steps:
        train_until_interrupted(store, tmp_path / str(step), SHORT | arm, step, signal.SIGTERM)
        assert_resumes_as(unbroken, store, tmp_path / str(step))


def test_a_kill_during_a_checkpoint_loses_only_the_steps_since_the_last(unbroken, store, tmp_path):
    command = [sys.executable, "-c", KILLED_WHILE_SAVING.format(settings=SHORT), store, tmp_path / "run"]
    assert subprocess.run(command, check=False).returncode == -signal.SIGKILL
    assert saved_step(tmp_path / "run") == 2
    assert_resumes_as(unbroken, store, tmp_path / "run")


@pytest.mark.parametrize("writes", [0, 1, 3], ids=["first checkpoint", "second checkpoint", "final weights"])
def test_so_does_a_full_disk(unbroken, store, tmp_path, monkeypatch, writes):
    write, room = Path.write_bytes, iter(range(writes + 1))  # the subjects' digests are written first

    def write_until_full(path, content):
        if next(room, None) is None:
            write(path, content[:100])
            raise OSError(errno.ENOSPC, "No space left on device")
        write(path, content)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "write_bytes", write_until_full)
        with pytest.raises(OSError, match="No space"):
            wardcast.train(store, tmp_path / "run", SHORT)
    assert_resumes_as(unbroken, store, tmp_path / "run")


@pytest.mark.parametrize(("spoiled", "message"), [(2, "The loss is not finite"), (3, "tuning loss is not finite")])
def test_a_loss_that_is_not_finite_keeps_the_last_good_checkpoint(
    unbroken, store, tmp_path, monkeypatch, spoiled, message
):
    step = FlatAdamW.step

    def overflow(self, grad, rate, steps_taken, *rest):
        step(self, grad, rate, steps_taken, *rest)
        if steps_taken == spoiled:
            self.weights.fill_(torch.nan)

    with monkeypatch.context() as patch:
        patch.setattr(FlatAdamW, "step", overflow)
        with pytest.raises(WardcastError, match=message):
            wardcast.train(store, tmp_path / "run", SHORT)
    assert saved_step(tmp_path / "run") == 2
    assert_resumes_as(unbroken, store, tmp_path / "run")


@pytest.mark.parametrize(
    ("arm", "edit"),
    [({"model.value_head": True}, "heads"), ({"objective": "masked", "bottleneck": "mixture"}, "masked")],
)
def test_the_canary_notices_a_change_in_any_head(store, tmp_path, arm, edit):
    folder = wardcast.train(store, tmp_path / "run", SHORT | arm | {"max_steps": 1}).folder
    weights, notes = runs.read_tensors(folder / runs.WEIGHTS)
    heads = [name for name in weights if name.startswith((edit, "concepts."))]
    assert len(heads) > 10
    for name in heads:
        noise = 0.1 * torch.randn(weights[name].shape, generator=torch.Generator().manual_seed(0))
        runs.write_tensors(folder / runs.WEIGHTS, weights | {name: weights[name] + noise}, notes)
        with pytest.raises(WardcastError) as refusal:
            wardcast.load(folder)
        assert "other outputs here" in str(refusal.value), name


@pytest.mark.parametrize(
    ("before", "after"),
    [('"width": 64', '"width": 128'), ('"width": 64', '"width": "wide"'), ('"names"', '"labels"'), ("[UNK]", "[?]")],
)
def test_an_edited_manifest_is_named(unbroken, store, tmp_path, before, after):
    (tmp_path / runs.MARKER).write_text((unbroken.folder / runs.MARKER).read_text().replace(before, after))
    for use in (lambda: wardcast.load(tmp_path), lambda: wardcast.train(store, tmp_path, resume=True)):
        with pytest.raises(WardcastError, match=r"run\.json has been edited or damaged"):
            use()


def test_weights_of_another_shape_or_with_one_bit_changed_are_refused(unbroken, tmp_path):
    (tmp_path / runs.MARKER).write_bytes((unbroken.folder / runs.MARKER).read_bytes())
    weights, notes = runs.read_tensors(unbroken.folder / runs.WEIGHTS)
    table = weights["embedding.table"]
    for changed, message in ((table[1:], "does not fit"), (table.nextafter(table + 1), "has changed since training")):
        runs.write_tensors(tmp_path / runs.WEIGHTS, weights | {"embedding.table": changed}, notes)
        with pytest.raises(WardcastError, match=message):
            wardcast.load(tmp_path)
