"""Recognise a database URL among the inputs, and open it. No message here repeats the URL: it may hold a secret."""

import re
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from importlib.util import find_spec
from pathlib import Path
from urllib.parse import unquote

from wardcast.errors import WardcastError
from wardcast.sources.sql_tables import SqlTables
from wardcast.sources.sqlite import SqliteTables
from wardcast.sources.tables import ConnectionLost

URL = re.compile(r"\s*[a-z][\w+:]+:/", re.IGNORECASE)  # one slash, as a Path leaves it; two letters, unlike C:/
POSTGRES = re.compile(r"\s*postgres(ql)?(\+\w+)?://", re.IGNORECASE)
SQLITE = "sqlite:///"
SECRET_PARAMETER = re.compile(r"(password|passwd|pwd|secret|token|scram_\w+_key)\s*=", re.IGNORECASE)


def database_url(inputs: Sequence[Path | str]) -> str | None:
    """The URL that the inputs consist of, or None if they are files."""
    texts = [str(given) for given in inputs]
    if any(map(_holds_password, texts)):
        raise WardcastError(
            "The database URL holds a password, which other users of this machine and your shell's history can see. "
            "Take it out, and set PGPASSWORD or PGPASSFILE instead. Write an @ in a parameter as %40."
        )
    if not any(map(URL.match, texts)):
        return None
    if len(texts) > 1:
        raise WardcastError("A database cannot be pooled with other inputs. Give its URL alone.")
    if not (POSTGRES.match(texts[0]) or texts[0].startswith(SQLITE)):
        raise WardcastError(
            "The input is a URL of a kind that cannot be read. Give postgresql://HOST/DATABASE or sqlite:///FILE, "
            "as text and not as a Path, or export the tables to files."
        )
    return texts[0]


def _holds_password(text: str) -> bool:
    if text.startswith(SQLITE):
        return False
    if not (scheme := URL.match(text)):
        return bool(SECRET_PARAMETER.search(text)) and not Path(text).exists()  # host=... password=...
    # People leave / ? # and @ unescaped in passwords, and a URL parser would then report a piece of one as the host.
    return ":" in unquote(text[scheme.end() :].rpartition("@")[0]) or bool(SECRET_PARAMETER.search(unquote(text)))


def local_paths(inputs: Sequence[Path | str]) -> list[Path]:
    """The files and folders that the inputs name."""
    if (url := database_url(inputs)) is None:
        return [Path(given) for given in inputs]
    return [Path(url.removeprefix(SQLITE))] if url.startswith(SQLITE) else []


@contextmanager
def open_database(url: str) -> Iterator[SqlTables]:
    """`url` comes from `database_url`."""
    try:
        with closing(_tables_at(url)) as tables:
            yield tables
    except ConnectionLost as error:  # where no stage is at hand to try again
        raise WardcastError(f"{error} Run the command again.") from error


def _tables_at(url: str) -> SqlTables:
    if url.startswith(SQLITE):
        return SqliteTables(Path(url.removeprefix(SQLITE)))
    if find_spec("psycopg") is None:
        raise WardcastError("Reading PostgreSQL needs the extra `sql`. Install it: pip install 'wardcast[sql]'")
    from wardcast.sources.postgres import PostgresTables

    return PostgresTables(POSTGRES.sub("postgresql://", url, count=1))
