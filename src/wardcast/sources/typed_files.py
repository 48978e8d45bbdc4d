"""Parquet files and workbooks, as text."""

from collections import Counter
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


def _columns_at(frame: pl.DataFrame, places: dict[str, int]) -> dict[str, pa.Array]:
    return {name: as_arrow(frame[:, place]) for name, place in places.items()}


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
    except fastexcel.FastExcelError as error:
        cause = str(error).partition("\n")[0]
        raise WardcastError(f"{file.name} cannot be read as a workbook: {cause}. Save it again, or as CSV.") from error
    return {name: pl.DataFrame(map(_as_shown, sheet.to_polars())) for name, sheet in sheets.items() if sheet.height}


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
