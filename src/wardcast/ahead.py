"""Overlap the stages of a pipeline. Polars and Arrow let go of the interpreter while they work."""

from collections import deque
from collections.abc import Generator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from contextvars import copy_context
from typing import TypeVar

Item = TypeVar("Item")
DEPTH = 2  # items in hand, which even out a stage that works in bursts


def ahead(items: Generator[Item, None, None]) -> Generator[Item, None, None]:
    """The same items, each made in another thread while the caller works on earlier ones."""
    context = copy_context()

    def take() -> list[Item]:
        return context.run(lambda: next(([item] for item in items), []))

    with closing(items), ThreadPoolExecutor(1) as thread:
        coming = deque(thread.submit(take) for _ in range(DEPTH))
        try:
            while taken := coming.popleft().result():
                coming.append(thread.submit(take))
                yield taken.pop()
        finally:
            thread.shutdown(cancel_futures=True)
