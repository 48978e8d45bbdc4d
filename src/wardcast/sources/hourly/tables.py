"""Many small text tables as one frame of numbers, each row with the file and line that it came from."""

import re
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import polars as pl

from wardcast.errors import WardcastError
from wardcast.sources.hourly.archives import File

SEPARATORS = "|,;\t"
PADDING = ' \t"\u00a0'
FILLED = f"[^{SEPARATORS}{PADDING}]"
REMEDY = "Correct the line, or restore the file as published."


def refuse_rows(rows: pl.DataFrame, wrong: pl.Expr | pl.Series, cause: str, shown: str | pl.Series) -> None:
    """Stop at the first `wrong` row. `{}` in `cause` stands for that row's value of `shown`."""
    numbers = rows.select(wrong).to_series().arg_true()
    if len(numbers):
        row = numbers[0]
        value = (rows[shown] if isinstance(shown, str) else shown)[row]
        cause = cause.format("empty" if value is None else f"{value:g}" if isinstance(value, float) else value)
        raise WardcastError(f"{rows[row, 'file']}, line {rows[row, 'line']}: {cause}. {REMEDY}")


def split_header(file: File) -> tuple[str, int, list[str]]:
    """The first line that is not blank, its number, and the lines after it."""
    try:
        lines = file.content.decode("utf-8-sig").splitlines()
    except UnicodeDecodeError as error:
        line = file.content.count(b"\n", 0, error.start) + 1
        raise WardcastError(f"{file.name}, line {line}: the text is not UTF-8. Save the file as UTF-8.") from error
    filled = (number for number, line in enumerate(lines, start=1) if re.search(FILLED, line))
    header, first_row = next(filled, None), next(filled, None)
    if header is None or first_row is None:
        raise WardcastError(f"{file.name} has no rows under a header; it may be cut short. Restore or remove the file.")
    return lines[header - 1], header, lines[header:]


class Parsed(NamedTuple):
    rows: pl.DataFrame  # file, line, and the wanted columns as Float64
    blank_lines: int
    ignored_columns: set[str]


def parse_tables(files: Sequence[File], columns: Sequence[str], missing: Sequence[str]) -> Parsed:
    """Read `columns` from every file. A cell is null only if it is spelled as one of `missing`."""
    by_header = defaultdict(list)
    for file in files:
        header, number, lines = split_header(file)
        by_header[header].append((file.name, number, "\n".join(lines)))
    parts, blank, ignored = [], 0, set()
    for header, tables in by_header.items():
        text = pl.DataFrame(tables, schema=["file", "line", "text"], orient="row")
        text = text.with_columns(pl.col("text").str.split("\n"))
        numbers = pl.int_ranges(pl.col("line") + 1, pl.col("line") + 1 + pl.col("text").list.len())
        every_line = text.with_columns(line=numbers).explode("line", "text")
        filled = every_line.filter(pl.col("text").str.contains(FILLED))
        blank += len(every_line) - len(filled) + sum(number - 1 for _, number, _ in tables)
        separator = max(SEPARATORS, key=header.count)
        names = match_header(header.split(separator), columns, f"{tables[0][0]}, line {tables[0][1]}")
        ignored |= set(names) - {*columns, ""}
        parts.append(parse_cells(filled, split_cells(filled, separator, names, columns), missing))
    return Parsed(pl.concat(parts), blank, ignored)


def match_header(header: Sequence[str], columns: Sequence[str], where: str) -> list[str]:
    """The header, with each of `columns` in it once and in the spec's spelling."""
    spelled = {column.lower(): column for column in columns}
    names = [spelled.get(name.lower(), name) for name in (cell.strip(PADDING) for cell in header)]
    absent = [column for column in columns if column not in names]
    if len(absent) == len(columns):
        raise WardcastError(f"{where}: this is not the header, {'|'.join(columns[:3])}|... Make that the first line.")
    if absent:
        raise WardcastError(f"{where}: the header lacks {', '.join(absent)}. Name the columns as published.")
    if repeated := [column for column in columns if names.count(column) > 1]:
        raise WardcastError(f"{where}: the header repeats {', '.join(repeated)}. Keep one column of each name.")
    return names


def split_cells(lines: pl.DataFrame, separator: str, names: list[str], columns: Sequence[str]) -> pl.DataFrame:
    widths = lines["text"].str.count_matches(separator, literal=True) + 1
    cause = f"it has {{}} fields and the header has {len(names)}, so it is cut short or misaligned"
    refuse_rows(lines, widths != len(names), cause, widths)
    cells = lines["text"].str.split_exact(separator, len(names) - 1).struct.unnest()
    return cells.select(pl.nth(names.index(column)).alias(column) for column in columns)


def parse_cells(lines: pl.DataFrame, cells: pl.DataFrame, missing: Sequence[str]) -> pl.DataFrame:
    numbers = cells.select(pl.all().cast(pl.Float64, strict=False))
    for name in cells.columns:
        if numbers[name].has_nulls():
            text = cells[name].str.strip_chars(PADDING)
            values = text.cast(pl.Float64, strict=False)
            failed = values.is_null() & ~text.str.to_lowercase().is_in([word.lower() for word in missing])
            refuse_rows(lines, failed, f'{name} is "{{}}", which is not a number such as 1234.5, or NaN', text)
            numbers = numbers.with_columns(values)
        refuse_rows(lines, numbers[name].cast(pl.Float32).is_infinite(), f'{name} is "{{}}", too large', cells[name])
    return numbers.fill_nan(None).with_columns(lines["file"], lines["line"])
