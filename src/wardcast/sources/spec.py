"""The spec language: how a source's tables become events. docs/spec.md is its manual."""

import io
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from importlib.resources import files
from itertools import product
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from zoneinfo import ZoneInfo

import polars as pl
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from wardcast.documents import explained, read_yaml
from wardcast.errors import WardcastError, suggest

PLACEHOLDER = re.compile(r"\{([^{}]+)\}")
CELL = "cell"  # within an event that has `each`: the column in hand


def _parsed(sql: str) -> str:
    try:
        pl.sql_expr(sql)
    except pl.exceptions.PolarsError as error:
        raise ValueError(f"not an SQL expression ({error})") from error
    return sql


def _stands_alone(sql: str, whole_files: bool) -> bool:
    """Whether each row gets one value, and the same one wherever the table is cut into chunks."""
    expression, file_name = pl.sql_expr(sql), {"Column": "file_name"}
    if whole_files:  # a window within a file is as good as a column of it
        tree = json.loads(
            expression.meta.serialize(format="json"),
            object_hook=lambda node: (
                {"Column": "@window"} if file_name in node.get("Over", {}).get("partition_by", ()) else node
            ),
        )
        expression = pl.Expr.deserialize(io.StringIO(json.dumps(tree)), format="json")
    meta = expression.meta
    # Some operations ask for the columns' types, which are not known yet. Any that fit will do.
    for schema in (None, *(dict.fromkeys(meta.root_names(), dtype) for dtype in (pl.Null, pl.String))):
        with suppress(pl.exceptions.PolarsError):
            return meta.is_row_separable(schema=schema) and (
                meta.is_length_preserving(schema=schema) or meta.is_scalar(schema=schema)
            )
    raise ValueError(f'the types in "{sql}" cannot be worked out. Split it into several derived columns')


def _zone(name: str) -> str:
    try:
        return ZoneInfo(name).key
    except (KeyError, OSError) as error:
        raise ValueError("not a time zone, such as Europe/Copenhagen") from error


def _whole_date(pattern: str) -> str:
    if re.search(r"%-?[yD]|%x", pattern):
        raise ValueError("a year of two digits could be in either century. Add the century in a derived column")
    if not re.search(r"%[-_0]?[dejFs+cv]", pattern):
        raise ValueError("a time needs its day. Add the period's last day in a derived column")
    return pattern


def _or_just(key: str) -> BeforeValidator:
    """A rule may be written as its main field alone."""
    return BeforeValidator(lambda given: given if isinstance(given, dict | BaseModel) else {key: given})


def _pairs(given: Any) -> Any:
    return given if isinstance(given, dict) else {name: name for name in _listed(given)}


def _listed(given: Any) -> Any:
    return given if isinstance(given, list) else [given]


def sql_columns(sql: str | None) -> list[str]:
    return pl.sql_expr(sql).meta.root_names() if sql else []


Sql = Annotated[str, AfterValidator(_parsed)]
Format = Annotated[str, AfterValidator(_whole_date)]
Names = Annotated[list[str], BeforeValidator(_listed)]
Pairs = Annotated[dict[str, str], BeforeValidator(_pairs)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True, allow_inf_nan=False)


class TimeRule(Section):
    column: str  # or a template, such as "{date} {hour}:{minute}"
    format: Format | None = None
    date_only: bool | None = None  # None: only the values without a time of day are
    plus: float | str = 0.0  # a number, or a column of them
    unit: Literal["seconds", "minutes", "hours", "days", "years"] = "minutes"
    otherwise: "Time | None" = None
    earliest: "Time | None" = None
    latest: "Time | None" = None

    @property
    def template(self) -> str:
        is_template = PLACEHOLDER.search(self.column) or re.match(r"\d{4}-\d\d-\d\d", self.column)
        return self.column if is_template else f"{{{self.column}}}"

    def of_column(self, column: str) -> "TimeRule":
        """With `column` in the place of `cell`, here and in the rules within."""
        within = {
            key: rule.of_column(column) for key in ("otherwise", "earliest", "latest") if (rule := getattr(self, key))
        }
        return self.model_copy(update={"column": self.template.replace(f"{{{CELL}}}", f"{{{column}}}"), **within})

    def reads(self) -> Iterator[str]:
        yield from PLACEHOLDER.findall(self.template)
        yield from [self.plus] if isinstance(self.plus, str) else []
        for rule in filter(None, (self.otherwise, self.earliest, self.latest)):
            yield from rule.reads()


Time = Annotated[TimeRule, _or_just("column")]


class ValueRule(Section):
    column: str
    part: int | None = Field(None, ge=1)  # of a result such as 120/80


class ColumnRule(Section):
    """A derived column. The steps apply in this order."""

    sql: Sql
    pattern: str | None = None  # keep the first group
    replace: dict[str, str] = {}
    map: dict[str, str | None] = {}
    tidy: Literal["integer", "drug_name"] | None = None
    matches: Literal["antibiotic", "not_systemic"] | None = None  # true or false, by word_lists.yaml

    @model_validator(mode="after")
    def patterns_compile(self) -> Self:
        for pattern in filter(None, (self.pattern, *self.replace)):
            try:
                pl.Series([""]).str.contains(pattern)
            except pl.exceptions.PolarsError as error:
                raise ValueError(f"{pattern} is not a regular expression") from error
        if self.pattern and not re.search(r"(?<!\\)\((?!\?[a-z]*[:)])", self.pattern):
            raise ValueError("`pattern` needs a group in brackets: the part to keep")
        return self


class Join(Section):
    table: str
    by: Pairs  # this table's column: the other's
    take: Pairs = {}  # the name to use here: the other's column
    required: bool = False
    pick: Literal["min", "max", "commonest"] | None = None


class Rows(Section):
    """What events and sidecars share."""

    where: Sql | None = None
    visit: bool = True

    def reads(self) -> Iterator[str]:
        yield from sql_columns(self.where)


class Event(Rows):
    code: str
    time: Time  # `static` for a fact without one
    value: Annotated[ValueRule, _or_just("column")] | None = None
    available: Time | None = None
    lag_hours: float | None = Field(None, ge=0, le=24 * 366)
    each: Pairs = {}  # column: its `{name}` in the code
    distinct: bool = False
    description: str | None = None
    loinc: str | None = None

    @property
    def is_static(self) -> bool:
        return self.time.column == "static"

    @model_validator(mode="after")
    def static_facts_are_always_known(self) -> Self:
        if self.is_static and (self.available or self.lag_hours):
            raise ValueError("a static fact is seen from the first step, so it cannot wait. Give it a `time` instead")
        return self

    def times(self) -> list[TimeRule]:
        return [rule for rule in (None if self.is_static else self.time, self.available) if rule]

    def expanded(self) -> list[tuple["Event", str | None]]:
        """One event per column of `each`, with that column."""
        named = [(self._of(column, name), column) for column, name in self.each.items()]
        return [*named] or [(self, None)]

    def _of(self, column: str, name: str) -> "Event":
        """A time rule names its real column, as what is learned of one column says nothing of the next."""
        texts = {key: text.replace("{name}", name) for key, text in self._templates()}
        rules = {
            key: rule.of_column(column)
            for key in ("time", "available")
            if (rule := getattr(self, key)) and not self.is_static
        }
        return self.model_copy(update=texts | rules)

    def _templates(self) -> list[tuple[str, str]]:
        return [(key, text) for key in ("code", "description", "loinc") if (text := getattr(self, key))]

    def reads(self) -> Iterator[str]:
        names = [*super().reads(), *(name for _, text in self._templates() for name in PLACEHOLDER.findall(text))]
        names += [*(() if self.is_static else self.time.reads()), *(self.available.reads() if self.available else ())]
        names += [self.value.column] if self.value else []
        yield from (name for name in names if not (self.each and name in (CELL, "name")))
        yield from self.each


class Sidecar(Rows):
    """A table that is written beside the events, and is never an input of the model."""

    name: str = Field(pattern=r"^((labels|metadata)/)?\w+$")
    times: dict[str, Time] = {}
    columns: Annotated[dict[str, Sql], BeforeValidator(_pairs)] = {}
    one_per: Names = []

    @property
    def path(self) -> str:
        return f"{self.name}.parquet" if "/" in self.name else f"sidecars/{self.name}.parquet"

    def reads(self) -> Iterator[str]:
        yield from super().reads()
        yield from (name for rule in self.times.values() for name in rule.reads())
        yield from (name for sql in self.columns.values() for name in sql_columns(sql))


class Dialect(Section):
    """How cells are written. A table's own settings outrank the spec's."""

    encoding: str = "utf-8"
    decimal: Literal[".", ","] | None = None
    thousands: Literal[".", ""] | None = None  # what 1.234 holds, where decimals have a comma
    day_first: bool | None = None
    time_format: Format | None = None
    time_zone: Annotated[str, AfterValidator(_zone)] | None = None
    missing: Names = []
    bad_rows: Literal["stop", "drop"] = "stop"
    subject: str | None = None
    visit: str | None = None


class Table(Dialect):
    file: Names = []  # by default, the table's own name
    sheet: str | None = None
    optional: bool = False
    whole_files: bool = False  # no file is cut into chunks, so expressions may look across its rows
    join: Annotated[list[Join], BeforeValidator(_listed)] = []
    numbers: Names = []
    columns: dict[str, Annotated[ColumnRule, _or_just("sql")]] = {}
    refuse: dict[str, Sql] = {}  # what is wrong: when
    where: Sql | None = None
    events: list[Event] = []
    sidecars: list[Sidecar] = []

    @property
    def outputs(self) -> list[Event | Sidecar]:
        return [*self.events, *self.sidecars]

    @model_validator(mode="after")
    def rows_stand_alone(self) -> Self:
        """A table is read in chunks, so an aggregate would depend on where they are cut."""
        expressions = [self.where, *self.refuse.values(), *(rule.sql for rule in self.columns.values())]
        expressions += [output.where for output in self.outputs]
        expressions += [sql for sidecar in self.sidecars for sql in sidecar.columns.values()]
        for sql in filter(None, expressions):
            if not _stands_alone(sql, self.whole_files):
                raise ValueError(
                    f'"{sql}" looks across rows. That takes a join with `pick`, or else `whole_files` '
                    "and OVER (PARTITION BY file_name). DATE, TIME and TIMESTAMP need their format"
                )
        return self

    def raw_columns(self, wanted: list[str]) -> list[str]:
        """The columns that the source must have, for `wanted` to exist after joining and deriving."""
        names = [*wanted, *(name for sql in (self.where, *self.refuse.values()) for name in sql_columns(sql))]
        for name, rule in reversed(self.columns.items()):
            names = [*(other for other in names if other != name), *sql_columns(rule.sql)]
        names += self.numbers
        for join in reversed(self.join):
            names = [*(name for name in names if name not in join.take), *join.by]
        return list(dict.fromkeys(names))

    def output_columns(self) -> list[str]:
        ids = [self.subject, self.visit if any(output.visit for output in self.outputs) else None]
        return [*filter(None, ids), *(name for output in self.outputs for name in output.reads())]


class Subjects(Section):
    """The table that lists the patients. Rows of anyone else are dropped."""

    table: str
    split: str | None = None  # a column that supplies the splits
    group: str | None = None  # a column whose subjects are one person, and so share a split


class Visits(Section):
    """A row without a visit id joins the visit whose span holds its time."""

    table: str
    start: Time
    end: Time


class Download(Section):
    url: str
    files: Names = ["*"]


class Spec(Dialect):
    name: str
    dates: Literal["real", "shifted", "pseudotime"]
    about: dict[str, str] = {}  # for dataset.json
    download: Download | None = None
    subjects: Annotated[Subjects, _or_just("table")] | None = None
    visits: Visits | None = None
    tables: dict[str, Table] = Field(min_length=1)

    @model_validator(mode="after")
    def tables_fit_together(self) -> Self:
        shared = {key: getattr(self, key) for key in Dialect.model_fields}
        for name, table in self.tables.items():
            inherited = {key: value for key, value in shared.items() if key not in table.model_fields_set}
            self.tables[name] = table = table.model_copy(update=inherited | {"file": table.file or [name]})
            if table.outputs and not table.subject:
                raise ValueError(f"table {name} has no `subject`: name the column that identifies the patient")
        for name in [*self.tables, *(section.table for section in (self.subjects, self.visits) if section)]:
            self._require_acyclic(name, [])
        if self.visits and not (self.tables[self.visits.table].visit and self.tables[self.visits.table].subject):
            raise ValueError(f"table {self.visits.table} lists the visits, so it needs `subject` and `visit`")
        for name, table in self.tables.items():
            self._require_one_dialect(name, table)
        self._require_alike_sidecars()
        return self

    def _require_alike_sidecars(self) -> None:
        """Sidecars of one name are pooled, so one table's `one_per` would merge another's rows."""
        first: dict[str, tuple[str, dict[str, object]]] = {}
        for name, table in self.tables.items():
            for sidecar in table.sidecars:
                shape: dict[str, object] = {"times": list(sidecar.times), "columns": set(sidecar.columns)}
                shape |= {"one_per": set(sidecar.one_per), "visit": sidecar.visit}
                other, expected = first.setdefault(sidecar.path, (name, shape))
                if differing := [key for key in shape if shape[key] != expected[key]]:
                    raise ValueError(
                        f"sidecar {sidecar.name} has other `{differing[0]}` in table {name} than in table {other}. "
                        "Make them alike, or give each sidecar its own name"
                    )

    def _require_one_dialect(self, name: str, table: Table) -> None:
        """A column that a join takes is read as this table's own are."""
        rules = [rule for event in table.events for rule in event.times()]
        rules += [rule for sidecar in table.sidecars for rule in sidecar.times.values()]
        melted = [column for event in table.events for column in event.each]
        read_as = {
            ("time_zone", "day_first", "time_format"): [*melted, *(c for rule in rules for c in rule.reads())],
            ("decimal",): [*melted, *table.numbers, *(event.value.column for event in table.events if event.value)],
        }
        for join, (keys, columns) in product(table.join, read_as.items()):
            differing = [key for key in keys if getattr(table, key) != getattr(self.tables[join.table], key)]
            if differing and (taken := sorted(join.take.keys() & set(columns))):
                raise ValueError(
                    f"table {name} takes {taken[0]} from {join.table}, whose `{differing[0]}` differs. "
                    "Set it alike in both"
                )

    def _require_acyclic(self, name: str, through: list[str]) -> None:
        if name not in self.tables:
            raise ValueError(f'"{name}" is not listed under `tables`. {suggest(name, self.tables)}'.rstrip("."))
        if name in through:
            raise ValueError(f"these tables are joined in a circle: {', '.join(through)}")
        for join in self.tables[name].join:
            self._require_acyclic(join.table, [*through, name])


def source_names() -> list[str]:
    return sorted(entry.name.removesuffix(".yaml") for entry in (files(__package__) / "specs").iterdir())


def load_spec(source: str | Path) -> Spec:
    """A built-in source by its name, or a spec file."""
    path = Path(source)
    if source in source_names():
        path = Path(str(files(__package__) / "specs" / f"{source}.yaml"))
    elif not path.is_file():
        if "://" in str(source):  # not repeated, as it may hold a password
            raise WardcastError("The source is a URL. Give a built-in source or a spec file first, then the URL.")
        hint = suggest(str(source), source_names())
        raise WardcastError(f'"{source}" is neither a built-in source nor a spec file. {hint}')
    try:
        return Spec.model_validate(read_yaml(path))
    except ValidationError as error:
        sections = (*Section.__subclasses__(), *Rows.__subclasses__(), *Dialect.__subclasses__())
        raise explained(error, path, {key for section in sections for key in section.model_fields}) from error
