"""Tables on a PostgreSQL server, each streamed by one COPY. libpq finds the credentials by itself."""

import codecs
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import polars as pl
import psycopg
import pyarrow as pa
import pyarrow.csv
from psycopg.conninfo import conninfo_to_dict, make_conninfo

from wardcast.errors import WardcastError
from wardcast.sources.sql_tables import Relation, SqlTables, quoted
from wardcast.sources.tables import CHUNK_BYTES, CHUNK_ROWS, ConnectionLost

# Without keepalives of its own, a connection that a firewall has dropped in silence would hang for hours.
TRANSPORT = {"fallback_application_name": "wardcast", "keepalives_idle": "60", "keepalives_interval": "10"}
# Per transaction, so that they hold behind a connection pooler too.
BEGIN = """
BEGIN READ ONLY; SET LOCAL DateStyle = 'ISO'; SET LOCAL IntervalStyle = 'iso_8601'; SET LOCAL TimeZone = 'UTC';
SET LOCAL extra_float_digits = 3; SET LOCAL bytea_output = 'hex'
"""
CATALOGUE = """
SELECT n.nspname, c.relname, pg_table_is_visible(c.oid),
    NOT c.relispartition AND has_schema_privilege(n.oid, 'USAGE') AND has_table_privilege(c.oid, 'SELECT'),
    ARRAY(SELECT attname::text FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped
        ORDER BY attnum)
FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
WHERE c.relkind IN ('r', 'p', 'v', 'm', 'f') AND n.nspname !~ '^(pg_|information_schema$)'
"""
REMEDIES = {
    "42501": "Ask the database's owner for SELECT on it.",
    "57014": "If a time limit ended it, ask for a longer statement_timeout.",
}
PASSING = ("08", "40")  # the SQLSTATE classes of a broken link, and of a conflict with a replica's recovery


class PostgresTables(SqlTables):
    def __init__(self, url: str) -> None:
        try:
            self._conninfo = make_conninfo("", **TRANSPORT | conninfo_to_dict(url) | {"client_encoding": "UTF8"})
        except (psycopg.Error, UnicodeError):
            raise WardcastError(  # libpq's message would quote the URL
                "The database URL is malformed, or has a parameter that libpq does not know. "
                "Write it as postgresql://USER@HOST:PORT/DATABASE; any part may be left to the PG* variables."
            ) from None
        self._connection: psycopg.Connection | None = None
        with self._transaction("the list of tables") as cursor:
            self._headers = {Relation(*row[:-1]): row[-1] for row in cursor.execute(CATALOGUE)}
            # Another user or search path may see other rows under the same names.
            seen_as = cursor.execute("SELECT current_user, current_schemas(false)::text").fetchone()
            info = cursor.connection.info
            self.identity = repr((info.host, info.port, info.dbname, seen_as))
            self._declares_encoding = info.parameter_status("server_encoding") != "SQL_ASCII"
        self.relations = list(self._headers)

    def close(self) -> None:
        if self._connection is not None:
            self._connection.close()

    def _header(self, relation: Relation) -> list[str]:
        return self._headers[relation]

    def _chunks(
        self, relation: Relation, columns: Sequence[str], encoding: str, limit: int | None = None
    ) -> Iterator[pl.DataFrame]:
        # No ORDER BY and no paging: either makes the server sort or rescan a table of half a billion rows.
        cells = ", ".join(f"{quoted(column)}::text" for column in columns)
        query = f"SELECT {cells} FROM {relation.sql}" + ("" if limit is None else f" LIMIT {limit:d}")
        sent_as, encoding = ("UTF8", "utf-8") if self._declares_encoding else ("SQL_ASCII", encoding)
        statement = f"COPY ({query}) TO STDOUT (FORMAT csv, FORCE_QUOTE *, ENCODING '{sent_as}')"
        with self._transaction(f"table {relation.label}") as cursor, cursor.copy(statement.encode()) as copy:
            block, rows = bytearray(), 0
            for row in copy:  # a message is one whole row, whatever newlines it holds
                block += row
                rows += 1
                if rows == CHUNK_ROWS or len(block) >= CHUNK_BYTES:
                    yield _parsed(block, columns, encoding, relation)
                    block, rows = bytearray(), 0
        if rows:
            yield _parsed(block, columns, encoding, relation)

    @contextmanager
    def _transaction(self, what: str) -> Iterator[psycopg.Cursor]:
        """One at a time. Only a transaction that ends well leaves its connection open for the next."""
        connection = self._connected()
        try:
            with connection.cursor() as cursor:
                cursor.execute(BEGIN)
                yield cursor
                cursor.execute("ROLLBACK")
        except BaseException as error:
            is_broken = connection.broken
            connection.close()
            if not isinstance(error, psycopg.Error):
                raise
            state = error.sqlstate or ""
            if is_broken or state.startswith(PASSING) or (not state and isinstance(error, psycopg.OperationalError)):
                raise ConnectionLost(f"The connection was lost while reading {what}: {_cause(error)}.") from None
            remedy = REMEDIES.get(state, "Check that psql can read it.")
            raise WardcastError(f"The server refused {what}: {_cause(error)}. {remedy}") from None

    def _connected(self) -> psycopg.Connection:
        if self._connection is None or self._connection.closed:
            try:
                self._connection = psycopg.connect(self._conninfo, autocommit=True, prepare_threshold=None)
            except psycopg.Error as error:
                # `from None`: psycopg's error holds the password. A refused one is not tried again, lest it be locked.
                is_refused = error.pgconn is not None and (error.pgconn.needs_password or error.pgconn.used_password)
                if self._connection is not None and not is_refused:
                    raise ConnectionLost(f"The database cannot be reached: {_cause(error)}.") from None
                raise WardcastError(
                    f"Cannot connect to the database: {_cause(error)}. "
                    "Check the URL, and PGHOST, PGPORT, PGDATABASE, PGUSER and PGPASSWORD or PGPASSFILE."
                ) from None
        return self._connection


def _cause(error: psycopg.Error) -> str:
    first_line = (error.diag.message_primary or str(error)).partition("\n")[0]
    return " ".join(first_line.removeprefix("connection failed:").split()).rstrip(".")


def _parsed(block: bytearray, columns: Sequence[str], encoding: str, relation: Relation) -> pl.DataFrame:
    """Whole rows of CSV, in which only a null is unquoted."""
    try:
        text = block if encoding == "utf-8" else codecs.decode(block, encoding).encode()
        rows = pyarrow.csv.read_csv(
            pa.py_buffer(text),
            pyarrow.csv.ReadOptions(use_threads=False, block_size=len(text) + 1, column_names=columns),
            pyarrow.csv.ParseOptions(newlines_in_values=True, ignore_empty_lines=False),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(columns, pa.string()), null_values=[""], strings_can_be_null=True,
                quoted_strings_can_be_null=False,
            ),
        )  # fmt: skip
    except (LookupError, UnicodeError, pa.ArrowInvalid) as error:
        raise WardcastError(
            f"Table {relation.label} is not {encoding.upper()} text, and its database declares no encoding. "
            "Set `encoding` in the spec, for example to cp1252."
        ) from error
    return pl.DataFrame(rows)
