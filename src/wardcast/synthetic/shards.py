"""Simulated subjects, a shard at a time."""

from collections.abc import Callable, Iterator
from typing import TypeVar

import numpy as np

from wardcast.errors import WardcastError
from wardcast.progress import report

Shard = TypeVar("Shard")


def simulated_shards(
    simulate: Callable[[np.ndarray, np.random.Generator], Shard], subjects: int, seed: int, per_shard: int
) -> Iterator[Shard]:
    """Ids count from 1, and each shard has a generator of its own."""
    if subjects < 1 or seed < 0:
        raise WardcastError(
            f"Cannot simulate {subjects} subjects with seed {seed}. Ask for at least 1 subject and a seed of 0 or more."
        )
    for first in range(0, subjects, per_shard):
        report("Simulating", first, subjects)
        subject_ids = np.arange(first, min(first + per_shard, subjects), dtype=np.int64) + 1
        yield simulate(subject_ids, np.random.default_rng([seed, first]))
    report("Simulating", subjects, subjects)
