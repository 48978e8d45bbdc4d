"""From MEDS and a task to every candidate row, each with the step that removed it."""

import logging
from collections import Counter
from collections.abc import Generator, Iterator
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import polars as pl

from wardcast.ahead import ahead
from wardcast.cohorts.folds import INDEX_DATE, TEST_SHARE, chance
from wardcast.cohorts.follow_up import EVENT_FREE, follow
from wardcast.cohorts.occurrences import LIMITS, STATIC, Occurrences
from wardcast.cohorts.patterns import Patterns
from wardcast.cohorts.task import END_OF_DATA, Criterion, Task, spoken
from wardcast.errors import WardcastError, suggest
from wardcast.lineage import looks_shifted
from wardcast.progress import track
from wardcast.records import UNASSIGNED, Dataset
from wardcast.records.columns import as_ids, find_columns
from wardcast.records.labels import label_tables
from wardcast.store import NEVER, SPLIT_NAMES

log = logging.getLogger(__name__)
KEPT = np.iinfo(np.int16).max
OUTSIDE, DIVIDED = "not in the chosen splits", "in the test set, and also among those to fit on"


class Selection:
    """`steps` says why rows go, in order. A row's `lost_at` is a position in it, or KEPT."""

    def __init__(self, data: Dataset, task: Task, beside: Path) -> None:
        self.task, self.patterns, self.matched, self.steps = task, Patterns(task), Counter[str](), [OUTSIDE]
        has_limits = any(getattr(event, key) is not None for event in task.events.values() for key in LIMITS)
        self.data = data.lean(self.patterns.codes, values=has_limits)
        _require_datable(data, task, data.metadata.get("dates"))
        self.last_times: list[np.ndarray] = []
        self.known = _known_until(data, task)
        self.people = _people(data, task)
        self.lists = {key: _listed_ids(data, beside / file) for key, file in task.subjects if file}

    def candidates(self) -> pl.DataFrame:
        """At least one row for every subject of the data, by subject and index."""
        pools: list[list[np.ndarray]] = [[], []]
        if self.task.index.unexposed == "sampled":
            for found, people in self._batches("Finding the index dates"):
                subject, index = self._exposures(found)
                for is_test, pool in enumerate(pools):
                    pool.append(index[people["is_test"].to_numpy()[subject] == is_test])
        dates = [np.sort(np.concatenate([np.empty(0, np.int64), *pool])) for pool in pools]
        if not (parts := [self._rows(found, people, dates) for found, people in self._batches("Selecting")]):
            raise WardcastError(f"No row of the chosen splits of {self.data.name} has a code. Run `wardcast check`.")
        if looks_shifted(np.concatenate(self.last_times)):
            _require_datable(self.data, self.task, "shifted")
        rows, kept = pl.concat(parts, rechunk=True), pl.col("lost_at") == KEPT
        parts.clear()
        is_tested = kept & pl.col("is_test")
        tested = rows.select(pl.col("group_id").filter(is_tested)).to_series().implode()
        both = rows.select(pl.col("group_id").filter(kept & ~is_tested & pl.col("group_id").is_in(tested))).to_series()
        if len(both):
            is_divided = is_tested & pl.col("group_id").is_in(both.implode())
            rows = rows.with_columns(lost_at=pl.when(is_divided).then(len(self.steps)).otherwise("lost_at"))
            self.steps.append(DIVIDED)
        everyone = self.data.splits["subject_id"].to_numpy()
        has_rows = np.bincount(np.searchsorted(everyone, rows["subject_id"].to_numpy()), minlength=len(everyone)) > 0
        others = pl.DataFrame({"subject_id": everyone[~has_rows]})
        is_chosen = np.isin(everyone[~has_rows], self.people["subject_id"].to_numpy())  # but has no row with a code
        rows = pl.concat([rows, others.with_columns(lost_at=is_chosen.astype(np.int16))], how="diagonal", rechunk=True)
        return rows[np.argsort(rows["subject_id"].to_numpy(), kind="stable")]

    def _batches(self, doing: str) -> Iterator[tuple[Occurrences, pl.DataFrame]]:
        splits, text = self.people["split"].unique().to_list(), any(event.text for event in self.task.events.values())
        ids = self.people["subject_id"].to_numpy()

        def occurrences() -> Generator[Occurrences, None, None]:
            for batch in self.data.batches(splits, text=text, ordered=False):
                if len(batch.events):
                    yield Occurrences(batch, self.patterns)

        for found in track(ahead(occurrences()), doing, self.data.count_batches(splits)):
            self.matched.update({name: len(times.time) for name, times in found.items()})
            self.last_times.append(found.last[found.last > STATIC])
            people = self.people[np.searchsorted(ids, found.subject_id)]
            if self.task.test.event:
                people = people.with_columns(is_test=np.diff(found[self.task.test.event].bounds) > 0)
            yield found, people

    def _exposures(self, found: Occurrences) -> tuple[np.ndarray, np.ndarray]:
        index = self.task.index
        times = found[index.event or ""]
        subject, time = (column[times.time > STATIC] for column in times[:2])
        chosen = (np.diff(subject, prepend=-1) != 0) | (index.which == "every")
        return subject[chosen], time[chosen] + index.offset

    def _index_rows(
        self, found: Occurrences, is_test: np.ndarray, dates: list[np.ndarray]
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each row's subject, its index (NEVER for a subject without one), and whether that is its own exposure."""
        task, everyone = self.task, np.arange(len(is_test))
        if task.index.date is not None:
            moved = task.index.date if task.test.date is None else task.test.date
            return everyone, np.where(is_test, moved, task.index.date), np.zeros(len(everyone), bool)
        subject, index = self._exposures(found)
        others = np.flatnonzero(np.bincount(subject, minlength=len(everyone)) == 0)
        sampled, draw = np.full(len(others), NEVER), chance(task.seed, found.subject_id[others], INDEX_DATE)
        for part, pool in enumerate(dates):
            if len(pool):
                sampled = np.where(is_test[others] == part, pool[(draw * len(pool)).astype(np.int64)], sampled)
        return np.append(subject, others), np.append(index, sampled), np.arange(len(index) + len(others)) < len(index)

    def _rows(self, found: Occurrences, people: pl.DataFrame, dates: list[np.ndarray]) -> pl.DataFrame:
        task = self.task
        subject, index, is_exposed = self._index_rows(found, people["is_test"].to_numpy(), dates)
        has_index, is_test, ids = index < NEVER, people["is_test"].to_numpy()[subject], found.subject_id[subject]
        index = index * has_index
        if task.test.since is not None and task.test.split == "any":
            is_test = index >= task.test.since
        known = found.last[subject] if self.known is None else self.known
        # The labels to fit on must be settled before an out-of-time test begins.
        settled = NEVER if task.test_period is None else task.test_period - task.confirmation
        if task.closing_event and task.test_period is not None:
            known = np.minimum(known, np.where(is_test, NEVER, settled - 1))
        fate = follow(found, task, subject, index, known)

        def meets(criterion: Criterion) -> np.ndarray:
            first = STATIC if criterion.since is None else index + criterion.since
            return found[criterion.event].within(subject, first, index + task.closes(criterion)) >= criterion.at_least

        losses = [(f"no {task.index.event or 'event'}", ~has_index)]
        losses += [
            (f"{'not ' * (key == 'keep')}in the list to {key}", np.isin(ids, listed) == (key == "drop"))
            for key, listed in self.lists.items()
        ]
        if task.age:
            birth = found["birth"].first_from(subject)
            age, (youngest, oldest) = _age(birth * (birth < NEVER), index), (task.age.min, task.age.max)
            losses += [("no date of birth", birth == NEVER), (f"younger than {youngest}", age < youngest)]
            losses += [(f"older than {oldest}", age > oldest)] if oldest is not None else []
        losses += [
            ("dead before follow-up begins", fate.is_dead),
            ("emigrated before follow-up begins", fate.is_abroad),
        ]
        if task.closing_event:
            losses += [(f"{task.closing_event} before follow-up begins", fate.is_closed)]
        losses += [(f"without {_described(task, each)}", ~meets(each)) for each in task.include]
        losses += [(f"with {_described(task, each)}", meets(each)) for each in task.exclude]
        if task.outcome not in (None, "death") and task.prior_outcomes == "exclude":
            losses += [(f"{task.outcome} before follow-up begins", fate.had_outcome)]
        losses += [("no event in the input window", found.first[subject] > index + task.input.until)]
        if task.test.since is not None:
            losses += [("in the test set, but before its period", is_test & (index < task.test.since))]
        if task.test_period is not None:
            # By the plan and not by the outcome, or only the early cases would stay.
            reach = np.maximum(index, index + task.start if task.closing_event else fate.deadline)
            losses += [("to fit on, but followed into the test period", ~is_test & (reach >= settled))]
        if task.outcome:
            losses += [("follow-up begins after the data ends", fate.is_too_late)]
        self.steps[1:] = [reason for reason, _ in losses]
        columns = {
            "subject_id": ids,
            "group_id": people["group_id"].to_numpy()[subject],
            "is_test": is_test,
            "exposed": is_exposed,
            "index_time": index,
            "end": fate.end,
            "status": pl.Series(fate.status if task.outcome else EVENT_FREE + 0 * index, dtype=pl.Int8),
            "lost_at": np.select([lost for _, lost in losses], range(1, len(losses) + 1), KEPT).astype(np.int16),
        }
        return pl.DataFrame(columns).with_columns(status=pl.when(pl.Series(has_index)).then("status"))


def _described(task: Task, criterion: Criterion) -> str:
    since = "" if criterion.since is None else f" from {spoken(criterion.since)}"
    often = f" {criterion.at_least} times" * (criterion.at_least > 1)
    return f"{criterion.event}{often}{since} up to {spoken(to) if (to := task.closes(criterion)) else 'the index'}"


def _age(birth: np.ndarray, time: np.ndarray) -> np.ndarray:
    """In completed years, which rise on the birthday."""
    born, now = (pl.Series(ticks).cast(pl.Datetime("us")).dt for ticks in (birth, time))
    day_numbers = (at.year() * 512 + at.month().cast(pl.Int32) * 32 + at.day() for at in (now, born))
    return ((next(day_numbers) - next(day_numbers)) // 512).to_numpy()


def _people(data: Dataset, task: Task) -> pl.DataFrame:
    """Those in the chosen splits, by id: subject_id, split, group_id, is_test."""
    names = set(data.splits["split"].unique()) - {UNASSIGNED}

    def named(split: str) -> str:
        split = next(
            (name for name in names if split not in names and split.lower() in SPLIT_NAMES.get(name, ())), split
        )
        if split not in names:
            raise WardcastError(f'The task names a split "{split}" that {data.name} lacks. {suggest(split, names)}')
        return split

    tested = task.test.own_split
    tested = named(tested) if tested and task.test.split else tested
    if tested in [*map(named, task.splits or ())]:
        raise WardcastError(
            f'"{tested}" is the test set, and cannot also be among the splits to fit on. Remove it there.'
        )
    used = names if task.splits is None else {*map(named, task.splits), tested} & names
    if tested not in (None, "held_out") and task.splits is None:
        used -= {"held_out"}
    places = data.groups["subject_id"].search_sorted(data.splits["subject_id"])  # both are in order
    people = data.splits.with_columns(group_id=data.groups["group_id"].gather(places)).filter(
        pl.col("split").is_in(list(used))
    )
    if people.is_empty():
        raise WardcastError(f"No subject of {data.name} has a split. List them in metadata/subject_splits.parquet.")
    drawn = chance(task.seed, people["group_id"].to_numpy(), TEST_SHARE) < (task.test.share or 0)
    return people.with_columns(is_test=pl.col("split") == tested if tested else drawn)


def _listed_ids(data: Dataset, path: Path) -> np.ndarray:
    tables = [(where, t.select(find_columns(t.columns, where, ["subject_id"]))) for where, t in label_tables(path)]
    ids = pl.concat([as_ids(table["subject_id"], where, data.id_map) for where, table in tables]).drop_nulls()
    if unknown := (~ids.unique().is_in(data.splits["subject_id"].implode())).sum():
        log.warning("%d of the subjects in %s are not in %s.", unknown, path, data.name)
    return ids.to_numpy()


def _known_until(data: Dataset, task: Task) -> int | None:
    """None stands for each subject's last event."""
    if task.follow_up is None:
        return NEVER
    stated, declared = task.follow_up.known_until, data.declared_end
    if stated is None and declared is not None:
        stated = (declared - datetime(1970, 1, 1)) // timedelta(microseconds=1)
    if isinstance(stated, int):  # a later outcome might still await the event that confirms it
        return stated - task.confirmation
    if stated is not None:
        return NEVER if stated == "always" else None
    if task.closing_event:
        return None
    raise WardcastError(
        f"{data.name} does not say until when it is complete, so a subject without the outcome could be healthy or "
        'lost. Put "data_end" in metadata/dataset.json, or set follow_up.known_until in the task: a date, '
        "`last_event` (each subject's own), or `always`."
    )


def _require_datable(data: Dataset, task: Task, dates: str | None) -> None:
    needs_calendar = {
        "An out-of-time test": task.test_period is not None and dates in ("shifted", "pseudotime"),
        "A fixed index date": task.index.date is not None and dates == "shifted",
        "Sampling the dates of the exposed": task.index.unexposed == "sampled" and dates == "shifted",
    }
    for what, is_refused in needs_calendar.items():
        if is_refused:
            raise WardcastError(
                f"{what} needs real dates, and those of {data.name} are {dates}. Remove it from the task."
            )
    if task.test_period is not None and task.follow_up and task.follow_up.to == END_OF_DATA:
        raise WardcastError("With an out-of-time test, follow-up cannot run to the end of the data. Give it a length.")
    if task.test_period is not None and task.index.date is not None:
        to = task.follow_up.to if task.follow_up and isinstance(task.follow_up.to, int) else 0
        if (end := task.index.date + to + task.confirmation) >= task.test_period:
            raise WardcastError(
                f"Those to fit on are followed until {np.datetime64(end, 'us').astype('M8[D]')}, which reaches into "
                "the test period. Move test.date later, or shorten follow_up."
            )
