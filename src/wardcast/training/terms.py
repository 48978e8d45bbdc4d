"""A term of the loss."""

from typing import NamedTuple

from torch import Tensor


class Term(NamedTuple):
    """A sum and the count to divide it by, kept apart so that chunks and workers add up exactly."""

    total: Tensor
    size: float

    @property
    def mean(self) -> Tensor:
        return self.total / max(self.size, 1)
