"""Parquet files and workbooks, as text."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence

import fastexcel
import polars as pl
import pyarrow as pa
import pyarrow.parquet

from wardcast.errors import WardcastError, suggest
from wardcast.sources.catalog import File
from wardcast.sources.cells import Cells, as_arrow
from wardcast.sources.headers import HEADER_WITHIN, header_among, locate_columns
from wardcast.sources.spec import Table

BATCH_ROWS = 65_536
# By the reader's name for each: what Excel shows, and writes to a CSV file.
ERROR_CELLS = {
    "Div0": "#DIV/0!", "NA": "#N/A", "Name": "#NAME?", "Null": "#NULL!", "Num": "#NUM!", "Ref": "#REF!",
    "Value": "#VALUE!",
}  # fmt: skip


def _columns_at(frame: pl.DataFrame, places: dict[str, int]) -> dict[str, pa.Array]:
    return {name: as_arrow(_on_a_clock(frame[:, place])) for name, place in places.items()}


def _on_a_clock(column: pl.Series) -> pl.Series:
    """A duration as 26:30:00. A bare number would lose its unit."""
    if column.dtype != pl.Duration:
        return column
    ticks = column.dt.total_microseconds()
    seconds, fraction = ticks.abs() // 10**6, ticks.abs() % 10**6
    parts = ((seconds // 3600, 2), (seconds // 60 % 60, 2), (seconds % 60, 2), (fraction, 6))
    sign = pl.when(ticks < 0).then(pl.lit("-")).otherwise(pl.lit(""))
    text = pl.format("{}{}:{}:{}.{}", sign, *(pl.lit(part.cast(pl.String).str.zfill(width)) for part, width in parts))
    return pl.select(text.str.strip_suffix(".000000")).to_series()


def read_parquet(file: File, table: Table, columns: Sequence[str], counts: Counter[str]) -> Cells:
    with file.open() as stream:
        try:
            parquet = pyarrow.parquet.ParquetFile(stream, pre_buffer=False, buffer_size=2**20)
            header, row = parquet.schema_arrow.names, 1
            names = {column: header[place] for column, place in locate_columns(header, columns, file.name).items()}
            for batch in parquet.iter_batches(BATCH_ROWS, columns=list(set(names.values()))):
                frame = pl.DataFrame(batch)
                yield row, _columns_at(frame, {column: frame.columns.index(name) for column, name in names.items()})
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
        return {
            name: pl.DataFrame(map(_as_shown, _columns_of(sheet))) for name, sheet in sheets.items() if sheet.height
        }
    except fastexcel.FastExcelError as error:
        cause = str(error).partition("\n")[0]
        raise WardcastError(f"{file.name} cannot be read as a workbook: {cause}. Save it again, or as CSV.") from error


def _columns_of(sheet: fastexcel.ExcelSheet) -> list[pl.Series]:
    """The reader leaves error cells null, and lists them apart."""
    cells, failed = sheet.to_arrow_with_errors()
    columns, shown = pl.DataFrame(cells).get_columns(), defaultdict[int, dict[int, str]](dict)
    for error in failed.errors if failed else ():
        row, place = error.offset_position
        kind = re.search(r"Error\((\w+)\)", error.detail)
        shown[place][row] = ERROR_CELLS.get(kind[1] if kind else "", "#ERROR!")
    for place, texts in shown.items():
        columns[place] = columns[place].scatter(list(texts), list(texts.values()))
    return columns


def _as_shown(cells: pl.Series) -> pl.Series:
    """Excel stores a time of day on its first date, and a date as its midnight."""
    cells = cells.str.replace(r"^1899-12-3[01] ", "")
    midnights = cells.str.contains(r"^\d{4}-\d\d-\d\d 00:00:00$").sum()
    are_dates = 2 * midnights >= cells.str.contains(r"^\d{4}-\d\d-\d\d ").sum()
    return cells.str.replace(r"^(\d{4}-\d\d-\d\d) 00:00:00$", "${1}") if are_dates else cells


def read_workbook(file: File, table: Table, columns: Sequence[str], counts: Counter[str]) -> Cells:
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
    yield place + 2, _columns_at(sheets[best[0]][place + 1 :], places)
