"""The training loop: truncated backpropagation over packed lanes, checks on tuning data, and checkpoints."""

import logging
import math
import signal
import threading
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from statistics import fmean
from typing import Any

import torch
from torch import Tensor

from wardcast import progress
from wardcast.errors import WardcastError
from wardcast.model.network import Network
from wardcast.runs import CHECKPOINT, read_tensors, seal, write_log, write_tensors
from wardcast.training.feed import Chunk
from wardcast.training.objective import Objective
from wardcast.training.optimiser import FlatAdamW
from wardcast.training.phases import Phase
from wardcast.training.stream import TrainingFeed, carrying
from wardcast.training.terms import Term

log = logging.getLogger(__name__)
LOG_POINTS = 100


class Trainer:
    """Everything that changes in training. A restored trainer goes on exactly as the saved one would have."""

    def __init__(self, network: Network, feed: TrainingFeed, objective: Objective, phases: Sequence[Phase]) -> None:
        self.network, self.feed, self.objective, self.phases = network, feed, objective, phases
        self.optimiser = FlatAdamW(network, feed.settings.train.weight_decay)
        self.carried = network.backbone.initial_state(feed.chunk_lanes)
        self.steps = sum(phase.steps for phase in phases)
        self.best_weights = self.optimiser.weights.clone()
        self.notes: dict[str, Any] = {"step": 0, "best_step": 0, "best_loss": math.inf, "log": [], "unlogged": []}

    @property
    def step(self) -> int:
        return self.notes["step"]

    def _phase_at(self, step: int) -> tuple[Phase, int]:
        """And the step within it."""
        phases = iter(self.phases)
        while step >= (phase := next(phases)).steps:
            step -= phase.steps
        return phase, step

    def train_step(self) -> None:
        phase, step = self._phase_at(self.step)
        torch.default_generator.manual_seed(hash((self.feed.settings.seed, self.step)))
        parts, grad = self.feed.chunks_per_step, None
        for _ in range(parts):
            terms, self.carried = self.objective(next(self.feed), self.carried, phase, self.step)
            losses = torch.stack([term.mean for term in terms.values()])
            loss = losses @ torch.tensor([phase.loss_weights[name] / parts for name in terms])
            part = self.optimiser.gradient(loss, phase.frozen)
            grad = part if grad is None else grad.add_(part)
            if not (loss + grad.sum()).isfinite():
                raise WardcastError(
                    f"The loss is not finite at step {self.step}. The last checkpoint is kept. "
                    "Train again with a lower train.learning_rate."
                )
            self.notes["unlogged"].append(dict(zip(terms, losses.tolist(), strict=True)))
        assert grad is not None
        self.optimiser.step(grad, phase.rate_at(step), self.step, phase.frozen)
        self.notes["step"] += 1
        if self._due(LOG_POINTS):
            recent = self.notes["unlogged"]
            means = {name: fmean(losses[name] for losses in recent if name in losses) for name in recent[-1]}
            self.notes["log"].append({"step": self.step, "split": "train", **means})
            self.notes["unlogged"] = []

    def check(self, chunks: Iterable[Chunk]) -> None:
        """Score the tuning data, and keep the weights if they are the best of the last phase so far."""
        totals: dict[str, Term] = defaultdict(lambda: Term(torch.zeros(()), 0))
        self.network.eval()
        for _, terms in carrying(self.network, chunks, self.objective):
            for name, term in terms.items():
                totals[name] = Term(totals[name].total + term.total, totals[name].size + term.size)
        self.network.train()
        losses = {name: float(term.mean) for name, term in totals.items() if term.size}
        if not all(map(math.isfinite, losses.values())):
            raise WardcastError(
                f"The tuning loss is not finite at step {self.step}. The last checkpoint is kept. "
                "Train again with a lower train.learning_rate."
            )
        self.notes["log"].append({"step": self.step, "split": "tuning", **losses})
        # The alerts are what the run is for. Without any, it is judged on the next events, or on the masked ones.
        weights = self.phases[-1].loss_weights
        masked = sum(weights[name] * losses.get(name, 0.0) for name in ("masked_token", "masked_value"))
        loss = losses.get("hazard", losses.get("next_event", masked))
        if loss <= self.notes["best_loss"] and self.step > self.steps - self.phases[-1].steps:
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
            "buffers": dict(self.network.named_buffers()),
            "best": {"weights": self.best_weights},
        }
        groups |= {f"block{layer}": block._asdict() for layer, block in enumerate(self.carried)}
        tensors = {f"{group}.{name}": tensor for group, named in groups.items() for name, tensor in named.items()}
        write_tensors(folder / CHECKPOINT, tensors, self.notes | {"digest": seal(folder, tensors, self.notes)})
        write_log(folder, self.notes["log"])

    def restore(self, folder: Path) -> None:
        tensors, self.notes = read_tensors(folder / CHECKPOINT)
        if self.notes.pop("digest", None) != seal(folder, tensors, self.notes):
            raise WardcastError(
                f"{folder / CHECKPOINT} is damaged, or is not this run's. Restore it from a copy, or train again."
            )
        groups: dict[str, dict[str, Tensor]] = defaultdict(dict)
        for key, tensor in tensors.items():
            group, name = key.split(".", 1)
            groups[group][name] = tensor
        self.optimiser.load_state_dict(groups["optimiser"])
        for name, buffer in self.network.named_buffers():
            buffer.copy_(groups["buffers"][name])
        self.feed.load_state_dict(groups["feed"])
        self.best_weights = groups["best"]["weights"]
        self.carried = [type(block)(**groups[f"block{layer}"]) for layer, block in enumerate(self.carried)]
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
