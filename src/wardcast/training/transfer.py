"""Begin a network from a finished run's weights. Rows are matched by name, so the data may be another hospital's."""

import logging
from collections.abc import Hashable, Sequence
from itertools import pairwise, product

import numpy as np
import torch

from wardcast.errors import WardcastError
from wardcast.model.heads import EDGE_HOURS, SIZE_EDGES
from wardcast.model.kernels.losses import HAZARD_BINS
from wardcast.model.network import Network
from wardcast.model.settings import Arm
from wardcast.runs import Run
from wardcast.store import Store

log = logging.getLogger(__name__)
Labels = Sequence[Hashable]
NO_CONCEPT = ("unnamed",)


def require_same_shape(source: Run, arm: Arm) -> None:
    """Inputs, heads and the kind of concept module may change. What the two runs share must have one shape."""
    theirs = source.network.arm
    sizes = ["width", "layers", *(["state_size"] if arm.backbone == "hybrid" else ["heads", "feed_forward"])]
    if arm.bottleneck == theirs.bottleneck:
        sizes += {"mixture": ["slot_width", "global_pairs"], "decomposed": ["unnamed_rank"]}.get(arm.bottleneck, [])
    pairs = {"backbone": (arm.backbone, theirs.backbone)}
    pairs |= {f"model.{size}": (getattr(arm.model, size), getattr(theirs.model, size)) for size in sizes}
    for key, (asked, found) in pairs.items():
        if asked != found:
            raise WardcastError(
                f"Setting {key}: {asked} does not fit the weights of {source.folder}, which has "
                f"{'the default' if found is None else found}. Remove it, or the preset that sets it, or init_from."
            )


@torch.no_grad()
def carry_weights(source: Run, network: Network, store: Store) -> float:
    """Copy whatever has the same meaning in both networks. Returns its share of the parameters."""
    theirs, their_axes = source.network.state_dict(), _axes(source.network, source.network.names.tokens)
    tokens = _as_the_source_spells(network.names.tokens, store, source)
    our_axes, fresh, carried = _axes(network, tokens), _changed_parts(source.network, network), {}
    for name, weight in network.state_dict().items():
        if name not in theirs or name.startswith(fresh):
            continue
        matches = [
            _matched(*(axes.get((name, axis), range(size)) for axes, size in ((our_axes, ours), (their_axes, other))))
            for axis, (ours, other) in enumerate(zip(weight.shape, theirs[name].shape, strict=True))
        ]
        into, out_of = (np.ix_(*places) for places in zip(*matches, strict=True))
        weight.numpy()[into] = taken = theirs[name].numpy()[out_of]
        carried[name] = taken.size
    sizes = {name: weight.numel() for name, weight in network.named_parameters()}
    share = sum(carried.get(name, 0) for name in sizes) / sum(sizes.values())
    _log_carried(source, network, tokens, share, fresh)
    return share


def _matched(ours: Labels, theirs: Labels) -> tuple[list[int], list[int]]:
    place_of = {label: place for place, label in enumerate(theirs)}
    shared = [place for place, label in enumerate(ours) if label in place_of]
    return shared, [place_of[ours[place]] for place in shared]


def _as_the_source_spells(tokens: list[str], store: Store, source: Run) -> list[str]:
    """A signal's code that the source lacks takes the source's commonest code for that signal, bin by bin."""
    known, signal_codes = set(source.network.names.tokens), source.manifest.codebook["vocabulary"]["signal_codes"]
    channels = [*store.codebook["vocabulary"]["channels"], None]
    signal_of = {code: signal for signal, code in store.codebook["vocabulary"]["signal_codes"].items()}
    signal_of |= {
        code: channels[row] for code, row in zip(store.token_names, store.codes.channel, strict=True) if row >= 0
    }

    def spelled(token: str) -> str:
        code, mark, label = token.partition("::")
        return token if token in known else signal_codes.get(signal_of.get(code), code) + mark + label

    return list(map(spelled, tokens))


def _changed_parts(source: Network, network: Network) -> tuple[str, ...]:
    """How the names begin of weights that both networks may have, but that would read something else."""
    ours, theirs = network.arm, source.arm
    changed = {
        "embedding.continuous.": (ours.values, ours.encoding.binned) != (theirs.values, theirs.encoding.binned),
        "embedding.channel.": ours.encoding.channel != theirs.encoding.channel,
        "concepts.": ours.bottleneck != theirs.bottleneck,
    }
    changed |= dict.fromkeys(["heads.", "masked_heads."], _has_slots(source) != _has_slots(network))
    return tuple(prefix for prefix, has_changed in changed.items() if has_changed)


def _has_slots(network: Network) -> bool:
    return network.concepts is not None and network.arm.bottleneck == "mixture"


def _axes(network: Network, tokens: list[str]) -> dict[tuple[str, int], Labels]:
    """By weight and axis, what each index stands for. An axis that is not listed is matched by position."""
    names, size = network.names, network.arm.model

    def tagged(tag: str, labels: Labels) -> list[Hashable]:
        return [(tag, label) for label in labels]

    def spread(labels: Labels, each: int) -> list[Hashable]:
        return [(label, place) for label in labels for place in range(each)]

    def rows(layer: str, labels: Labels) -> dict[tuple[str, int], Labels]:
        return {(f"{layer}.weight", 0): labels, (f"{layer}.bias", 0): labels}

    channels = names.channels if network.embedding.has_directions and names.channels else [None]
    curves = [*tagged("onset", names.alerts), *tagged("leaving", names.alerts), *tagged("onset", names.auxiliary)]
    edges = network.arm.time_bins_hours or EDGE_HOURS
    gaps: Labels = [(0, 0), *pairwise([0, *edges, np.inf])]
    time_bins = [*gaps[1:-1], *range(len(edges), HAZARD_BINS)]
    axes: dict[tuple[str, int], Labels] = {
        ("embedding.table", 0): [*tokens, *tagged("kind", names.kinds), *tagged("channel", channels)],
        **{(f"embedding.history.{part}", 1): names.history for part in ("knots", "curves", "select.weight")},
        **rows("heads.next_event", tokens),
        **rows("heads.next_step", [*gaps, *range(len(SIZE_EDGES) + 1)]),
        ("heads.next_event_bias", 0): gaps,
        ("heads.next_event_bias", 1): tokens,
        ("heads.size_shares", 0): tokens,
        ("heads.values.tokens", 0): tokens,
        **rows("heads.hazards.2", list(product(curves, time_bins))),
        **rows("masked_heads.token.3", tokens),
    }
    if not _has_slots(network):
        readouts = [*names.concepts, *tagged("observed", names.concepts)]
        return axes | rows("concepts.read_named", readouts) | {("concepts.named_directions", 0): names.concepts}
    slots = [*names.concepts, NO_CONCEPT]
    read_slots = slots[-1:] if size.global_pairs else slots
    readers = ["heads.next_event", "heads.next_step", "heads.hazards.0", "heads.values.read"]
    readers += ["masked_heads.token.0", "masked_heads.value"]
    return axes | {
        **rows("concepts.read_poles", spread(read_slots, 2 * size.slot_width)),
        **rows("concepts.read_observed", names.concepts),
        **rows("concepts.read_named", names.concepts),
        ("concepts.scorers", 0): read_slots,
        ("concepts.score_bias", 0): read_slots,
        ("concepts.pairs", 0): names.concepts,
        **{(f"{layer}.weight", 1): spread(slots, size.slot_width) for layer in readers},
    }


def _log_carried(source: Run, network: Network, tokens: list[str], share: float, fresh: tuple[str, ...]) -> None:
    ours, theirs = network.names, source.network.names
    kinds = {
        "tokens": (tokens, theirs.tokens),
        "history columns": (ours.history, theirs.history),
        "concepts": (ours.concepts, [] if "concepts." in fresh else theirs.concepts),
        "alerts": (ours.alerts, [] if "heads." in fresh else [*theirs.alerts, *theirs.auxiliary]),
    }
    counts = [f"{len(_matched(*pair)[0]):,} of {len(pair[0]):,} {kind}" for kind, pair in kinds.items() if pair[0]]
    log.info("%.0f%% of the weights come from %s: %s.", 100 * share, source.folder, ", ".join(counts))
