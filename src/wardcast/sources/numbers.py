"""Numbers as people write them. A spelling with two readings is refused, never guessed."""

from collections import defaultdict

import polars as pl

from wardcast.records.columns import BOUND
from wardcast.sources.catalog import TEXT
from wardcast.sources.cells import FILE, refusal
from wardcast.sources.spec import Dialect

# 1,234 is a thousand or a little over one. These spellings have one reading only.
EITHER = r"^[+-]?[1-9]\d{{0,2}}{mark}\d{{3}}$"
DECIMAL = r"^[+-]?(\d*{mark}\d+([eE][+-]?\d+)?|[1-9]\d{{0,2}}([{other} ']\d{{3}})+{mark}\d+)$"
GROUPED = r"^[+-]?[1-9]\d{{0,2}}([{other} ']\d{{3}})+$"
OTHER = {".": ",", ",": "."}


def _has(text: pl.Series, pattern: str, mark: str) -> pl.Series:
    return text.str.contains(pattern.format(mark=f"[{mark}]", other=OTHER[mark])).fill_null(False)


class NumberReader:
    """Reads one table's numbers. It remembers which decimal marks each column has shown."""

    def __init__(self, dialect: Dialect) -> None:
        self.decimal, self.thousands = dialect.decimal, dialect.thousands
        self.marks: dict[str, set[str]] = defaultdict(set)
        self.assumed: dict[
            tuple[str, str], Exception
        ] = {}  # by column and mark: the error, should the other mark appear

    def read(self, text: pl.Series, rows: pl.DataFrame) -> pl.Series:
        """Float64; null where the text is not a finite number."""
        if text.dtype != pl.String:
            return text.cast(pl.Float64)
        distinct = text.drop_nulls().unique()
        numbers = distinct.cast(pl.Float64, strict=False)
        spelled = distinct.str.replace_many({"\u2212": "-", "\u00a0": " ", "\u202f": " ", "\u2019": "'"})
        reading = {}
        for mark in self.decimal or OTHER:
            reading[mark] = _has(spelled, DECIMAL, mark) | _has(spelled, GROUPED, mark)
        if self.decimal is None:
            either = _has(spelled, EITHER, ".") | _has(spelled, EITHER, ",")
            certain = {mark: reading[mark] & ~reading[OTHER[mark]] for mark in OTHER}
            self.marks[text.name] |= {mark for mark in OTHER if certain[mark].any()}
            usual = self._usual_mark(text, distinct, spelled, rows)
            reading = {mark: reading[mark] & (~either | (mark == usual)) for mark in OTHER}
        elif self.decimal == ",":
            reading[","] &= ~self._lone_points(text, distinct, spelled, rows)
        read = pl.lit(numbers)
        for mark, applies in reading.items():
            number = spelled.str.replace_all(f"[{OTHER[mark]} ']", "").str.replace(",", ".", literal=True)
            read = pl.when(applies).then(number.cast(pl.Float64, strict=False)).otherwise(read)
        found = pl.select(pl.when(read.cast(pl.Float32).is_finite()).then(read)).to_series()
        if found.equals(numbers):
            return text.cast(pl.Float64, strict=False)
        return text.replace_strict(distinct, found, return_dtype=pl.Float64)

    def _lone_points(self, text: pl.Series, distinct: pl.Series, spelled: pl.Series, rows: pl.DataFrame) -> pl.Series:
        """Which spellings like 7.412 are decimals among decimal commas. Typed cells are always written with a point."""
        either = _has(spelled, EITHER, ".")
        if not either.any() or not all(name.lower().removesuffix(".gz").endswith(TEXT) for name in rows[FILE].unique()):
            return either
        if self.thousands is None:
            remedy = 'Set `thousands` for this table in the spec: "." if it is a thousand, or "" if it is a decimal.'
            wrong = text.is_in(distinct.filter(either).implode())
            raise refusal(rows, text, wrong, "could have a decimal mark or a thousands separator", remedy)
        return either & (self.thousands != ".")

    def _usual_mark(self, text: pl.Series, distinct: pl.Series, spelled: pl.Series, rows: pl.DataFrame) -> str:
        """The mark by which 1,234 and 1.234 are read: the only one in the column. Without any, 1.234 is a decimal."""
        marks = self.marks[text.name]
        usual = "," if marks == {","} else "."
        for mark in OTHER:
            if (either := _has(spelled, EITHER, mark)).any():
                cause = "could have a decimal mark or a thousands separator"
                remedy = 'Set `decimal: "."` or `decimal: ","` for this table in the spec.'
                error = refusal(rows, text, text.is_in(distinct.filter(either).implode()), cause, remedy)
                # A lone separator of thousands may be a decimal mark typed by hand, unless 1,234.5 shows the habit.
                if mark != usual and not spelled.str.contains(r",\d{3}\.|\.\d{3},").any():
                    raise error
                self.assumed.setdefault((text.name, usual), error)
        for mark in marks:
            if (text.name, OTHER[mark]) in self.assumed:  # here or in an earlier chunk
                raise self.assumed[text.name, OTHER[mark]]
        return usual

    def result(self, text: pl.Series, rows: pl.DataFrame, part: int | None) -> tuple[pl.Series, pl.Series]:
        """A result's number, and its text where the number does not say it all: `<0.01` gives 0.01 and `<0.01`."""
        if text.dtype != pl.String:
            return text.cast(pl.Float64), text.clear(len(text)).cast(pl.String)
        bare = text if part is None else text.str.split("/").list.get(part - 1, null_on_oob=True).str.strip_chars()
        if (bounded := bare.str.contains(BOUND)).any():
            bare = bare.str.replace(BOUND, "")
        numbers = self.read(bare, rows)
        return numbers, pl.select(pl.when(numbers.is_null() | bounded).then(text)).to_series()
