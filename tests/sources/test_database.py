import json
import sqlite3
import subprocess
import sys
import traceback
from collections import Counter
from contextlib import closing
from datetime import datetime, timedelta
from pathlib import Path

import polars as pl
import pytest
import yaml

import wardcast
from wardcast import progress
from wardcast.errors import WardcastError
from wardcast.sources import postgres as postgres_tables
from wardcast.sources import spill, sqlite, stages
from wardcast.sources.database import open_database
from wardcast.sources.spec import Table

AWKWARD = ['say "no"', "two\nlines", "a\r\nb\r", "a,b", "\\.", "\\N", "", None, " µ°≥ ", '"', "\ufeffmark", "\n\n"]
TIDIED = [None if text in (None, "\\N", "NULL") else text.strip() or None for text in AWKWARD]
# The sockets' buffers hold far less than this, so the server is still sending when the first chunks have been read.
READINGS, PADDING = 30_000, 1000


def read(url, name, columns, **table):
    with open_database(url) as tables:
        return list(tables.read(Table(file=[name], **table), columns, Counter()))


def spec_of(folder, **tables):
    event = {"code": "HR", "time": "at", "value": "value"}
    tables = {name: {"events": [event]} | table for name, table in tables.items()}
    spec = {"name": "test", "dates": "real", "subject": "patient", "tables": tables}
    (folder / "spec.yaml").write_text(yaml.safe_dump(spec, sort_keys=False))
    return folder / "spec.yaml"


def events_in(out):
    return sorted(pl.read_parquet(out / "data/*/*.parquet").select("subject_id", "time", "numeric_value").rows())


@pytest.fixture
def pulses(database):
    database.create("pulses", "patient text, at text, value text", [("7", "2020-01-02 03:04", "61")])
    return database


@pytest.fixture
def waits(monkeypatch):
    """The pauses before each new attempt, which are recorded and not slept."""
    taken = []
    monkeypatch.setattr(stages, "time", type("Clock", (), {"sleep": staticmethod(taken.append)}))
    return taken


@pytest.fixture
def long_read(pulses, tmp_path, monkeypatch):
    """A spec whose second table takes many chunks, each written to disk at once; and the events that it must give."""
    pulses.execute(
        "CREATE VIEW readings AS SELECT n % 50 AS patient, timestamp '2021-01-01' + n * interval '1 minute' AS at, "
        f"n || repeat(' ', {PADDING}) AS value FROM generate_series(1, {READINGS}) n"
    )
    monkeypatch.setattr(postgres_tables, "CHUNK_ROWS", 2000)
    monkeypatch.setattr(spill, "RUN_BYTES", 1)
    expected = [(n % 50, datetime(2021, 1, 1) + timedelta(minutes=n), n) for n in range(1, READINGS + 1)]
    return spec_of(tmp_path, pulses={}, readings={}), sorted([*expected, (7, datetime(2020, 1, 2, 3, 4), 61)])


@pytest.fixture
def in_mid_copy():
    """Takes an action, and does it once when two chunks of `readings` have been written."""

    def arrange(action):
        pending = [action]

        def listen(task, done, total):
            if task == "Reading readings" and done == 4000 and pending:
                pending.pop()()

        progress.listener.set(listen)

    yield arrange
    progress.listener.set(None)


def kill_copy(database):
    copying = "usename = 'analyst' AND state = 'active' AND query LIKE 'COPY%'"
    assert database.execute(f"SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE {copying}") == [(True,)]


def test_awkward_text_survives_and_chunks_end_between_rows(database, monkeypatch):
    database.create("notes", "note text", [(text,) for text in AWKWARD])
    monkeypatch.setattr(postgres_tables, "CHUNK_ROWS", 1)
    assert [chunk["note"].item() for chunk in read(database.url, "notes", ["note"])] == TIDIED
    monkeypatch.setattr(postgres_tables, "CHUNK_ROWS", 5)
    chunks = read(database.url, "notes", ["note"])
    assert [len(chunk) for chunk in chunks] == [5, 5, 2]
    assert pl.concat(chunks).rows() == [(text, "notes", row) for row, text in enumerate(TIDIED, 1)]


def test_wide_rows_make_shorter_chunks(database, monkeypatch):
    database.create("notes", "note text", [("x" * 3_000_000,)] * 3)
    monkeypatch.setattr(postgres_tables, "CHUNK_BYTES", 5_000_000)
    chunks = read(database.url, "notes", ["note"])
    assert [chunk["note"].str.len_bytes().to_list() for chunk in chunks] == [[3_000_000] * 2, [3_000_000]]


def test_the_servers_settings_do_not_change_the_text(postgres, monkeypatch):
    database = postgres.new_database("LATIN1")
    database.create(
        "typed", "plain timestamp, zoned timestamptz, day date, number float8, flag bool, unit text",
        [("2021-03-04 05:06:07", "2021-03-04 05:06:07-05", "2021-03-04", 0.1 + 0.2, True, "µmol/L")],
    )  # fmt: skip
    for setting in ("DateStyle = 'SQL, DMY'", "TimeZone = 'Asia/Tokyo'", "extra_float_digits = -10"):
        database.execute(f"ALTER DATABASE {database.name} SET {setting}")
    monkeypatch.setenv("PGCLIENTENCODING", "LATIN1")
    with open_database(database.url) as tables:
        assert tables.head("typed", 5).rows() == [
            ("2021-03-04 05:06:07", "2021-03-04 10:06:07+00", "2021-03-04", "0.30000000000000004", "true", "µmol/L")
        ]


def test_a_database_without_an_encoding_is_read_in_the_specs(postgres):
    database = postgres.new_database("SQL_ASCII")
    database.execute(r"CREATE TABLE units AS SELECT E'\xb5mol' AS unit")
    assert read(database.url, "units", ["unit"], encoding="cp1252")[0]["unit"].to_list() == ["µmol"]
    with pytest.raises(WardcastError, match="Set `encoding`"):
        read(database.url, "units", ["unit"])


def test_names_match_in_any_case_and_stay_names(database):
    odd = 'x"; DROP TABLE "Labs"; --%s'
    database.execute('CREATE TABLE "Labs" AS SELECT 1 AS "Patient ID", 2 AS "select"')
    database.execute('CREATE VIEW "x""; DROP TABLE ""Labs""; --%s" AS SELECT 3 AS "a""b"')
    database.execute("CREATE SCHEMA icu; GRANT USAGE ON SCHEMA icu TO analyst; CREATE TABLE icu.labs AS SELECT 4 AS n")
    database.execute("CREATE TABLE private (n int); REVOKE ALL ON private FROM analyst")
    assert read(database.url, odd, ['a"b'])[0][0, 0] == "3"
    assert read(database.url, "LABS", ["select", "patient_id", "file_name"])[0].row(0)[:3] == ("2", "1", "Labs")
    assert read(database.url, "ICU.Labs", ["n"])[0][0, 0] == "4"
    with open_database(database.url) as tables:
        assert tables.names() == ["Labs", "icu.labs", odd]
        assert tables.head("icu.labs", 0).schema == {"n": pl.String}
        assert tables.head("icu.labs", 0).is_empty()


def test_tables_that_differ_only_by_case_must_be_spelled_exactly(database):
    database.execute('CREATE TABLE "Labs" AS SELECT 1 AS n; CREATE TABLE labs AS SELECT 2 AS n')
    assert [read(database.url, name, ["n"])[0][0, 0] for name in ("Labs", "labs")] == ["1", "2"]
    with pytest.raises(WardcastError, match="could be the table Labs or labs"):
        read(database.url, "LABS", ["n"])


def test_a_schema_off_the_search_path_is_named_and_not_read(pulses, tmp_path, monkeypatch):
    pulses.execute("CREATE SCHEMA cut2; GRANT USAGE ON SCHEMA cut2 TO analyst; ALTER TABLE pulses SET SCHEMA cut2")
    spec = spec_of(tmp_path, pulses={})
    with pytest.raises(WardcastError, match=r"not on your search path, but the database has cut2\.pulses"):
        wardcast.extract(spec, pulses.url, tmp_path / "out")
    monkeypatch.setenv("PGOPTIONS", "-c search_path=cut2")
    assert wardcast.extract(spec, pulses.url, tmp_path / "out")["events"] == 1


def test_the_session_cannot_write(pulses):
    pulses.execute("CREATE FUNCTION purge() RETURNS int AS 'DELETE FROM pulses RETURNING 1' LANGUAGE sql")
    pulses.execute("CREATE VIEW purging AS SELECT purge() AS n")
    with pytest.raises(WardcastError, match="read-only transaction"):
        read(pulses.url, "purging", ["n"])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("DROP TABLE later", "lacks these tables of test: later"),
        ("ALTER TABLE later RENAME value TO valu", 'Table later has no column "value". Did you mean "valu"'),
        ("REVOKE ALL ON later FROM analyst", "permission denied for table later. Ask the database's owner"),
    ],
)
def test_a_fault_in_the_last_table_is_told_before_the_first_is_read(pulses, tmp_path, waits, change, message):
    pulses.execute(f"CREATE TABLE later AS TABLE pulses; {change}")
    with pytest.raises(WardcastError, match=message):
        wardcast.extract(spec_of(tmp_path, pulses={}, later={}), pulses.url, tmp_path / "out")
    assert (waits, pulses.reads_of("pulses")) == ([], [])
    assert [path.name for path in tmp_path.iterdir()] == ["spec.yaml"]


def test_permission_on_the_columns_that_are_read_is_enough(pulses, tmp_path):
    pulses.execute("ALTER TABLE pulses ADD surname text; REVOKE ALL ON pulses FROM analyst")
    pulses.execute("GRANT SELECT (patient, at, value) ON pulses TO analyst")
    assert wardcast.extract(spec_of(tmp_path, pulses={}), pulses.url, tmp_path / "out")["events"] == 1


@pytest.mark.parametrize(("password", "cause"), [("hunter2", "authentication failed"), ("", "no password supplied")])
def test_wrong_credentials_give_one_error(pulses, tmp_path, waits, monkeypatch, password, cause):
    monkeypatch.setenv("PGPASSWORD", password)
    with pytest.raises(WardcastError, match=f"{cause}.*PGPASSWORD") as raised:
        wardcast.extract(spec_of(tmp_path, pulses={}), pulses.url, tmp_path / "out")
    assert not waits
    assert "hunter2" not in "".join(traceback.format_exception(raised.value))


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://analyst:hunter2@{server}/db",
        "postgresql://analyst:hunter2/a?b#c@d@{server}/db",
        "postgresql://{server}/db?sslmode=disable&password=hunter2",
        "postgresql://{server}/db?pass%77ord=hunter2",
        "postgres://{server}/db?sslpassword=hunter2",
        "mysql://analyst:hunter2@{server}/db",
        "host=127.0.0.1 port={port} password=hunter2",
    ],
)
def test_a_password_in_the_url_is_refused_and_not_repeated(postgres, tmp_path, url):
    url, spec = url.format(server=f"127.0.0.1:{postgres.port}", port=postgres.port), spec_of(tmp_path, pulses={})
    for inputs in (url, Path(url), [tmp_path, url]):
        with pytest.raises(WardcastError, match="holds a password") as raised:
            wardcast.extract(spec, inputs, tmp_path / "out")
        assert "hunter2" not in "".join(traceback.format_exception(raised.value))


def test_a_url_in_the_sources_place_is_not_repeated(postgres, tmp_path):
    with pytest.raises(WardcastError, match="The source is a URL") as raised:
        wardcast.extract(f"postgresql://analyst:hunter2@127.0.0.1:{postgres.port}/db", "gemini", tmp_path / "out")
    assert "hunter2" not in str(raised.value)


def test_other_unusable_urls_say_why(pulses, tmp_path, monkeypatch):
    spec = spec_of(tmp_path, pulses={})
    for inputs, message in [
        (f"{pulses.url}?colour=red", "malformed"),
        (f"{pulses.url}x", "does not exist"),
        (pulses.url.replace("postgresql", "mysql"), "a kind that cannot be read"),
        ([pulses.url, pulses.url], "URL alone"),
    ]:
        with pytest.raises(WardcastError, match=message):
            wardcast.extract(spec, inputs, tmp_path / "out")
    monkeypatch.setitem(sys.modules, "psycopg", None)
    with pytest.raises(WardcastError, match=r"wardcast\[sql\]"):
        wardcast.extract(spec, pulses.url, tmp_path / "out")


def test_a_killed_copy_is_read_again_with_no_row_lost_or_doubled(pulses, long_read, in_mid_copy, waits, tmp_path):
    spec, expected = long_read
    in_mid_copy(lambda: kill_copy(pulses))
    report = wardcast.extract(spec, pulses.url, tmp_path / "out")
    assert events_in(tmp_path / "out") == expected
    assert report["tables"]["readings"]["rows_read"] == READINGS
    assert (len(waits), len(pulses.reads_of("pulses")), len(pulses.reads_of("readings"))) == (1, 1, 2)


def test_a_new_process_resumes_after_an_outage(pulses, long_read, in_mid_copy, waits, tmp_path, caplog):
    (spec, expected), out, server = long_read, tmp_path / "out", pulses.server
    in_mid_copy(server.stop)
    try:
        with pytest.raises(WardcastError, match="pass --resume") as raised:
            wardcast.extract(spec, pulses.url, out)
    finally:
        server.start()
    assert waits == list(stages.RETRY_SECONDS)
    assert not out.exists()
    written = [path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()]

    with pytest.raises(WardcastError, match="holds an unfinished extraction"):
        wardcast.extract(spec, pulses.url, out)
    other = server.new_database()
    with pytest.raises(WardcastError, match="another spec or database"):
        wardcast.extract(spec, other.url, out, resume=True)

    command = [sys.executable, "-m", "wardcast", "extract", spec, pulses.url, "--out", out, "--resume", "--json"]
    done = subprocess.run(command, capture_output=True, check=True)
    assert events_in(out) == expected
    assert json.loads(done.stdout)["tables"]["pulses"]["rows_used"] == 1
    assert (len(pulses.reads_of("pulses")), len(pulses.reads_of("readings"))) == (1, 2)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["out", "spec.yaml"]
    written += [path.read_bytes() for path in out.rglob("*") if path.is_file()]
    shown = [done.stdout, done.stderr, caplog.text.encode(), str(raised.value).encode()]
    assert not any(server.password.encode() in content for content in written + shown)


def test_codes_keep_their_meaning_through_a_resumed_extraction(database, tmp_path):
    rows = {"a": ["Z", "µ", "Z"], "b": ["M", "Z", "A"], "c": ["B", "µ", "A"]}
    event = {"code": "{test}", "time": "at", "description": "About {test}"}
    for patient, (name, tests) in enumerate(rows.items()):
        at = "never" if name == "c" else "2020-01-02 03:04"
        database.create(name, "patient int, at text, test text", [(patient, at, test) for test in tests])
    spec, out = spec_of(tmp_path, **{name: {"events": [event]} for name in rows}), tmp_path / "out"
    with pytest.raises(WardcastError, match="never"):
        wardcast.extract(spec, database.url, out)
    database.execute("UPDATE c SET at = '2020-01-02 03:04'")
    wardcast.extract(spec, database.url, out, resume=True)
    events = pl.read_parquet(out / "data/*/*.parquet").sort("subject_id", maintain_order=True)
    assert events["code"].to_list() == [test for tests in rows.values() for test in tests]
    assert pl.read_parquet(out / "metadata/codes.parquet")["description"].to_list() == [f"About {c}" for c in "ABMZµ"]
    assert len(database.reads_of("a")) == len(database.reads_of("b")) == 1


def test_a_password_that_stops_working_is_not_tried_again(pulses, long_read, in_mid_copy, waits, tmp_path, monkeypatch):
    in_mid_copy(lambda: (monkeypatch.setenv("PGPASSWORD", "expired"), kill_copy(pulses)))
    with pytest.raises(WardcastError, match="authentication failed"):
        wardcast.extract(long_read[0], pulses.url, tmp_path / "out")
    assert len(waits) == 1


def test_a_query_that_fails_half_way_is_no_short_table(pulses, tmp_path, waits):
    pulses.execute(
        "CREATE VIEW ratios AS SELECT patient, at, 1 / (500 - n) value FROM pulses, generate_series(1, 999) n"
    )
    with pytest.raises(WardcastError, match="refused table ratios: division by zero"):
        wardcast.extract(spec_of(tmp_path, ratios={}), pulses.url, tmp_path / "out")
    assert not waits


def test_a_running_extraction_cannot_be_resumed_beside_itself(pulses, long_read, in_mid_copy, tmp_path):
    (spec, expected), refusals = long_read, []

    def resume():
        with pytest.raises(WardcastError, match="Another process") as raised:
            wardcast.extract(spec, pulses.url, tmp_path / "out", resume=True)
        refusals.append(raised)

    in_mid_copy(resume)
    wardcast.extract(spec, pulses.url, tmp_path / "out")
    assert len(refusals) == 1
    assert events_in(tmp_path / "out") == expected


def test_a_preview_leaves_one_long_table_and_goes_on_to_the_next(pulses, long_read, tmp_path, waits):
    events, _ = wardcast.preview(spec_of(tmp_path, readings={}, pulses={}), pulses.url)
    assert dict(events["table"].value_counts().rows()) == {"readings": 1000, "pulses": 1}
    assert not waits


@pytest.fixture
def sqlite_file(tmp_path):
    path = tmp_path / "ward #1?.db"
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.execute('CREATE TABLE "Pulses" (Patient REAL, "At" TEXT, value)')
        rows = [(7, "2020-01-02 03:04", 61), (8, "2020-01-02 03:05", "62.5"), (9, "2020-01-02 03:06", 0.1 + 0.2)]
        connection.executemany("INSERT INTO pulses VALUES (?, ?, ?)", rows)
        connection.execute('CREATE TABLE "a""b" (id INTEGER PRIMARY KEY AUTOINCREMENT, note TEXT)')
        connection.executemany('INSERT INTO "a""b" (note) VALUES (?)', [(text,) for text in AWKWARD])
    return path


def test_sqlite_gives_text_in_chunks(sqlite_file, monkeypatch):
    monkeypatch.setattr(sqlite, "FETCH_ROWS", 2)
    monkeypatch.setattr(sqlite, "CHUNK_ROWS", 8)
    chunks = read(f"sqlite:///{sqlite_file}", 'A"B', ["note"])
    assert [chunk["note"].to_list() for chunk in chunks] == [TIDIED[:8], TIDIED[8:]]
    with open_database(f"sqlite:///{sqlite_file}") as tables:
        assert tables.names() == ["Pulses", 'a"b']
        assert tables.head("pulses", 2).rows() == [("7", "2020-01-02 03:04", "61"), ("8", "2020-01-02 03:05", "62.5")]
        assert tables.head("main.pulses", 9)[2, "value"] == "0.30000000000000004"
        with pytest.raises(WardcastError, match='Did you mean "Pulses"'):
            tables.head("pulse", 1)


def test_sqlite_is_extracted(sqlite_file, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    wardcast.extract(spec_of(tmp_path, pulses={}), f"sqlite:///{sqlite_file.name}", "out")
    assert events_in(tmp_path / "out")[:2] == [
        (7, datetime(2020, 1, 2, 3, 4), 61),
        (8, datetime(2020, 1, 2, 3, 5), 62.5),
    ]
    inside = sqlite_file.rename(tmp_path / "out/ward.db")
    with pytest.raises(WardcastError, match=r"ward\.db"):
        wardcast.extract(tmp_path / "spec.yaml", f"sqlite:///{inside}", "out", overwrite=True)
    assert inside.exists()


def test_an_absent_or_foreign_sqlite_file_is_refused(tmp_path):
    spec = spec_of(tmp_path, pulses={})
    for path, message in [(tmp_path / "absent.db", "is not a file"), (spec, "not a database")]:
        with pytest.raises(WardcastError, match=message):
            wardcast.extract(spec, f"sqlite:///{path}", tmp_path / "out")
