"""The application, and the arguments that commands share."""

import json as json_module
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

from cyclopts import App, Parameter

from wardcast.console import show_summary

app = App(
    name="wardcast",
    help="Train a streaming model on a hospital's own records, forecast each patient's course, and test the forecasts.",
    default_parameter=Parameter(negative=()),
    result_action="return_value",
    suppress_keyboard_interrupt=False,
)

Data = Annotated[Path, Parameter(help="A MEDS folder, or a store made by `prepare`.")]
RunFolder = Annotated[Path, Parameter(help="A folder made by `train`.")]
NewFolder = Annotated[Path, Parameter(help="The folder to write.")]
Config = Annotated[Path | None, Parameter(help="A YAML file of settings.")]
Pairs = Annotated[
    list[str] | None,
    Parameter(name="--set", help="One setting, as key=value. Repeat it for more.", consume_multiple=True),
]
Own = Annotated[
    list[Path] | None,
    Parameter(
        name="--definitions", help="A YAML file of your own concepts, alert events or mapping. Repeat it for more."
    ),
]
Meds = Annotated[Path, Parameter(help="A MEDS folder.")]
Overwrite = Annotated[bool, Parameter(help="Replace an earlier output.")]
Json = Annotated[bool, Parameter(help="Print the result as JSON.")]


def given_settings(config: Path | None, pairs: list[str] | None) -> dict[str, Any]:
    if not (config or pairs):
        return {}
    from wardcast.settings import read_settings

    return read_settings(config, pairs or ())


def show(summary: Mapping[str, Any], as_json: bool) -> None:
    if as_json:
        print(json_module.dumps(summary))
    else:
        show_summary(summary)
