"""A whole masked training step of the `bonsai` preset, against `transformers` on the same records as padded batches.

Our side reads, masks and embeds its records inside the timing, with their values and times. The peer is handed
finished batches of tokens, and runs at the best of its attention implementations, with its sparse prediction.
Run with `python benchmarks/masked.py [DATA...]`. The exit status is 1 if we are less than twice as fast anywhere.
"""

import wardcast  # sets the OpenMP wait policy, for both sides, before torch loads

# isort: split
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch
from timing import median_seconds
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from transformers import ModernBertConfig, ModernBertForMaskedLM, logging

from wardcast.settings import resolve_settings
from wardcast.store import Store, open_store
from wardcast.training.job import plan
from wardcast.training.loop import Trainer

BATCHES, ROUNDS, TARGET = 3, 3, 2.0
IMPLEMENTATIONS = ("sdpa", "eager")  # the others have no backward pass on a CPU


def trainer_for(store: Store) -> Trainer:
    given = {"preset": "bonsai", "train.accumulate": 1, "train.epochs": 10_000}
    return plan(store, resolve_settings(given | {"inputs.calendar": not store.codebook["pseudotime"]}))[1]


def padded_batch(trainer: Trainer) -> dict[str, Tensor]:
    """The trainer's next records, masked as it would mask them."""
    inputs, hidden = trainer.objective.masker.mask(next(trainer.feed))
    lengths = inputs.starts.flatten().cumsum(0).bincount()[1:].tolist()
    labels = torch.full_like(inputs.token, -100).index_copy(0, hidden.token_at, hidden.token)
    columns = {"input_ids": (inputs.token, 0), "attention_mask": (torch.ones_like(labels), 0), "labels": (labels, -100)}
    return {name: pad_sequence(column.split(lengths), True, fill) for name, (column, fill) in columns.items()}


def peer_for(trainer: Trainer, implementation: str) -> Callable[[list[dict[str, Tensor]]], None]:
    size = trainer.network.arm.model
    config = ModernBertConfig(
        vocab_size=len(trainer.network.names.tokens), hidden_size=size.width, num_hidden_layers=size.layers,
        num_attention_heads=size.heads, intermediate_size=size.feed_forward, max_position_embeddings=size.max_context,
        embedding_dropout=size.dropout, sparse_prediction=True, attn_implementation=implementation,
        pad_token_id=0, bos_token_id=1, eos_token_id=2, cls_token_id=1, sep_token_id=2,
    )  # fmt: skip
    peer = ModernBertForMaskedLM(config).train()
    optimiser = torch.optim.AdamW(peer.parameters(), lr=5e-4, fused=True)

    def train(batches: list[dict[str, Tensor]]) -> None:
        for batch in batches:
            optimiser.zero_grad()
            peer(**batch).loss.backward()
            torch.nn.utils.clip_grad_norm_(peer.parameters(), 1.0)
            optimiser.step()

    return train


def measure(name: str, store: Store) -> float:
    """Print one row, and return its ratio."""
    trainer = trainer_for(store)
    start = trainer.feed.state_dict()
    batches = [padded_batch(trainer) for _ in range(BATCHES)]

    def ours() -> None:
        trainer.feed.load_state_dict({key: value.clone() for key, value in start.items()})
        for _ in batches:
            trainer.train_step()

    peers = {kind: peer_for(trainer, kind) for kind in IMPLEMENTATIONS}
    trials = median_seconds({kind: partial(peer, batches[:1]) for kind, peer in peers.items()}, rounds=1)
    best = min(trials, key=trials.__getitem__)
    seconds = median_seconds({"peer": partial(peers[best], batches), "ours": ours}, ROUNDS)
    real = sum(int(batch["attention_mask"].sum()) for batch in batches)
    padding = 1 - real / sum(batch["attention_mask"].numel() for batch in batches)
    length, ratio = real / sum(len(batch["labels"]) for batch in batches), seconds["peer"] / seconds["ours"]
    rates = " | ".join(f"{real / seconds[side]:,.0f}" for side in ("peer", "ours"))
    print(f"| {name} | {length:,.0f} | {padding:.0%} | {best} | {rates} | {ratio:.1f}x |", flush=True)
    return ratio


def main() -> int:
    logging.set_verbosity_error()
    print(f"Real tokens per second through a masked training step, {torch.get_num_threads()} threads\n")
    print("| Data | Mean length | Padding | Best attention | transformers | Wardcast | Ratio |")
    print("|---" + "|---:" * 6 + "|")
    ratios = []
    with tempfile.TemporaryDirectory() as scratch:
        simulated, store = Path(scratch) / "simulator", Path(scratch) / "store"
        wardcast.synth("ward", simulated, subjects=500)
        for data in (simulated, *map(Path, sys.argv[1:])):
            wardcast.prepare(data, store, overwrite=True)
            ratios.append(measure(data.name, open_store(store)))
    return int(min(ratios) < TARGET)


if __name__ == "__main__":
    sys.exit(main())
