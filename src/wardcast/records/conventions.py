"""What a data set's dataset.json says about how its rows are to be read."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from wardcast.errors import WardcastError

UNIT = "unit"


@dataclass(frozen=True)
class Conventions:
    modifiers: tuple[str, ...] = (UNIT,)  # columns whose text is part of the code, in the order of joining
    birth_code: str | None = None
    utc: bool = False  # times that carry no zone were converted to UTC


def read_conventions(metadata: Mapping[str, Any], where: str) -> Conventions:
    columns, birth_code = metadata.get("code_modifier_columns") or [], metadata.get("birth_code")
    if not isinstance(columns, list) or not all(isinstance(name, str) for name in columns):
        raise WardcastError(f'{where}: "code_modifier_columns" is not a list of column names. Write it as ["unit"].')
    if birth_code is not None and not (isinstance(birth_code, str) and birth_code):
        raise WardcastError(f'{where}: "birth_code" is not a code. Give the code that marks a birth, such as "DOB".')
    names = dict.fromkeys(name for name in columns if name.strip().lower() != UNIT)
    if taken := names.keys() & {"subject_id", "time", "code", "numeric_value", "visit_id"}:
        raise WardcastError(f'{where}: "{min(taken)}" cannot modify a code. Remove it from "code_modifier_columns".')
    return Conventions((*names, UNIT), birth_code, metadata.get("time_zone") == "UTC")
