"""A job is one call to a public function, and is known by a key of all that it depends on."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path
from typing import Any

from wardcast.study.digests import digest

RELEASE = version("wardcast")


@dataclass(frozen=True)
class Input:
    """A path among a job's arguments. Its key stands for it, so files can move."""

    path: Path
    key: str
    maker: str | None = None  # the job that writes it
    stamps: Mapping[Path, str] = field(default_factory=dict)  # of the user's files, when they were read
    scheme: str = ""  # that makes a URL of the path


@dataclass(frozen=True)
class Job:
    name: str
    function: str
    arguments: dict[str, Any]  # without those of `placed`
    placed: dict[str, Any]  # the arguments that say where the output goes
    output: Path
    key: str
    inputs: list[Input]
    resumes: bool
    cache: Path | None  # a folder that it may add to, besides

    @property
    def after(self) -> list[str]:
        return sorted({each.maker for each in self.inputs if each.maker})

    def made(self, part: str = "") -> Input:
        return Input(self.output / part, digest([self.key, part]), self.name)


def new_job(
    name: str, function: str, arguments: dict[str, Any], output: Path, *, placed: dict[str, Any] | None = None,
    also: tuple[Input, ...] = (), resumes: bool = False, cache: Path | None = None,
) -> Job:  # fmt: skip
    inputs = list(also)

    def spelled(each: Input) -> str:
        inputs.append(each)
        return f"{each.scheme}{each.path}"

    paths = _replacing(arguments, spelled)
    key = digest([RELEASE, function, _replacing([arguments, *also], lambda each: each.key)])
    return Job(name, function, paths, placed or {"out": output}, output, key, inputs, resumes, cache)


def _replacing(value: Any, by: Callable[[Input], str]) -> Any:
    if isinstance(value, dict):
        return {key: _replacing(each, by) for key, each in value.items()}
    if isinstance(value, list):
        return [_replacing(each, by) for each in value]
    return by(value) if isinstance(value, Input) else value
