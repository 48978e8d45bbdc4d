"""The study file: its data, arms, seeds and stages."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from wardcast.documents import explained, read_yaml
from wardcast.errors import suggest
from wardcast.evaluation.analyses import ANALYSES
from wardcast.gate.clearing import LEAST_MIN_COUNT, MOST_MIN_COUNT
from wardcast.reporting.published import sources_published
from wardcast.study.kinds import KINDS

DATA, SUMMARY, SET_ASIDE = "data", "summary", "set-aside"  # the folders beside those of the stages


def _name(name: str) -> str:
    is_device = re.fullmatch(r"con|prn|aux|nul|(com|lpt)\d", name.lower())
    if is_device or not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]{0,59}", name):
        raise ValueError("it cannot name a folder. Use up to 60 letters, digits, hyphens and underscores")
    return name


def _require_distinct(names: Iterable[Any], what: str) -> None:
    """Some disks do not tell capitals apart."""
    folded = [str(name).lower() for name in names]
    for name in (name for name in folded if folded.count(name) > 1):
        raise ValueError(f'"{name}" is among the {what} twice, or differs only by capitals. Change one')


Several = BeforeValidator(lambda given: given if isinstance(given, list) else [given])
Name = Annotated[str, BeforeValidator(lambda name: str(name) if type(name) is int else name), AfterValidator(_name)]
Seed = Annotated[int, Field(ge=0, lt=2**31, strict=True)]
Settings = Annotated[dict[str, Any], BeforeValidator(lambda given: {} if given is None else given)]
FORMS = {
    "path": (),
    "extract": ("from", "split", "seed", "by_stay"),
    "synth": ("subjects", "seed", "parameters", "into"),
}


class Part(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    @property
    def keys(self) -> list[str]:
        return [key for key, value in self.model_dump(by_alias=True, exclude_unset=True).items() if value is not None]


class Source(Part):
    path: str | None = None
    extract: str | None = None
    inputs: Annotated[list[str], Several] = Field([], alias="from")
    split: str | None = None
    by_stay: bool = False
    synth: str | None = None
    subjects: Annotated[int, Field(ge=1)] | list[Annotated[int, Field(ge=1)]] | None = None
    parameters: dict[str, Any] = {}
    into: str | None = None
    seed: Seed = 0
    labels: Name | None = None  # one of its own, under labels/
    definitions: Annotated[list[str], Several] = []

    @model_validator(mode="after")
    def _one_form(self) -> Self:
        if len(forms := [form for form in FORMS if form in self.keys]) != 1:
            raise ValueError("give one of path, extract and synth")
        for key in set(self.keys) - {*forms, *FORMS[forms[0]], "labels", "definitions"}:
            raise ValueError(f"{key} does not go with {forms[0]}. Remove it")
        if self.extract and not self.inputs:
            raise ValueError("say with `from` where the tables are")
        if self.subjects == [] or (self.into and self.subjects):
            raise ValueError("give at least one number of subjects, or none with `into`, which keeps them all")
        return self


class Stage(Part):
    do: str
    data: Annotated[list[Name], Several, Field(min_length=1)] | None = None
    settings: Settings = {}
    run: str | None = None
    store: str | None = None
    task: str | dict[str, Any] | None = None
    labels: str | None = None
    at: str | None = None
    split: str | None = None
    what: str | None = None
    only: str | None = None
    published: str | None = None
    min_count: Annotated[int, Field(ge=LEAST_MIN_COUNT, le=MOST_MIN_COUNT)] | None = None
    allow: Annotated[list[str], Several] | None = None
    max_bytes: Annotated[int, Field(ge=1)] | None = None

    @model_validator(mode="after")
    def _fits_its_kind(self) -> Self:
        if (kind := KINDS.get(self.do)) is None:
            raise ValueError(f'no stage can do "{self.do}". {suggest(self.do, KINDS)}')
        for key in set(self.keys) - {"do", *kind.requires, *kind.allows}:
            raise ValueError(f"{self.do} takes no {key}. It takes {', '.join([*kind.requires, *kind.allows])}")
        for key in set(kind.requires) - set(self.keys):
            raise ValueError(f"{self.do} needs a {key}. Add it")
        for key, choices in (("only", ANALYSES), ("published", sources_published())):
            if (given := getattr(self, key)) not in (None, *choices):
                raise ValueError(f'{key} cannot be "{given}". {suggest(given, choices)}')
        return self


class Study(Part):
    description: str = ""
    data: dict[Name, Annotated[Source, BeforeValidator(lambda s: {"path": s} if isinstance(s, str) else s)]] = Field(
        min_length=1
    )
    settings: Settings = {}
    arms: dict[Name, Settings] = Field({"default": {}}, min_length=1)  # the first is the default
    seeds: Annotated[list[Seed], Several] = Field([0], min_length=1)
    stages: dict[Name, Stage] = Field(min_length=1)

    @property
    def sources(self) -> list[tuple[str, Source]]:
        """A list of sizes stands for one data set of each."""
        found = []
        for name, source in self.data.items():
            sizes = {f"{name}-{n}": n for n in source.subjects} if isinstance(source.subjects, list) else {}
            found += [(each, source.model_copy(update={"subjects": n})) for each, n in sizes.items()] or [
                (name, source)
            ]
        return found

    @model_validator(mode="after")
    def _names_differ(self) -> Self:
        _require_distinct((name for name, _ in self.sources), "data")
        for what in ("arms", "seeds", "stages"):
            _require_distinct(getattr(self, what), what)
        for name in {DATA, SUMMARY, SET_ASIDE} & {name.lower() for name in self.stages}:
            raise ValueError(f'the study has a folder of its own named "{name}". Give the stage another name')
        return self


def read_study(path: Path) -> Study:
    try:
        return Study.model_validate(read_yaml(path))
    except ValidationError as error:
        place = min(error.errors(), key=lambda problem: problem["type"] != "extra_forbidden")["loc"]
        part: type[Part] = Source if place[:1] == ("data",) else Stage if place[:1] == ("stages",) else Study
        raise explained(error, path, [field.alias or key for key, field in part.model_fields.items()]) from error
