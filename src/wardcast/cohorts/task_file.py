"""Read a task file, unless reading it would take for ever."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import yaml

from wardcast.documents import read_yaml
from wardcast.errors import WardcastError

MOST_BYTES, MOST_VALUES, MOST_LEVELS = 1_000_000, 25_000, 10


def read_task(path: Path) -> dict[str, Any]:
    with suppress(OSError, yaml.YAMLError):  # reading says what is wrong then
        if path.stat().st_size > MOST_BYTES or _is_too_large(path.read_bytes()):
            raise WardcastError(
                f"{path} is larger or more deeply nested than a task can be. Check that it is the task file, and "
                "shorten long lists of codes with starts_with or regex."
            )
    return read_yaml(path)


def _is_too_large(text: bytes) -> bool:
    """Judged before anything is built, with each alias at the size of what it stands for."""
    values, sizes, opened = 0, dict[str | None, int](), list[tuple[yaml.CollectionStartEvent, int]]()
    for event in yaml.parse(text, yaml.SafeLoader):
        values += sizes.get(event.anchor, 1) if isinstance(event, yaml.AliasEvent) else 1
        if isinstance(event, yaml.CollectionStartEvent):
            opened.append((event, values))
            sizes[event.anchor] = MOST_VALUES  # within itself it has no end
        elif isinstance(event, yaml.CollectionEndEvent):
            start, before = opened.pop()
            sizes[start.anchor] = values - before
        if values > MOST_VALUES or len(opened) > MOST_LEVELS:
            return True
    return False
