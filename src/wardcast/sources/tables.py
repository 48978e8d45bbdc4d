"""Tables in files, read as chunks of text in bounded memory."""

import io
from collections import Counter
from collections.abc import Generator, Iterable, Iterator, Sequence
from itertools import groupby, islice
from typing import Protocol

import numpy as np
import polars as pl
import pyarrow as pa

from wardcast.ahead import ahead
from wardcast.errors import WardcastError
from wardcast.sources.catalog import EXCEL, PARQUET, TEXT, File, matching
from wardcast.sources.cells import FILE, ROW, tidied
from wardcast.sources.delimited import read_delimited
from wardcast.sources.spec import Table
from wardcast.sources.typed_files import read_parquet, read_workbook
from wardcast.store import ranges

SMALL_BYTES, SMALL_FILES = 2**17, 500
CHUNK_ROWS, CHUNK_BYTES = 200_000, 2**25


class ConnectionLost(Exception):
    """A table could not be read to its end, and reading it again may succeed."""


class Origin(Protocol):
    """Where tables come from."""

    identity: str | None  # of a database, whose finished tables are kept for `--resume`; None for files

    def find(self, table: Table) -> str | None:
        """What the table is called here, or None if it is absent."""

    def read(self, table: Table, columns: Sequence[str], counts: Counter[str]) -> Iterator[pl.DataFrame]:
        """Chunks with `columns` as `tidied` text, FILE and ROW. Rows that are skipped are added to `counts`."""


class FileTables:
    identity: str | None = None

    def __init__(self, files: Sequence[File]) -> None:
        self.files = files

    def find(self, table: Table) -> str | None:
        files = matching(self.files, table.file)
        return None if not files else files[0].name if len(files) == 1 else f"{len(files):,} files"

    def unread(self, tables: Sequence[Table]) -> list[str]:
        """The names of up to 50 files that none of the tables takes."""
        taken = {file.name for table in tables for file in matching(self.files, table.file)}
        return [file.name.rpartition("/")[2] for file in self.files if file.name not in taken][:50]

    def read(self, table: Table, columns: Sequence[str], counts: Counter[str]) -> Generator[pl.DataFrame, None, None]:
        skipped = Counter[str]()  # the other thread's own
        yield from ahead(self._chunks(table, columns, skipped))
        counts.update(skipped)

    def _chunks(
        self, table: Table, columns: Sequence[str], counts: Counter[str]
    ) -> Generator[pl.DataFrame, None, None]:
        chunk: list[pa.RecordBatch] = []
        rows = size = 0
        for files in _alike(matching(self.files, table.file)):
            batches = _together(files, table, columns) or (
                batch for file in files for batch in _batches(file, table, columns, counts)
            )
            for batch in [_joined(batches)] if table.whole_files else batches:
                if batch is not None:
                    chunk.append(batch)
                    rows, size = rows + len(batch), size + batch.get_total_buffer_size()
                if rows >= CHUNK_ROWS or size >= CHUNK_BYTES:
                    yield pl.DataFrame(pa.concat_batches(chunk))
                    chunk, rows, size = [], 0, 0
        if chunk:
            yield pl.DataFrame(pa.concat_batches(chunk))


def _joined(batches: Iterable[pa.RecordBatch]) -> pa.RecordBatch | None:
    return pa.concat_batches(parts) if (parts := list(batches)) else None


def _batches(file: File, table: Table, columns: Sequence[str], counts: Counter[str]) -> Iterator[pa.RecordBatch]:
    reader = read_workbook if file.suffix in EXCEL else read_parquet if file.suffix in PARQUET else read_delimited
    for first_row, cells in reader(file, table, columns, counts):
        size = len(next(iter(cells.values())))
        yield _labelled(cells, table, columns, [file], np.zeros(size, np.int32), np.arange(first_row, first_row + size))


def _labelled(
    cells: dict[str, pa.Array],
    table: Table,
    columns: Sequence[str],
    files: list[File],
    file_of_row: np.ndarray,
    row: np.ndarray,
) -> pa.RecordBatch:
    arrays = {
        name: tidied(cells[name], table.missing)
        if name in cells
        else pa.array([f.stem for f in files]).take(file_of_row)
        for name in columns
    }
    source = pa.DictionaryArray.from_arrays(file_of_row, [file.name for file in files], safe=False)
    return pa.record_batch(arrays | {FILE: source, ROW: pa.array(row)})


def _alike(files: Sequence[File]) -> Iterator[list[File]]:
    """Runs of small text files, and each other file alone."""
    for is_small, run in groupby(files, lambda file: file.size < SMALL_BYTES and file.name.lower().endswith(TEXT)):
        while group := list(islice(run, SMALL_FILES if is_small else 1)):
            yield group


def _together(files: list[File], table: Table, columns: Sequence[str]) -> list[pa.RecordBatch] | None:
    """Small files that begin with the same header, parsed as one text: a parser costs more to start than to run.

    None unless every further line is plainly one row. The files are then read singly, and any fault is named.
    """
    if len(files) == 1 or table.encoding != "utf-8":
        return None
    headers, bodies = set(), []
    for file in files:
        with file.open() as stream:
            header, _, body = stream.read().partition(b"\n")
        headers.add(header)
        bodies.append(body if body.endswith(b"\n") or not body else body + b"\n")
    text, sizes = b"".join([header, b"\n", *bodies]), np.array([body.count(b"\n") for body in bodies])
    try:
        parts = (
            list(read_delimited(File(files[0].name, len(text), lambda: io.BytesIO(text)), table, columns, Counter()))
            if len(headers) == 1
            else []
        )
    except WardcastError:
        return None
    if not parts or parts[0][0] != 2:
        return None
    cells = {name: pa.concat_arrays([part[name] for _, part in parts]) for name in parts[0][1]}
    if len(next(iter(cells.values()))) != sizes.sum():
        return None
    row = ranges(np.full(len(files), 2), sizes)[0]
    return [_labelled(cells, table, columns, files, np.arange(len(files), dtype=np.int32).repeat(sizes), row)]
