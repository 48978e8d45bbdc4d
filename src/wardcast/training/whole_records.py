"""Records that are read in one pass: each is cut at its prediction time, truncated, and packed beside the others."""

from collections.abc import Iterator

import numpy as np

from wardcast.store import ranges
from wardcast.training.feed import Chunk, Feed
from wardcast.training.lanes import Slots

POSITIONS_AT_ONCE = 8192


def truncated(
    feed: Feed, subject: np.ndarray, length: np.ndarray, epoch: np.ndarray | int = 0, most: int | None = None
) -> Slots:
    """One lane of each subject's first `length` positions. Only the last position of a record is `real`.

    A record that is too long keeps its background, up to half of the room, and its latest positions.
    """
    most, code = most or feed.settings.model.max_context, feed.store.events.code
    static = feed.store.subjects.static_count[subject].clip(max=None if feed.by_event else 1)

    def is_added(offset: np.ndarray) -> np.ndarray:
        """A value or a separator, which must not be parted from what precedes it."""
        return feed.by_event & (code[feed.first[subject] + np.minimum(offset, length - 1)] > len(feed.store.code_names))

    is_long = length > most
    background = np.minimum(static, most // 2) * is_long
    background -= is_added(background) & (background > 0) & (background < static)
    tail = (length - most + background) * is_long
    for _ in range(2):  # a separator may follow a value
        tail += is_added(tail) & is_long
    first, size = np.stack([0 * tail, tail], 1).ravel(), np.stack([background, length - tail], 1).ravel()
    offset, bounds = ranges(first, size)
    starts, real = np.zeros((2, len(offset)), bool)
    starts[bounds[:-1:2]], real[bounds[2::2] - 1] = True, True
    of_records = (
        np.repeat(np.broadcast_to(column, subject.shape), np.diff(bounds[::2])) for column in (subject, epoch)
    )
    owner, epochs = of_records
    return Slots(*(column[None] for column in (owner, offset, epochs, real, starts)))


def one_pass_each(feed: Feed, subject: np.ndarray, length: np.ndarray, most: int | None = None) -> Iterator[Chunk]:
    chunk_of = np.cumsum(np.minimum(length, most or feed.settings.model.max_context)) // POSITIONS_AT_ONCE
    for rows in np.split(np.arange(len(subject)), np.flatnonzero(np.diff(chunk_of)) + 1):
        if len(rows):
            yield feed.read(truncated(feed, subject[rows], length[rows], most=most), feed.initial_state(1))[0]
