"""Whole training in events per second, against `transformers`' Mamba-2 language model taking one step per event.

Ours is everything that `wardcast train` does in a step: feed, history, targets, hybrid backbone, concepts, every head
and the optimiser. The peer has the same width, depth, state size and positions per batch, its best chunk size, fused
AdamW, and tokens that are ready in memory. Run with `python benchmarks/training.py [MEDS folder]`; without a folder
it uses the simulator. The exit status is 1 if ours is less than ten times as fast anywhere.
"""

import wardcast  # sets the OpenMP wait policy, for both sides, before torch loads

# isort: split
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import torch
from timing import median_seconds
from transformers import Mamba2Config, Mamba2ForCausalLM, logging

from wardcast.settings import resolve_settings
from wardcast.store import Store, open_store
from wardcast.training.job import plan
from wardcast.training.loop import Trainer
from wardcast.training.targets import TargetReader

# Width, layers and state size. The first is the default for all but very small data.
SIZES = (
    {"preset": "small"},
    *({"model.width": w, "model.layers": 4, "model.state_size": s} for w, s in [(128, 16), (128, 64), (256, 128)]),
)
CHUNK_SIZES = (8, 16, 32, 64, 128)
TARGET = 10.0


def peer_step(trainer: Trainer, tokens: torch.Tensor, chunk_size: int) -> Callable[[], None]:
    model = trainer.feed.settings.model
    config = Mamba2Config(
        vocab_size=len(trainer.network.names.tokens),
        hidden_size=model.width,
        num_hidden_layers=model.layers,
        num_heads=trainer.network.backbone.blocks[0].mamba.heads,
        state_size=model.state_size,
        n_groups=1,
        chunk_size=chunk_size,
        use_cache=False,
    )
    peer = Mamba2ForCausalLM(config).train()
    optimiser = torch.optim.AdamW(peer.parameters(), fused=True)

    def step() -> None:
        optimiser.zero_grad()
        peer(input_ids=tokens, labels=tokens).loss.backward()
        torch.nn.utils.clip_grad_norm_(peer.parameters(), 1.0)
        optimiser.step()

    return step


def measure(store: Store, size: dict[str, object]) -> tuple[str, dict[str, float]]:
    """The size in words, and events per second for the peer, our training and our feed alone."""
    manifest, trainer = plan(store, resolve_settings(size | {"train.epochs": 1000}))
    settings, feed = trainer.feed.settings, trainer.feed.feed
    positions = settings.train.lanes * settings.train.chunk_steps
    tokens = feed.tokens(store.events.code[:positions], store.events.value[:positions])
    peers = {
        chunk: peer_step(trainer, torch.from_numpy(tokens).view(settings.train.lanes, -1), chunk)
        for chunk in CHUNK_SIZES
    }
    trials = median_seconds(peers, rounds=2)
    targets = TargetReader(feed, trainer.network.names)
    jobs = {
        "peer": peers[min(trials, key=trials.__getitem__)],
        "ours": trainer.train_step,
        "feed": lambda: targets.read(next(trainer.feed)),
    }
    seconds = median_seconds(jobs, turn_seconds=0.5)

    events = positions * store.steps.size[store.steps_of(store.fitting_subjects()[0])].mean()
    rates = {name: (positions if name == "peer" else events) / taken for name, taken in seconds.items()}
    return "{width} | {layers} | {state_size}".format(**manifest.settings["model"]), rates


def main() -> int:
    logging.set_verbosity_error()
    with tempfile.TemporaryDirectory() as scratch:
        data = Path(sys.argv[1] if len(sys.argv) > 1 else f"{scratch}/ward")
        if len(sys.argv) == 1:
            wardcast.synth("ward", data, subjects=3000)
        wardcast.prepare(data, f"{scratch}/store")
        store = open_store(Path(scratch) / "store")
        print(f"Events per second in training on {'simulated records' if store.simulated else data.name}: ", end="")
        print(f"{store.steps.size.mean():.1f} events per step, {torch.get_num_threads()} threads\n")
        print("| Width | Layers | State | transformers | Wardcast | Ratio | Our feed alone |")
        print("|---:" * 7 + "|")
        ratios = []
        for size in SIZES:
            name, rates = measure(store, size)
            ratios.append(rates["ours"] / rates["peer"])
            print(
                f"| {name} | {rates['peer']:,.0f} | {rates['ours']:,.0f} | {ratios[-1]:.1f}x | {rates['feed']:,.0f} |",
                flush=True,
            )
    return int(min(ratios) < TARGET)


if __name__ == "__main__":
    sys.exit(main())
