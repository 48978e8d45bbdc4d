"""A store on disk: one raw file per column, and `store.json`, which describes them."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from wardcast.errors import WardcastError, suggest
from wardcast.files import read_document, write_document
from wardcast.store.tables import NEVER, Codes, Events, Outcomes, Steps, Subjects, Visits, ranges

MARKER = "store.json"
VERSION = 4
DIGESTED_VALUES = 8
SPLIT_NAMES = {
    "train": ("train", "training"),
    "tuning": ("tuning", "tune", "val", "valid", "validation", "dev"),
    "held_out": ("held_out", "held-out", "heldout", "holdout", "test", "testing"),
}
TABLES = {
    "events": Events,
    "steps": Steps,
    "subjects": Subjects,
    "visits": Visits,
    "outcomes": Outcomes,
    "codes": Codes,
}


@dataclass(frozen=True)
class Store:
    events: Events
    steps: Steps
    subjects: Subjects
    visits: Visits
    outcomes: Outcomes
    codes: Codes
    codebook: dict[str, Any]  # definitions, vocabulary and bins: all that is needed to prepare other data alike
    code_names: list[str]  # of the rows of `codes`
    token_names: list[str]  # the same, as they appear in tokens
    splits: list[str]
    counts: dict[str, int]  # what became of every input row
    simulated: bool
    source: str  # what the data set calls itself
    fingerprint: str

    @property
    def is_registry(self) -> bool:
        """Then each subject has one visit, which lasts from the first event to the end of follow-up."""
        return self.codebook["records"]["timescale"] == "registry"

    @property
    def followed_until(self) -> int:
        """In a registry, the end of everyone's follow-up. A hospital's patients have none in common."""
        return self.codebook["registry_end"] if self.is_registry else NEVER

    def subjects_in(self, split: str | None) -> np.ndarray:
        """Rows of `subjects` in the split (all of them for None), by id, so that sharding changes nothing."""
        rows = np.argsort(self.subjects.subject_id)
        if split is None:
            return rows
        return rows[self.subjects.split[rows] == self.splits.index(self.split_named(split))]

    def split_named(self, split: str) -> str:
        if split not in self.splits:  # the data's `test` was read as `held_out`
            split = next((name for name in self.splits if split.lower() in SPLIT_NAMES.get(name, ())), split)
        if split not in self.splits:
            raise WardcastError(f'The data has no split named "{split}". {suggest(split, self.splits)}')
        return split

    def fitting_subjects(self) -> tuple[np.ndarray, np.ndarray]:
        """Those to train on and those to tune on. Without a tuning split, every tenth training group tunes."""
        train = self.subjects_in("train")
        if "tuning" in self.splits and len(tuning := self.subjects_in("tuning")):
            return train, tuning
        groups = self.subjects.group[train]
        if len(distinct := np.unique(groups)) < 2:
            raise WardcastError(
                "The data has one training subject, or one group of them, and none for tuning. Give it more patients."
            )
        tunes = np.isin(groups, distinct[::10])
        return train[~tunes], train[tunes]

    def steps_of(self, subjects: np.ndarray) -> np.ndarray:
        return ranges(self.subjects.first_step[subjects], self.subjects.step_count[subjects])[0]

    def events_of(self, steps: np.ndarray) -> np.ndarray:
        return ranges(self.steps.first_event[steps], self.steps.size[steps])[0]

    def at_risk(self, steps: np.ndarray, events: np.ndarray, time: np.ndarray) -> np.ndarray:
        """(steps, events): at `time`, the event can still begin for the step's visit."""
        visit = self.steps.visit[steps]
        if not len(self.visits.start):
            return np.zeros((len(steps), len(events)), bool)
        entry, leaves = (table[visit[:, None], events] for table in self.outcomes[3:])
        return (visit >= 0)[:, None] & (entry <= time[:, None]) & (time[:, None] < leaves)

    def subject_digests(self, subjects: np.ndarray) -> np.ndarray:
        """(subjects, 3): of the id alone; with the birth and first time; and with the first values.

        Either of the last two tells the same patient from another who merely shares the id, and one of them outlives
        a change of clock or of tables.
        """
        digests, first_step = bytearray(), self.subjects.first_step[subjects]
        last_step = first_step + self.subjects.step_count[subjects] - 1
        starts, stops = (
            self.steps.first_event[first_step],
            self.steps.first_event[last_step] + self.steps.size[last_step],
        )
        dates = np.stack([self.subjects.birth[subjects], self.steps.time[first_step]], axis=1)
        for subject_id, dated, start, stop in zip(
            self.subjects.subject_id[subjects], dates, starts, stops, strict=True
        ):
            values = self.events.value[start : min(stop, start + 200)]
            values = values[~np.isnan(values)][:DIGESTED_VALUES]
            for evidence in (b"", dated.tobytes(), (values if len(values) == DIGESTED_VALUES else dated).tobytes()):
                digests += hashlib.blake2b(subject_id.tobytes() + evidence, digest_size=8).digest()
        return np.frombuffer(digests, np.int64).reshape(-1, 3)


class StoreWriter:
    """Appends rows to the tables, so that memory holds one shard at a time."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.rows = dict.fromkeys(TABLES, 0)
        self.columns: dict[str, dict[str, Any]] = {}
        self.digests: dict[str, Any] = {}

    def append(self, **tables: Any) -> None:
        for name, table in tables.items():
            self.rows[name] += len(table[0])
            for field, values in table._asdict().items():
                column, values = f"{name}.{field}", np.ascontiguousarray(values)
                self.columns[column] = {"dtype": values.dtype.str, "shape": [self.rows[name], *values.shape[1:]]}
                raw = values.reshape(-1).view(np.uint8).data
                self.digests.setdefault(column, hashlib.sha256()).update(raw)
                with (self.folder / f"{column}.bin").open("ab") as file:
                    file.write(raw)

    def finish(
        self,
        codebook: dict[str, Any],
        code_names: dict[str, str],
        splits: list[str],
        counts: dict[str, int],
        simulated: bool,
        source: str,
    ) -> None:
        """`code_names` gives each code's name in tokens."""
        digests = {column: digest.hexdigest() for column, digest in self.digests.items()}
        fingerprint = hashlib.sha256(
            json.dumps([digests, codebook, list(code_names), splits], sort_keys=True).encode()
        ).hexdigest()
        content: dict[str, Any] = {
            "fingerprint": fingerprint,
            "simulated": simulated,
            "source": source,
            "splits": splits,
            "counts": counts,
        }
        content |= {"code_names": list(code_names), "token_names": list(code_names.values())}
        write_document(
            self.folder / MARKER, "store", VERSION, content | {"columns": self.columns, "codebook": codebook}
        )


def is_store(path: Path) -> bool:
    return (path / MARKER).is_file()


def open_store(folder: Path) -> Store:
    content = read_document(folder / MARKER, "store", VERSION)
    columns = content.pop("columns")

    def mapped(column: str) -> np.ndarray:
        path, dtype, shape = folder / f"{column}.bin", np.dtype(columns[column]["dtype"]), columns[column]["shape"]
        size = int(np.prod(shape)) * dtype.itemsize
        if not path.is_file() or path.stat().st_size != size:
            raise WardcastError(f"{path} is missing or cut short. Copy the store again, or run `wardcast prepare`.")
        return np.asarray(np.memmap(path, dtype, "r", shape=tuple(shape))) if size else np.empty(shape, dtype)

    tables = {name: table(*(mapped(f"{name}.{field}") for field in table._fields)) for name, table in TABLES.items()}  # type: ignore[attr-defined]
    tables["codes"] = Codes(*map(np.array, tables["codes"]))  # small, and numba compiles read-only arrays apart
    return Store(**tables, **content)
