"""Tables and views in a database, found by the spec's names and read as chunks of text."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import polars as pl

from wardcast.errors import WardcastError, suggest
from wardcast.sources.cells import FILE, ROW, as_arrow, tidied
from wardcast.sources.headers import locate_columns
from wardcast.sources.spec import Table


class Relation(NamedTuple):
    """A table or view, spelled as the database's catalogue has it."""

    schema: str
    name: str
    on_path: bool = True  # its name alone finds it
    offered: bool = True  # the user may read it, and it is no partition of another

    @property
    def label(self) -> str:
        return self.name if self.on_path else f"{self.schema}.{self.name}"

    @property
    def spellings(self) -> tuple[str, str]:
        return self.label, f"{self.schema}.{self.name}"

    @property
    def sql(self) -> str:
        return f"{quoted(self.schema)}.{quoted(self.name)}"


def quoted(identifier: str) -> str:
    return '"' + identifier.replace('"', '""') + '"'


class SqlTables(ABC):
    """An `Origin`. A spec's names only choose among the catalogue's, so no text of a user's is ever sent as SQL."""

    identity: str | None = None
    relations: list[Relation]

    @abstractmethod
    def close(self) -> None:
        """End the session, and any read that was left unfinished."""

    @abstractmethod
    def _header(self, relation: Relation) -> list[str]:
        """The names of its columns."""

    @abstractmethod
    def _chunks(
        self, relation: Relation, columns: Sequence[str], encoding: str, limit: int | None = None
    ) -> Iterator[pl.DataFrame]:
        """These columns as text, in no order. `encoding` is that of a database which declares none."""

    def names(self) -> list[str]:
        """The tables and views that can be read, as a spec's `file` names them."""
        return sorted(relation.label for relation in self.relations if relation.offered)

    def head(self, name: str, rows: int, encoding: str = "utf-8") -> pl.DataFrame:
        """Up to `rows` rows, with all columns as text."""
        if (relation := self._named(name)) is None:
            raise WardcastError(f'The database has no table or view "{name}". {suggest(name, self.names())}')
        header = self._header(relation)
        empty = pl.DataFrame(schema=dict.fromkeys(header, pl.String))
        return pl.concat([empty, *self._chunks(relation, header, encoding, rows)]) if header else empty

    def find(self, table: Table) -> str | None:
        """A missing column or permission is reported here, before hours go into the tables that come first."""
        relations = self._relations_of(table)
        if not relations and not table.optional:
            self._require_on_path(table)
        for relation in relations:
            if columns := self._spelled(relation, table.raw_columns(table.output_columns() if table.outputs else [])):
                list(self._chunks(relation, list(dict.fromkeys(columns.values())), table.encoding, limit=0))
        return ", ".join(relation.label for relation in relations) or None

    def read(self, table: Table, columns: Sequence[str], counts: Counter[str]) -> Iterator[pl.DataFrame]:
        for relation in self._relations_of(table):
            spelled, row = self._spelled(relation, columns), 1
            for chunk in self._chunks(relation, list(dict.fromkeys(spelled.values())), table.encoding):
                text = {name: pl.Series(tidied(as_arrow(chunk[own]), table.missing)) for name, own in spelled.items()}
                cells = {name: text[name] if name in text else pl.lit(relation.name) for name in columns}
                place = {FILE: pl.lit(relation.label, pl.Categorical), ROW: pl.int_range(row, row + len(chunk))}
                yield chunk.select(**cells, **place)
                row += len(chunk)

    def _spelled(self, relation: Relation, columns: Sequence[str]) -> dict[str, str]:
        """The database's name for each of `columns`."""
        header = self._header(relation)
        places = locate_columns(header, columns, f"Table {relation.label}")
        return {column: header[place] for column, place in places.items()}

    def _relations_of(self, table: Table) -> list[Relation]:
        return list(dict.fromkeys(filter(None, map(self._named, table.file))))

    def _named(self, name: str) -> Relation | None:
        found = [each for each in self.relations if name.casefold() in map(str.casefold, each.spellings)]
        found = [each for each in found if name in each.spellings] or found
        if len(found) > 1:
            labels = " or ".join(sorted(each.label for each in found))
            raise WardcastError(
                f'"{name}" could be the table {labels}. Spell `file` in the spec exactly as one of them.'
            )
        return found[0] if found else None

    def _require_on_path(self, table: Table) -> None:
        """Another schema may hold another cut of the data, so it is pointed out and never read unasked."""
        names = {name.casefold() for name in table.file}
        if others := sorted(each.label for each in self.relations if each.name.casefold() in names):
            raise WardcastError(
                f"Table {table.file[0]} is not on your search path, but the database has {', '.join(others)}. Write "
                "`file` in the spec with its schema, or set PGOPTIONS='-c search_path=SCHEMA'; you need USAGE on it."
            )
