"""What is known about a source: its files, columns, codes and units."""

from datetime import datetime
from pathlib import Path

import polars as pl
import yaml
from pydantic import BaseModel, ConfigDict

from wardcast.errors import WardcastError, suggest

SPECS = Path(__file__).parent / "specs"


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class Files(Section):
    suffix: str
    record_number: str  # a pattern for the file's stem, with one group
    example: str
    missing: list[str]  # spellings of an empty cell, in any letter case


class Measurement(Section):
    column: str
    family: str
    unit: str
    loinc: str
    description: str

    @property
    def code(self) -> str:
        return f"{self.family}//{self.column}//{self.unit}"


class Outcome(Section):
    """A 0/1 column that turns 1 `lead_hours` before onset."""

    column: str
    lead_hours: float
    onset: str
    on_arrival: str


class SourceSpec(Section):
    """A source with one table of numbers per subject, one row per time."""

    metadata: dict[str, str]
    files: Files
    origin: datetime
    hours: str
    age_years: str
    measurements: list[Measurement]
    categories: dict[str, dict[int, str | None]]  # column: {value: code}
    static_values: dict[str, str]  # column: code
    outcome: Outcome
    descriptions: dict[str, str]

    @property
    def constants(self) -> list[str]:
        """Columns that repeat one fact on every row."""
        return [name for name in (self.age_years, *self.categories, *self.static_values) if name != self.hours]

    @property
    def columns(self) -> list[str]:
        return [*(each.column for each in self.measurements), *self.constants, self.hours, self.outcome.column]

    def code_table(self) -> pl.DataFrame:
        measured = [(each.code, each.description, [f"LOINC/{each.loinc}"]) for each in self.measurements]
        others = [(code, description, None) for code, description in self.descriptions.items()]
        return pl.DataFrame([*measured, *others], schema=["code", "description", "parent_codes"], orient="row")


def source_names() -> list[str]:
    return sorted(path.stem for path in SPECS.glob("*.yaml"))


def load_spec(source: str) -> SourceSpec:
    if source not in source_names():
        raise WardcastError(f'There is no source "{source}". {suggest(source, source_names())}')
    return SourceSpec.model_validate(yaml.safe_load((SPECS / f"{source}.yaml").read_text(encoding="utf-8")))
