"""Small charts in days from 1 January 2020, and the cohorts made of them."""

from datetime import datetime, timedelta

import polars as pl

import wardcast

ORIGIN, TICK = datetime(2020, 1, 1, 12), timedelta(microseconds=1)
EVENTS = {name: {"codes": name.upper()} for name in ("drug", "stroke")}
STROKE = {"index": "drug", "outcome": "stroke", "follow_up": {"to": "30d", "known_until": "always"}}
SCHEMA = {
    "subject_id": pl.Int64, "time": pl.Datetime("us"), "code": pl.String, "numeric_value": pl.Float32,
    "text_value": pl.String,
}  # fmt: skip


def at(day):
    """Day 0 is noon."""
    return ORIGIN + timedelta(days=day) if isinstance(day, int | float) else day


def dated(day):
    """How an event without a time of day is stamped."""
    return at(day + 0.5) - TICK


def frame(*charts):
    """Each chart lists (day, code), perhaps with a value and a text. Subjects are numbered from 0."""
    rows = [(n, at(day), *rest, None, None)[:5] for n, chart in enumerate(charts) for day, *rest in chart]
    return pl.DataFrame(rows, SCHEMA, orient="row")


def task(**keys):
    """A stroke within 30 days of the first dose, and no test set."""
    return STROKE | {"test": {"share": 0}} | keys | {"events": EVENTS | keys.get("events", {})}


def fates(*charts, **keys):
    """Each subject's status, or why it was excluded."""
    found = wardcast.cohort(frame(*charts), task(**keys))
    statuses = dict(found.rows.select("subject_id", "status").rows())
    return [reason or statuses[subject] for subject, reason in found.subjects.rows()]


def write_meds(folder, events, splits=None, about="{}", shards=1, groups=None):
    """Rows are dealt to the shards in turn, which scatters subjects."""
    for shard in range(shards):
        events.gather_every(shards, shard).write_parquet(folder / f"data/{shard}.parquet", mkdir=True)
    ids = events["subject_id"].unique().sort()
    pl.DataFrame({"subject_id": ids, "split": splits or "train"}).write_parquet(
        folder / "metadata/subject_splits.parquet", mkdir=True
    )
    if groups:
        pl.DataFrame({"subject_id": ids, "group_id": groups}).write_parquet(folder / "metadata/subject_groups.parquet")
    (folder / "metadata/dataset.json").write_text(about)
    return folder
