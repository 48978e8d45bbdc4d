"""Text tables, whatever their separator and whatever stands above their header."""

import codecs
import csv
import io
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import IO, NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.csv

from wardcast.errors import WardcastError
from wardcast.sources.catalog import File
from wardcast.sources.cells import Cells
from wardcast.sources.headers import FILE_NAME, HEADER_WITHIN, header_among, locate_columns, plain
from wardcast.sources.spec import Table

BLOCK_BYTES = 2**20  # also the longest row
HEAD_BYTES = 2**16
SEPARATORS = ",;\t|"
OPEN_QUOTE = "a quote opens here and swallows the rows after it. Close or remove it."


class Layout(NamedTuple):
    header_line: int
    separator: str
    width: int


def head_lines(file: File, head: bytes, encoding: str) -> list[str]:
    try:
        text = codecs.getincrementaldecoder(encoding)().decode(head)
    except LookupError as error:
        raise WardcastError(f'The spec\'s encoding "{encoding}" is unknown. Try utf-8, cp1252 or utf-16.') from error
    except UnicodeError as error:
        raise _not_encoded(file, encoding) from error
    return re.split(r"\r\n|\r|\n", text.removeprefix("\ufeff"), maxsplit=HEADER_WITHIN)[:HEADER_WITHIN]


def _not_encoded(file: File, encoding: str) -> WardcastError:
    return WardcastError(
        f"{file.name} is not {encoding.upper()} text. Save it as such, or set `encoding` in the spec: "
        "Excel's CSV is often cp1252, and its Unicode text is utf-16."
    )


def split_line(line: str, separator: str) -> list[str]:
    return next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])


@lru_cache(maxsize=256)  # thousands of files may begin alike
def _as_header(line: str, columns: tuple[str, ...]) -> tuple[int, str, list[str]]:
    """How many of `columns` the line names under its best separator; that separator; and the cells."""
    splits = [split_line(line, separator) for separator in SEPARATORS]
    score, place = header_among(splits, columns)
    return score, SEPARATORS[place], splits[place]


def _find_header(file: File, lines: list[str], columns: Sequence[str]) -> tuple[int, str, list[str]]:
    """The header's line number, its separator and its cells."""
    wanted, tried = {plain(column) for column in columns} - {FILE_NAME}, []
    for number, line in enumerate(lines, start=1):
        score, separator, header = _as_header(line, tuple(columns))
        tried.append((score, -number, separator, header))
        if score >= len(wanted):
            break
    score, back, separator, header = max(tried)
    if not score:
        raise WardcastError(
            f"{file.name} has no header that names {', '.join(columns)} in its first {HEADER_WITHIN} lines. "
            "Add the header, or correct the spec."
        )
    return -back, separator, header


class _LineCounter(io.RawIOBase):
    def __init__(self, stream: IO[bytes]) -> None:
        self.stream, self.lines = stream, 0

    def readable(self) -> bool:
        return True

    def read(self, size: int = -1) -> bytes:
        block = self.stream.read(size)
        self.lines += int(np.count_nonzero(np.frombuffer(block, np.uint8) == ord("\n")))
        return block


def read_delimited(file: File, table: Table, columns: Sequence[str], counts: Counter[str]) -> Cells:
    with file.open() as stream:
        head = stream.read(HEAD_BYTES)
    lines = head_lines(file, head, table.encoding)
    line, separator, header = _find_header(file, lines, columns)
    places, layout = locate_columns(header, columns, file.name), Layout(line, separator, len(header))
    if len(head) < HEAD_BYTES and not any(map(str.strip, lines[line:])) and len(lines) < HEADER_WITHIN:
        return
    skipped = Counter[str]()
    with file.open() as stream:
        counter = _LineCounter(stream)
        for batch in _parse(file, counter, table, layout, set(places.values()), skipped):
            yield line + 1, {column: batch[str(place)] for column, place in places.items()}
            line += len(batch)
    counts.update(skipped, rows_read=skipped.total())
    if counter.lines > line + skipped.total():
        _refuse_stray_quotes(file, table, layout)


def _refuse_stray_quotes(file: File, table: Table, layout: Layout) -> None:
    """Some cell spans lines. If those lines are rows, a quote that was meant as text has swallowed them."""

    def fields(count: int) -> str:
        return f"[^{layout.separator}\n]*([{layout.separator}][^{layout.separator}\n]*){{{count - 1}}}"

    row, width = layout.header_line + 1, layout.width
    with file.open() as stream:
        for batch in _parse(file, stream, table, layout, set(range(width)), Counter()):
            for place in range(width):
                rows = f"^{fields(width - place)}(\n{fields(width)}|\n\r?)*\n{fields(place + 1)}\\s*$"
                if width > 1 and len(found := pl.Series(batch[str(place)]).str.contains(rows).arg_true()):
                    raise WardcastError(f"{file.name}, row {row + found[0]}: {OPEN_QUOTE}")
            row += len(batch)


def _parse(
    file: File, stream: IO[bytes] | io.RawIOBase, table: Table, layout: Layout, places: set[int], skipped: Counter[str]
) -> Iterator[pa.RecordBatch]:
    """The rows below the header. A column is named by its place."""
    refused = []

    def on_misfit(row: pyarrow.csv.InvalidRow) -> str:
        is_blank = not row.text.strip(f' "\x1a{SEPARATORS}')
        if is_blank or (table.bad_rows == "drop" and "\n" not in row.text):
            skipped["dropped_blank" if is_blank else "dropped_malformed"] += 1
            return "skip"
        refused.append(row)
        return "error"

    used = {str(place): pa.string() for place in places}
    options = (
        pyarrow.csv.ReadOptions(
            use_threads=False, block_size=BLOCK_BYTES, skip_rows=layout.header_line, encoding=table.encoding,
            column_names=[str(place) for place in range(layout.width)],
        ),
        pyarrow.csv.ParseOptions(
            delimiter=layout.separator, newlines_in_values=True, ignore_empty_lines=False, invalid_row_handler=on_misfit
        ),
        pyarrow.csv.ConvertOptions(column_types=used, include_columns=list(used)),
    )  # fmt: skip
    try:
        yield from filter(len, pyarrow.csv.open_csv(stream, *options))
    except UnicodeError as error:
        raise _not_encoded(file, table.encoding) from error
    except pa.ArrowInvalid as error:
        if "UTF8" in str(error):
            raise _not_encoded(file, table.encoding) from error
        if not refused:
            raise WardcastError(
                f"{file.name} cannot be read: {error}. Look for a quote that is never closed."
            ) from error
        cause = (
            OPEN_QUOTE
            if "\n" in refused[0].text
            else (
                f"it has {refused[0].actual_columns} fields and the header has {layout.width}, so it is cut short or "
                "misaligned. Correct it, or set `bad_rows: drop` in the spec."
            )
        )
        raise WardcastError(f"{file.name}, row {refused[0].number}: {cause}") from error
