"""Tables in files, read as chunks of text in bounded memory."""

import codecs
import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from typing import Protocol

import fastexcel
import polars as pl
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from wardcast.errors import WardcastError, suggest
from wardcast.sources.catalog import EXCEL, PARQUET, File, matching
from wardcast.sources.cells import FILE, ROW, as_text
from wardcast.sources.spec import Table

CHUNK_ROWS, CHUNK_BYTES = 250_000, 2**26
BLOCK_BYTES = 2**21  # also the longest row
HEAD_BYTES, HEADER_WITHIN = 2**16, 50
SEPARATORS = ",;\t|"
FILE_NAME = "file_name"  # a column that every file has


class ConnectionLost(Exception):
    """A table could not be read to its end, and reading it again may succeed."""


class Origin(Protocol):
    """Where tables come from."""

    identity: str | None  # of a database, whose finished tables are kept for `--resume`; None for files

    def find(self, table: Table) -> str | None:
        """What the table is called here, or None if it is absent."""

    def read(self, table: Table, columns: Sequence[str], counts: Counter[str]) -> Iterator[pl.DataFrame]:
        """Chunks with `columns` as text, and FILE and ROW. A row that cannot be split adds to `dropped_malformed`."""


def plain(name: str) -> str:
    """Headers match whatever their letter case, spaces and punctuation."""
    return re.sub(r"[\W_]+", "_", name.casefold()).strip("_")


def locate_columns(header: Sequence[str], columns: Sequence[str], where: str) -> dict[str, int]:
    """The position of each of `columns` in the header."""
    names, places = [plain(name) for name in header], {}
    for column in columns:
        if column == FILE_NAME and column not in names:
            continue
        found = [place for place, name in enumerate(names) if name == plain(column)]
        if len(found) > 1:
            found = [place for place in found if header[place] == column] or found
        if not found:
            raise WardcastError(f'{where} has no column "{column}". {suggest(column.lower(), filter(None, names))}')
        if len(found) > 1:
            raise WardcastError(f'{where} has the column "{column}" twice. Keep one, or rename the other.')
        places[column] = found[0]
    return places


def header_among(rows: Sequence[Sequence[str]], columns: Sequence[str]) -> tuple[int, int]:
    """How many of `columns` the best row names, and its place: titles and notes may come before a header."""
    wanted = {plain(column) for column in columns}
    scores = [len(wanted.intersection(map(plain, row))) for row in rows]
    return (max(scores), scores.index(max(scores))) if scores else (0, 0)


class FileTables:
    identity: str | None = None

    def __init__(self, files: Sequence[File]) -> None:
        self.files = files

    def find(self, table: Table) -> str | None:
        files = matching(self.files, table.file)
        return None if not files else files[0].name if len(files) == 1 else f"{len(files):,} files"

    def read(self, table: Table, columns: Sequence[str], counts: Counter[str]) -> Iterator[pl.DataFrame]:
        files = matching(self.files, table.file)
        for batches in _grouped(batch for file in files for batch in _batches(file, table, columns, counts)):
            yield pl.DataFrame(pa.Table.from_batches(batches))


def _grouped(batches: Iterable[pa.RecordBatch]) -> Iterator[list[pa.RecordBatch]]:
    group: list[pa.RecordBatch] = []
    rows = size = 0
    for batch in batches:
        group.append(batch)
        rows, size = rows + len(batch), size + batch.nbytes
        if rows >= CHUNK_ROWS or size >= CHUNK_BYTES:
            yield group
            group, rows, size = [], 0, 0
    if group:
        yield group


def _batches(file: File, table: Table, columns: Sequence[str], counts: Counter[str]) -> Iterator[pa.RecordBatch]:
    reader = _excel if file.suffix in EXCEL else _parquet if file.suffix in PARQUET else _delimited
    for first_row, cells in reader(file, table, columns, counts):
        size = len(next(iter(cells.values())))
        arrays = {name: cells[name] if name in cells else pa.repeat(file.stem, size) for name in columns}
        source = pa.DictionaryArray.from_arrays(pa.repeat(pa.scalar(0, pa.int32()), size), [file.name])
        yield pa.record_batch(arrays | {FILE: source, ROW: pa.arange(first_row, first_row + size)})


Cells = Iterator[tuple[int, dict[str, pa.Array]]]  # with the number of their first row


def _as_arrow(frame: pl.DataFrame, places: dict[str, int]) -> dict[str, pa.Array]:
    return {name: as_text(frame[:, place]).rechunk().to_arrow().cast(pa.string()) for name, place in places.items()}


def _parquet(file: File, table: Table, columns: Sequence[str], counts: Counter[str]) -> Cells:
    with file.open() as stream:
        try:
            parquet = pyarrow.parquet.ParquetFile(stream, pre_buffer=False, buffer_size=2**20)
            header, row = parquet.schema_arrow.names, 1
            names = {column: header[place] for column, place in locate_columns(header, columns, file.name).items()}
            for batch in parquet.iter_batches(CHUNK_ROWS // 4, columns=list(set(names.values()))):
                frame = pl.DataFrame(batch)
                yield row, _as_arrow(frame, {column: frame.columns.index(name) for column, name in names.items()})
                row += len(frame)
        except (pa.ArrowInvalid, pl.exceptions.PolarsError) as error:
            raise WardcastError(
                f"{file.name} cannot be read as a flat parquet table: {error}. Export it again."
            ) from error


def read_sheets(file: File) -> dict[str, pl.DataFrame]:
    """Each sheet that is not empty, as text from its first row."""
    try:
        with file.open() as stream:
            book = fastexcel.read_excel(stream.read())
        sheets = {
            name: book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string") for name in book.sheet_names
        }
    except fastexcel.FastExcelError as error:
        cause = str(error).partition("\n")[0]
        raise WardcastError(f"{file.name} cannot be read as a workbook: {cause}. Save it again, or as CSV.") from error
    return {name: sheet.to_polars() for name, sheet in sheets.items() if sheet.height}


def _excel(file: File, table: Table, columns: Sequence[str], counts: Counter[str]) -> Cells:
    sheets = read_sheets(file)
    if table.sheet is not None and table.sheet not in sheets:
        raise WardcastError(f'{file.name} has no sheet "{table.sheet}" with rows. {suggest(table.sheet, sheets)}')
    heads = {
        name: sheets[name].head(HEADER_WITHIN).fill_null("").rows() for name in sheets if table.sheet in (None, name)
    }
    headers = {name: header_among(head, columns) for name, head in heads.items()}
    best = [name for name in heads if headers[name][0] == max(headers.values())[0]]
    if len(best) != 1:
        raise WardcastError(
            f"{file.name} has {len(best)} sheets that could hold the table. Name one as `sheet` in the spec."
        )
    place = headers[best[0]][1]
    places = locate_columns(heads[best[0]][place], columns, f'{file.name}, sheet "{best[0]}",')
    yield place + 2, _as_arrow(sheets[best[0]][place + 1 :], places)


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


@lru_cache(maxsize=256)  # thousands of files may begin alike
def _as_header(line: str, columns: tuple[str, ...]) -> tuple[int, str, list[str]]:
    """How many of `columns` the line names under its best separator; that separator; and the cells."""
    splits = [next(csv.reader([line], delimiter=separator, skipinitialspace=True), []) for separator in SEPARATORS]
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


def _delimited(file: File, table: Table, columns: Sequence[str], counts: Counter[str]) -> Cells:
    with file.open() as stream:
        head = stream.read(HEAD_BYTES)
        lines = head_lines(file, head, table.encoding)
        line, separator, header = _find_header(file, lines, columns)
        places, refused = locate_columns(header, columns, file.name), []
        is_small = len(head) < HEAD_BYTES
        if is_small and not any(map(str.strip, lines[line:])) and len(lines) < HEADER_WITHIN:
            return

        def on_misfit(row: pyarrow.csv.InvalidRow) -> str:
            is_blank = not row.text.strip(f' "\x1a{SEPARATORS}')
            if is_blank or table.bad_rows == "drop":
                counts.update({"rows_read": 1, "dropped_blank" if is_blank else "dropped_malformed": 1})
                return "skip"
            refused.append(row)
            return "error"

        used = {str(place): pa.string() for place in places.values()}
        options = (
            pyarrow.csv.ReadOptions(
                use_threads=False, block_size=BLOCK_BYTES, skip_rows=line, encoding=table.encoding,
                column_names=[str(place) for place in range(len(header))],
            ),
            pyarrow.csv.ParseOptions(delimiter=separator, newlines_in_values=True, invalid_row_handler=on_misfit),
            pyarrow.csv.ConvertOptions(column_types=used, include_columns=list(used)),
        )  # fmt: skip
        try:
            if is_small:
                batches = pyarrow.csv.read_csv(io.BytesIO(head), *options).to_batches()
            else:
                stream.seek(0)
                batches = pyarrow.csv.open_csv(stream, *options)
            for batch in batches:
                yield line + 1, {column: batch[str(place)] for column, place in places.items()}
                line += len(batch)
        except UnicodeError as error:
            raise _not_encoded(file, table.encoding) from error
        except pa.ArrowInvalid as error:
            if "UTF8" in str(error):
                raise _not_encoded(file, table.encoding) from error
            if not refused:
                raise WardcastError(
                    f"{file.name} cannot be read: {error}. Look for a quote that is never closed."
                ) from error
            raise WardcastError(
                f"{file.name}, row {refused[0].number}: it has {refused[0].actual_columns} fields and the header has "
                f"{len(header)}, so it is cut short or misaligned. Correct it, or set `bad_rows: drop` in the spec."
            ) from error
