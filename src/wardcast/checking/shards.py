"""Conformance of one table of events: its schema, then every row, a chunk at a time."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial

import polars as pl

from wardcast.checking.findings import Ledger
from wardcast.records import columns
from wardcast.records.conventions import Conventions
from wardcast.records.ids import IdMap
from wardcast.records.layout import reading
from wardcast.records.shards import NEEDED, OPTIONAL, Shard, open_shard, refuse_nested

CHUNK_ROWS = 1_000_000
# Per column: the type that MEDS asks for, and those that differ from it in width or encoding alone.
TYPES = {
    "subject_id": ("int64", pl.Int64(), ()),
    "time": ("timestamp[us] without a zone", pl.Datetime("us"), (pl.Datetime,)),
    "code": ("string", pl.String(), (pl.Categorical, pl.Enum)),
    "numeric_value": ("float32", pl.Float32(), (pl.Float64, pl.Null)),
}
MENDED = "Wardcast mends this as it reads, but other MEDS tools may not."


@dataclass
class Scanned:
    name: str
    subjects: pl.Series = field(default_factory=lambda: pl.Series("subject_id", dtype=pl.Int64))
    codes: set[str] = field(default_factory=set)
    clocks: set[bool] = field(default_factory=set)  # whether its times carry a zone
    unreadable: set[str] = field(default_factory=set)  # columns
    readable: Shard | None = None  # what is left of it for the profile


def scan_shard(table: pl.LazyFrame, name: str, conventions: Conventions, id_map: IdMap, ledger: Ledger) -> Scanned:
    scanned = Scanned(name)
    with ledger.attempt("nested-layout", name):
        refuse_nested(schema := table.collect_schema(), name)
        absent = _check_schema(schema, name, ledger)
        with ledger.attempt("unreadable-shard", name), reading(name):
            shard = open_shard(table.with_columns(pl.lit(None).alias(each) for each in absent), name, conventions)
            _scan_rows(shard, scanned, id_map, ledger)
            if not {*absent, *scanned.unreadable} & set(NEEDED):
                rows = shard.rows.with_columns(pl.lit(None).alias(column) for column in scanned.unreadable)
                scanned.readable = replace(shard, rows=rows)
    return scanned


def _check_schema(schema: pl.Schema, name: str, ledger: Ledger) -> list[str]:
    """Returns the needed columns that are absent."""
    absent = []
    for column, (wanted, dtype, near) in TYPES.items():
        slug = column.replace("_", "-")
        roots = columns.find_columns(schema.names(), name, [], [column])[0].meta.root_names()
        if not roots:
            if column in NEEDED:
                absent.append(column)
                ledger.add("error", f"{slug}-missing", name, f'It has no column "{column}". Add or rename one.')
            continue
        if roots[0] != column:
            ledger.add(
                "error",
                f"{slug}-name",
                name,
                f'Column "{roots[0]}" has another name in MEDS 0.4. {MENDED} Rename it to "{column}".',
            )
        found = schema[roots[0]]
        if found != dtype or (isinstance(found, pl.Datetime) and found.time_zone):
            message = f'Column "{roots[0]}" has the type {found}. Store it as {wanted}, as MEDS asks.'
            ledger.add("warning" if found.base_type() in near else "error", f"{slug}-type", name, message)
    return absent


def _scan_rows(shard: Shard, scanned: Scanned, id_map: IdMap, ledger: Ledger) -> None:
    runs, last = [scanned.subjects], pl.DataFrame(schema={"subject_id": pl.Int64, "time": pl.Int64})
    no_code = backwards = 0
    for start in range(0, shard.rows.select(pl.len()).collect().item(), CHUNK_ROWS):
        cast = _cast(shard.rows.slice(start, CHUNK_ROWS).collect(engine="streaming"), scanned, id_map, ledger)
        if (codes := cast.get("code")) is not None:
            no_code += int((codes.str.len_bytes().fill_null(0) == 0).sum())
            scanned.codes.update(codes.drop_nulls().unique())
        if (times := cast.get("time")) is not None and times.null_count() < len(times):
            scanned.clocks.add(shard.conventions.utc or columns.is_zoned(times))
        if "subject_id" not in cast:
            continue
        subject, time = pl.col("subject_id"), pl.col("time")
        ticks = pl.lit(0, pl.Int64) if times is None else times.to_physical().fill_null(-(2**63))
        rows = pl.concat([last, cast["subject_id"].to_frame().with_columns(time=ticks).drop_nulls()])
        backwards += rows.select(((subject == subject.shift()) & (time < time.shift())).sum()).item()
        # One entry for each run of a subject's rows, and two at most: enough to tell that it is scattered.
        begun = pl.concat([*runs, rows.filter(subject.ne_missing(subject.shift()))["subject_id"][len(last) :]])
        runs = [begun.unique(), begun.filter(begun.is_duplicated()).unique()]
        last = rows.tail(1)
    scanned.subjects, scanned.codes = runs[0], scanned.codes - {""}
    name, scattered = scanned.name, sum(map(len, runs[1:]))
    if no_code and ("code-missing", name) not in ledger.found:
        ledger.add("error", "code-null", name, f"{no_code:,} rows have no code, and are dropped. Fill or remove them.")
    if scattered:
        ledger.add(
            "error",
            "subject-scattered",
            name,
            f"The rows of {scattered:,} subjects are not adjacent. {MENDED} Sort by subject_id and time.",
        )
    if backwards:
        ledger.add(
            "error",
            "time-unsorted",
            name,
            f"{backwards:,} rows are earlier than the row before. {MENDED} Sort by subject_id and time, null times "
            "first.",
        )


def _cast(rows: pl.DataFrame, scanned: Scanned, id_map: IdMap, ledger: Ledger) -> dict[str, pl.Series]:
    """The columns that can be read, as reading casts them. Each of the others is a finding."""
    name, cast = scanned.name, {}
    readers: dict[str, Callable[[pl.Series, str], pl.Series]] = {
        "subject_id": partial(columns.as_ids, id_map=id_map),
        "time": columns.as_times,
        "numeric_value": lambda column, where: columns.as_values(column, where)[0],
        "visit_id": columns.as_ids,
    }
    for column in rows:
        slug = column.name.replace("_", "-") if column.name in (*NEEDED, *OPTIONAL) else "modifier"
        with ledger.attempt(f"{slug}-unreadable", name):
            cast[column.name] = readers.get(column.name, columns.as_text)(column, name)
    unreadable = set(rows.columns) - set(cast)
    if "subject_id" in cast and cast["subject_id"].has_nulls():
        unreadable.add("subject_id")
        if ("subject-id-missing", name) not in ledger.found:
            ledger.add("error", "subject-id-null", name, "Some rows have no subject_id. Fill or remove them.")
    with ledger.attempt("time-date-only", name):
        columns.refuse_dates(rows["time"], name)
    if ("time-date-only", name) in ledger.found:
        unreadable.add("time")
    scanned.unreadable |= unreadable
    return cast
