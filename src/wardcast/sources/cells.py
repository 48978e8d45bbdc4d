"""A chunk of a table's rows, and the plain handling of its cells."""

from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

from wardcast.errors import WardcastError
from wardcast.sources.spec import PLACEHOLDER

FILE, ROW = "@file", "@row"  # where each row came from
NULLS = ("NULL", "\\N")
# In a code these may mean something: NA is sodium.
NO_VALUE = ("na", "n/a", "#n/a", "nan", "nat", "null", "none", "<na>", "-", ".")

Cells = Iterator[tuple[int, dict[str, pa.Array]]]  # runs of a file's rows, each with the number of its first


def as_text(column: pl.Series) -> pl.Series:
    """A typed column as a CSV file would have it."""
    if column.dtype.is_float():
        return column.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    if isinstance(column.dtype, pl.Datetime) and column.dtype.time_zone:
        return column.dt.to_string("%Y-%m-%d %H:%M:%S%.6f%:z")
    return column.dt.to_string("%H:%M:%S%.6f") if column.dtype == pl.Time else column.cast(pl.String)


def tidied(cells: pa.Array, missing: Sequence[str], *, trim: bool = True) -> pa.Array:
    """Text without surrounding blanks, and null where it is empty. Its end bytes show if there is work to do."""
    _, offsets, text = cells.buffers()
    bounds = np.frombuffer(offsets, np.int32)[cells.offset : cells.offset + len(cells) + 1]
    if bounds[0] == bounds[-1]:
        return pa.nulls(len(cells), pa.string())
    letters, size, has_nulls = np.frombuffer(text, np.uint8)[: bounds[-1]], np.diff(bounds), False
    if letters.min() <= ord(" ") or letters.max() > ord("9"):  # more than numbers
        first, last = (letters.take(at, mode="clip") for at in (bounds[:-1], bounds[1:] - 1))
        if trim and (min(first.min(), last.min()) <= ord(" ") or max(first.max(), last.max()) > ord("~")):
            return tidied(pc.utf8_trim_whitespace(cells), missing, trim=False)
        has_nulls = any(((first == ord(w[0])) & (last == ord(w[-1])) & (size == len(w))).any() for w in NULLS)
    if missing or cells.offset or cells.null_count or has_nulls:
        return pc.if_else(pc.is_in(cells, pa.array(["", *NULLS, *missing])), pa.scalar(None, pa.string()), cells)
    filled = pa.py_buffer(np.packbits(size > 0, bitorder="little"))
    return pa.Array.from_buffers(pa.string(), len(cells), [filled, offsets, text])


def as_arrow(column: pl.Series) -> pa.Array:
    return as_text(column).rechunk().to_arrow().cast(pa.string())


def without_fillers(text: pl.Series) -> pl.Series:
    """Null where an id, time or number is a word for "none"."""
    short = text.filter(text.str.len_bytes() <= max(map(len, NO_VALUE))).unique()
    fillers = short.filter(short.str.to_lowercase().is_in(NO_VALUE))
    return text.replace(fillers, None) if len(fillers) else text


def fill_template(template: str, rows: pl.DataFrame, absent: str | None = None) -> pl.Series:
    """The template with each row's cells. An empty cell is written `absent`; without that, the result is null."""
    pieces = PLACEHOLDER.split(template)
    if len(pieces) == 1:
        return pl.repeat(template, len(rows), eager=True).alias(template)
    cells = (as_text(rows[name]) for name in pieces[1::2])
    parts: list[pl.Expr] = [pl.lit(piece) for piece in pieces]
    parts[1::2] = [pl.lit(cell.fill_null(absent) if absent is not None else cell) for cell in cells]
    used = [part for piece, part in zip(pieces, parts, strict=True) if piece]
    return pl.select(pl.concat_str(used) if len(used) > 1 else used[0]).to_series().alias(", ".join(pieces[1::2]))


def refusal(rows: pl.DataFrame, cells: pl.Series, wrong: pl.Series, cause: str, remedy: str) -> WardcastError:
    """Names the first `wrong` row. `cause` follows the cell's text."""
    place = wrong.arg_true()[0]
    where = f'{rows[place, FILE]}, row {rows[place, ROW]}, column "{cells.name}"'
    return WardcastError(f'{where}: "{str(cells[place])[:80]}" {cause}. {remedy}')
