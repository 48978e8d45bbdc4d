"""Each table's way from its origin to the work folder. A stage is whole or absent, so extraction can resume."""

import json
import logging
import shutil
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Generator
from contextlib import closing
from functools import cached_property
from pathlib import Path
from typing import Any

import polars as pl

from wardcast import progress
from wardcast.ahead import ahead
from wardcast.errors import WardcastError
from wardcast.records.ids import IdMap
from wardcast.sources.cells import FILE, ROW
from wardcast.sources.code_numbers import CodeNumbers
from wardcast.sources.derive import Deriver, lookup_table
from wardcast.sources.events import EVENT_COLUMNS, EventMaker, Ids, ids_of
from wardcast.sources.numbers import NumberReader
from wardcast.sources.spec import Spec
from wardcast.sources.spill import RunWriter
from wardcast.sources.tables import ConnectionLost, Origin
from wardcast.sources.times import TimeReader

log = logging.getLogger(__name__)
RETRY_SECONDS = (1, 5, 30, 120)
Chunks = Generator[pl.DataFrame, None, None]
EVENTS, ACCOUNT = "events", "account.json"


class Stages:
    """`most_rows` reads only the start of each table, apart from those that others look things up in."""

    def __init__(self, spec: Spec, origin: Origin, work: Path, most_rows: int | None = None) -> None:
        self.spec, self.origin, self.work, self.most_rows = spec, origin, work, most_rows
        self.ids, self.codes = Ids(IdMap(), IdMap()), CodeNumbers()
        self.clocks: dict[str, str] = {}  # "zoned" or "plain": a column whose times are
        self.looked_up = _looked_up(spec)
        self.found = {name: origin.find(table) for name, table in spec.tables.items()}
        if absent := [name for name, table in spec.tables.items() if not (self.found[name] or table.optional)]:
            names = ", ".join(" or ".join(spec.tables[name].file) for name in absent)
            raise WardcastError(
                f"The input lacks these tables of {spec.name}: {names}. Give the place that holds them; "
                "in your own spec, correct `file` or mark the table `optional: true`."
            )

    def folder(self, name: str, stage: str) -> Path:
        return self.work / f"{list(self.spec.tables).index(name)}.{stage}"

    def spill(self, name: str) -> dict[str, Any]:
        """Write the table's events and sidecar rows, and give the account of its rows."""
        table = self.spec.tables[name]
        if not table.outputs:
            counts = self._stage(name, "rows", self._keep_rows)["counts"]
            kept = counts.get("rows_read", 0) - sum(n for key, n in counts.items() if key.startswith("dropped_"))
            return {"counts": counts | {"rows_looked_up": kept}, "clocks": {}}
        if (self.folder(name, "spill") / ACCOUNT).is_file():  # a resumed table's ids and codes are learnt again
            self.codes.numbers(pl.read_parquet(self.folder(name, "spill") / "codes", glob=False)["code"])
            for ids, kind in zip(self.ids, Ids._fields, strict=True):
                ids.numbers(pl.read_parquet(self.folder(name, "spill") / kind, glob=False)["source_id"], name)
        return self._stage(name, "spill", self._spill)

    def note_clocks(self, clocks: dict[str, str]) -> None:
        self.clocks = clocks | self.clocks
        if len(self.clocks) > 1:
            raise WardcastError(
                f"Table {self.clocks['zoned']} has times with a zone and table {self.clocks['plain']} has times "
                "without, so they cannot be put on one clock. "
                "Set `time_zone` in the spec to the zone of the plain times."
            )

    def whole(self, name: str, columns: list[str]) -> pl.DataFrame:
        """Columns of a table that is looked up. An absent one has no rows."""
        chunks = [chunk.select(list(dict.fromkeys(columns))) for chunk in self._kept_rows(name)]
        return (
            pl.concat(chunks, how="vertical_relaxed")
            if chunks
            else pl.DataFrame(schema=dict.fromkeys(columns, pl.String))
        )

    @cached_property
    def subjects(self) -> pl.DataFrame | None:
        """`subject_id`, with `split` and `group` where the spec names them."""
        if (listed := self.spec.subjects) is None:
            return None
        column = self.spec.tables[listed.table].subject or ""
        extras = {key: name for key, name in (("split", listed.split), ("group", listed.group)) if name}
        rows = self.whole(listed.table, [column, *extras.values(), FILE])
        return (
            rows.select(ids_of(rows, column, self.ids.subjects).alias("subject_id"), **extras)
            .drop_nulls("subject_id")
            .unique()
        )

    def visits(self) -> pl.DataFrame | None:
        """`subject_id`, `visit`, `start` and `end`, by start."""
        if (listed := self.spec.visits) is None:
            return None
        table = self.spec.tables[listed.table]
        rows = self.whole(listed.table, [*self.looked_up[listed.table], FILE, ROW])
        times = TimeReader(table, NumberReader(table))
        spans = {
            "subject_id": ids_of(rows, table.subject or "", self.ids.subjects),
            "visit": ids_of(rows, table.visit or "", self.ids.visits),
            "start": times.read(listed.start, rows, day_ends=False).time,
            "end": (end := times.read(listed.end, rows)).time,
        }
        self.note_clocks(_clocks(listed.table, times))
        return (
            pl.DataFrame(spans)
            .filter(~end.unreadable & ~end.out_of_bounds)
            .drop_nulls(["subject_id", "visit", "start"])
            .sort("start", "visit")
        )

    def _stage(self, name: str, stage: str, fill: Callable[[str, Path], dict[str, Any]]) -> dict[str, Any]:
        folder, waits = self.folder(name, stage), list(RETRY_SECONDS)
        while not (folder / ACCOUNT).is_file():
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            try:
                (folder / "draft").write_text(json.dumps(fill(name, folder)), encoding="utf-8")
                (folder / "draft").rename(folder / ACCOUNT)
            except ConnectionLost as error:
                if not waits:
                    raise WardcastError(f"{error} The finished tables are kept: pass --resume to go on.") from error
                log.warning("%s Reading %s again from its start in %d s.", error, name, waits[0])
                time.sleep(waits.pop(0))
        return json.loads((folder / ACCOUNT).read_text(encoding="utf-8"))

    def _derived(self, name: str, counts: Counter[str], most_rows: int | None) -> Chunks:
        table = self.spec.tables[name]
        if not self.found[name]:
            return
        lookups = []
        for join in table.join:
            other = self.whole(
                join.table, [*join.by.values(), *join.take.values(), *([FILE, ROW] if join.pick else [])]
            )
            lookups.append(lookup_table(join, other, self.spec.tables[join.table]))
        wanted = [*(table.output_columns() if table.outputs else ()), *self.looked_up.get(name, ())]
        deriver = Deriver(name, table, lookups, counts)
        for chunk in self.origin.read(table, table.raw_columns(wanted), counts):
            yield deriver.derive(chunk[:most_rows]).select(list(dict.fromkeys([*wanted, FILE, ROW])))
            if most_rows:
                return
            progress.report(f"Reading {name}", counts["rows_read"], 0)
        progress.report(f"Reading {name}", counts["rows_read"], counts["rows_read"])

    def _keep_rows(self, name: str, folder: Path) -> dict[str, Any]:
        counts = Counter[str]()
        for number, rows in enumerate(self._derived(name, counts, None) if name in self.looked_up else ()):
            rows.write_parquet(folder / f"{number:08}.parquet", compression="lz4")
        return {"counts": counts}

    def _kept_rows(self, name: str) -> Chunks:
        """A table that is looked up is read from its origin once, however often it is used."""
        self._stage(name, "rows", self._keep_rows)
        return (pl.read_parquet(path, glob=False) for path in sorted(self.folder(name, "rows").glob("*.parquet")))

    def _spill(self, name: str, folder: Path) -> dict[str, Any]:
        table, counts = self.spec.tables[name], Counter[str]()
        if name in self.looked_up:
            counts.update(self._stage(name, "rows", self._keep_rows)["counts"])
        chunks = self._kept_rows(name) if name in self.looked_up else self._derived(name, counts, self.most_rows)
        known = None if self.subjects is None else self.subjects["subject_id"]
        maker = EventMaker(name, table, self.ids, self.codes, known, counts)
        writers = {path: RunWriter(folder / path) for path in {EVENTS, *(sidecar.path for sidecar in table.sidecars)}}
        writers[EVENTS].add(EVENT_COLUMNS.to_frame())
        derived = ahead(chunks)
        with closing(derived), closing(ahead(made for chunk in derived for made in maker.make(chunk))) as outputs:
            for sidecar, rows in outputs:
                writers[sidecar.path if sidecar else EVENTS].add(rows)
        maker.times.finish(self.found[name] or name)
        for writer in writers.values():
            writer.flush()
        for kind, seen in self.ids._asdict().items():
            seen.table().write_parquet(folder / kind)
        self.codes.codes.to_frame("code").write_parquet(folder / "codes")
        maker.described.write_parquet(folder / "described")
        return {
            "counts": counts,
            "outputs": {label: +found for label, found in maker.by_output.items()},
            "clocks": _clocks(name, maker.times),
        }


def _clocks(name: str, times: TimeReader) -> dict[str, str]:
    return {"zoned" if zoned else "plain": f'{name}, column "{column}"' for zoned, column in times.clocks.items()}


def _looked_up(spec: Spec) -> dict[str, list[str]]:
    """The columns that other parts of the spec read from each table."""
    columns = defaultdict[str, list[str | None]](list)
    for table in spec.tables.values():
        for join in table.join:
            columns[join.table] += [*join.by.values(), *join.take.values()]
    if listed := spec.subjects:
        columns[listed.table] += [spec.tables[listed.table].subject, listed.split, listed.group]
    if visits := spec.visits:
        table = spec.tables[visits.table]
        columns[visits.table] += [table.subject, table.visit, *visits.start.reads(), *visits.end.reads()]
    return {name: list(filter(None, names)) for name, names in columns.items()}
