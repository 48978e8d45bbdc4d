"""Read the user's settings from a YAML file and from `key=value` pairs, and check them."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from datetime import date
from pathlib import Path
from typing import Any, cast

from pydantic import TypeAdapter, ValidationError

from wardcast.documents import parse_yaml, read_yaml
from wardcast.errors import WardcastError, suggest
from wardcast.evaluation.settings import Evaluating
from wardcast.finetuning.settings import TaskSettings, Tuning
from wardcast.model.settings import Group
from wardcast.store import as_hours
from wardcast.training.presets import INHERITED, with_defaults
from wardcast.training.settings import Settings

Given = Mapping[str, Any] | Path | str | None
LISTS = (
    "alerts",
    "concepts",
    "horizons_hours",
    "time_bins_hours",
    "windows_hours",
    "finetune.trusted_codes",
    "evaluate.baselines",
    "evaluate.cells",
)
TABLES = ("sequence.code_map", "sequence.cut_offs")  # their keys are codes, not settings


def read_settings(config: Given = None, pairs: Sequence[str] = ()) -> dict[str, Any]:
    """What the user set, by dotted key. `config` is a mapping or a YAML file; `key=value` pairs override it."""
    given = _flatten(config if isinstance(config, Mapping) else read_yaml(Path(config)) if config else {})
    for pair in pairs:
        key, _, text = pair.partition("=")
        if not text.strip():
            raise WardcastError(f"--set {pair}: no value is given. Write it as key=value, such as max_steps=100.")
        given |= _flatten({key.strip(): parse_yaml(text, f"--set {pair}")})
    known = _flatten(asdict(TaskSettings()) | {"evaluate": asdict(Evaluating())})
    for key, value in given.items():
        if within := [name for name in known if name.startswith(f"{key}.")]:
            raise WardcastError(f'"{key}" is a group of settings. Set one of them, such as {within[0]}.')
        if key not in known:
            grouped = [name for name in known if name.endswith(f".{key}")]
            raise WardcastError(f'Unknown setting "{key}". {suggest(grouped[0] if grouped else key, known)}')
        if isinstance(value, bool) and not isinstance(known[key], bool) and key != "finetune.direct":
            raise WardcastError(f"Setting {key}: {value} will not do, as it is not a switch.")
        if key in LISTS and isinstance(value, str | int | float):
            given[key] = [item.strip() for item in str(value).split(",")]
        if key.endswith("_hours"):
            given[key] = list(map(as_hours, given[key])) if isinstance(given[key], list | tuple) else as_hours(value)
        if key in ("sequence.exclude", "sequence.aggregate") and isinstance(value, int | float):
            given[key] = str(value)
        if isinstance(value, date):
            given[key] = value.isoformat()
        if key == "init_from" and isinstance(value, str | int | float | Path):
            given[key] = os.path.normpath(Path(os.path.expanduser(str(value))).absolute())  # noqa: PTH111
    return given


def resolve_settings(
    given: Mapping[str, Any],
    base: Mapping[str, Any] | None = None,
    source: Mapping[str, Any] | None = None,
    kind: type[Settings] = Settings,
) -> Settings:
    """The defaults, then the form of the `source` run, then a run's own `base` settings, then what the user set."""
    nested: dict[str, Any] = {}
    chosen = with_defaults(_flatten(base or {}) | dict(given), _flatten(source or {}))
    if isinstance(chosen.get("init_from"), str):
        chosen["init_from"] = Path(chosen["init_from"]).name
    for key, value in chosen.items():
        *groups, name = key.split(".")
        level = nested
        for group in groups:
            level = level.setdefault(group, {})
        level[name] = value
    _validated(Evaluating, nested.get("evaluate", {}), "evaluate.")
    return _validated(kind, nested)


def evaluation_settings(given: Mapping[str, Any]) -> Evaluating:
    own = {key.removeprefix("evaluate."): value for key, value in given.items() if key.startswith("evaluate.")}
    return _validated(Evaluating, own, "evaluate.")


def _validated(kind: type[Group], nested: Mapping[str, Any], prefix: str = "") -> Group:
    try:
        return TypeAdapter(kind).validate_python(nested)
    except ValidationError as error:
        problem = error.errors()[0]
        key = prefix + ".".join(part for part in problem["loc"] if isinstance(part, str))
        raise WardcastError(f"Setting {key}: {problem['input']!r} will not do. {problem['msg']}.") from error


def task_settings(given: Mapping[str, Any], pretrained_with: Mapping[str, Any] | None) -> TaskSettings:
    """A pretrained run fixes the network's form and how it reads a record. A file that served it may repeat those."""
    fixed = _flatten(pretrained_with or {})
    for key in ("init_from", "before"):
        if given.get(key) is not None and Path(str(given[key])).name != fixed.get(key):
            raise WardcastError(f"Setting {key}: it belongs to `train`. Pretrain with it, and fine-tune that run.")
    if not any(key.startswith("finetune.") for key in given):
        for name in meant_for_tuning(given, pretrained_with):
            raise WardcastError(f"Setting train.{name}: it is for pretraining. Set finetune.{name}.")
    chosen = resolve_settings(given, fixed | {"max_steps": None} if fixed else None, kind=TaskSettings)
    for key, value in _flatten(asdict(chosen)).items():
        is_free = not key.startswith(INHERITED) or key in ("model.dropout", "sequence.exclude")
        if not is_free and value is not None and value != fixed.get(key, value):
            raise WardcastError(
                f"Setting {key}: the run was trained with {fixed[key]!r}. Remove it, or begin from scratch."
            )
    return cast(TaskSettings, chosen)


def meant_for_tuning(given: Mapping[str, Any], pretrained_with: Mapping[str, Any] | None) -> list[str]:
    """The `train` settings that did not serve pretraining, and whose namesakes in `finetune` are not given."""
    served = _flatten(pretrained_with or {})
    names = (name for name in vars(Tuning()) if f"train.{name}" in given and f"finetune.{name}" not in given)
    return [name for name in names if given[f"train.{name}"] != served.get(f"train.{name}")]


def scoring_horizons(given: Mapping[str, Any], trained_with: Mapping[str, Any]) -> list[float]:
    """The one setting that can change after training. A file that served training may repeat the others."""
    asked, fixed = resolve_settings(given, trained_with), _flatten(trained_with)
    for key, value in _flatten(asdict(asked)).items():
        is_left_open = value is None or (key, value) == ("train.lanes", 0)
        if key != "horizons_hours" and not is_left_open and value != fixed.get(key, value):
            trained = "the default" if fixed[key] is None else repr(fixed[key])
            raise WardcastError(f"Setting {key}: the run was trained with {trained}. Remove it, or train another run.")
    return asked.horizons_hours or fixed["horizons_hours"]


def _flatten(nested: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in nested.items():
        flat |= (
            _flatten(value, f"{prefix}{key}.")
            if isinstance(value, Mapping) and value and f"{prefix}{key}" not in TABLES
            else {f"{prefix}{key}": value}
        )
    return flat
