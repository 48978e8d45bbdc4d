"""Columns as other tools wrote them, cast to ours. A cast that would lose or invent a value is refused."""

from collections import Counter
from collections.abc import Collection, Sequence
from datetime import time, timedelta
from typing import NamedTuple

import polars as pl

from wardcast.errors import WardcastError
from wardcast.records.codes import join_modifiers, rename_births
from wardcast.records.conventions import Conventions
from wardcast.records.ids import IdMap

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
IDS_AS_TEXT = (*TEXT, pl.UInt64)  # half of all unsigned hashes overflow int64
OFFSET = r":\d\d(\.\d+)? ?(Z|UTC|[+-]\d\d(:?\d\d)?)$"
DEATH = r"^MEDS_DEATH(//|$)"
DISCHARGED_DEAD = r"^(HOSPITAL_)?DISCHARGE//(?i:died|dead|death|deceased|expired)(//|$)"
CODED_AT_DISCHARGE = r"^((HOSPITAL_)?DISCHARGE|DIAGNOSIS|PROCEDURE//ICD|DRG|HCPCS|BILLING_\w+)//"
DATE_ONLY = r"^\d{4}-\d\d-\d\d$"
BOUND = r"^(?:[<>]=?|[≤≥=])\s*"  # before a result's number
GROUPED_DIGITS = r"^[+-]?\d[\d.]*(,\d[\d.]*)+$"


class Conformed(NamedTuple):
    events: pl.DataFrame  # in EVENT_SCHEMA
    counts: Counter[str]  # of what was dropped and repaired
    as_written: dict[str, str]  # for each code that took on a modifier, the code without it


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


def as_ids(column: pl.Series, where: str, id_map: IdMap | None = None) -> pl.Series:
    """Int64 ids, such that different ids stay different. `id_map` remembers those that had to be hashed."""
    if column.dtype == pl.Int64 or column.null_count() == len(column):
        return column.cast(pl.Int64)
    if column.dtype in IDS_AS_TEXT:
        return (id_map or IdMap()).numbers(trimmed(column), where)
    remedy = "Store ids as 64-bit integers or as text, the same in every file."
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


def parse_results(column: pl.Series, where: str) -> tuple[pl.Series, dict[str, int]]:
    """Text as numbers. `<0.01` is its bound. `120/80` and `positive` are no one number, and become null."""
    text = trimmed(column)
    bare = text.str.replace(BOUND, "")
    cause = "have a comma that could mark decimals or thousands"
    refuse_values(text, bare.str.contains(GROUPED_DIGITS), where, cause, "Write 1.5 or 1500.")
    numbers = bare.cast(pl.Float64, strict=False)
    return numbers, {
        "repaired_value_bound": int((numbers.is_not_null() & (bare != text)).sum()),
        "repaired_value_not_a_number": numbers.null_count() - text.null_count(),
    }


def as_values(column: pl.Series, where: str) -> tuple[pl.Series, dict[str, int]]:
    """Finite float32 values, with a count of the repairs."""
    counts: dict[str, int] = {}
    if column.dtype == pl.Null:
        return column.cast(pl.Float32), {"repaired_value_not_finite": 0}
    if column.dtype in TEXT:
        column, counts = parse_results(column, where)
    elif not (column.dtype.is_numeric() or column.dtype == pl.Boolean):
        raise wrong_type(column, where, "float32")
    values = column
    if column.dtype != pl.Float32:
        column = column.cast(pl.Float64)
        values = column.cast(pl.Float32)
        overflows = column.is_finite() & ~values.is_finite()
        refuse_values(column, overflows, where, "overflow float32", "Rescale or remove them.")
    masked = (~values.is_finite()).arg_true()
    values = values.clone().scatter(masked, None) if len(masked) else values
    return values, counts | {"repaired_value_not_finite": len(masked)}


def refuse_dates(column: pl.Series, where: str) -> None:
    """An event stamped at midnight of its date would be seen up to a day before it happened."""
    if column.dtype == pl.Date or column.dtype in TEXT:
        remedy = "Stamp a date-only event at the end of its day, 23:59:59.999999, so that it is not seen early."
        refuse_values(column, trimmed(column).str.contains(DATE_ONLY), where, "have no time of day", remedy)


def around_midnight(subjects: pl.Series, codes: pl.Series, times: pl.Series) -> pl.DataFrame:
    """The rows at 00:00 or 00:01, with their numbers."""
    minute = 60 * 10**6
    is_early = times.dt.time() <= time(0, 1) if is_zoned(times) else times.to_physical() % (1440 * minute) <= minute
    rows = is_early.arg_true()
    columns = {"subject": subjects.gather(rows), "time": times.gather(rows), "code": codes.gather(rows).cast(pl.String)}
    return pl.DataFrame({"row": rows} | columns)


def date_only_deaths(codes: pl.Series, written: pl.Series, early: pl.DataFrame) -> pl.Series:
    """Row numbers of deaths at midnight, on the clock that they were written in."""
    if written.dtype in TEXT:
        rows = codes.cast(pl.String).str.contains(DEATH).arg_true()
        return rows.filter(trimmed(written.gather(rows)).str.contains(r"^.{11}00:00(:00(\.0+)?)?($|[ Z+-])"))
    return early.filter(pl.col("code").str.contains(DEATH) & (pl.col("time").dt.time() == time(0)))["row"]


def date_only_discharges_as_dead(early: pl.DataFrame) -> pl.Series:
    """Row numbers of discharges as dead at 00:00 or 00:01, and of what is coded with them.

    That is how a registration system writes the day of a death. The patient is charted for hours afterwards.
    """
    discharges = early.filter(pl.col("code").str.contains("DISCHARGE//", literal=True))
    if (discharges := discharges.filter(pl.col("code").str.contains(DISCHARGED_DEAD))).is_empty():
        return discharges["row"]
    early = early.join(discharges, on="subject", how="semi")
    died = pl.col("code").str.contains(DISCHARGED_DEAD).any().over("subject", "time")
    timed_death = pl.col("code").str.starts_with("MEDS_DEATH") & (pl.col("time").dt.time() > time(0))
    died &= ~timed_death.any().over("subject", "time")  # then the patient did die in that minute
    return early.filter(died & pl.col("code").str.contains(CODED_AT_DISCHARGE))["row"]


def conform_events(
    rows: pl.DataFrame, where: str, conventions: Conventions, id_map: IdMap, *, text: bool = False,
    numbering: pl.Categorical | None = None,
) -> Conformed:  # fmt: skip
    """`rows` has our column names, and a column for each modifier. `text` keeps `text_value`."""
    codes = rows["code"] if numbering is not None and rows["code"].dtype == numbering else as_text(rows["code"], where)
    has_code = codes.to_frame().select(pl.first().ne("").fill_null(False)).to_series()
    counts = Counter(rows_read=len(rows), dropped_no_code=len(rows) - int(has_code.sum()))
    if counts["dropped_no_code"]:
        rows, codes = rows.filter(has_code), codes.filter(has_code)

    refuse_dates(rows["time"], where)
    times = as_times(rows["time"], where)
    early = around_midnight(rows["subject_id"], codes, times)
    deaths, discharges = date_only_deaths(codes, rows["time"], early), date_only_discharges_as_dead(early)
    if rows["time"].dtype in TEXT and is_zoned(times):  # now in UTC, so its hours are not the ward's
        discharges = discharges.clear()
    if conventions.utc and not is_zoned(times):  # midnight in UTC is an ordinary hour where the patient died
        deaths, discharges = deaths.clear(), discharges.clear()
    moved = pl.concat([deaths.alias("row"), discharges])
    local, times = times, without_zone(times)
    if len(moved):
        next_days = without_zone(local.gather(moved).dt.truncate("5m").dt.offset_by("1d"))
        times = times.clone().scatter(moved, next_days - timedelta(microseconds=1))

    if conventions.birth_code:
        codes, counts["repaired_birth_code"] = rename_births(codes.cast(pl.String), conventions.birth_code)
    codes, as_written = join_modifiers(codes, [as_text(rows[name], where) for name in conventions.modifiers])
    codes = codes if numbering is None else codes.cast(numbering)
    values, repairs = as_values(rows["numeric_value"], where)
    counts.update(repairs, repaired_date_only_death=len(deaths), repaired_date_only_discharge=len(discharges))
    subjects, visits = as_ids(rows["subject_id"], where, id_map), as_ids(rows["visit_id"], where)
    texts = [as_text(rows["text_value"], where)] if text else []
    return Conformed(pl.DataFrame([subjects, times, codes, values, visits, *texts]), counts, as_written)
