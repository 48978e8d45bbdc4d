"""Whom and what period a run has learned from, source by source, and whether a test set is apart from that."""

from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import numpy as np

from wardcast.errors import WardcastError
from wardcast.store import Store

if TYPE_CHECKING:
    from wardcast.runs import Manifest


class Learner(Protocol):
    """A pretrained or a fine-tuned run."""

    @property
    def folder(self) -> Path: ...
    @property
    def manifest(self) -> "Manifest": ...


class Overlap(NamedTuple):
    """One entry per subject."""

    fitted: np.ndarray  # the run has learned from this person
    same_id: np.ndarray  # or at least from someone with this id
    sources: list[str]  # where it met them


def looks_shifted(times: np.ndarray) -> bool:
    """Data need not declare it, but real events do not mostly lie in the future, as MIMIC's do."""
    return 2 * int(np.count_nonzero(times > np.datetime64("now", "us").astype(np.int64))) > len(times)


def kind_of_dates(store: Store) -> str:
    undeclared = "shifted" if looks_shifted(store.steps.time[store.subjects.first_step]) else "real"
    return next((kind for kind in ("pseudotime", "shifted") if store.codebook[kind]), undeclared)


def sources_of(
    store: Store, subjects: np.ndarray, earlier: Learner | None, last: int | None = None
) -> list[dict[str, Any]]:
    """Those of the `earlier` run, then this data. `last` replaces the time of the subjects' latest event."""
    first_step = store.subjects.first_step[subjects]
    if last is None:
        last = int(store.steps.time[first_step + store.subjects.step_count[subjects] - 1].max())
    source = {
        "name": store.source,
        "fingerprint": store.fingerprint,
        "subjects": len(subjects),
        "dates": kind_of_dates(store),
        "first": str(np.datetime64(int(store.steps.time[first_step].min()), "us")),
        "last": str(np.datetime64(last, "us")),
    }
    return [*(earlier.manifest.data["sources"] if earlier else ()), source]


def save_subjects(folder: Path, store: Store, subjects: np.ndarray, earlier: Learner | None) -> None:
    """One table of digests for each source, by its place in the list. They count as patient data."""
    import torch

    from wardcast.runs import SUBJECTS, write_tensors

    tables = [*(fitted_digests(earlier) if earlier else ()), store.subject_digests(subjects)]
    write_tensors(folder / SUBJECTS, {str(place): torch.tensor(table) for place, table in enumerate(tables)}, {})


def fitted_digests(run: Learner) -> list[np.ndarray]:
    from wardcast.runs import SUBJECTS, read_tensors

    tables, sources = read_tensors(run.folder / SUBJECTS)[0], run.manifest.data["sources"]
    if {name: len(table) for name, table in tables.items()} != {str(n): s["subjects"] for n, s in enumerate(sources)}:
        raise WardcastError(f"{run.folder / SUBJECTS} is not this run's. Restore it from a copy, or train again.")
    return [tables[str(place)].numpy() for place in range(len(sources))]


def overlap(run: Learner, store: Store, subjects: np.ndarray) -> Overlap:
    """A person counts as fitted if any of the store's subjects who are that person does."""
    group = store.subjects.group
    people = np.flatnonzero(np.isin(group, group[subjects]))
    digests, seen, names = store.subject_digests(people), np.zeros((len(people), 3), bool), []
    for source, fitted in zip(run.manifest.data["sources"], fitted_digests(run), strict=True):
        found = np.isin(digests, fitted)
        seen |= found
        names += [source["name"]] * bool(found[:, 1:].any())
    return Overlap(
        np.isin(group[subjects], group[people[seen[:, 1:].any(axis=1)]]),
        np.isin(subjects, people[seen[:, 0]]),
        list(dict.fromkeys(names)),
    )


def require_earlier(run: Learner, moment: np.datetime64, what: str) -> None:
    """Refuse a run that has learned from `moment` or later, or from data that cannot be dated."""
    day = moment.astype("datetime64[D]")
    for source in run.manifest.data["sources"]:
        if source["dates"] != "real":
            raise WardcastError(
                f"{run.folder} has learned from {source['name']}, whose dates are {source['dates']}, so nothing shows "
                f"that it comes before {what}. Use a run that was trained on real dates."
            )
        if np.datetime64(source["last"]) >= moment:
            remedy = f"Train it with --set before={day}."
            if run.manifest.is_finetuned:
                remedy = f"Fine-tune on a cohort with test.from: {day}, after any pretraining with --set before={day}."
            raise WardcastError(
                f"{run.folder} has learned from {source['name']} until {source['last'][:10]}, which reaches into "
                f"{what} (from {day}). {remedy}"
            )


def require_cut(store: Store, before: str | None, earlier: Learner | None = None) -> None:
    """The setting `before` holds for the data, and for the run that gives the first weights."""
    if before is None:
        return
    if (kind := kind_of_dates(store)) != "real":
        raise WardcastError(f"Setting before: this data's dates are {kind}, so no date divides it. Remove it.")
    if np.datetime64(int(store.steps.time.max()), "us") >= np.datetime64(before):
        raise WardcastError(
            f"Setting before: the store has events from {before} on, and its vocabulary and bins were fitted on them. "
            "Give the MEDS folder, or prepare the store with this setting."
        )
    if earlier is not None:
        require_earlier(earlier, np.datetime64(before), "the period that the setting `before` leaves out")
