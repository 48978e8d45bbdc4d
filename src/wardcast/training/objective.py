"""What a network is asked in training: one named term for each thing."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property

import numpy as np
import torch
from torch.nn.functional import logsigmoid

from wardcast.model.concepts import Intervention, Teaching
from wardcast.model.network import Encoded, Network
from wardcast.model.stack import Carried
from wardcast.model.steering import direction
from wardcast.training.feed import Chunk, Feed
from wardcast.training.forecasting import concept_terms, forecast_terms
from wardcast.training.lifted import lifted_tokens
from wardcast.training.masking import Masker, masked_terms
from wardcast.training.phases import Phase
from wardcast.training.stream import carrying
from wardcast.training.targets import TargetReader, Targets
from wardcast.training.terms import Term


class Objective:
    def __init__(self, network: Network, feed: Feed, subjects: np.ndarray) -> None:
        self.network, self.feed, self.subjects, self.settings = network, feed, subjects, feed.settings
        self.targets = TargetReader(feed, network.names)
        self.masker = Masker(feed) if feed.settings.objective == "masked" else None

    def __call__(
        self, chunk: Chunk, carried: Sequence[Carried], phase: Phase | None = None, step: int = 0
    ) -> tuple[dict[str, Term], list[Carried]]:
        """Without a `phase`, the network is only scored: nothing is taught or pushed."""
        network, targets = self.network, self.targets.read(chunk)
        if phase and phase.steers:
            return self._steered(chunk, carried, targets)
        inputs, hidden = self.masker.mask(chunk) if self.masker else (chunk.inputs, None)
        teaching = self._teaching(targets, phase, step) if phase else None
        encoded, carried = network(inputs, carried, teaching=teaching)
        terms = masked_terms(network, encoded, hidden) if hidden else forecast_terms(network, encoded, targets)
        terms |= concept_terms(network, encoded, targets)
        if network.training and network.embedding.history is not None:
            terms["history_sparsity"] = Term(network.embedding.history.sparsity(), 1)
        return terms, list(carried)

    def assess(self, chunks: Iterable[Chunk], phase: Phase) -> tuple[dict[str, float], float]:
        """The alerts are what the run is for. Without any, it is judged on the next events, or on the masked ones."""
        totals: dict[str, Term] = defaultdict(lambda: Term(torch.zeros(()), 0))
        for _, terms in carrying(self.network, chunks, self):
            for name, term in terms.items():
                totals[name] = Term(totals[name].total + term.total, totals[name].size + term.size)
        losses = {name: float(term.mean) for name, term in totals.items() if term.size}
        masked = sum(phase.loss_weights[name] * losses.get(name, 0.0) for name in ("masked_token", "masked_value"))
        return losses, losses.get("hazard", losses.get("next_event", masked))

    def _teaching(self, targets: Targets, phase: Phase, step: int) -> Teaching:
        """The chance of forcing moves along a cosine for the named part, and along a line for the other."""
        chosen, labels = self.settings.train.concepts, (targets.ever, targets.observed, targets.labelled)
        if phase.gives_labels:
            return Teaching(*labels, forcing_named=1, randint=1)
        share, change = min(step / chosen.forcing_steps, 1), chosen.forcing_end - chosen.forcing_start
        named = chosen.forcing_start + change * (1 - math.cos(math.pi * share)) / 2
        return Teaching(*labels, named, chosen.forcing_start + change * share, chosen.randint)

    @cached_property
    def lifted(self) -> dict[str, np.ndarray]:
        return lifted_tokens(self.feed, self.subjects, self.network.names.concepts)

    def _steered(
        self, chunk: Chunk, carried: Sequence[Carried], targets: Targets
    ) -> tuple[dict[str, Term], list[Carried]]:
        """One concept is pushed wherever it has triggered. Its readout and its tokens should answer."""
        network, chosen = self.network, self.settings.train.steering
        triggered = self.targets.triggered(chunk)
        column = int(torch.multinomial(triggered.any(0) + 1e-30, 1))
        concept, pushed = network.names.concepts[column], triggered[:, column]
        along = direction(network, concept)
        if chosen.strength is not None:
            along = along * chosen.strength / (network.heads.next_event.weight.detach() @ along).max().clamp(min=0.01)
        push = Intervention(stream=(pushed[:, None] * along).view(*chunk.inputs.starts.shape, -1))
        encoded, carried = network(chunk.inputs, carried, push)
        # Forecasts that are scored under the push teach the heads to ignore it.
        scored = targets if chosen.score_pushed else self.targets.read(chunk, leave_out=pushed.numpy())
        return forecast_terms(network, encoded, scored) | self._answers(encoded.take(pushed), column), list(carried)

    def _answers(self, pushed: Encoded, column: int) -> dict[str, Term]:
        assert pushed.readout is not None
        heads, tokens = self.network.heads, torch.from_numpy(self.lifted[self.network.names.concepts[column]])
        forecast = heads(pushed.parts)
        logits = heads.next_event(forecast.state) + heads.gap_probabilities(forecast).detach() @ heads.next_event_bias
        express = -logits.log_softmax(1)[:, tokens].logsumexp(1).sum() if len(tokens) else torch.zeros(())
        respond = -logsigmoid(pushed.readout.logits[:, column]).sum()
        return {"respond": Term(respond, len(logits)), "express": Term(express, len(logits))}
