"""Mamba-2, forward and backward: our stack against `transformers` at its best chunk size, with equal threads.

The last two columns time the whole hybrid backbone, attention included, against the same plain Mamba-2.
Run with `python benchmarks/mixer.py`. The exit status is 1 if the stack is less than twice as fast anywhere.
"""

import wardcast  # noqa: F401  (sets the OpenMP wait policy, for both sides, before torch loads)

# isort: split
import sys
from collections.abc import Callable
from functools import partial

import torch
from timing import median_seconds
from torch import Tensor, nn
from transformers import Mamba2Config, Mamba2Model, logging

from wardcast.model.backbone import HybridBackbone

LAYERS, LANES, STEPS = 4, 8, 256
WIDTHS, STATE_SIZES, CHUNK_SIZES = (128, 256), (16, 32, 64, 128), (8, 16, 32, 64, 128, 256)
TARGET = 2.0


def mamba_stack(model: HybridBackbone, x: Tensor, starts: Tensor, log_gap: Tensor) -> Tensor:
    """The backbone without its attention and merge."""
    for block in model.blocks:
        x = x + block.mamba(block.norm(x), starts, log_gap, *block.mamba.initial_state(len(x)))[0]
    return model.norm(x)


def peer_of(model: HybridBackbone, chunk_size: int) -> Mamba2Model:
    """The `transformers` model with the weights of `mamba_stack`."""
    first = model.blocks[0].mamba
    config = Mamba2Config(
        vocab_size=4,
        hidden_size=len(model.norm.weight),
        num_hidden_layers=len(model.blocks),
        num_heads=first.heads,
        state_size=first.state_size,
        n_groups=1,
        chunk_size=chunk_size,
        use_cache=False,
    )
    peer = Mamba2Model(config)
    weights = {"embeddings.weight": peer.embeddings.weight, "norm_f.weight": model.norm.weight}
    for layer, block in enumerate(model.blocks):
        ours = {
            "norm.weight": block.norm.weight,
            "mixer.in_proj.weight": block.mamba.project_in.weight,
            "mixer.conv1d.weight": block.mamba.taps.T[:, None],
            "mixer.conv1d.bias": block.mamba.tap_bias,
            "mixer.dt_bias": block.mamba.step_bias,
            "mixer.A_log": block.mamba.log_rate,
            "mixer.D": block.mamba.skip,
            "mixer.norm.weight": block.mamba.norm.weight,
            "mixer.out_proj.weight": block.mamba.project_out.weight,
        }
        weights |= {f"layers.{layer}.{name}": value for name, value in ours.items()}
    peer.load_state_dict(weights)
    return peer


def measure(width: int, state_size: int) -> tuple[int, dict[str, float]]:
    """The peer's best chunk size, and steps per second for the peer, the stack and the hybrid."""
    torch.manual_seed(0)
    model = HybridBackbone(width, LAYERS, state_size)
    x, direction = torch.randn(LANES, STEPS, width, requires_grad=True), torch.randn(LANES, STEPS, width)
    starts, log_gap = torch.zeros(LANES, STEPS, dtype=torch.bool), torch.zeros(LANES, STEPS)

    def both_passes(module: nn.Module, forward: Callable[[], Tensor]) -> None:
        module.zero_grad()
        x.grad = None
        forward().backward(direction)

    def peer_job(peer: Mamba2Model) -> Callable[[], None]:
        return partial(both_passes, peer, lambda: peer(inputs_embeds=x).last_hidden_state)

    peers = {size: peer_of(model, size) for size in CHUNK_SIZES}
    trials = median_seconds({size: peer_job(peer) for size, peer in peers.items()}, rounds=2)
    best = min(trials, key=trials.__getitem__)
    expected = peers[best](inputs_embeds=x).last_hidden_state
    torch.testing.assert_close(mamba_stack(model, x, starts, log_gap), expected, atol=1e-4, rtol=1e-4)
    del expected

    jobs = {
        "peer": peer_job(peers[best]),
        "stack": partial(both_passes, model, lambda: mamba_stack(model, x, starts, log_gap)),
        "hybrid": partial(both_passes, model, lambda: model(x, starts, log_gap, model.initial_state(LANES))[0]),
    }
    return best, {name: LANES * STEPS / seconds for name, seconds in median_seconds(jobs).items()}


def main() -> int:
    logging.set_verbosity_error()
    print(f"Steps per second, forward and backward: {LAYERS} layers, {LANES} x {STEPS}, ", end="")
    print(f"{torch.get_num_threads()} threads\n")
    print("| Width | State | Best chunk | transformers | Our Mamba-2 | Ratio | Our hybrid | Ratio |")
    print("|---:" * 8 + "|")
    ratios = []
    for width in WIDTHS:
        for state_size in STATE_SIZES:
            chunk_size, rates = measure(width, state_size)
            ours = [f"{rates[name]:,.0f} | {rates[name] / rates['peer']:.1f}x" for name in ("stack", "hybrid")]
            print(f"| {width} | {state_size} | {chunk_size} | {rates['peer']:,.0f} | {' | '.join(ours)} |", flush=True)
            ratios.append(rates["stack"] / rates["peer"])
    return int(min(ratios) < TARGET)


if __name__ == "__main__":
    sys.exit(main())
