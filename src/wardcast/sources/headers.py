"""Finding the spec's columns in a table's header."""

import re
from collections.abc import Sequence

from wardcast.errors import WardcastError, suggest

HEADER_WITHIN = 50  # rows
FILE_NAME = "file_name"  # a column that every file has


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
