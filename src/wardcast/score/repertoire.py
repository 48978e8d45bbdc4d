"""What a rollout can chart: the codes behind a run's tokens, and the range of values that each token stands for."""

from dataclasses import replace

import numpy as np

from wardcast.clinical.meanings import resolve
from wardcast.preparation.codebook import Codebook
from wardcast.store import Codes, Role, Store
from wardcast.tokens.vocabulary import SPECIAL_TOKENS
from wardcast.training.feed import Feed

ROUNDING = 2e-4  # a signal's value is read to four decimals, which must not take it across an edge


class Repertoire:
    """It comes from the run alone, so the data at hand need not have a code for it to be sampled.

    Its codes are numbered in the order of their text. In `store`, their rows follow the data's own from `first_row`.
    """

    def __init__(self, book: Codebook, store: Store) -> None:
        self.book, self.first_row = book, len(store.code_names)
        labels = {label for channel in book.vocabulary.channels.values() for label in channel.labels}
        parts = (token.rpartition("::") for token in book.vocabulary.tokens if token not in SPECIAL_TOKENS)
        self.names = sorted({code if code and label in labels else code + mark + label for code, mark, label in parts})
        self.meanings = meanings = resolve(self.names, book.registry, book.mapping)
        self.codes = book.rows_for(self.names, self.names, meanings)
        self.store = replace(
            store,
            codes=Codes(*map(np.concatenate, zip(store.codes, self.codes, strict=True))),
            code_names=store.code_names + self.names,
            token_names=store.token_names + self.names,
        )

    def charted(self, code: np.ndarray, value: np.ndarray) -> np.ndarray:
        """Values in their signals' units, as their codes would chart them."""
        add, multiply = self.meanings.conversion[code].T
        is_signal = self.meanings.signal[code] >= 0
        return np.where(is_signal, value / np.where(is_signal, multiply, 1) - add, value).astype(np.float32)


class Choices:
    """The tokens that may be sampled, in order of code. Static facts and special tokens are not among them."""

    def __init__(self, repertoire: Repertoire, feed: Feed, has_value_head: bool) -> None:
        codes, channels = repertoire.codes, list(repertoire.book.vocabulary.channels.values())
        number = {token: place for place, token in enumerate(feed.vocabulary)}
        is_fact = (codes.fact >= 0) | (codes.roles & (Role.FEMALE.value | Role.MALE.value) > 0)
        rows: list[tuple[int, int, float, float]] = []
        for code in np.flatnonzero(~is_fact).tolist():
            name = repertoire.names[code]
            if name in number:
                rows.append((code, number[name], np.nan, np.nan))
            if codes.channel[code] < 0:
                continue
            channel, margin = channels[codes.channel[code]], 0.0
            least, most = min([channel.low, *channel.edges]), max([channel.high, *channel.edges])
            if repertoire.meanings.signal[code] >= 0:
                # A clinical bin can lie wholly beyond the 1st or 99th percentile.
                reach, margin = np.inf if has_value_head else channel.scale / 2, ROUNDING
                least, most = np.clip([least - reach, most + reach], *repertoire.meanings.plausible[code])
            for label, low, high in zip(channel.labels, [least, *channel.edges], [*channel.edges, most], strict=True):
                if (token := number.get(f"{name}::{label}")) is not None:
                    top = max(low, float(np.nextafter(np.float32(high - margin), np.float32(-np.inf))))
                    rows.append((code, token, min(low + margin, top), top))
        table = np.array(rows, float).reshape(-1, 4).T
        self.code, self.token = table[:2].astype(np.int64)
        self.low, self.high = table[2:]  # NaN for a token without a value
        self.first = np.flatnonzero(np.diff(self.code, prepend=-1))  # of each code's tokens
        self.count = np.diff(self.first, append=len(self.code))
