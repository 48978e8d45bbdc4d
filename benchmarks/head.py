"""The next-event head's share of a default training step, with a vocabulary of 20,000 codes.

The share is the time that a step saves without the head: its loss, its gradient and its weights' update.
Run with `python benchmarks/head.py`. The exit status is 1 if it is half or more anywhere.
"""

import wardcast  # sets the OpenMP wait policy before torch loads

# isort: split
import sys
import tempfile
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import torch
from timing import median_seconds

from wardcast.model.network import Network
from wardcast.settings import resolve_settings
from wardcast.store import Store, open_store
from wardcast.training import forecasting
from wardcast.training.job import plan
from wardcast.training.loop import Trainer
from wardcast.training.objective import Objective
from wardcast.training.terms import Term

CODES, PRESETS, TARGET = 20_000, ("tiny", "small", "base"), 0.5


def measure(store: Store, preset: str) -> dict[str, float]:
    """Seconds per step, with and without the head. Unused codes fill the vocabulary: they cost as much as any."""
    planned = plan(store, resolve_settings({"preset": preset, "train.epochs": 10_000}))[1]
    names = planned.network.names
    tokens = [*names.tokens, *(f"UNUSED//{number}" for number in range(len(names.tokens), CODES))]

    def trainer(*, has_head: bool) -> Trainer:
        network = Network(planned.network.arm, replace(names, tokens=tokens))
        network.embedding.history.load_state_dict(planned.network.embedding.history.state_dict())
        if not has_head:
            del network.heads.next_event, network.heads.next_event_bias
        objective = Objective(network, planned.objective.feed, planned.objective.subjects)
        return Trainer(network, planned.feed, objective, planned.phases)

    whole, headless = trainer(has_head=True), trainer(has_head=False)

    def without_head() -> None:
        with patch.object(forecasting, "_next_event", lambda *_: Term(torch.zeros(()), 0)):
            headless.train_step()

    return median_seconds({"with": whole.train_step, "without": without_head}, rounds=7)


def main() -> int:
    print(f"Milliseconds per training step at {CODES:,} codes, {torch.get_num_threads()} threads\n")
    print("| Preset | Whole step | Without the next-event head | The head's share |")
    print("|---" + "|---:" * 3 + "|")
    shares = []
    with tempfile.TemporaryDirectory() as scratch:
        data, store = Path(scratch) / "data", Path(scratch) / "store"
        wardcast.synth("ward", data, subjects=500)
        wardcast.prepare(data, store)
        for preset in PRESETS:
            seconds = measure(open_store(store), preset)
            shares.append(1 - seconds["without"] / seconds["with"])
            times = " | ".join(f"{1000 * each:,.0f}" for each in seconds.values())
            print(f"| {preset} | {times} | {shares[-1]:.0%} |", flush=True)
    return int(max(shares) >= TARGET)


if __name__ == "__main__":
    sys.exit(main())
