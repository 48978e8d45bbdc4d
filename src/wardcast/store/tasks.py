"""Which of a codebook's concepts and alert events are meant."""

from collections.abc import Mapping
from typing import Any

from wardcast.errors import WardcastError, suggest


def choose_tasks(
    book: Mapping[str, Any], kind: str, task_set: str | None, wanted: list[str] | None, missing: Mapping[str, str]
) -> tuple[list[str], dict[str, str]]:
    """The "concepts" or "alerts" that are `wanted`, or in the task set, or else all; and those left out, with why.

    `missing` says why the data does not support some. One that is wanted by name must be supported.
    """
    defined, sets = book["registry"][kind], book["registry"]["task_sets"]
    if task_set is not None and task_set not in sets:
        raise WardcastError(f'Setting task_set: "{task_set}" is not defined. {suggest(task_set, sets)}')
    for name in wanted or ():
        if name not in defined:
            raise WardcastError(f'Setting {kind}: "{name}" is not defined. {suggest(name, defined)}')
        if name in missing:
            raise WardcastError(
                f'Setting {kind}: "{name}" cannot be used, because {missing[name]}. '
                f"Remove it; this data supports {', '.join(name for name in defined if name not in missing) or 'none'}."
            )
    if wanted is None and task_set is not None:
        wanted = sets[task_set][kind]
        if "sepsis3" in wanted and book["mapping"]["has_cultures"] and "sidecars/" in missing.get("sepsis3", ""):
            raise WardcastError(
                f"Setting task_set: {task_set} has sepsis3, and {missing['sepsis3']}. "
                "Make the data with `wardcast extract`, which writes that file, or choose v1."
            )
    meant = [name for name in defined if wanted is None or name in wanted]
    return [name for name in meant if name not in missing], {name: missing[name] for name in meant if name in missing}
