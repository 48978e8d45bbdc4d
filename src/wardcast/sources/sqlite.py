"""Tables in an SQLite file, which is opened read-only."""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import polars as pl

from wardcast.errors import WardcastError
from wardcast.sources.sql_tables import Relation, SqlTables, quoted
from wardcast.sources.tables import CHUNK_BYTES, CHUNK_ROWS

FETCH_ROWS = 2000
CATALOGUE = "SELECT name FROM sqlite_master WHERE type IN ('table', 'view') AND substr(name, 1, 7) <> 'sqlite_'"


class SqliteTables(SqlTables):
    def __init__(self, path: Path) -> None:
        if not path.is_file():
            raise WardcastError(f"{path} is not a file. Write sqlite:///relative.db or sqlite:////absolute.db.")
        self.path = path
        with self._explained("its list of tables"):
            self._connection = sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro", uri=True, check_same_thread=False)
            self.relations = [Relation("main", name) for (name,) in self._connection.execute(CATALOGUE)]

    def close(self) -> None:
        self._connection.close()

    def _header(self, relation: Relation) -> list[str]:
        with self._explained(f"table {relation.label}"):
            return [
                column[0] for column in self._connection.execute(f"SELECT * FROM {relation.sql} LIMIT 0").description
            ]

    def _chunks(
        self, relation: Relation, columns: Sequence[str], encoding: str, limit: int | None = None
    ) -> Iterator[pl.DataFrame]:
        query = f"SELECT {', '.join(map(quoted, columns))} FROM {relation.sql} LIMIT ?"
        with self._explained(f"table {relation.label}"):
            cursor = self._connection.execute(query, [-1 if limit is None else limit])
            parts, size = list[pl.DataFrame](), 0.0
            while rows := cursor.fetchmany(FETCH_ROWS):
                cells = (pl.Series(list(map(_text, column)), dtype=pl.String) for column in zip(*rows, strict=True))
                parts.append(pl.DataFrame(dict(zip(columns, cells, strict=True))))
                size += parts[-1].estimated_size()
                if len(parts) * FETCH_ROWS >= CHUNK_ROWS or size >= CHUNK_BYTES:
                    yield pl.concat(parts, rechunk=True)
                    parts, size = [], 0
            if parts:
                yield pl.concat(parts, rechunk=True)

    @contextmanager
    def _explained(self, what: str) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            raise WardcastError(
                f"{self.path}: {what} cannot be read: {error}. Check that it is a sound SQLite file, not being written."
            ) from error


def _text(cell: str | float | bytes | None) -> str | None:
    """SQLite's own cast would round a float to 15 digits."""
    if cell is None or isinstance(cell, str):
        return cell
    return f"\\x{cell.hex()}" if isinstance(cell, bytes) else repr(cell).removesuffix(".0")
