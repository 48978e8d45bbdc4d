"""From a table's derived rows to events and sidecar rows, with the fate of every row."""

from collections import Counter
from collections.abc import Iterator
from datetime import timedelta
from enum import IntEnum
from typing import NamedTuple

import numpy as np
import polars as pl

from wardcast.errors import WardcastError
from wardcast.records.ids import IdMap
from wardcast.sources.cells import FILE, as_text, fill_template, without_fillers
from wardcast.sources.code_numbers import CodeNumbers
from wardcast.sources.derive import evaluate
from wardcast.sources.numbers import NumberReader
from wardcast.sources.spec import CELL, PLACEHOLDER, Event, Sidecar, Table
from wardcast.sources.times import TimeReader, Times

SUBJECT, VISIT, PLACE, FATE, TIME = "@subject", "@visit", "@place", "@fate", "@time"
EVENT_COLUMNS = pl.Schema(
    {
        "subject_id": pl.Int64(), "time": pl.Datetime("us"), "code": pl.UInt32(), "numeric_value": pl.Float32(),
        "text_value": pl.String(), "visit_id": pl.Int64(), "distinct": pl.Boolean(),
    }
)  # fmt: skip
DESCRIBED = pl.Schema({"code": pl.UInt32(), "description": pl.String(), "loinc": pl.String()})


class Fate(IntEnum):
    """What became of a row. One that several events read gets the first of these that any of them gave it."""

    USED = 0
    NO_SUBJECT = 1
    UNKNOWN_SUBJECT = 2
    UNREADABLE_TIME = 3
    TIME_OUT_OF_BOUNDS = 4
    NO_TIME = 5
    NO_CODE = 6
    EMPTY = 7
    FILTERED = 8


def tally(fates: np.ndarray, used: str, prefix: str) -> dict[str, int]:
    counts = np.bincount(fates, minlength=len(Fate)).tolist()
    return {prefix + fate.name.lower() if fate else used: counts[fate] for fate in Fate if counts[fate]}


class Ids(NamedTuple):
    subjects: IdMap
    visits: IdMap


def ids_of(rows: pl.DataFrame, column: str, ids: IdMap) -> pl.Series:
    return ids.numbers(without_fillers(as_text(rows[column])), rows[0, FILE] if len(rows) else "")


class EventMaker:
    """Makes one table's events, chunk by chunk. `known` lists the subjects, if the spec has a table of them."""

    def __init__(
        self, name: str, table: Table, ids: Ids, codes: CodeNumbers, known: pl.Series | None, counts: Counter[str]
    ) -> None:
        self.name, self.table, self.ids, self.codes, self.known, self.counts = name, table, ids, codes, known, counts
        self.numbers = NumberReader(table)
        self.times = TimeReader(table, self.numbers)
        self.by_output: dict[str, Counter[str]] = {}
        self.described = DESCRIBED.to_frame()

    def make(self, rows: pl.DataFrame) -> Iterator[tuple[Sidecar | None, pl.DataFrame]]:
        """Frames of events, and of each sidecar's rows."""
        table = self.table
        subject = ids_of(rows, table.subject or "", self.ids.subjects)
        fates = np.where(subject.is_null(), Fate.NO_SUBJECT, Fate.FILTERED).astype(np.uint8)
        if self.known is not None:
            distinct = subject.drop_nulls().unique()
            strangers = distinct.filter(~distinct.is_in(self.known.implode()))
            fates[subject.is_in(strangers.implode()).arg_true()] = Fate.UNKNOWN_SUBJECT
        has_visit = table.visit and any(output.visit for output in table.outputs)
        visit = ids_of(rows, table.visit or "", self.ids.visits) if has_visit else pl.lit(None, pl.Int64)
        rows = rows.with_row_index(PLACE).with_columns(subject.alias(SUBJECT), visit.alias(VISIT))
        rows = rows.filter(fates == Fate.FILTERED)

        def settle(label: str, chosen: pl.DataFrame) -> pl.DataFrame:
            place, found = chosen[PLACE].to_numpy(), chosen[FATE].to_numpy()
            fates[place] = np.minimum(fates[place], found)
            self.by_output.setdefault(label, Counter()).update(tally(found, "written", ""))
            return chosen.filter(found == Fate.USED) if found.any() else chosen

        for whole in table.events:
            timed = None
            per_cell = CELL in whole.model_copy(update={"each": {}, "code": "", "value": None}).reads()
            for event, column in whole.expanded():
                if timed is None or per_cell:
                    timed = self._timed(event, rows.with_columns(rows[column].alias(CELL)) if column else rows)
                chosen = timed
                if column:
                    cell = timed[column]
                    cell = without_fillers(cell) if event.value and cell.dtype == pl.String else cell
                    empty = timed[PLACE].filter(cell.is_null()).to_numpy()
                    fates[empty] = np.minimum(fates[empty], Fate.EMPTY)
                    chosen = timed.with_columns(timed[column].alias(CELL)).filter(cell.is_not_null())
                if not PLACEHOLDER.sub("", event.code).strip("/"):  # the code is all cells
                    no_code = fill_template(event.code, chosen, "").str.strip_chars("/") == ""
                    chosen = chosen.with_columns(
                        pl.when(no_code).then(Fate.NO_CODE.value).otherwise(FATE).cast(pl.UInt8).alias(FATE)
                    )
                yield None, self._events(event, settle(event.code, chosen))
        for sidecar in table.sidecars:
            yield sidecar, self._sidecar(sidecar, settle(sidecar.path, self._sidecar_times(sidecar, rows)))
        self.counts.update(tally(fates, "rows_used", "dropped_"))

    def _chosen(self, where: str | None, rows: pl.DataFrame) -> pl.DataFrame:
        return rows.filter(evaluate(where, rows, self.name, condition=True)) if where else rows

    def _timed(self, event: Event, rows: pl.DataFrame) -> pl.DataFrame:
        """The rows that the event reads, each with the time at which it could be known, and its fate."""
        rows = self._chosen(event.where, rows)
        if event.is_static:
            return rows.with_columns(pl.lit(None, pl.Datetime("us")).alias(TIME), pl.lit(0, pl.UInt8).alias(FATE))
        # A birth gives an age, and must not come after a newborn's first events.
        read = self.times.read(event.time, rows, day_ends=not event.code.startswith("MEDS_BIRTH"), among=event.where)
        time = read.time + timedelta(hours=event.lag_hours or 0)
        if event.available:
            available = self.times.read(event.available, rows, among=event.where)
            stated = pl.max_horizontal(available.time, read.time)
            instead = time if event.lag_hours is not None else None
            # A time before the draw is a placeholder, which a lag outranks.
            is_stated = available.time.is_not_null() & (
                (available.time >= read.time).fill_null(True) | (instead is None)
            )
            time = pl.select(pl.when(is_stated).then(stated).otherwise(instead)).to_series()
            read = Times(time, read.unreadable | available.unreadable, read.out_of_bounds | available.out_of_bounds)
        return rows.with_columns(time.alias(TIME), _time_fate(read))

    def _events(self, event: Event, rows: pl.DataFrame) -> pl.DataFrame:
        code, number, text = self.codes.numbers(fill_template(event.code, rows, "UNK")), None, None
        if event.value:
            cells = rows[event.value.column].alias(event.code if event.value.column == CELL else event.value.column)
            cells = without_fillers(cells) if cells.dtype == pl.String else cells
            number, text = self.numbers.result(cells, rows, event.value.part)
            as_words, bounded = (
                int((text.is_not_null() & has).sum()) for has in (number.is_null(), number.is_not_null())
            )
            self.by_output[event.code].update(values_kept_as_text=as_words, values_at_a_limit=bounded)
        if event.description or event.loinc:
            self._describe(event, code, rows)
        return rows.select(subject_id=SUBJECT, time=TIME).with_columns(
            code=code, numeric_value=number, text_value=text, visit_id=rows[VISIT] if event.visit else None,
            distinct=event.distinct,
        ).cast(EVENT_COLUMNS)  # fmt: skip

    def _describe(self, event: Event, code: pl.Series, rows: pl.DataFrame) -> None:
        """A code is described by its first row."""
        is_new = np.ones(len(self.codes), bool)
        is_new[self.described["code"].to_numpy()] = False
        if len(places := np.flatnonzero(is_new.take(code.to_numpy()))):
            first = places[code[places].arg_unique().to_numpy()]
            about = [fill_template(text, rows[first]) if text else None for text in (event.description, event.loinc)]
            new = code[first].to_frame("code").with_columns(description=about[0], loinc=about[1])
            self.described = pl.concat([self.described, new.cast(DESCRIBED)]).rechunk()

    def _sidecar_times(self, sidecar: Sidecar, rows: pl.DataFrame) -> pl.DataFrame:
        """A sidecar row needs its first time; the others may be empty."""
        rows = self._chosen(sidecar.where, rows)
        times = {name: self.times.read(rule, rows) for name, rule in sidecar.times.items()}
        fate = _time_fate(next(iter(times.values()))) if times else pl.lit(0, pl.UInt8).alias(FATE)
        return rows.with_columns(fate, *(read.time.alias(f"{TIME} {name}") for name, read in times.items()))

    def _sidecar(self, sidecar: Sidecar, rows: pl.DataFrame) -> pl.DataFrame:
        columns = [rows[SUBJECT].alias("subject_id"), *([rows[VISIT].alias("hadm_id")] if sidecar.visit else [])]
        columns += [rows[f"{TIME} {name}"].alias(name) for name in sidecar.times]
        columns += [evaluate(sql, rows, self.name).alias(name) for name, sql in sidecar.columns.items()]
        if len(names := {column.name for column in columns}) < len(columns) or not names >= set(sidecar.one_per):
            raise WardcastError(
                f"Table {self.name}: sidecar {sidecar.name} must name each column once, those of `one_per` too."
            )
        return pl.DataFrame(columns)


def _time_fate(read: Times) -> pl.Expr:
    fate = (
        pl.when(read.unreadable)
        .then(Fate.UNREADABLE_TIME.value)
        .when(read.out_of_bounds)
        .then(Fate.TIME_OUT_OF_BOUNDS.value)
    )
    return fate.when(read.time.is_null()).then(Fate.NO_TIME.value).otherwise(Fate.USED.value).cast(pl.UInt8).alias(FATE)
