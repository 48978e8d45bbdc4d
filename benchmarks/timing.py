"""The timing loop that the benchmarks share."""

import time
from collections.abc import Callable, Mapping
from statistics import median
from typing import TypeVar

Name = TypeVar("Name")


def median_seconds(
    jobs: Mapping[Name, Callable[[], object]], rounds: int = 5, turn_seconds: float = 0.1
) -> dict[Name, float]:
    """The median time of one call of each job, after an untimed call that compiles and warms it.

    The jobs take turns, so a change in the machine's load falls on all of them. A turn lasts for at least one call.
    """
    for job in jobs.values():
        job()
    samples: dict[Name, list[float]] = {name: [] for name in jobs}
    for _ in range(rounds):
        for name, job in jobs.items():
            turn_end = time.perf_counter() + turn_seconds
            while True:
                start = time.perf_counter()
                job()
                end = time.perf_counter()
                samples[name].append(end - start)
                if end >= turn_end:
                    break
    return {name: median(seconds) for name, seconds in samples.items()}
