"""Text tables, whatever their separator and whatever stands above their header."""

import codecs
import csv
import io
import re
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache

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


def read_delimited(file: File, table: Table, columns: Sequence[str], counts: Counter[str]) -> Cells:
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

        used = {str(place): pa.string() for place in (*places.values(), len(header) - 1)}
        options = (
            pyarrow.csv.ReadOptions(
                use_threads=False, block_size=BLOCK_BYTES, skip_rows=line, encoding=table.encoding,
                column_names=[str(place) for place in range(len(header))],
            ),
            pyarrow.csv.ParseOptions(
                delimiter=separator, newlines_in_values=True, ignore_empty_lines=False, invalid_row_handler=on_misfit
            ),
            pyarrow.csv.ConvertOptions(column_types=used, include_columns=list(used)),
        )  # fmt: skip
        try:
            if is_small:
                batches = pyarrow.csv.read_csv(io.BytesIO(head), *options).to_batches()
            else:
                stream.seek(0)
                batches = pyarrow.csv.open_csv(stream, *options)
            last_cell = ""
            for batch in filter(len, batches):
                yield line + 1, {column: batch[str(place)] for column, place in places.items()}
                line, last_cell = line + len(batch), batch[str(len(header) - 1)][-1].as_py()
            if re.search(r"[\r\n]", last_cell):  # the parser lets an open quote run to the end of the file
                stream.seek(max(0, stream.tell() - 16))
                if not stream.read().rstrip(b"\r\n\0 ").endswith(b'"'):
                    raise WardcastError(f"{file.name}, row {line}: a quote is never closed. Close or remove it.")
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
