"""The training loop: truncated backpropagation over packed lanes, checks on tuning data, and checkpoints."""

import logging
import math
import signal
import threading
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from wardcast import progress
from wardcast.errors import WardcastError
from wardcast.model.backbone import BlockState
from wardcast.model.network import Encoded, Network
from wardcast.runs import CHECKPOINT, read_tensors, write_log, write_tensors
from wardcast.training.feed import Chunk
from wardcast.training.objective import Term
from wardcast.training.optimiser import FlatAdamW
from wardcast.training.stream import TrainingFeed, encode_chunks

Objective = Callable[[Network, Encoded, Chunk], dict[str, Term]]
log = logging.getLogger(__name__)
LOG_POINTS = 100


@dataclass(frozen=True)
class Phase:
    steps: int
    warmup_steps: int
    learning_rate: float
    loss_weights: dict[str, float]

    def rate_at(self, step: int) -> float:
        """A linear rise, then half a cosine down to zero."""
        if step < self.warmup_steps:
            return self.learning_rate * (step + 1) / self.warmup_steps
        return (
            self.learning_rate
            * (1 + math.cos(math.pi * (step - self.warmup_steps) / (self.steps - self.warmup_steps)))
            / 2
        )


class Trainer:
    """Everything that changes in training. A restored trainer goes on exactly as the saved one would have."""

    def __init__(self, network: Network, feed: TrainingFeed, objective: Objective, phases: Sequence[Phase]) -> None:
        self.network, self.feed, self.objective, self.phases = network, feed, objective, phases
        self.optimiser = FlatAdamW(network, feed.settings.train.weight_decay)
        self.carried = network.backbone.initial_state(feed.settings.train.lanes)
        self.steps = sum(phase.steps for phase in phases)
        self.best_weights = self.optimiser.weights.clone()
        self.notes: dict[str, Any] = {"step": 0, "best_step": 0, "best_loss": math.inf, "log": [], "unlogged": []}

    @property
    def step(self) -> int:
        return self.notes["step"]

    def train_step(self) -> None:
        phases, step = iter(self.phases), self.step
        while step >= (phase := next(phases)).steps:
            step -= phase.steps
        torch.default_generator.manual_seed(hash((self.feed.settings.seed, self.step)))
        chunk = next(self.feed)
        encoded, self.carried = self.network(chunk.inputs, self.carried)
        means = {name: term.mean for name, term in self.objective(self.network, encoded, chunk).items()}
        losses = torch.stack(list(means.values()))
        loss = losses @ torch.tensor([phase.loss_weights[name] for name in means])
        if not loss.isfinite():
            raise WardcastError(
                f"The loss is not finite at step {self.step}. Train again with a lower train.learning_rate."
            )
        self.optimiser.step(loss, phase.rate_at(step), self.step)
        self.notes["step"] += 1
        self.notes["unlogged"].append(losses.tolist())
        if self._due(LOG_POINTS):
            recent = torch.tensor(self.notes["unlogged"]).mean(0).tolist()
            self.notes["log"].append({"step": self.step, "split": "train", **dict(zip(means, recent, strict=True))})
            self.notes["unlogged"] = []

    def check(self, chunks: Iterable[Chunk]) -> None:
        """Score the tuning data, and keep the weights if they are the best so far."""
        totals: dict[str, Term] = defaultdict(lambda: Term(torch.zeros(()), 0))
        self.network.eval()
        with torch.no_grad():
            for chunk, encoded in encode_chunks(self.network, chunks):
                for name, term in self.objective(self.network, encoded, chunk).items():
                    totals[name] = Term(totals[name].total + term.total, totals[name].size + term.size)
        self.network.train()
        losses = {name: float(term.mean) for name, term in totals.items() if term.size}
        self.notes["log"].append({"step": self.step, "split": "tuning", **losses})
        # The alerts are what the run is for. Without any, it is judged on the next events.
        loss = losses.get("hazard", losses.get("next_event", 0.0))
        if loss <= self.notes["best_loss"]:
            self.notes |= {"best_loss": loss, "best_step": self.step}
            self.best_weights = self.optimiser.weights.clone()

    def fit(self, folder: Path, tuning: Callable[[], Iterable[Chunk]]) -> None:
        """Train to the end, from the folder's checkpoint if it has one, and leave the best weights in the network."""
        if (folder / CHECKPOINT).is_file():
            self.restore(folder)
        self.network.train()
        with torch.random.fork_rng(devices=[]), _interrupts_deferred() as interrupted:
            while self.step < self.steps:
                self.train_step()
                if checking := self._due(self.feed.settings.train.checks):
                    self.check(tuning())
                if checking or interrupted.is_set():
                    self.save(folder)
                if interrupted.is_set():
                    log.warning("Saved at step %d of %d. Pass --resume to continue.", self.step, self.steps)
                    raise KeyboardInterrupt
                progress.report("Training", self.step, self.steps)
        self.optimiser.weights.copy_(self.best_weights)

    def _due(self, times: int) -> bool:
        """True after `times` evenly spaced steps, the last among them."""
        return self.step * times // self.steps > (self.step - 1) * times // self.steps

    def save(self, folder: Path) -> None:
        groups = {
            "optimiser": self.optimiser.state_dict(),
            "feed": self.feed.state_dict(),
            "best": {"weights": self.best_weights},
        }
        groups |= {f"block{layer}": block._asdict() for layer, block in enumerate(self.carried)}
        tensors = {f"{group}.{name}": tensor for group, named in groups.items() for name, tensor in named.items()}
        write_tensors(folder / CHECKPOINT, tensors, self.notes)
        write_log(folder, self.notes["log"])

    def restore(self, folder: Path) -> None:
        tensors, self.notes = read_tensors(folder / CHECKPOINT)
        groups: dict[str, dict[str, Tensor]] = defaultdict(dict)
        for key, tensor in tensors.items():
            group, name = key.split(".")
            groups[group][name] = tensor
        self.optimiser.load_state_dict(groups["optimiser"])
        self.feed.load_state_dict(groups["feed"])
        self.best_weights = groups["best"]["weights"]
        self.carried = [BlockState(**groups[f"block{layer}"]) for layer in range(len(self.carried))]
        write_log(folder, self.notes["log"])


@contextmanager
def _interrupts_deferred() -> Iterator[threading.Event]:
    """Turn the first Ctrl-C or SIGTERM into a flag, so that a step can end and be saved. A second one acts at once."""
    interrupted = threading.Event()

    def note(number: int, frame: object) -> None:
        if interrupted.is_set():
            raise KeyboardInterrupt
        interrupted.set()

    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    previous = {number: signal.signal(number, note) for number in numbers}
    try:
        yield interrupted
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
