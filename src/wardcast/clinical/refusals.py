"""Why a definitions file does not fit the schema: the key as the user wrote it, and what to write there."""

from pathlib import Path
from typing import Any, get_args

from pydantic import BaseModel, ValidationError

from wardcast.errors import WardcastError, suggest

NUMBER = "it must be a number. Write it as 5.5, with a point and no unit"
WHOLE_NUMBER = "it must be a whole number. Write it as 2"
TABLE = "it must hold keys and values. Write them indented beneath it, or as {{key: value}}"
YES_OR_NO = "it must be true or false. Write one of those"
CAUSES = {
    "missing": "it is missing. Add it",
    "string_type": 'it must be text. Give one word, or put it in quotes, as in "no"',
    "float_parsing": NUMBER,
    "float_type": NUMBER,
    "finite_number": NUMBER,
    "int_parsing": WHOLE_NUMBER,
    "int_type": WHOLE_NUMBER,
    "int_from_float": WHOLE_NUMBER,
    "bool_parsing": YES_OR_NO,
    "bool_type": YES_OR_NO,
    "dict_type": TABLE,
    "model_type": TABLE,
    "tuple_type": "it must be a range. Write it as [lowest, highest]",
    "too_long": "it must be a range. Write it as [lowest, highest], with a point in decimals",
    "too_short": "it is empty. Give at least one entry",
    "invalid_key": "this is not a key. Write decimals with a point, and put text that has a comma in quotes",
    "literal_error": "that is not a choice. Give {expected}",
    "greater_than": "it is too small. Give more than {gt:g}",
    "greater_than_equal": "it is too small. Give {ge:g} or more",
    "less_than_equal": "it is too large. Give {le:g} or less",
}


def refusal(error: ValidationError, path: Path, model: type[BaseModel], content: Any) -> WardcastError:
    """The first fault. A misspelt key comes before the missing one that it causes."""
    problem = min(error.errors(), key=lambda problem: problem["type"] not in ("extra_forbidden", "invalid_key"))
    kind, place = problem["type"], problem["loc"]
    if kind == "extra_forbidden":
        cause = f"unknown key. {suggest(str(place[-1]), _keys_at(model, place[:-1]))}"
    elif place[-1] == "[key]":
        cause = 'YAML does not read this name as text. Put it in quotes, as in "no"'
        place = (*place[:-2], str(problem["input"]))
    elif kind == "missing" and isinstance(place[-1], int):
        cause = CAUSES["tuple_type"]
    elif kind in CAUSES:
        cause = CAUSES[kind].format_map(problem.get("ctx", {}))
    else:
        cause = problem["msg"].removeprefix("Value error, ")
    return WardcastError(f"{path}, {_as_written(place, content)}: {cause}{'.' * (cause[-1] not in '.?')}")


def _as_written(place: tuple[int | str, ...], content: Any) -> str:
    """Entries of a list count from 1. A lone entry, which is read as a list of one, gets no number."""
    words = []
    for step in place:
        if isinstance(content, list) and isinstance(step, int):
            words.append(f"[{step + 1}]")
            content = content[step] if step < len(content) else None
        elif isinstance(step, str) or (isinstance(content, dict) and step in content):
            words.append(f".{step}")
            content = content.get(step) if isinstance(content, dict) else None
    return "".join(words).removeprefix(".")


def _keys_at(model: type[BaseModel], place: tuple[int | str, ...]) -> list[str]:
    steps = iter(place)
    for step in steps:
        if step in model.model_fields:
            annotation = model.model_fields[str(step)].annotation
            if getattr(annotation, "__origin__", None) is dict:
                next(steps)  # the user's own name for the entry
            model = _model_in(annotation) or model
    return list(model.model_fields)


def _model_in(annotation: Any) -> type[BaseModel] | None:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return annotation
    return next(filter(None, map(_model_in, get_args(annotation))), None)
