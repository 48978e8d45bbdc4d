"""From a table's raw cells to the columns that its events read: joins, numbers, derived columns and the filter."""

from collections import Counter
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import numpy as np
import polars as pl

from wardcast.documents import read_yaml
from wardcast.errors import WardcastError
from wardcast.records.drugs import drug_name
from wardcast.records.ids import canonical_ids
from wardcast.sources.cells import FILE, ROW, as_text, refusal, without_fillers
from wardcast.sources.headers import FILE_NAME
from wardcast.sources.numbers import NumberReader
from wardcast.sources.spec import ColumnRule, Join, Table, TimeRule
from wardcast.sources.times import SPELLING, TimeReader
from wardcast.store import ranges

MATCHED, HASH = "@matched", "@hash"


def evaluate(sql: str, rows: pl.DataFrame, table: str, *, condition: bool = False) -> pl.Series:
    """One value per row. A condition that is null is false."""
    try:
        values = rows.with_columns(pl.sql_expr(sql).alias("@value"))["@value"]
        return values.cast(pl.Boolean).fill_null(False) if condition else values
    except pl.exceptions.PolarsError as error:
        cause = str(error).partition("\n")[0].rstrip(".")
        raise WardcastError(
            f'Table {table}: "{sql}" cannot be worked out: {cause}. Columns are text unless listed under `numbers`.'
        ) from error


@cache
def _word_pattern(name: str) -> str:
    return "(?i)" + "|".join(read_yaml(Path(__file__).with_name("word_lists.yaml"))[name])


def _keys(rows: pl.DataFrame, columns: Sequence[str]) -> list[pl.Series]:
    return [canonical_ids(as_text(rows[name])).alias(f"@key{place}") for place, name in enumerate(columns)]


def by_size(values: pl.Series) -> pl.Series:
    """Text that is all numbers, as numbers: 9 is less than 10."""
    numbers = values.str.replace(",", ".").cast(pl.Float64, strict=False) if values.dtype == pl.String else values
    return numbers if numbers.null_count() == values.null_count() else values


def _rank(other: pl.DataFrame, column: str, table: Table) -> pl.Series:
    """What `min` and `max` compare: numbers by size, and dates by time."""
    values = by_size(without_fillers(other[column]) if other[column].dtype == pl.String else other[column])
    if values.dtype == pl.String and values.str.to_lowercase().str.contains(SPELLING).any():
        return TimeReader(table, NumberReader(table)).read(TimeRule(column=column), other).time
    return values


def lookup_table(join: Join, other: pl.DataFrame, table: Table) -> pl.DataFrame:
    """One row per key. A key with two different rows would double the rows that meet it, so `pick` must choose."""
    keys = _keys(other, list(join.by.values()))
    names, taken = [key.name for key in keys], list(join.take)
    for place, column in enumerate(join.by.values()):
        if column in (table.subject, table.visit):  # NA is nobody's id, though it may be a test's name
            keys[place] = without_fillers(keys[place])
    rows = other.select(*keys, **{name: pl.col(source) for name, source in join.take.items()})
    if join.pick in ("min", "max"):
        rows = rows.with_columns(_rank(other, source, table).alias(f"@{name}") for name, source in join.take.items())
    rows = rows.drop_nulls(names)
    if join.pick == "commonest":
        counted = rows.drop_nulls(taken).group_by(rows.columns).len("@uses")
        rows = counted.sort("@uses", *taken, descending=[True] + [False] * len(taken))
        rows = rows.unique(names, keep="first").drop("@uses")
    elif join.pick:
        place = getattr(pl.Expr, f"arg_{join.pick}")
        rows = rows.group_by(names).agg(pl.col(name).get(place(pl.col(f"@{name}"))) for name in taken)
    elif (twice := (rows := rows.unique()).select(names).is_duplicated()).any():
        example = ", ".join(rows.filter(twice).sort(names).select(names).row(0))
        raise WardcastError(
            f"Table {join.table} has differing rows for {', '.join(join.by.values())} {example}, so joining it would "
            "double events. Filter it with `where`, or set `pick` in the join to min, max or commonest."
        )
    return rows.with_columns(pl.lit(True).alias(MATCHED), rows.select(names).hash_rows().alias(HASH)).sort(HASH)


def _matches(keys: pl.DataFrame, lookup: pl.DataFrame) -> pl.DataFrame:
    """The row of `lookup` for each row of `keys`, in time that does not grow with `lookup`."""
    if len(lookup) > len(keys):
        wanted = keys.hash_rows().unique().sort().to_numpy()
        hashes = lookup[HASH].to_numpy()
        first, last = np.searchsorted(hashes, wanted), np.searchsorted(hashes, wanted, side="right")
        lookup = lookup[ranges(first, last - first)[0]]
    return keys.join(lookup.drop(HASH), on=keys.columns, how="left", maintain_order="left")


class Deriver:
    """`counts` gains the rows read, and those dropped here, by reason."""

    def __init__(self, name: str, table: Table, lookups: Sequence[pl.DataFrame], counts: Counter[str]) -> None:
        self.name, self.table, self.lookups, self.counts = name, table, lookups, counts
        self.numbers = NumberReader(table)

    def derive(self, rows: pl.DataFrame) -> pl.DataFrame:
        self.counts["rows_read"] += len(rows)
        rows = self._keep(
            rows, rows.select(pl.any_horizontal(pl.exclude(FILE, ROW, FILE_NAME).is_not_null())).to_series(), "blank"
        )
        for join, lookup in zip(self.table.join, self.lookups, strict=True):
            found = _matches(pl.DataFrame(_keys(rows, list(join.by))), lookup)
            rows = rows.with_columns(found[name] for name in join.take)
            if join.required:
                rows = self._keep(rows, found[MATCHED].is_not_null(), f"not_in_{join.table}")
        for name in self.table.numbers:
            cells = without_fillers(as_text(rows[name]))
            numbers = self.numbers.read(cells, rows)
            unreadable = numbers.is_null() & cells.is_not_null()
            if self.table.bad_rows == "stop" and unreadable.any():
                remedy = "Correct the row, list the word under `missing`, or set `bad_rows: drop` in the spec."
                raise refusal(rows, cells, unreadable, "is not a number", remedy)
            rows = self._keep(rows.with_columns(numbers.alias(name)), ~unreadable, "unreadable_number")
        for name, rule in self.table.columns.items():
            rows = rows.with_columns(self._column(name, rule, rows).alias(name))
        for cause, sql in self.table.refuse.items():
            if len(wrong := evaluate(sql, rows, self.name, condition=True).arg_true()):
                where = f"{rows[wrong[0], FILE]}, row {rows[wrong[0], ROW]}"
                raise WardcastError(f"{where}: {cause}. Correct the table, or restore it as it was published.")
        if self.table.where:
            rows = self._keep(rows, evaluate(self.table.where, rows, self.name, condition=True), "filtered")
        return rows

    def _keep(self, rows: pl.DataFrame, keep: pl.Series, reason: str) -> pl.DataFrame:
        if keep.all():
            return rows
        self.counts[f"dropped_{reason}"] += int((~keep).sum())
        return rows.filter(keep)

    def _column(self, name: str, rule: ColumnRule, rows: pl.DataFrame) -> pl.Series:
        values = evaluate(rule.sql, rows, self.name)
        if rule.model_fields_set == {"sql"}:
            return (
                values.set(values.eq_missing(""), None)
                if values.dtype == pl.String and (values == "").any()
                else values
            )
        given = as_text(values)
        text = distinct = given.drop_nulls().unique()
        if rule.pattern:
            text = text.str.extract(rule.pattern)
            if text.has_nulls():
                unmatched = given.is_in(distinct.filter(text.is_null()).implode())
                self.counts[f"cells_unmatched_by_{name}"] += int(unmatched.sum())
        for pattern, replacement in rule.replace.items():
            text = text.str.replace_all(pattern, replacement)
        text = text.str.strip_chars().replace({"": None} | rule.map)
        if rule.tidy == "integer":
            text = text.str.replace(r"^0*(\d+?)(\.0*)?$", "${1}")
        elif rule.tidy == "drug_name":
            text = pl.Series([drug and drug_name(drug) for drug in text], dtype=pl.String)
        if rule.matches:
            hits = distinct.filter(text.str.contains(_word_pattern(rule.matches)))
            return given.is_in(hits.implode()).fill_null(False)
        return given.replace(distinct, text) if len(distinct) else given
