"""A fine-tuned run: one network for each fold, the baselines' trees, and how they score new rows."""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from wardcast import runs
from wardcast.errors import WardcastError
from wardcast.files import read_document, write_document
from wardcast.finetuning.baselines import tree_logits
from wardcast.finetuning.direct import DirectPath
from wardcast.finetuning.examples import Examples
from wardcast.finetuning.features import Features
from wardcast.finetuning.network import CLOCKS, TaskNetwork
from wardcast.finetuning.reading import Reader
from wardcast.finetuning.results import TaskResults
from wardcast.finetuning.settings import TaskSettings
from wardcast.history import Panel
from wardcast.model.settings import Names, restored
from wardcast.training.feed import Feed

TREES, FOLDS = "baselines/trees.json", "folds.safetensors"
TREES_VERSION = 1


@dataclass(frozen=True)
class TaskRun:
    folder: Path
    manifest: runs.Manifest
    networks: list[TaskNetwork]

    @property
    def settings(self) -> TaskSettings:
        return restored(TaskSettings, self.manifest.settings)

    @property
    def results(self) -> TaskResults:
        """Those of fine-tuning."""
        if (found := TaskResults.saved_in(self.folder).get(self.folder / "results")) is None:
            raise WardcastError(f"{self.folder} has lost its results/task.json. Restore it from a copy.")
        return found

    def log(self) -> list[dict[str, Any]]:
        return runs.read_log(self.folder)

    def reader(self, examples: Examples) -> Reader:
        return Reader(Feed(examples.store, self.settings, self.manifest.names["tokens"]), self.settings, examples.rows)

    def logits(self, examples: Examples, *, baselines: bool = False) -> dict[str, np.ndarray]:
        """(folds, rows) for the model, and for each baseline."""
        features, rows = Features(examples, self.settings.sequence.exclude), np.arange(len(examples.group))
        paths = path_logits(self.networks, self.reader(examples), features, rows)
        logits = {
            "model": np.stack([network.calibrated(own) for network, own in zip(self.networks, paths, strict=True)])
        }
        for scorer, folds in read_document(self.folder / TREES, "trees", TREES_VERSION).items() if baselines else ():
            table = features.table_for(scorer)
            logits[scorer] = np.stack([tree_logits(fold, table) for fold in folds])
        return logits

    def embeddings(self, examples: Examples) -> np.ndarray:
        """(rows, folds, features)."""
        return self.reader(examples).read(
            np.arange(len(examples.group)),
            lambda batch: torch.stack([network.embed(batch.inputs) for network in self.networks], 1),
        )

    def validating_folds(self, digests: np.ndarray) -> np.ndarray:
        """For each subject whom it was fitted on, the fold that only validated on them; else -1."""
        fitted = {name: tensor.numpy() for name, tensor in runs.read_tensors(self.folder / FOLDS)[0].items()}
        found = [np.isin(digests[:, 1:], fitted[str(fold)]).any(axis=1) for fold in range(len(self.networks))]
        return np.select(found, range(len(found)), -1)


def path_logits(networks: list[TaskNetwork], reader: Reader, features: Features, rows: np.ndarray) -> list[np.ndarray]:
    """For each network, (paths, rows), before calibration."""
    deep = reader.read(
        rows, lambda batch: torch.stack([each.logits(batch.inputs, batch.clocks) for each in networks], 1)
    )
    return [
        np.stack([own, each.direct.logits(features.panel[rows], features.token_counts[rows])] if each.direct else [own])
        for each, own in zip(networks, deep.T, strict=True)
    ]


def build_network(manifest: runs.Manifest, fold: int) -> TaskNetwork:
    settings, book = restored(TaskSettings, manifest.settings), manifest.codebook
    direct = DirectPath(len(Panel(**book["panel"]).columns) + CLOCKS, len(book["vocabulary"]["tokens"]))
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(settings.seed * 100 + fold)
        return TaskNetwork(settings, Names(**manifest.names), direct if settings.finetune.direct else None)


def save_task_run(run: TaskRun, trees: dict[str, list[str]], validated: list[np.ndarray]) -> None:
    """Beside its manifest. `validated` has the digests of each fold's validation subjects."""
    runs.write_tensors(run.folder / FOLDS, {str(n): torch.tensor(each) for n, each in enumerate(validated)}, {})
    write_document(run.folder / TREES, "trees", TREES_VERSION, trees)
    weights = {name: weight.clone() for name, weight in nn.ModuleList(run.networks).state_dict().items()}
    notes = {"canary": _canary(run.networks).tolist(), "digest": runs.seal(run.folder, weights, {})}
    files = {name: _digest(run.folder / name) for name in (FOLDS, TREES)}
    runs.write_tensors(run.folder / runs.WEIGHTS, weights, notes | {"files": files})


def load_task_run(folder: Path) -> TaskRun:
    manifest, (weights, notes) = runs.Manifest.load(folder), runs.read_tensors(folder / runs.WEIGHTS)
    networks = [build_network(manifest, fold).eval() for fold in range(manifest.settings["finetune"]["folds"])]
    runs.load_weights(folder, nn.ModuleList(networks), weights, notes, lambda: _canary(networks))
    for name, digest in notes.get("files", {}).items():
        if _digest(folder / name) != digest:
            raise WardcastError(f"{folder / name} is missing, damaged or another run's. Restore it from a copy.")
    return TaskRun(folder, manifest, networks)


def _digest(file: Path) -> str | None:
    return hashlib.sha256(file.read_bytes()).hexdigest() if file.is_file() else None


@torch.no_grad()
def _canary(networks: list[TaskNetwork]) -> Tensor:
    inputs = runs.canary_inputs(networks[0].names)
    return torch.stack([network.logits(inputs, torch.ones(len(inputs.starts), CLOCKS)) for network in networks])
