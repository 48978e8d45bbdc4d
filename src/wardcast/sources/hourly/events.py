"""Rows of numbers, one per subject and hour, as MEDS events."""

import polars as pl

from wardcast.records import EVENT_SCHEMA
from wardcast.sources.hourly.spec import SourceSpec
from wardcast.sources.hourly.tables import refuse_rows

HOURS_PER_YEAR = 365.25 * 24
MAX_YEARS = 150
FIRST_ROW = pl.col("subject_id").ne_missing(pl.col("subject_id").shift())


def check_rows(rows: pl.DataFrame, spec: SourceSpec) -> None:
    """Refuse rows, sorted by subject and hour, whose time, label or static facts are in doubt."""
    hours, label, age = pl.col(spec.hours), pl.col(spec.outcome.column), pl.col(spec.age_years)
    checks = [
        (spec.hours, ~hours.is_between(0, MAX_YEARS * HOURS_PER_YEAR).fill_null(False), "not an hour of the stay"),
        (spec.hours, ~FIRST_ROW & (hours == hours.shift()), "as on another line"),
        (spec.outcome.column, ~label.is_in([0.0, 1.0]).fill_null(False), "not 0 or 1"),
        (spec.outcome.column, ~FIRST_ROW & (label < label.shift()), "though it was 1 at an earlier hour"),
        (spec.age_years, ~age.is_between(0, MAX_YEARS), "not an age in years"),
    ]
    for name, codes in spec.categories.items():
        checks.append((name, ~pl.col(name).is_in(list(map(float, codes))), f"not {' or '.join(map(str, codes))}"))
    for name in spec.constants:
        checks.append((name, ~FIRST_ROW & pl.col(name).ne_missing(pl.col(name).shift()), "unlike the hour before"))
    for name, wrong, cause in checks:
        refuse_rows(rows, wrong, f"{name} is {{}}, {cause}", name)


def rows_to_events(rows: pl.DataFrame, spec: SourceSpec) -> pl.DataFrame:
    """The events of checked rows, in no particular order."""
    hours, label = pl.col(spec.hours), pl.col(spec.outcome.column)

    def at(hours: pl.Expr) -> pl.Expr:
        return pl.lit(spec.origin) + pl.duration(microseconds=(hours * 3.6e9).round().cast(pl.Int64))

    def events(chosen: pl.LazyFrame, code: str, **columns: pl.Expr) -> pl.LazyFrame:
        given = {"subject_id": pl.col("subject_id"), "code": pl.lit(code), **columns}
        return chosen.select(
            given.get(name, pl.lit(None)).cast(kind).alias(name) for name, kind in EVENT_SCHEMA.items()
        )

    every, first = rows.lazy(), rows.filter(FIRST_ROW).lazy()
    visit = pl.col("subject_id")
    born = at(-pl.col(spec.age_years) * HOURS_PER_YEAR)
    parts = [events(first.drop_nulls(spec.age_years), "MEDS_BIRTH", time=born)]
    for name, codes in spec.categories.items():
        parts += [events(first.filter(pl.col(name) == value), code) for value, code in codes.items() if code]
    for name, code in spec.static_values.items():
        parts.append(events(first.drop_nulls(name), code, numeric_value=pl.col(name)))
    for each in spec.measurements:
        measured = every.drop_nulls(each.column)
        parts.append(events(measured, each.code, time=at(hours), numeric_value=pl.col(each.column), visit_id=visit))
    turned = every.filter(~FIRST_ROW & (label > label.shift()))
    parts.append(events(turned, spec.outcome.onset, time=at(hours + spec.outcome.lead_hours), visit_id=visit))
    parts.append(events(first.filter(label == 1), spec.outcome.on_arrival, time=at(hours), visit_id=visit))
    return pl.concat(parts).collect()
