"""A throw-away PostgreSQL server on loopback, which asks for passwords."""

import os
import secrets
import shutil
import socket
import subprocess
import tempfile
from itertools import count
from pathlib import Path

import psycopg
import pytest
from psycopg import sql


class Server:
    """`owner` fills the databases. `analyst`, whom Wardcast logs in as, may use what the owner creates."""

    def __init__(self, programs: Path, folder: Path):
        self.programs, self.folder, self.log = programs, folder, folder / "log"
        self.password, self.owner_password, self.numbers = secrets.token_hex(12), secrets.token_hex(12), count()
        with socket.socket() as free:
            free.bind(("127.0.0.1", 0))
            self.port = free.getsockname()[1]
        (folder / "password").write_text(self.owner_password)
        self.as_user = {"user": "postgres"} if os.geteuid() == 0 else {}  # the server refuses to run as root
        if self.as_user:
            shutil.chown(folder, "postgres")
            shutil.chown(folder / "password", "postgres")
        self.run("initdb", "-U", "owner", "--pwfile=password", "-A", "scram-sha-256", "-E", "UTF8", "--no-locale", "-N")
        with (folder / "data/postgresql.conf").open("a") as settings:
            settings.write(f"listen_addresses = '127.0.0.1'\nport = {self.port}\nunix_socket_directories = ''\n")
            settings.write("fsync = off\nautovacuum = off\nlog_statement = all\n")

    def run(self, program, *arguments):
        command = [self.programs / program, "-D", "data", *arguments]
        subprocess.run(command, cwd=self.folder, check=True, stdout=subprocess.DEVNULL, **self.as_user)

    def start(self):
        self.run("pg_ctl", "start", "--wait", "--log=log")

    def stop(self):
        self.run("pg_ctl", "stop", "--wait", "--mode=fast")

    def connect(self, name="postgres"):
        return psycopg.connect(
            host="127.0.0.1", port=self.port, dbname=name, user="owner", password=self.owner_password,
            autocommit=True, client_encoding="UTF8",
        )  # fmt: skip

    def new_database(self, encoding="UTF8"):
        name = f"hospital{next(self.numbers)}"
        with self.connect() as connection:
            connection.execute(f"CREATE DATABASE {name} TEMPLATE template0 ENCODING '{encoding}'")
        database = Database(self, name)
        database.execute("ALTER DEFAULT PRIVILEGES GRANT ALL ON TABLES TO analyst")
        return database


class Database:
    def __init__(self, server: Server, name: str):
        self.server, self.name, self.url = server, name, f"postgresql://127.0.0.1:{server.port}/{name}"
        self.log_start = server.log.stat().st_size

    def execute(self, statements):
        with self.server.connect(self.name) as connection:
            cursor = connection.execute(statements)
            return cursor.fetchall() if cursor.description else None

    def create(self, table, columns, rows):
        with self.server.connect(self.name) as connection:
            connection.execute(f"CREATE TABLE {table} ({columns})")
            with connection.cursor().copy(f"COPY {table} FROM STDIN") as copy:
                for row in rows:
                    copy.write_row(row)

    def reads_of(self, table):
        """The statements in the server's own log that asked for the table's rows."""
        lines = self.server.log.read_bytes()[self.log_start :].decode(errors="replace").splitlines()
        return [line for line in lines if "LOG: " in line and f'."{table}"' in line and "LIMIT 0" not in line]


@pytest.fixture(scope="session")
def postgres():
    on_path = shutil.which("pg_ctl")
    found = [*Path("/usr/lib/postgresql").glob("*/bin/pg_ctl"), *([Path(on_path).resolve()] if on_path else [])]
    if not found:
        pytest.skip("needs the PostgreSQL server, whose pg_ctl was not found: apt-get install postgresql")
    # Not under pytest's own folder, which the postgres user may not enter.
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("PG")]:
            patch.delenv(name)
        server = Server(found[0].parent, Path(folder))
        patch.setenv("PGPASSFILE", f"{folder}/no-pgpass")
        patch.setenv("PGUSER", "analyst")
        patch.setenv("PGPASSWORD", server.password)
        server.start()
        try:
            with server.connect() as connection:
                connection.execute(sql.SQL("CREATE ROLE analyst LOGIN PASSWORD {}").format(server.password))
            yield server
        finally:
            server.stop()


@pytest.fixture
def database(postgres):
    return postgres.new_database()
