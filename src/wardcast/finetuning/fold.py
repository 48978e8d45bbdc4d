"""Fit one fold's network, through the one training loop."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch.nn.functional import binary_cross_entropy_with_logits

from wardcast import metrics
from wardcast.errors import WardcastError
from wardcast.finetuning.network import TaskNetwork, add_adapters, merge_adapters
from wardcast.finetuning.reading import Batch, Reader, ShuffledBatches
from wardcast.finetuning.settings import TaskSettings, Tuning
from wardcast.model.stack import Carried
from wardcast.training.loop import Trainer
from wardcast.training.phases import Phase
from wardcast.training.terms import Term

FEWEST_STEPS, MOST_STEPS = 25, 1000  # between checks, which otherwise come after each epoch
MOST_CHECKED_ROWS, MEASURED_ROWS = 10_000, 512
WARMUP_STEPS = 20
LEAST_GAIN, PLATEAU = 2e-4, 0.01  # as shares of the best loss
PRIOR = 10.0  # a small fold moves the line little


def class_odds(balance: str, outcome: np.ndarray) -> float:
    """How much more a positive row counts, or is drawn, than a negative one."""
    positives, negatives = float(outcome.sum()), float((1 - outcome).sum())
    if balance == "effective_number":  # Cui et al. (2019)
        kept = 1 - 1 / len(outcome)
        return (1 - kept**negatives) / (1 - kept**positives)
    return 1.0 if balance == "none" else math.sqrt(negatives / positives)


class LabelObjective:
    """Favouring a class by some odds raises the best logit by their logarithm. The loss adds that itself, so the
    network learns the logit of the data as they are."""

    def __init__(
        self, network: TaskNetwork, chosen: Tuning, outcome: np.ndarray, weight: np.ndarray, odds: float
    ) -> None:
        self.network, self.chosen, self.outcome, self.weight = network, chosen, outcome, weight
        self.shift = math.log(odds)
        self.loss_weight = weight * np.where(outcome, 1 if chosen.balance == "sample" else odds, 1)

    def __call__(
        self, batch: Batch, carried: Sequence[Carried], phase: Phase, step: int
    ) -> tuple[dict[str, Term], list[Carried]]:
        state = self.network.states(batch.inputs)
        logits = self.network.logits(batch.inputs, batch.clocks, state) + self.shift
        outcome, weight = (torch.from_numpy(each[batch.rows]).float() for each in (self.outcome, self.loss_weight))
        terms = {"label": Term(binary_cross_entropy_with_logits(logits, outcome, weight, reduction="sum"), len(logits))}
        if self.network.step_head is not None:  # each record counts alike, however long
            record = batch.inputs.starts.flatten().cumsum(0) - 1
            early, share = self.network.step_head(state)[:, 0] + self.shift, (weight / record.bincount())[record]
            total = binary_cross_entropy_with_logits(early, outcome[record], share, reduction="sum")
            terms["every_step"] = Term(total, len(logits))
        if (history := self.network.embedding.history) is not None:
            terms["history_sparsity"] = Term(history.sparsity(), 1)
        return terms, list(carried)

    @torch.no_grad()
    def assess(self, batches: Iterable[Batch], phase: Phase) -> tuple[dict[str, float], float]:
        scored = [(batch.rows, self.network.logits(batch.inputs, batch.clocks).numpy()) for batch in batches]
        rows, logits = map(np.concatenate, zip(*scored, strict=True))
        if not np.isfinite(logits).all():
            return {"loss": math.nan}, math.nan
        measures = {"loss": metrics.log_loss, "auroc": metrics.auroc, "auprc": metrics.auprc}
        figures = {name: measure(self.outcome[rows], logits, self.weight[rows]) for name, measure in measures.items()}
        return figures, figures[self.chosen.stop_on] * (1 if self.chosen.stop_on == "loss" else -1)


def fit_fold(
    network: TaskNetwork, reader: Reader, settings: TaskSettings, outcome: np.ndarray, weight: np.ndarray,
    validates: np.ndarray, number: int,
) -> list[dict[str, Any]]:  # fmt: skip
    """Train the network in place. Returns the log."""
    chosen, train, validation = settings.finetune, np.flatnonzero(~validates), np.flatnonzero(validates)
    odds, seed = class_odds(chosen.balance, outcome[train]), settings.seed * 100 + number
    chances = np.where(outcome[train], odds, 1) if chosen.balance == "sample" else None
    batches = ShuffledBatches(reader, train, min(chosen.batch or 1, len(train)), chances, seed)
    epoch = max(round(len(train) / batches.size / chosen.accumulate), FEWEST_STEPS)
    checks_per_epoch = math.ceil(epoch / MOST_STEPS)
    between = min(epoch // checks_per_epoch, settings.max_steps or epoch)
    epoch = between * checks_per_epoch
    steps = min(chosen.epochs * epoch, (settings.max_steps or chosen.epochs * epoch) // between * between)

    network.begin_at(float(np.average(outcome[train], weights=weight[train])))
    weights = {"label": 1.0, "every_step": chosen.every_step, "history_sparsity": chosen.history_sparsity}
    whole = Phase(
        steps,
        WARMUP_STEPS,
        chosen.learning_rate,
        weights,
        False,
        patience=chosen.patience,
        least_gain=LEAST_GAIN,
        may_be_kept=True,
    )
    phases = _with_frozen(whole, network, chosen, epoch)
    checks = sum(phase.steps for phase in phases) // between
    batches.settings = replace(settings, seed=seed, train=replace(settings.train, checks=checks))
    trainer = Trainer(network, batches, LabelObjective(network, chosen, outcome, weight, odds), phases, between)
    trainer.remedy = "Fine-tune again with a lower finetune.learning_rate."
    # Positives first, so that a sample of a large fold still has both classes.
    by_class = validation[np.argsort(-outcome[validation], kind="stable")]
    checked = np.sort(by_class[:: math.ceil(len(by_class) / MOST_CHECKED_ROWS)])
    measured = np.sort(np.random.default_rng(seed).permutation(train)[:MEASURED_ROWS])

    def measure() -> None:
        features = torch.from_numpy(reader.read(measured, lambda batch: network.embed(batch.inputs)))
        network.moments.copy_(torch.stack(torch.var_mean(features, 0)))

    def checked_batches() -> Iterator[Batch]:
        measure()  # once the weights to be checked are in place
        yield from reader.one_pass(checked)

    measure()
    trainer.fit(None, checked_batches, f"Fine-tuning fold {number + 1}")
    merge_adapters(network.eval())
    measure()

    return [{"fold": number, "selected_step": trainer.notes["best_step"]} | entry for entry in trainer.notes["log"]]


def calibrate(network: TaskNetwork, logits: np.ndarray, outcome: np.ndarray, weight: np.ndarray) -> None:
    """On the validation rows; logits: (paths, rows). A path that has learned nothing is not turned upside down."""
    line, paths = np.zeros(len(logits) + 1), np.arange(len(logits))
    while len(paths) and ((fitted := metrics.recalibration(outcome, logits[paths], weight, PRIOR))[:-1] <= 0).any():
        paths = np.delete(paths, fitted[:-1].argmin())
    if len(paths):
        line[paths], line[-1] = fitted[:-1], fitted[-1]
    else:
        line[:-1] = 1 / len(logits)
    network.line.copy_(torch.from_numpy(line))


def _with_frozen(whole: Phase, network: TaskNetwork, chosen: Tuning, epoch: int) -> list[Phase]:
    layers = len(network.backbone.blocks)
    if chosen.method == "lora":
        return [replace(whole, frozen=add_adapters(network, chosen.lora_rank))]
    if chosen.method == "probe":
        return [replace(whole, frozen=("embedding.", "backbone."))]
    if chosen.frozen_layers is None:
        return [whole]
    if chosen.frozen_layers > layers:
        raise WardcastError(f"Setting finetune.frozen_layers: the backbone has only {layers}.")
    first = replace(whole, frozen=("embedding.", *(f"backbone.blocks.{n}." for n in range(chosen.frozen_layers))))
    if chosen.unfreeze == "plateau":
        return [replace(first, patience=1, least_gain=PLATEAU), whole]
    if chosen.unfreeze == "never" or (steps := chosen.unfreeze * epoch) >= whole.steps:
        return [first]
    return [replace(first, steps=steps, patience=None), replace(whole, steps=whole.steps - steps)]
