"""Codes travel through the work folder as numbers, which are quicker to sort and store than text."""

import numpy as np
import polars as pl


class CodeNumbers:
    """Each code's number is its place in `codes`, which only grows."""

    def __init__(self) -> None:
        self.known = pl.Enum([])

    @property
    def codes(self) -> pl.Series:
        return self.known.categories

    def numbers(self, codes: pl.Series) -> pl.Series:
        numbers = codes.cast(self.known, strict=False).to_physical().cast(pl.UInt32)
        if numbers.has_nulls():
            new = codes.filter(numbers.is_null())
            self.known = pl.Enum(pl.concat([self.codes, new.unique(maintain_order=True)]))
            numbers.scatter(numbers.is_null().arg_true(), new.cast(self.known).to_physical().cast(pl.UInt32))
        return numbers

    def named(self, numbers: pl.Series) -> pl.Series:
        """The codes, as an Enum of just those that occur."""
        places = numbers.to_numpy()
        occurs = np.bincount(places, minlength=len(self.codes)) > 0
        codes = self.codes.filter(occurs)
        return codes.cast(pl.Enum(codes)).gather((np.cumsum(occurs, dtype=np.uint32) - 1).take(places))
