"""Long jobs report how far they are; whoever runs them decides whether to show it."""

from collections.abc import Callable, Iterable, Iterator
from contextvars import ContextVar
from typing import TypeVar

Item = TypeVar("Item")

listener: ContextVar[Callable[[str, int, int], None] | None] = ContextVar("listener", default=None)


def report(task: str, done: int, total: int) -> None:
    """A `total` of 0 means that it is not known yet."""
    if (listen := listener.get()) is not None:
        listen(task, done, total)


def track(items: Iterable[Item], task: str, total: int) -> Iterator[Item]:
    report(task, 0, total)
    for done, item in enumerate(items, start=1):
        yield item
        report(task, done, total)
