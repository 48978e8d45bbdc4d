"""From a spec and its tables to a MEDS folder, with an account of every row."""

import hashlib
import logging
import shutil
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import polars as pl
from filelock import FileLock, Timeout

from wardcast.ahead import ahead
from wardcast.errors import WardcastError
from wardcast.files import LOCK, require_apart, require_free, scratch_beside
from wardcast.records.writer import REPORT, write_dataset, write_table
from wardcast.sources.assembly import Splitter, event_shards, write_sidecar
from wardcast.sources.catalog import list_files
from wardcast.sources.database import database_url, local_paths, open_database
from wardcast.sources.events import DESCRIBED
from wardcast.sources.spec import Spec
from wardcast.sources.stages import EVENTS, Stages
from wardcast.sources.tables import FileTables, Origin

log = logging.getLogger(__name__)
PREVIEW_ROWS = 1000
LoincOf = Callable[[list[str]], list[str | None]]


@contextmanager
def open_origin(inputs: Sequence[Path | str]) -> Iterator[Origin]:
    with ExitStack() as keep_open:
        if url := database_url(inputs):
            yield keep_open.enter_context(open_database(url))
        else:
            yield FileTables(list_files([Path(given) for given in inputs], keep_open))


def extract(
    spec: Spec, inputs: Sequence[Path | str], out: Path, loinc_of: LoincOf, *, split: str | None = None, seed: int = 0,
    overwrite: bool = False, resume: bool = False,
) -> dict[str, Any]:  # fmt: skip
    """Returns the report. `loinc_of` names the LOINC code of each event code that the spec does not."""
    require_apart(out, *local_paths(inputs))
    require_free(out, overwrite=overwrite, marker=REPORT)
    with open_origin(inputs) as origin, _work_folder(out, spec, origin, resume) as work:
        stages = Stages(spec, origin, work)
        report, zoned = _spill_all(stages), "zoned" in stages.clocks
        about = spec.about | {"dataset_name": spec.name, "dates": spec.dates} | ({"time_zone": "UTC"} if zoned else {})
        splitter = Splitter(stages.subjects, spec.subjects.table if spec.subjects else "", split, seed)
        visits, counts = stages.visits(), Counter[str]()
        with write_dataset(out, about, overwrite=overwrite) as writer:
            for events in ahead(event_shards(_folders(stages, EVENTS), stages.codes, visits, counts)):
                writer.add(events, splitter.splits_of(events["subject_id"].unique()))
            if not writer.codes:
                raise WardcastError(f"No row gave an event, so nothing was written. {_dropped(report)} Try --dry-run.")
            sidecars = {sidecar.path: sidecar for table in spec.tables.values() for sidecar in table.sidecars}
            rows = {
                path: write_sidecar(sidecar, _folders(stages, path), visits, writer.folder / path)
                for path, sidecar in sidecars.items()
            }
            maps = {"subject_ids": stages.ids.subjects.table(), "visit_ids": stages.ids.visits.table()}
            for name, table in (maps | {"subject_groups": splitter.groups}).items():
                if table is not None and len(table):
                    write_table(table, writer.folder / "metadata" / f"{name}.parquet")
            writer.descriptions = _describe(stages, sorted(writer.codes), loinc_of)
            writer.report |= report | counts | {"sidecars": {path: n for path, n in rows.items() if n}, "seed": seed}
    return writer.report


def preview(spec: Spec, inputs: Sequence[Path | str]) -> tuple[pl.DataFrame, dict[str, Any]]:
    """The events of each table's first rows, with the table's name and the source's ids, and the rows' account."""
    with open_origin(inputs) as origin, tempfile.TemporaryDirectory() as work:
        stages = Stages(spec, origin, Path(work), PREVIEW_ROWS)
        report, visits = _spill_all(stages), stages.visits()
        parts = [
            events.select(pl.lit(name).alias("table"), pl.all()).cast({"code": pl.String})
            for name, table in spec.tables.items()
            for events in event_shards([stages.folder(name, "spill") / EVENTS], stages.codes, visits, Counter())
        ]
    maps = {"subject_id": stages.ids.subjects.table(), "visit_id": stages.ids.visits.table()}
    as_given = (
        pl.col(name).cast(pl.String).replace(hashed["id"].cast(pl.String), hashed["source_id"])
        for name, hashed in maps.items()
        if len(hashed)
    )
    return pl.concat(parts).with_columns(as_given), report


@contextmanager
def _work_folder(out: Path, spec: Spec, origin: Origin, resume: bool) -> Iterator[Path]:
    """Files are quick to read again, so their work is always removed. A database's is kept until it succeeds."""
    if origin.identity is None:
        with scratch_beside(out) as work:
            yield work
        return
    work = out.resolve().with_name(f".{out.resolve().name}.extracting")
    stamp = work / hashlib.sha256(f"{origin.identity} {spec.model_dump_json()}".encode()).hexdigest()
    if work.exists() and not resume:
        raise WardcastError(f"{work} holds an unfinished extraction. Pass --resume to go on, or delete that folder.")
    if work.exists() and not stamp.exists():
        raise WardcastError(f"{work} was begun with another spec or database. Delete that folder to start again.")
    work.mkdir(mode=0o700, parents=True, exist_ok=True)
    stamp.touch()
    try:
        with FileLock(work / LOCK, timeout=0):  # a second process would delete the table that this one is writing
            yield work
    except Timeout as error:
        raise WardcastError(f"Another process is extracting into {work}. Wait for it, or stop it first.") from error
    except BaseException:
        if not any(work.glob("*/account.json")):
            shutil.rmtree(work)
        raise
    shutil.rmtree(work)


def _spill_all(stages: Stages) -> dict[str, Any]:
    """Returns the report so far."""
    spec, tables = stages.spec, {}
    if absent := [name for name, found in stages.found.items() if not found]:
        log.warning("These optional tables are absent, and give no events: %s.", ", ".join(absent))
    for name in spec.tables:
        account = stages.spill(name)
        stages.note_clocks(account["clocks"])
        if name not in absent:
            tables[name] = dict(sorted(account["counts"].items(), key=lambda item: ("dropped" in item[0], item[0])))
            tables[name] |= {"outputs": account["outputs"]} if "outputs" in account else {}
    if empty := [name for name, counts in tables.items() if spec.tables[name].outputs and not counts.get("rows_read")]:
        log.warning("These tables have no rows, and give no events: %s.", ", ".join(empty))
    drawn = [
        f"{name}: {event.code}"
        for name in tables
        for event in spec.tables[name].events
        if event.code.startswith(("LAB/", "LOINC/")) and event.available is None and event.lag_hours is None
    ]
    report = {"source": spec.name, "tables": tables, "tables_absent": absent, "draw_time_only": drawn}
    if isinstance(stages.origin, FileTables):
        report["files_not_read"] = stages.origin.unread(list(spec.tables.values()))
    if dropped := _dropped(report):
        log.warning(dropped)
    return report


def _dropped(report: dict[str, Any]) -> str:
    """The rows that were dropped for a fault, as against those that the spec leaves out."""
    faults = []
    for name, counts in report["tables"].items():
        by_output = sum(map(Counter, counts.get("outputs", {}).values()), Counter[str]())
        for key in dict.fromkeys([*counts, *(f"dropped_{reason}" for reason in by_output if "time" in reason)]):
            reason = key.removeprefix("dropped_")
            if key.startswith("cells_"):
                faults.append(f"{counts[key]:,} {key.replace('_', ' ')} in {name}")
            elif reason != key and reason not in ("blank", "empty", "filtered"):
                count = max(counts.get(key, 0), by_output[reason])  # a row may lose one event and keep another
                faults.append(f"{count:,} of {name} ({reason.replace('_', ' ')})")
    return f"Dropped: {'; '.join(faults)}." if faults else ""


def _folders(stages: Stages, path: str) -> list[Path]:
    return [stages.folder(name, "spill") / path for name in stages.spec.tables]


def _describe(stages: Stages, codes: list[str], loinc_of: LoincOf) -> pl.DataFrame:
    parts = [pl.read_parquet(path, glob=False) for path in _folders(stages, "described") if path.exists()]
    given = pl.concat([DESCRIBED.to_frame(), *parts]).group_by("code").agg(pl.all().drop_nulls().first())
    given = given.with_columns(code=stages.codes.codes.gather(given["code"]))
    known = pl.DataFrame({"code": codes, "known": pl.Series(loinc_of(codes), dtype=pl.String)})
    loinc = "LOINC/" + pl.coalesce("loinc", "known")
    table = known.join(given, on="code", how="left")
    return table.select("code", "description", parent_codes=pl.when(loinc.is_not_null()).then(pl.concat_list(loinc)))
