"""The records as an arm reads them: a store with events left out, merged or added. Its labels are the original's."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from wardcast.model.settings import TWO_POSITIONS
from wardcast.store import FAMILIES, HOUR, Codes, Events, Store
from wardcast.training.settings import SequenceSettings, Settings
from wardcast.training.spelling import CLS, SEP, UNKNOWN, VAL, added_tokens, has_own_tokens, matching, token_table
from wardcast.training.values import Scales


class View(NamedTuple):
    store: Store
    step_of: np.ndarray | None = None  # for each of the original's steps, the last one here at or before it


class _Rows(NamedTuple):
    """Events, with the step that each lies in."""

    step: np.ndarray
    background: np.ndarray
    code: np.ndarray
    signal: np.ndarray
    value: np.ndarray

    def take(self, which: np.ndarray) -> "_Rows":
        return _Rows(*(column[which] for column in self))

    def inserted(self, before: np.ndarray, *new: np.ndarray | float) -> "_Rows":
        return _Rows(*(np.insert(column, before, values) for column, values in zip(self, new, strict=True)))


def view_of(store: Store, settings: Settings, tokens: list[str]) -> View:
    """The codes that it adds follow the store's own, in the order of `added_tokens`."""
    if not has_own_tokens(settings):
        return View(store)
    edits, subjects, added = settings.sequence, store.subjects, added_tokens(store, settings)
    code_of = {token: len(store.code_names) + place for place, token in enumerate(added)}
    step = np.repeat(np.arange(len(store.steps.time)), store.steps.size)
    owner = np.repeat(np.arange(len(subjects.birth)), subjects.step_count)
    is_static = (
        np.arange(len(step)) < (store.steps.first_event[subjects.first_step] + subjects.static_count)[owner[step]]
    )
    rows = _Rows(step, is_static, *store.events)
    rows = rows.take(~matching(store, edits.exclude)[rows.code] & (settings.inputs.static | ~is_static))
    if edits.aggregate:
        rows = _aggregated(rows, store, owner, edits)
    if settings.values in TWO_POSITIONS:
        is_discrete = settings.values == "discrete"
        value = Scales(store, settings.encoding).scaled(
            store.codes.channel[rows.code], rows.value, binned=is_discrete or settings.encoding.binned
        )
        at = np.flatnonzero(~np.isnan(value))
        code = code_of[VAL] + (1 + value[at].astype(np.int32) if is_discrete else 0)
        rows = rows.inserted(at + 1, rows.step[at], rows.background[at], code, -1, np.nan if is_discrete else value[at])
    if edits.separators:  # before a visit's first event, unless that opens the record
        at = np.flatnonzero(~rows.background & (store.steps.visit[rows.step] >= 0))
        at = at[np.diff(store.steps.visit[rows.step[at]], prepend=-1) != 0]
        at = at[rows.step[at] != subjects.first_step[owner[rows.step[at]]]]
        rows = rows.inserted(at, rows.step[at], False, code_of[SEP], -1, np.nan)
    # Every subject keeps a first step, so that any time can be answered.
    opened = subjects.first_step[edits.separators | ~np.isin(subjects.first_step, rows.step)]
    rows = rows.inserted(np.searchsorted(rows.step, opened), opened, True, code_of[CLS], -1, np.nan)

    size = np.bincount(rows.step, minlength=len(owner))
    kept, step_of = np.flatnonzero(size), np.cumsum(size > 0) - 1
    steps = type(store.steps)(*(column[kept] for column in store.steps))
    # A run that was pretrained without edits has none of the added tokens.
    numbers = [tokens.index(token if token in tokens else UNKNOWN) for token in added]
    edited = replace(
        store,
        events=Events(*rows[2:]),
        steps=steps._replace(first_event=np.cumsum(size[kept]) - size[kept], size=size[kept]),
        subjects=subjects._replace(
            first_step=step_of[subjects.first_step],
            step_count=np.bincount(owner[kept], minlength=len(subjects.birth)),
            static_count=np.bincount(owner[rows.step[rows.background]], minlength=len(subjects.birth)),
        ),
        codes=_with_added(store.codes._replace(tokens=token_table(store, settings, tokens)), numbers),
    )
    return View(edited, step_of)


def _aggregated(rows: _Rows, store: Store, owner: np.ndarray, edits: SequenceSettings) -> _Rows:
    """One event per code and window, at the first step after it or at the visit's close, if that comes in time."""
    chosen = matching(store, edits.aggregate)[rows.code] & ~rows.background
    some, time, subjects = rows.take(chosen), store.steps.time, store.subjects
    known_at = some.step
    if window := round(edits.aggregate_hours * HOUR):
        left = np.unique(rows.step)  # an excluded event closes no window
        number = (time[left] - time[subjects.first_step][owner[left]]) // window
        firsts = left[(np.diff(number, prepend=-1) != 0) | (np.diff(owner[left], prepend=-1) != 0)]
        known_at = np.append(firsts, len(time))[np.searchsorted(firsts, some.step, side="right")]
        in_visits = left[store.steps.visit[left] >= 0]
        closing = in_visits[time[in_visits] == store.visits.closed_at[store.steps.visit[in_visits]]]
        known_at = np.minimum(known_at, np.append(closing, len(time))[np.searchsorted(closing, some.step)])
        is_over = np.append(owner, -1)[known_at] == owner[some.step]
        # After a long silence it would pass for a fresh result.
        window_end = time[some.step] + window - (time[some.step] - time[subjects.first_step][owner[some.step]]) % window
        is_over &= np.append(time, 0)[known_at] - window_end <= max(window, 24 * HOUR)
        some, known_at = some.take(is_over), known_at[is_over]
    how, has_value = edits.aggregate_by, ~np.isnan(some.value)
    order = np.lexsort((some.step if how in ("first", "last") else some.value, ~has_value, some.code, known_at))
    some, known_at, has_value = some.take(order), known_at[order], has_value[order]
    firsts = np.flatnonzero((np.diff(known_at, prepend=-1) != 0) | (np.diff(some.code, prepend=-1) != 0))
    merged, count = (
        some.take(firsts)._replace(step=known_at[firsts]),
        np.add.reduceat(has_value, firsts, dtype=np.int64),
    )
    if how in ("sum", "mean"):
        total = np.add.reduceat(np.nan_to_num(some.value), firsts, dtype=np.float64)
        merged.value[:] = np.where(count, total / (np.maximum(count, 1) if how == "mean" else 1), np.nan)
    elif how != "first" and how != "min":
        last = np.maximum(count - 1, 0)
        middle = (some.value[firsts + last // 2] + some.value[firsts + count // 2]) / 2
        merged.value[:] = middle if how == "median" else some.value[firsts + last]
    others = rows.take(~chosen)
    return others.inserted(np.searchsorted(others.step, merged.step, side="right"), *merged)


def _with_added(codes: Codes, tokens: list[int]) -> Codes:
    """Codes that say nothing but their token, and that history does not count."""
    blank = Codes(FAMILIES.index("demographic"), 0, 0, -1, np.inf, np.array(tokens)[:, None], -1, 0, 1)  # type: ignore[arg-type]
    return Codes(
        *(
            np.concatenate([column, np.broadcast_to(fill, (len(tokens), *column.shape[1:])).astype(column.dtype)])
            for column, fill in zip(codes, blank, strict=True)
        )
    )
