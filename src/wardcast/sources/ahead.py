"""Overlap the stages of a pipeline. Polars and Arrow let go of the interpreter while they work."""

from collections.abc import Generator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from contextvars import copy_context
from typing import TypeVar

Item = TypeVar("Item")


def ahead(items: Generator[Item, None, None]) -> Generator[Item, None, None]:
    """The same items, each made in another thread while the caller works on the one before."""
    context = copy_context()

    def take() -> list[Item]:
        return context.run(lambda: next(([item] for item in items), []))

    with closing(items), ThreadPoolExecutor(1) as thread:
        coming = thread.submit(take)
        while taken := coming.result():
            coming = thread.submit(take)
            yield taken.pop()
