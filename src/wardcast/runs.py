"""The run folder. It holds no path and no code, so it can be moved, and loading it executes nothing."""

import hashlib
import json
import platform
import shutil
import subprocess
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from functools import cache
from importlib.metadata import distribution, version
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from wardcast.errors import WardcastError
from wardcast.files import read_document, whole_file, write_document
from wardcast.model.embedding import TIMING_FEATURES, Inputs
from wardcast.model.network import Network
from wardcast.model.settings import Arm, Names, restored

MARKER = "run.json"
WEIGHTS = "weights.safetensors"
CHECKPOINT = "checkpoint.safetensors"
SUBJECTS = "subjects.safetensors"
LOG = "log.jsonl"
VERSION = 4


@dataclass(frozen=True)
class Manifest:
    """What a run is, fixed when its training begins."""

    settings: dict[str, Any]
    names: dict[str, list[str]]
    left_out: dict[str, str]  # alert events that the data does not support, with the reason
    data: dict[
        str, Any
    ]  # the training data's fingerprint, size and row counts; `simulated`; `sources`; any `init_from`
    environment: dict[str, str]
    codebook: dict[str, Any]

    def save(self, folder: Path) -> None:
        write_document(folder / MARKER, "run", VERSION, (content := asdict(self)) | {"digest": _digest(content)})

    @classmethod
    def load(cls, folder: Path) -> "Manifest":
        if not (folder / MARKER).is_file():
            raise WardcastError(f"{folder} is not a run: it has no {MARKER}. Give a folder that `wardcast train` made.")
        content = read_document(folder / MARKER, "run", VERSION)
        if content.pop("digest", None) != _digest(content):
            raise WardcastError(
                f"{folder / MARKER} has been edited or damaged since training began, and may no longer describe the "
                "weights. Restore it from a copy, or train again."
            )
        return cls(**content)

    def horizons_of(self, alert: str, usual: Sequence[float]) -> list[float]:
        return sorted(set(self.codebook["outcomes"][alert]["horizons_hours"] or usual))

    @property
    def digest(self) -> str:
        return _digest(asdict(self))

    @property
    def is_finetuned(self) -> bool:
        return "finetune" in self.settings

    @property
    def asks_at_discharge(self) -> bool:
        return any(self.codebook["outcomes"][name]["scope"] == "after_discharge" for name in self.names["alerts"])

    def build_network(self) -> Network:
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(self.settings["seed"])
            return Network(restored(Arm, self.settings), Names(**self.names))


@dataclass(frozen=True)
class Run:
    """A finished run, ready to score."""

    folder: Path
    manifest: Manifest
    network: Network
    selected_step: int

    def summary(self) -> dict[str, Any]:
        return {
            "simulated": self.manifest.data["simulated"],
            "preset": self.manifest.settings["preset"],
            "parameters": sum(weight.numel() for weight in self.network.parameters()),
            "steps": self.log()[-1]["step"],
            "selected_step": self.selected_step,
            "concepts": len(self.network.names.concepts),
            "alerts": self.network.names.alerts,
            "left_out": self.manifest.left_out,
        }

    def log(self) -> list[dict[str, Any]]:
        return read_log(self.folder)


def read_log(folder: Path) -> list[dict[str, Any]]:
    try:
        return [json.loads(line) for line in (folder / LOG).read_text(encoding="utf-8").splitlines()]
    except (OSError, ValueError) as error:
        raise WardcastError(f"{folder / LOG} cannot be read: {error}. Restore it from a copy.") from error


def _digest(content: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps(content).encode()).hexdigest()


def tensors_digest(tensors: dict[str, Tensor], about: str = "") -> str:
    digest = hashlib.sha256(about.encode())
    for name in sorted(tensors):
        digest.update(name.encode() + tensors[name].contiguous().numpy().tobytes())
    return digest.hexdigest()


@cache
def source_commit() -> str | None:
    """Of the checkout that Wardcast runs from, or that pip installed it from. `-dirty` marks edits since."""
    root = Path(__file__).resolve().parents[2]
    if (root / ".git").exists() and (root / "src" / "wardcast").is_dir() and shutil.which("git"):
        command = ["git", "-C", str(root), "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"]
        return subprocess.run(command, capture_output=True, text=True, check=False).stdout.strip() or None
    installed_from = json.loads(distribution("wardcast").read_text("direct_url.json") or "{}")
    return installed_from.get("vcs_info", {}).get("commit_id")


def origin() -> dict[str, str | None]:
    """Where, and with what code, a run begins."""
    return {"host": platform.node(), "commit": source_commit()}


def environment() -> dict[str, str]:
    packages = {name: version(name) for name in ("wardcast", "torch", "numpy", "numba")}
    system = {"python": platform.python_version(), "system": platform.system(), "machine": platform.machine()}
    return (
        packages
        | system
        | {"vectors": torch.backends.cpu.get_cpu_capability(), "threads": str(torch.get_num_threads())}
    )


def write_tensors(path: Path, tensors: dict[str, Tensor], notes: dict[str, Any]) -> None:
    with whole_file(path, overwrite=True) as draft:
        draft.write_bytes(save({name: t.contiguous() for name, t in tensors.items()}, {"notes": json.dumps(notes)}))


def read_tensors(path: Path) -> tuple[dict[str, Tensor], dict[str, Any]]:
    try:
        with safe_open(path, "pt") as file:
            return {name: file.get_tensor(name).clone() for name in file.keys()}, json.loads(file.metadata()["notes"])  # noqa: SIM118
    except (OSError, SafetensorError, ValueError) as error:
        raise WardcastError(f"{path} cannot be read: {error}. Restore it from a copy, or train again.") from error
    except (KeyError, TypeError) as error:
        raise WardcastError(f"{path} was not written by Wardcast. Restore it from a copy, or train again.") from error


def write_log(folder: Path, entries: list[dict[str, Any]]) -> None:
    with whole_file(folder / LOG, overwrite=True) as draft:
        draft.write_text("".join(json.dumps(entry) + "\n" for entry in entries), encoding="utf-8")


def seal(folder: Path, tensors: dict[str, Tensor], notes: dict[str, Any]) -> str:
    """A digest of what was saved, and of the run that it belongs to."""
    run = read_document(folder / MARKER, "run", VERSION)["digest"]
    return tensors_digest(tensors, json.dumps([run, notes], sort_keys=True))


def finish_run(folder: Path, network: Network, selected_step: int) -> None:
    """The weights file is what marks a run as finished."""
    notes = {
        "selected_step": selected_step,
        "canary": canary(network.eval()).tolist(),
        "digest": seal(folder, network.state_dict(), {}),
    }
    write_tensors(folder / WEIGHTS, network.state_dict(), notes)
    (folder / CHECKPOINT).unlink(missing_ok=True)


def load_run(folder: Path) -> Run:
    manifest = Manifest.load(folder)
    if manifest.is_finetuned:
        raise WardcastError(f"{folder} is fine-tuned for one task. Give a run that `wardcast train` made.")
    if not (folder / WEIGHTS).is_file():
        raise WardcastError(f"{folder} has not finished training. Run the same `wardcast train` command with --resume.")
    weights, notes = read_tensors(folder / WEIGHTS)
    network = manifest.build_network().eval()
    load_weights(folder, network, weights, notes, lambda: canary(network))
    return Run(folder, manifest, network, notes.get("selected_step", 0))


def load_weights(
    folder: Path, network: torch.nn.Module, weights: dict[str, Tensor], notes: dict[str, Any],
    canary_here: Callable[[], Tensor],
) -> None:  # fmt: skip
    shapes = [{name: weight.shape for name, weight in each.items()} for each in (weights, network.state_dict())]
    if shapes[0] != shapes[1] or not {"canary", "digest"} <= notes.keys():
        raise WardcastError(f"{folder / WEIGHTS} does not fit {MARKER}. Restore both from a copy of the same run.")
    network.load_state_dict(weights)
    if not torch.allclose(canary_here(), torch.tensor(notes["canary"]), rtol=1e-3, atol=1e-3):
        raise WardcastError(
            f"{folder} gives other outputs here than where it was trained, so its scores cannot be trusted. "
            f"Restore {WEIGHTS} from a copy, or install the versions listed in {MARKER}."
        )
    if seal(folder, weights, {}) != notes["digest"]:
        raise WardcastError(
            f"{folder / WEIGHTS} has changed since training, or is another run's. Restore it, or train again."
        )


def canary_inputs(names: Names) -> Inputs:
    """Two lanes of 32 steps, which need no random generator."""

    def wave(*shape: int) -> Tensor:
        return torch.arange(torch.Size(shape).numel(), dtype=torch.float64).sin().float().view(shape)

    index = torch.arange(128)
    token, kind, channel = (7 * index % max(len(rows), 1) for rows in (names.tokens, names.kinds, names.channels))
    starts, timing, history = (
        (index[:64] % 32 == 0).view(2, 32),
        wave(64, TIMING_FEATURES),
        wave(64, len(names.history)),
    )
    places, offsets = (index[:64, None] % 3).expand(64, 3), 2 * torch.arange(65)
    events = (token, kind, channel, wave(128), wave(128).abs())
    return Inputs(starts, wave(2, 32).abs(), timing, wave(64, 3), places, history, offsets, *events)


@torch.no_grad()
def canary(network: Network) -> Tensor:
    """Every head's output on a fixed input, as its spread, mean and signed sums.

    The signed sums notice outputs that have changed places, or have moved in a few rows only.
    """

    def summary(output: Tensor) -> Tensor:
        values = output.flatten().double()
        (spread, mean), phase = torch.std_mean(values), torch.arange(len(values), dtype=torch.float64).square()
        sums = [(values - mean) @ (pitch * phase).sin() / len(values) ** 0.5 for pitch in range(1, 5)]
        return torch.stack([spread, mean, *sums]).float()

    inputs = canary_inputs(network.names)
    encoded, _ = network(inputs, network.backbone.initial_state(2))
    outputs, state = [*(encoded.readout or ()), *encoded.parts], encoded.parts.total()
    if network.arm.objective == "masked":
        outputs += [network.masked_heads.token(state), network.masked_heads.value(state)]
    else:
        outputs += [*network.heads(encoded.parts), network.heads.next_event(state), network.heads.next_event_bias]
        outputs += [network.heads.size_shares]
        outputs += [network.heads.values(state, torch.arange(128) // 2, inputs.token)] if network.heads.values else []
    return torch.stack([summary(output) for output in outputs if output.numel()])
