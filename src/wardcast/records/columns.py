"""Columns as other tools wrote them, cast to ours. A cast that would lose or invent a value is refused."""

from collections import Counter
from collections.abc import Collection, Sequence
from datetime import time, timedelta

import polars as pl

from wardcast.errors import WardcastError

EVENT_SCHEMA = pl.Schema(
    {
        "subject_id": pl.Int64(),
        "time": pl.Datetime("us"),
        "code": pl.String(),
        "numeric_value": pl.Float32(),
        "visit_id": pl.Int64(),
    }
)
OTHER_NAMES = {
    "subject_id": ["patient_id"],
    "time": ["timestamp"],
    "numeric_value": ["numerical_value"],
    "visit_id": ["hadm_id"],
}
TEXT = (pl.String, pl.Categorical, pl.Enum)
OFFSET = r":\d\d(\.\d+)? ?(Z|UTC|[+-]\d\d(:?\d\d)?)$"
DATE_ONLY = r"^\d{4}-\d\d-\d\d$"


def find_columns(
    present: Collection[str], where: str, needed: Sequence[str], optional: Sequence[str] = ()
) -> list[pl.Expr]:
    """Select each column under our name, whatever its letter case or MEDS release. Absent optional ones are null."""
    spelled = {name.strip().lower(): name for name in present} | {name: name for name in present}
    columns = []
    for name in [*needed, *optional]:
        found = next((spelled[other] for other in [name, *OTHER_NAMES.get(name, [])] if other in spelled), None)
        if found is None and name in needed:
            raise WardcastError(
                f'{where} has no column "{name}" (it has: {", ".join(present)}). '
                f"Rename or add columns so that it has {', '.join(needed)}."
            )
        columns.append(pl.lit(None).alias(name) if found is None else pl.col(found).alias(name))
    return columns


def refuse_values(column: pl.Series, wrong: pl.Series, where: str, cause: str, remedy: str) -> None:
    if wrong.any():
        example = column.filter(wrong).cast(pl.String, strict=False)[0]
        raise WardcastError(f'{where}, column "{column.name}": some values {cause} (for example "{example}"). {remedy}')


def refuse_nulls(column: pl.Series, where: str) -> pl.Series:
    if column.has_nulls():
        raise WardcastError(f'{where}, column "{column.name}": some rows have no value. Fill or remove those rows.')
    return column


def wrong_type(column: pl.Series, where: str, wanted: str) -> WardcastError:
    return WardcastError(f'{where}, column "{column.name}": its type is {column.dtype}. Store it as {wanted}.')


def trimmed(column: pl.Series) -> pl.Series:
    """Text without surrounding blanks; null where nothing is left."""
    return column.cast(pl.String).str.strip_chars().replace("", None)


def as_ids(column: pl.Series, where: str) -> pl.Series:
    """Int64 ids, such that different ids stay different."""
    if column.dtype == pl.Int64 or column.null_count() == len(column):
        return column.cast(pl.Int64)
    remedy = "Give each id its own 64-bit integer, and use the same numbers in every file."
    if column.dtype in TEXT:
        column = trimmed(column)
        ids = column.cast(pl.Int64, strict=False)
        # "007" would merge with "7".
        refuse_values(column, ids.cast(pl.String).ne_missing(column), where, "are not plain integers", remedy)
        return ids
    if not column.dtype.is_numeric():
        raise wrong_type(column, where, "int64")
    if column.dtype.is_float():
        column = column.fill_nan(None)
        exact_below = 2.0 ** (53 if column.dtype == pl.Float64 else 24)
        refuse_values(column, column.abs() >= exact_below, where, "are floats too large to be exact", remedy)
    ids = column.cast(pl.Int64, strict=False)
    refuse_values(column, ids.cast(column.dtype).ne_missing(column), where, "are not 64-bit integers", remedy)
    return ids


def as_times(column: pl.Series, where: str) -> pl.Series:
    """Microsecond times, still zoned if they were. A bare date is its midnight."""
    if column.null_count() == len(column):
        return pl.Series(column.name, dtype=pl.Datetime("us")).extend_constant(None, len(column))
    if column.dtype in TEXT:
        return parse_times(trimmed(column), where)
    if column.dtype == pl.Date:
        return column.cast(pl.Datetime("us"))
    if not isinstance(column.dtype, pl.Datetime):
        raise wrong_type(column, where, "timestamp[us]")
    if column.dtype.time_unit == "ms":
        ticks = column.to_physical()
        refuse_values(ticks, ticks.abs() > 2**63 // 1000, where, "overflow microseconds", "Correct those times.")
    return column.dt.cast_time_unit("us")


def parse_times(text: pl.Series, where: str) -> pl.Series:
    has_offset = text.str.contains(OFFSET)
    zoned = has_offset.any()
    if zoned:
        refuse_values(text, ~has_offset, where, "have no time zone while others do", "Give all a zone, or none.")
    iso = text.str.replace(r"^(.{10})T", "${1} ").str.replace(r" ?(Z|UTC)$", "+00:00")
    iso = iso.str.replace(r"^(.{10})$", "${1} 00:00").str.replace(r"^(.{10} \d\d:\d\d)($|[ +-])", "${1}:00${2}")
    times = iso.str.to_datetime("%Y-%m-%d %H:%M:%S%.f" + "%#z" * zoned, time_unit="us", strict=False)
    failed = text.is_not_null() & (times.is_null() | ~text.str.contains(r"^\d{4}-"))
    refuse_values(text, failed, where, "are not ISO 8601 times", "Write times as 2021-04-03 14:30:00.")
    return times


def is_zoned(times: pl.Series) -> bool:
    return isinstance(times.dtype, pl.Datetime) and times.dtype.time_zone is not None


def without_zone(times: pl.Series) -> pl.Series:
    return times.dt.convert_time_zone("UTC").dt.replace_time_zone(None) if is_zoned(times) else times


def as_text(column: pl.Series, where: str) -> pl.Series:
    if column.dtype in TEXT or column.dtype.is_integer() or column.null_count() == len(column):
        return column.cast(pl.String)
    raise wrong_type(column, where, "text")


def as_values(column: pl.Series, where: str) -> pl.Series:
    if column.dtype == pl.Float32:
        return column
    if column.dtype in TEXT:
        text = trimmed(column)
        column = text.cast(pl.Float64, strict=False)
        failed = column.is_null() & text.is_not_null()
        refuse_values(text, failed, where, "are not numbers", "Move such results to text_value.")
    elif not (column.dtype.is_numeric() or column.dtype in (pl.Boolean, pl.Null)):
        raise wrong_type(column, where, "float32")
    column = column.cast(pl.Float64)
    values = column.cast(pl.Float32)
    refuse_values(
        column, column.is_finite() & ~values.is_finite(), where, "overflow float32", "Rescale or remove them."
    )
    return values


def refuse_dates(column: pl.Series, where: str) -> None:
    """An event stamped at midnight of its date would be seen up to a day before it happened."""
    if column.dtype == pl.Date or column.dtype in TEXT:
        remedy = "Stamp a date-only event at the end of its day, 23:59:59.999999, so that it is not seen early."
        refuse_values(column, trimmed(column).str.contains(DATE_ONLY), where, "have no time of day", remedy)


def date_only_deaths(codes: pl.Series, written: pl.Series, times: pl.Series) -> pl.Series:
    """Row numbers of deaths at midnight, on the clock that they were written in."""
    rows = codes.str.starts_with("MEDS_DEATH").arg_true()
    rows = rows.filter(codes.gather(rows).str.contains("^MEDS_DEATH($|//)"))
    if written.dtype in TEXT:
        return rows.filter(trimmed(written.gather(rows)).str.contains(r"^.{11}00:00(:00(\.0+)?)?($|[ Z+-])"))
    return rows.filter(times.gather(rows).dt.time() == time(0))


def conform_events(rows: pl.DataFrame, where: str) -> tuple[pl.DataFrame, Counter[str]]:
    """Rows that have our column names, in `EVENT_SCHEMA`, with a count of what was dropped and repaired."""
    codes = as_text(rows["code"], where)
    has_code = codes.str.len_bytes().fill_null(0) > 0
    counts = Counter(rows_read=len(rows), dropped_no_code=len(rows) - int(has_code.sum()))
    if counts["dropped_no_code"]:
        rows, codes = rows.filter(has_code), codes.filter(has_code)

    refuse_dates(rows["time"], where)
    times = as_times(rows["time"], where)
    deaths = date_only_deaths(codes, rows["time"], times)
    day_ends = without_zone(times.gather(deaths).dt.offset_by("1d")) - timedelta(microseconds=1)
    times = without_zone(times)
    if len(deaths):
        times = times.clone().scatter(deaths, day_ends)

    values = as_values(rows["numeric_value"], where)
    counts.update(repaired_date_only_death=len(deaths), repaired_value_not_finite=int((~values.is_finite()).sum()))
    events = pl.DataFrame([as_ids(rows["subject_id"], where), times, codes, values, as_ids(rows["visit_id"], where)])
    return events.with_columns(pl.when(pl.col("numeric_value").is_finite()).then("numeric_value")), counts
