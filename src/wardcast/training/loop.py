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
from typing import Any, Generic, Protocol, TypeVar

import torch
from torch import Tensor

from wardcast import progress
from wardcast.errors import WardcastError
from wardcast.model.network import Network
from wardcast.model.stack import Carried
from wardcast.runs import CHECKPOINT, read_tensors, seal, write_log, write_tensors
from wardcast.training.optimiser import FlatAdamW
from wardcast.training.phases import Phase
from wardcast.training.settings import Settings
from wardcast.training.terms import Term

log = logging.getLogger(__name__)
LOG_POINTS = 100


class Batches(Protocol):
    settings: Settings
    chunk_lanes: int
    chunks_per_step: int

    def __next__(self) -> Any: ...
    def state_dict(self) -> dict[str, Tensor]: ...
    def load_state_dict(self, state: dict[str, Tensor]) -> None: ...


class Lesson(Protocol):
    def __call__(
        self, chunk: Any, carried: Sequence[Carried], phase: Phase, step: int, /
    ) -> tuple[dict[str, Term], list[Carried]]: ...

    def assess(self, chunks: Iterable[Any], phase: Phase, /) -> tuple[dict[str, float], float]:
        """Figures to log, and the one by which weights are chosen. Lower is better."""


Feeding = TypeVar("Feeding", bound=Batches)


class Trainer(Generic[Feeding]):
    """Everything that changes in training. A restored trainer goes on exactly as the saved one would have.

    With `averaged_steps`, the weights that are checked and kept are a moving average over about so many steps.
    """

    remedy = "The last checkpoint is kept. Train again with a lower train.learning_rate."

    def __init__(
        self, network: Network, feed: Feeding, objective: Lesson, phases: Sequence[Phase], averaged_steps: int = 1
    ) -> None:
        self.network, self.feed, self.objective, self.phases = network, feed, objective, phases
        self.optimiser = FlatAdamW(network, feed.settings.train.weight_decay)
        self.carried = network.backbone.initial_state(feed.chunk_lanes)
        self.steps = sum(phase.steps for phase in phases)
        self.best_weights = self.optimiser.weights.clone()
        self.averaged_steps = averaged_steps
        self.average = self.optimiser.weights.clone() if averaged_steps > 1 else self.optimiser.weights
        self.notes: dict[str, Any] = {
            "step": 0, "best_step": 0, "best_loss": math.inf, "checks_without_gain": 0, "log": [], "unlogged": [],
        }  # fmt: skip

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
                raise WardcastError(f"The loss is not finite at step {self.step}. {self.remedy}")
            self.notes["unlogged"].append(dict(zip(terms, losses.tolist(), strict=True)))
        assert grad is not None
        self.optimiser.step(grad, phase.rate_at(step), self.step, phase.frozen)
        self.notes["step"] += 1
        if self.averaged_steps > 1:  # a short memory at first, so that the first weights soon fade
            self.average.lerp_(self.optimiser.weights, 1 / min(self.averaged_steps, 1 + self.step / 4))
        if self._due(LOG_POINTS):
            recent = self.notes["unlogged"]
            means = {name: fmean(losses[name] for losses in recent if name in losses) for name in recent[-1]}
            self.notes["log"].append({"step": self.step, "split": "train", **means})
            self.notes["unlogged"] = []

    def check(self, chunks: Iterable[Any]) -> None:
        """Score the tuning data, keep the weights if they are the best so far, and end a phase that has stalled."""
        (phase, within), current = self._phase_at(self.step - 1), self.optimiser.weights.clone()
        self.optimiser.weights.copy_(self.average)
        self.network.eval()
        losses, loss = self.objective.assess(chunks, self.phases[-1])
        self.network.train()
        self.optimiser.weights.copy_(current)
        if not all(map(math.isfinite, losses.values())):
            raise WardcastError(f"The tuning loss is not finite at step {self.step}. {self.remedy}")
        self.notes["log"].append({"step": self.step, "split": "tuning", **losses})
        best = self.notes["best_loss"]
        has_gained = best == math.inf or loss < best - phase.least_gain * abs(best)
        self.notes["checks_without_gain"] = 0 if has_gained else self.notes["checks_without_gain"] + 1
        if loss <= best and (phase.may_be_kept or self.step > self.steps - self.phases[-1].steps):
            self.notes |= {"best_loss": loss, "best_step": self.step}
            self.best_weights = self.average.clone()
        if self.notes["checks_without_gain"] == phase.patience or within + 1 == phase.steps:
            self.notes |= {"step": self.step + phase.steps - within - 1, "checks_without_gain": 0}

    def fit(self, folder: Path | None, tuning: Callable[[], Iterable[Any]], task: str = "Training") -> None:
        """Train to the end, from the folder's checkpoint if it has one, and leave the best weights in the network."""
        if folder and (folder / CHECKPOINT).is_file():
            self.restore(folder)
        self.network.train()
        with torch.random.fork_rng(devices=[]), _interrupts_deferred() as interrupted:
            while self.step < self.steps:
                self.train_step()
                if checking := self._due(self.feed.settings.train.checks):
                    self.check(tuning())
                if folder and (checking or interrupted.is_set()):
                    self.save(folder)
                if interrupted.is_set():
                    if folder:
                        log.warning("Saved at step %d of %d. Pass --resume to continue.", self.step, self.steps)
                    raise KeyboardInterrupt
                progress.report(task, self.step, self.steps)
        self.optimiser.weights.copy_(self.best_weights)

    def _due(self, times: int) -> bool:
        """True after `times` evenly spaced steps, the last among them."""
        return self.step * times // self.steps > (self.step - 1) * times // self.steps

    def save(self, folder: Path) -> None:
        groups = {
            "optimiser": self.optimiser.state_dict(),
            "feed": self.feed.state_dict(),
            "buffers": dict(self.network.named_buffers()),
            "best": {"weights": self.best_weights, "average": self.average.clone()},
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
        self.average.copy_(groups["best"]["average"])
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
