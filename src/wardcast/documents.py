"""The YAML that users write: settings, specs and definitions."""

from collections.abc import Collection
from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError

from wardcast.errors import WardcastError, suggest

MOST_BYTES, MOST_VALUES, MOST_LEVELS = 1_000_000, 25_000, 14


class _Loader(yaml.SafeLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        """YAML lets the last of two equal keys win without a word."""
        keys = [str(key.value) for key, _ in node.value]
        if twice := [key for key in keys if keys.count(key) > 1]:
            raise yaml.YAMLError(f'"{twice[0]}" is set twice')
        return super().construct_mapping(node, deep)


def _number_as_typed(loader: _Loader, node: yaml.ScalarNode) -> Any:
    """The codes 010 and 250.10 are not the numbers 8 and 250.1."""
    number = yaml.SafeLoader.yaml_constructors[node.tag](loader, node)
    return number if str(number) == node.value else node.value


_Loader.add_constructor("tag:yaml.org,2002:int", _number_as_typed)
_Loader.add_constructor("tag:yaml.org,2002:float", _number_as_typed)


def _is_too_large(text: str | bytes, most_values: int) -> bool:
    """Judged before anything is built, with each alias at the size of what it stands for."""
    values, sizes, opened = 0, dict[str | None, int](), list[tuple[yaml.CollectionStartEvent, int]]()
    for event in yaml.parse(text, yaml.SafeLoader):
        values += sizes.get(event.anchor, 1) if isinstance(event, yaml.AliasEvent) else 1
        if isinstance(event, yaml.CollectionStartEvent):
            opened.append((event, values))
            sizes[event.anchor] = most_values  # within itself it has no end
        elif isinstance(event, yaml.CollectionEndEvent):
            start, before = opened.pop()
            sizes[start.anchor] = values - before
        if values > most_values or len(opened) > MOST_LEVELS:
            return True
    return False


def parse_yaml(text: str | bytes, where: str, room: int = 1) -> Any:
    """Refuses what would take for ever to read. `room` multiplies the limits on size."""
    try:
        if len(text) > room * MOST_BYTES or _is_too_large(text, room * MOST_VALUES):
            raise WardcastError(
                f"{where} is larger or more deeply nested than such a file can be. Check that it is the right one, "
                "and shorten long lists of codes with a prefix or a regular expression."
            )
        return yaml.load(text, _Loader)
    except yaml.YAMLError as error:
        raise WardcastError(f"{where} is not valid YAML: {' '.join(str(error).split())}. Correct it.") from error
    except ValueError as error:  # YAML took a code such as 2024-13-45 for a date
        raise WardcastError(f"{where} has a date or a number that cannot be ({error}). Put codes in quotes.") from error


def read_yaml(path: Path, room: int = 1) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            content = parse_yaml(file.read(room * MOST_BYTES + 1), str(path), room)
    except OSError as error:
        raise WardcastError(f"{path} cannot be read: {error.strerror}. Give a YAML file.") from error
    if not isinstance(content, dict | None):
        raise WardcastError(f"{path} does not hold settings. Write one `key: value` on each line.")
    return content or {}


def explained(error: ValidationError, path: Path, keys: Collection[str]) -> WardcastError:
    """The first fault, with its place in the file. `keys` are all that such a file may have."""
    problem = min(error.errors(), key=lambda problem: problem["type"] != "extra_forbidden")
    place, cause = ".".join(map(str, problem["loc"])), problem["msg"].removeprefix("Value error, ")
    if problem["type"] == "extra_forbidden":
        cause = "unknown key. " + suggest(str(problem["loc"][-1]), keys)
    elif problem["type"] == "string_type":
        cause = 'it must be text: put it in quotes, as in "{column}" or "no"'
    return WardcastError(f"{path}{', ' * bool(place)}{place}: {cause.rstrip('.')}{'.' * ('?' not in cause)}")
