"""Codes travel through the work folder as numbers, which are quicker to sort and store than text."""

from collections import defaultdict
from itertools import count

import numpy as np
import polars as pl


class CodeNumbers:
    """Each code's number is its place in `codes`, which only grows."""

    def __init__(self) -> None:
        self._numbers = defaultdict[str, int](count().__next__)
        self._codes = pl.Series(dtype=pl.String)

    def __len__(self) -> int:
        return len(self._numbers)

    @property
    def codes(self) -> pl.Series:
        if len(self._codes) < len(self):
            self._codes = pl.Series(list(self._numbers), dtype=pl.String)
        return self._codes

    def numbers(self, codes: pl.Series) -> pl.Series:
        """The time follows the rows, not the codes known so far: a melted table asks once for each column."""
        encoded = codes.to_arrow(compat_level=pl.CompatLevel.newest()).dictionary_encode()
        distinct = pl.Series(encoded.dictionary).to_list()
        numbers = np.fromiter(map(self._numbers.__getitem__, distinct), np.uint32, len(distinct))
        return pl.Series(numbers.take(encoded.indices.to_numpy()))

    def named(self, numbers: pl.Series) -> pl.Series:
        """The codes, as an Enum of just those that occur."""
        places = numbers.to_numpy()
        occurs = np.bincount(places, minlength=len(self)) > 0
        codes = self.codes.filter(occurs)
        return codes.cast(pl.Enum(codes)).gather((np.cumsum(occurs, dtype=np.uint32) - 1).take(places))
