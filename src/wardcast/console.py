"""How the command line shows progress and messages on stderr, and results on stdout."""

import json
import logging
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress, TaskID, TimeElapsedColumn
from rich.table import Table

from wardcast import progress

if TYPE_CHECKING:
    import polars as pl

    from wardcast.evaluation.results import Results

SECONDS_BETWEEN_LINES = 15
PREVIEW_EVENTS = 8


def _console(*, stderr: bool) -> Console:
    """Paths and codes are the user's text: nothing in them is markup, and no line of them is broken."""
    return Console(stderr=stderr, markup=False, highlight=False, emoji=False, soft_wrap=True)


@contextmanager
def showing_progress() -> Iterator[None]:
    """Bars on a terminal. In a log file, a line now and then."""
    console, tasks, last_line = _console(stderr=True), dict[str, TaskID](), time.monotonic()
    columns = (*Progress.get_default_columns(), MofNCompleteColumn(), TimeElapsedColumn())
    bars = Progress(
        *columns, console=console, redirect_stdout=False, refresh_per_second=4, disable=not console.is_terminal
    )

    def listen(task: str, done: int, total: int) -> None:
        nonlocal last_line
        if task not in tasks:
            tasks[task] = bars.add_task(task, total=None)
        bars.update(tasks[task], completed=done, total=total or None)
        if bars.disable and time.monotonic() - last_line > SECONDS_BETWEEN_LINES:
            console.print(f"{task}: {done:,}" + (f" of {total:,}" if total else ""))
            last_line = time.monotonic()

    class Messages(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            console.print(record.getMessage())

    log, handler, token = logging.getLogger("wardcast"), Messages(), progress.listener.set(listen)
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    bars.start()
    try:
        yield
    finally:
        if not bars.disable:
            bars.stop()
        log.removeHandler(handler)
        progress.listener.reset(token)


def show_summary(summary: Mapping[str, Any], indent: str = "") -> None:
    for key, value in summary.items():
        if isinstance(value, Mapping) and value:
            print(f"{indent}{key}:")
            show_summary(value, indent + "  ")
        elif value not in ({}, []):
            print(f"{indent}{key}: {', '.join(map(str, value)) if isinstance(value, list) else value}")


def show_table(table: Table) -> None:
    console = _console(stderr=False)
    console.width = max(console.width, 200)
    console.print(table)


def show_frame(frame: "pl.DataFrame", simulated: bool) -> None:
    """Without the columns that are empty."""

    def text(value: Any) -> str:
        if isinstance(value, list):
            return " to ".join(map(text, value))
        if isinstance(value, float):
            return f"{value:.0f}" if value.is_integer() else f"{value:z.3f}"
        return "" if value is None else str(value)

    if simulated:
        print("SIMULATED data: these figures say nothing about real patients.")
    frame = frame.select(column.name for column in frame if column.null_count() < len(frame))
    table = Table(*(name.replace("_", " ") for name in frame.columns), box=None)
    for row in frame.rows():
        table.add_row(*map(text, row))
    show_table(table)


def show_extraction(report: Mapping[str, Any], as_json: bool) -> None:
    """One line for each table. The counts for each of its events are in the JSON, and saved with the data."""
    lines = {
        name: ", ".join(f"{key.replace('_', ' ')} {count:,}" for key, count in counts.items() if key != "outputs")
        for name, counts in report.get("tables", {}).items()
    }
    print(json.dumps(report)) if as_json else show_summary({**report, "tables": lines})


def show_preview(events: "pl.DataFrame", report: Mapping[str, Any], as_json: bool) -> None:
    """Each table's first events, with as many kinds of code as fit."""
    import polars as pl

    kind = pl.col("code").str.extract("^([^/]*)")
    ranked = events.with_columns(turn=pl.int_range(pl.len()).over("table", kind)).sort("turn", maintain_order=True)
    shown = ranked.group_by("table").head(PREVIEW_EVENTS).drop("turn").sort("table", "subject_id", "time")
    if as_json:
        print(json.dumps({**report, "events": json.loads(shown.write_json())}))
        return
    with pl.Config(tbl_rows=-1, tbl_cols=-1, fmt_str_lengths=70, tbl_width_chars=200, tbl_hide_dataframe_shape=True):
        print(shown)
    show_extraction(report, as_json)


def show_labels(path: str, labels: "pl.DataFrame", as_json: bool) -> None:
    """For each concept or event: in how many visits it could be judged, and in how many of those it began."""
    import polars as pl

    kind, judged = labels.columns[2], labels.columns[3]
    is_judged = pl.col(judged) if kind == "concept" else pl.col(judged).is_not_null()
    tally = labels.group_by(kind, maintain_order=True).agg(
        visits=is_judged.sum(), onsets=(is_judged & pl.col("onset").is_not_null()).sum()
    )
    summary = {"labels": path, "rows": len(labels), "visits": len(labels) // max(len(tally), 1)}
    if as_json:
        print(json.dumps(summary | {f"{kind}s": tally.to_dicts()}))
        return
    show_summary(summary)
    table = Table(kind, "observed in" if kind == "concept" else "at risk in", "began in", "share", box=None)
    for name, visits, onsets in tally.rows():
        table.add_row(name, f"{visits:,}", f"{onsets:,}", f"{onsets / visits:.1%}" if visits else "")
    _console(stderr=False).print(table)


def show_results(results: "Results") -> None:
    from wardcast.store import spelled

    console = _console(stderr=False)
    console.width = max(console.width, 120)
    if results.simulated:
        console.print("SIMULATED data: these figures say nothing about real patients.")
    gbm = {cell.question: cell for cell in results.cells if cell.scorer == "gbm"}
    gaps = {gap.question: gap for gap in results.differences if gap.scorer == "gbm"}
    table = Table(
        "protocol", "event", "horizon", "rows", "positives", "model AUROC", "GBM AUROC", "difference (95% CI)", box=None
    )
    for cell in (cell for cell in results.cells if cell.scorer == "model"):
        aurocs = (
            "too small"
            if cell.auroc is None
            else f"{scored.auroc:.3f}"
            if scored and scored.auroc is not None
            else "none"
            for scored in (cell, gbm.get(cell.question))
        )
        gap = gaps.get(cell.question)
        difference = "{:+.3f} ({:+.3f} to {:+.3f})".format(gap.auroc, *gap.auroc_ci) if gap else ""
        table.add_row(
            cell.protocol,
            cell.event,
            spelled(cell.horizon_hours, " "),
            f"{cell.rows:,}",
            f"{cell.positives:,}",
            *aurocs,
            difference,
        )
    console.print(table if results.cells else "The run has no alert events to score.")
    reasons = {cell.undefined for cell in gbm.values() if cell.undefined and not cell.undefined.startswith("too few")}
    for line in (*results.cautions(), *(f"Where the GBM has none: {reason}." for reason in sorted(reasons))):
        console.print(line)
    for mean in results.means:
        hours, (low, high) = ", ".join(spelled(hours, " ") for hours in mean.horizons_hours), mean.difference_ci
        console.print(
            f"Mean of {mean.cells} cells, {mean.protocol}, at {hours}: model {mean.model:.3f}, GBM {mean.gbm:.3f}, "
            f"difference {mean.model - mean.gbm:+.3f} ({low:+.3f} to {high:+.3f})"
        )
