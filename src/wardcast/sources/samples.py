"""The first rows of every table in an input that has no spec yet."""

import glob
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing
from typing import NamedTuple

import polars as pl

from wardcast.errors import WardcastError
from wardcast.records.layout import reading
from wardcast.sources.catalog import EXCEL, PARQUET, File
from wardcast.sources.cells import FILE, ROW
from wardcast.sources.delimited import HEAD_BYTES, SEPARATORS, head_lines, split_line
from wardcast.sources.headers import HEADER_WITHIN, plain
from wardcast.sources.spec import Table
from wardcast.sources.sql_tables import SqlTables
from wardcast.sources.tables import FileTables, Origin
from wardcast.sources.typed_files import read_sheets

SAMPLE_ROWS = 500
MOST_TABLES = 200


class Sample(NamedTuple):
    name: str
    keys: dict[str, str]  # `file` and `sheet`, where the name does not say them
    head: pl.DataFrame


def _widest(rows: Sequence[Sequence[str]]) -> list[str]:
    """The header is the first of the fullest rows."""
    return max(([cell for cell in row if plain(cell)] for row in rows), key=len, default=[])


def _headers(file: File, encoding: str) -> dict[str | None, list[str]]:
    """By sheet."""
    if file.suffix in EXCEL:
        return {
            name: _widest(sheet.head(HEADER_WITHIN).fill_null("").rows()) for name, sheet in read_sheets(file).items()
        }
    with file.open() as stream:
        if file.suffix in PARQUET:
            with reading(file.name):
                return {None: list(pl.read_parquet_schema(stream))}
        lines = head_lines(file, stream.read(HEAD_BYTES), encoding)
    # The separator is the one that splits the most lines into one number of fields.
    widths = Counter((mark, n) for mark in SEPARATORS for line in lines if (n := len(split_line(line, mark))) > 1)
    if not widths:
        return {}
    separator, width = max(widths, key=lambda split: (widths[split], split[1]))
    return {None: _widest([cells for line in lines if len(cells := split_line(line, separator)) == width])}


def sample_tables(origin: Origin, encoding: str) -> Iterator[Sample]:
    if isinstance(origin, FileTables):
        return _sample_files(origin.files, encoding)
    assert isinstance(origin, SqlTables)
    return (Sample(name, {}, origin.head(name, SAMPLE_ROWS, encoding)) for name in origin.names())


def _sample_files(files: Sequence[File], encoding: str) -> Iterator[Sample]:
    if len(files) > MOST_TABLES:
        raise WardcastError(
            f"The input has {len(files):,} tables, and a draft takes {MOST_TABLES}. If many are parts of one table, "
            "draft from one of them, then write a pattern under `file`."
        )
    stems = Counter(file.stem.lower() for file in files)
    for file in files:
        headers = _headers(file, encoding)
        for sheet, header in headers.items():
            name = plain(sheet if sheet and len(headers) > 1 else file.stem) or "table"
            pattern = file.stem if stems[file.stem.lower()] == 1 else "/".join(file.name.split("/")[-2:])
            keys = ({"file": glob.escape(pattern)} if name != pattern.lower() else {}) | (
                {"sheet": sheet} if sheet else {}
            )
            table = Table(file=["*"], sheet=sheet, encoding=encoding, bad_rows="drop")
            with closing(FileTables([file]).read(table, header, Counter())) as chunks:
                if header and (chunk := next(chunks, None)) is not None:
                    yield Sample(name, keys, chunk.drop(FILE, ROW).head(SAMPLE_ROWS))
