"""Times as people write them. A date that could be day-first or month-first is refused, never guessed."""

from collections import Counter, defaultdict
from datetime import timedelta
from typing import NamedTuple

import polars as pl

from wardcast.errors import WardcastError
from wardcast.sources.cells import as_text, fill_template, refusal, without_fillers
from wardcast.sources.numbers import NumberReader
from wardcast.sources.spec import PLACEHOLDER, Table, TimeRule

MICROSECONDS = {"seconds": 1e6, "minutes": 6e7, "hours": 3.6e9, "days": 8.64e10, "years": 365.25 * 8.64e10}
LONGEST_OFFSET = 1000 * MICROSECONDS["years"]
END_OF_DAY = timedelta(days=1, microseconds=-1)
ISO = {19: "%Y-%m-%d %H:%M:%S", 16: "%Y-%m-%d %H:%M", 26: "%Y-%m-%d %H:%M:%S%.f"}  # by the text's length
MONTH_NAMES = "january february march april may june july august september october november december".split()  # noqa: SIM905
MONTHS = {name[:length]: str(number) for number, name in enumerate(MONTH_NAMES, 1) for length in (3, 4, 9)}
SPELLING = (
    r"^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
    r"(?:(?<ymd>(?:18|19|2\d)\d{6})"
    r"|(?<a>\d{1,4}|[a-z]{3,9})(?:[-/. ]+(?<b>\d{1,2})(?:[-/.]|,? +)|[-/. ]*(?<name>[a-z]{3,9})[-/., ]*)(?<c>\d{1,4}))"
    r"(?:(?:t|:|,? *)(?<hour>\d{1,2})(?<minute>[:.]\d\d?|\d\d)"
    r"(?:(?<second>[:.]\d\d?|\d\d)(?:[.,](?<fraction>\d+))?)?"
    r" *(?<noon>[ap])?(?:\.?m\.?)? *(?<zone>z|utc|[+-]\d\d(?::?\d\d)?)?)?$"
)
DURATION = r"^(?<sign>-?)(?<hours>\d+):(?<minutes>[0-5]\d):(?<seconds>[0-5]\d(?:\.\d+)?)$"
FEWEST_MIDNIGHTS = 3  # so many, if they are over four in five of a column, may be dates


class Times(NamedTuple):
    time: pl.Series  # null where it is empty, unreadable or out of bounds
    unreadable: pl.Series
    out_of_bounds: pl.Series


def _filled(template: str, rows: pl.DataFrame) -> pl.Series:
    """Null where any of the template's cells is empty, or a word for "none"."""
    cells = [without_fillers(as_text(rows[name])) for name in set(PLACEHOLDER.findall(template))]
    return fill_template(template, pl.DataFrame(cells) if cells else rows)


def _durations(cells: pl.Series, unit: str) -> pl.Series:
    """Text such as 26:30:00, as a number of `unit`."""
    parts = cells.str.extract_groups(DURATION).struct.unnest()
    length = pl.sum_horizontal(
        (pl.col(name).cast(pl.Float64) * MICROSECONDS[name] for name in ("hours", "minutes", "seconds")),
        ignore_nulls=False,
    )
    return parts.select(pl.when(sign="-").then(-length).otherwise(length) / MICROSECONDS[unit]).to_series()


class TimeReader:
    """Reads one table's times, on the UTC clock if they have a zone. It remembers what each column has shown."""

    def __init__(self, table: Table, numbers: NumberReader) -> None:
        self.table, self.numbers = table, numbers
        self.clocks: dict[bool, str] = {}  # zoned or not: a column that is
        self.day_first: dict[str, bool] = {}
        self.midnights: dict[tuple[str, str | None], Counter[bool]] = defaultdict(Counter)

    def read(self, rule: TimeRule, rows: pl.DataFrame, *, day_ends: bool = True, among: str | None = None) -> Times:
        """A date without a time of day is the end of that day, when it is certainly known.

        `among` names the selection of rows: one kind of event may have dates where the others have times.
        """
        text = _filled(rule.template, rows)
        time = self._parse(text, rule, rows, day_ends, among)
        unreadable = self._refuse(rows, text, time, "is not a date and time", "Set `time_format` for this table")
        if rule.plus:
            offset = pl.repeat(rule.plus, len(rows), eager=True)
            if isinstance(rule.plus, str):
                cells = _filled(f"{{{rule.plus}}}", rows)
                offset = self.numbers.read(cells, rows)
                if offset.null_count() > cells.null_count():
                    offset = offset.fill_null(_durations(cells, rule.unit))
                offset = pl.select(
                    pl.when(offset.abs() * MICROSECONDS[rule.unit] < LONGEST_OFFSET).then(offset)
                ).to_series()
                unreadable |= self._refuse(rows, cells, offset, f"is not a number of {rule.unit}", "Correct the row")
            time += (offset * MICROSECONDS[rule.unit]).round().cast(pl.Int64).cast(pl.Duration("us"))
        outside = unreadable & False
        if rule.otherwise and len(empty := (time.is_null() & ~unreadable).arg_true()):
            other = self.read(rule.otherwise, rows[empty], day_ends=day_ends, among=among)
            time, unreadable, outside = (
                ours.clone().scatter(empty, theirs)
                for ours, theirs in zip((time, unreadable, outside), other, strict=True)
            )
        if rule.earliest:
            outside |= (time < self.read(rule.earliest, rows, day_ends=False).time).fill_null(False)
        if rule.latest:
            outside |= (time > self.read(rule.latest, rows).time).fill_null(False)
        return Times(time.set(outside, None) if outside.any() else time, unreadable, outside)

    def finish(self, where: str) -> None:
        for (column, _), seen in self.midnights.items():
            if seen[True] >= FEWEST_MIDNIGHTS and seen[True] > 4 * seen[False]:
                raise WardcastError(
                    f'{where}, column "{column}": nearly every time is midnight. If these are dates, their events '
                    f"would be seen up to a day early: write the time as {{column: {column}, date_only: true}} in "
                    "the spec. If they did happen at midnight, write date_only: false."
                )

    def _refuse(self, rows: pl.DataFrame, text: pl.Series, read: pl.Series, cause: str, remedy: str) -> pl.Series:
        unreadable = read.is_null() & text.is_not_null()
        if self.table.bad_rows == "stop" and unreadable.any():
            raise refusal(rows, text, unreadable, cause, f"{remedy}, or set `bad_rows: drop` in the spec.")
        return unreadable

    def _parse(
        self, text: pl.Series, rule: TimeRule, rows: pl.DataFrame, day_ends: bool, among: str | None
    ) -> pl.Series:
        # Times come in runs, which are cheaper to find than distinct values.
        begins = text.ne_missing(text.shift()) & text.is_not_null()
        distinct, own_format = text.filter(begins), rule.format
        if own_format is None and rule.template == f"{{{text.name}}}":
            own_format = self.table.time_format
        if distinct.is_empty():
            return text.cast(pl.Datetime("us"), strict=False).clear(len(text))
        found = self._formatted(distinct, own_format) if own_format else self._spelled(distinct, text, rows)
        run = pl.select(pl.when(text.is_not_null()).then(begins.cum_sum() - 1)).to_series()
        if rule.date_only and (stated := found["offset"].is_not_null() & found["local"].is_not_null()).any():
            remedy = "Cut it to its local date in a derived column, and set `time_zone`."
            raise refusal(
                rows, text, stated.gather(run).fill_null(False), "is a date with a zone, so its day is in doubt", remedy
            )
        local, has_zone = pl.col("local"), pl.col("offset").is_not_null()
        is_date = pl.col("is_date") | bool(rule.date_only)
        if rule.date_only is False:
            is_date = pl.lit(False)
        elif rule.date_only is None and day_ends and not rule.plus:
            clocked = found.select(pl.when(~is_date).then(local == local.dt.truncate("1d"))).to_series()
            clocked = clocked.gather(run)
            self.midnights[text.name, among].update({True: int(clocked.sum()), False: int((~clocked).sum())})
        # An offset in hours or less counts from the start of a day.
        is_day = not rule.plus or rule.date_only or rule.unit in ("days", "years")
        day = local.dt.truncate("1d") + (END_OF_DAY if day_ends and is_day else timedelta())
        found = found.with_columns(pl.when(is_date).then(day).otherwise(local).alias("local"))
        time = local - pl.duration(minutes=pl.col("offset").fill_null(0), time_unit="us")
        if zone := self.table.time_zone:
            # Of an hour that the clocks repeat, take the later; an hour that they skip is read on the earlier clock.
            def utc(clock: pl.Expr) -> pl.Expr:
                zoned = clock.dt.replace_time_zone(zone, ambiguous="latest", non_existent="null")
                return zoned.dt.convert_time_zone("UTC").dt.replace_time_zone(None)

            time = pl.when(has_zone).then(time).otherwise(pl.coalesce(utc(local), utc(local + timedelta(hours=1))))
        for zoned in found.drop_nulls("local").select(has_zone | bool(zone)).to_series().unique():
            self.clocks.setdefault(zoned, text.name)
        return found.select(time).to_series().gather(run)

    def _formatted(self, text: pl.Series, own_format: str) -> pl.DataFrame:
        """`local`, `is_date` and `offset` in minutes, under the spec's strftime format."""
        try:
            time = text.str.to_datetime(own_format, time_unit="us", strict=False, cache=False)
        except pl.exceptions.PolarsError as error:
            raise WardcastError(f'The spec\'s time format "{own_format}" cannot be used: {error}.') from error
        has_clock = any(part in own_format for part in ("%H", "%I", "%T", "%R", "%s", "%+", "%k", "%l", "%X", "%r"))
        is_zoned = isinstance(time.dtype, pl.Datetime) and time.dtype.time_zone
        if "%Y" in own_format:  # it would take 21 for the year 21
            time = time.set((time.dt.year() < 1000).fill_null(False), None)
        local = time.dt.replace_time_zone(None)
        return pl.select(local=local, is_date=not has_clock, offset=pl.lit(0 if is_zoned else None, pl.Int64))

    def _spelled(self, distinct: pl.Series, text: pl.Series, rows: pl.DataFrame) -> pl.DataFrame:
        if (usual := ISO.get(len(distinct[0]))) and distinct.str.contains(r"^\d{4}-").all():
            found = self._formatted(distinct, usual)
            if not found["local"].has_nulls():
                return found
        parts = distinct.str.to_lowercase().str.extract_groups(SPELLING).struct.unnest()
        a, b, c, ymd = pl.col("a"), pl.coalesce("b", "name"), pl.col("c"), pl.col("ymd")

        def number(part: pl.Expr) -> pl.Expr:
            return part.replace(MONTHS).cast(pl.Int64, strict=False)

        year_first, by_name = a.str.contains(r"^\d{4}$"), pl.col("name").is_not_null()
        numeric = ~year_first & ~by_name & a.str.contains(r"^\d") & (c.str.len_bytes() == 4)
        # A placeholder such as 99/01/2021 is no date, so it shows no order.
        orders = parts.select(
            day=numeric & number(a).is_between(13, 31) & number(b).is_between(1, 12),
            month=numeric & number(b).is_between(13, 31) & number(a).is_between(1, 12),
            either=numeric & (number(a) <= 12) & (number(b) <= 12) & (number(a) != number(b)),
        ).fill_null(False)
        day_first = by_name | (numeric & self._day_first(orders, distinct, text, rows))
        year = pl.coalesce(ymd.str.head(4), pl.when(year_first).then(a).when(c.str.len_bytes() == 4).then(c))
        month = pl.coalesce(ymd.str.slice(4, 2), pl.when(year_first | day_first).then(b).otherwise(a))
        day = pl.coalesce(ymd.str.tail(2), pl.when(year_first).then(c).when(day_first).then(a).otherwise(b))
        date = pl.format("{}-{}-{}", year, number(month), day).str.to_datetime("%Y-%m-%d", time_unit="us", strict=False)

        hour, minute, second = (
            pl.col(name).str.strip_chars(":.").cast(pl.Int64).fill_null(0) for name in ("hour", "minute", "second")
        )
        noon = pl.col("noon")
        valid = (minute < 60) & (second <= 60) & (hour * 60 + minute <= 24 * 60) & (noon.is_null() | (hour <= 12))
        hour = pl.when(noon.is_null()).then(hour).otherwise(hour % 12 + 12 * (noon == "p"))
        fraction = pl.col("fraction").str.pad_end(6, "0").str.head(6).cast(pl.Int64).fill_null(0)
        clock = pl.duration(hours=hour, minutes=minute, seconds=second, microseconds=fraction, time_unit="us")
        zone = pl.col("zone").replace(["z", "utc"], "+00").str.replace(":", "").str.pad_end(5, "0").cast(pl.Int64)
        return parts.select(
            local=pl.when(valid).then(date + clock),
            is_date=pl.col("hour").is_null(),
            offset=zone.sign() * (zone.abs() // 100 * 60 + zone.abs() % 100),
        )

    def _day_first(self, orders: pl.DataFrame, distinct: pl.Series, text: pl.Series, rows: pl.DataFrame) -> bool:
        """The spec's word, or else what this column's dates have shown so far. Later dates must agree."""
        if self.table.day_first is not None:
            return self.table.day_first

        def error(which: str, cause: str) -> WardcastError:
            wrong = text.is_in(distinct.filter(orders[which]).implode())
            return refusal(rows, text, wrong, cause, "Set `day_first` to true or false for this table in the spec.")

        for order, other in (("day", "month"), ("month", "day")):
            if orders[order].any() and self.day_first.setdefault(text.name, order == "day") != (order == "day"):
                raise error(order, f"is {order}-first, and other dates in the column are {other}-first")
        if text.name not in self.day_first and orders["either"].any():
            raise error("either", "could be day-first or month-first, and the rows read so far do not show which")
        return self.day_first.get(text.name, True)
