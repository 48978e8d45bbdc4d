"""The vocabulary, and the lookup tables that turn a code and a value into a token."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
import polars as pl

from wardcast.clinical.definitions import Definition, Registry
from wardcast.clinical.meanings import Meanings
from wardcast.tokens.bins import Channel, clinical_bins, fit_channel
from wardcast.tokens.roll_up import RollUp

SPECIAL_TOKENS = ["[PAD]", "[UNK]"]
UNKNOWN = 1
MOST_TOKENS = 20_000


class Vocabulary(Definition):
    tokens: list[str]
    channels: dict[str, Channel]  # by code, or by `signal:NAME` for all the codes of a signal
    signal_codes: dict[str, str]  # each signal's commonest code, which stands in for its codes in other sources

    def lookup(
        self, codes: Sequence[str], meanings: Meanings, registry: Registry, roll_up: RollUp
    ) -> dict[str, np.ndarray]:
        """The token columns of `store.Codes`."""
        token_ids = {token: index for index, token in enumerate(self.tokens)}
        channel_ids = {key: index for index, key in enumerate(self.channels)}
        most = max((len(channel.edges) for channel in self.channels.values()), default=0)
        edges = np.full((len(codes), most), np.inf, np.float32)
        tokens = np.full((len(codes), most + 2), UNKNOWN, np.int32)
        channel_of = np.full(len(codes), -1, np.int32)
        centre, scale = np.zeros(len(codes), np.float32), np.ones(len(codes), np.float32)
        for row, (code, key) in enumerate(zip(*_names(codes, meanings, registry, roll_up), strict=True)):
            suffixes, groups = [""], roll_up.groups(code)
            if channel := self.channels.get(key):
                edges[row, : len(channel.edges)] = channel.edges
                channel_of[row], centre[row], scale[row] = channel_ids[key], channel.centre, channel.scale
                suffixes += [f"::{label}" for label in channel.labels]
            for place, suffix in enumerate(suffixes):
                choices = (code + suffix, self.signal_codes.get(key, code) + suffix, *groups)
                tokens[row, place] = next((token_ids[token] for token in choices if token in token_ids), UNKNOWN)
        return {"edges": edges, "tokens": tokens, "channel": channel_of, "centre": centre, "scale": scale}


def fit_vocabulary(
    codes: Sequence[str], meanings: Meanings, registry: Registry, roll_up: RollUp, uses: pl.DataFrame
) -> Vocabulary:
    """`uses` counts the training inputs: `code` (a position in `codes`), `value` in canonical units, `count`."""
    names, keys = _names(codes, meanings, registry, roll_up)
    uses = uses.with_columns(name=pl.Series(names).gather(uses["code"]), key=pl.Series(keys).gather(uses["code"]))
    valued = uses.filter(pl.col("value").is_not_nan()).sort("key", "value")
    channels = {}
    for (key,), group in valued.group_by("key", maintain_order=True):
        bins = clinical_bins(registry, key.removeprefix("signal:")) if key.startswith("signal:") else None
        if channel := fit_channel(group["value"].to_numpy(), group["count"].to_numpy(), bins):
            channels[key] = channel

    counts: Counter[str] = Counter()
    binned = pl.col("value").is_not_nan() & pl.col("key").is_in(list(channels))
    counts.update(dict(uses.filter(~binned).group_by("name").agg(pl.col("count").sum()).iter_rows()))
    for (name, key), group in uses.filter(binned).group_by("name", "key"):
        place = np.searchsorted(np.array(channels[key].edges, np.float32), group["value"].to_numpy(), side="right")
        for label, count in zip(channels[key].labels, np.bincount(place, group["count"].to_numpy()), strict=False):
            counts[f"{name}::{label}"] += int(count)
    # A group is shorter than its codes, so it has had all their uses when its own turn comes.
    for token in sorted(
        {*counts, *(group for name in counts for group in roll_up.groups(name))}, key=len, reverse=True
    ):
        if counts[token] < roll_up.fewest_uses and (groups := roll_up.groups(token)):
            counts[groups[0]] += counts[token]
    frequent = sorted((t for t in counts if counts[t] >= roll_up.fewest_uses), key=lambda t: (-counts[t], t))

    by_signal = valued.filter(pl.col("key") != pl.col("name")).group_by("key", "name").agg(pl.col("count").sum())
    commonest = by_signal.sort("key", "count", "name").select("key", "name")
    tokens = list(dict.fromkeys(SPECIAL_TOKENS + frequent[:MOST_TOKENS]))
    return Vocabulary(tokens=tokens, channels=channels, signal_codes=dict(commonest.iter_rows()))


def _names(
    codes: Sequence[str], meanings: Meanings, registry: Registry, roll_up: RollUp
) -> tuple[list[str], list[str]]:
    """Each code as it appears in tokens, and the key of its channel."""
    signals, names = list(registry.signals), list(map(roll_up.name, codes))
    return names, [f"signal:{signals[s]}" if s >= 0 else name for name, s in zip(names, meanings.signal, strict=True)]
