"""What the public functions take, opened: paths or frames, settings, definitions and stores."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

from wardcast.errors import WardcastError
from wardcast.files import scratch_beside

if TYPE_CHECKING:
    import polars as pl

    from wardcast.clinical.own_files import Definitions
    from wardcast.lineage import Learner
    from wardcast.records import Dataset
    from wardcast.settings import Given
    from wardcast.store import Store

Opened = TypeVar("Opened", bound="Dataset | Path")
Location: TypeAlias = Path | str
Data: TypeAlias = "Path | str | pl.DataFrame"
Files: TypeAlias = Location | Sequence[Location]


def several(inputs: Location | Sequence[Location]) -> list[Location]:
    return [inputs] if isinstance(inputs, Path | str) else list(inputs)


def checked_settings(settings: "Given") -> dict[str, Any]:
    """Checking settings loads torch, which labels do not need."""
    if not settings:
        return {}
    from wardcast.settings import read_settings, resolve_settings

    resolve_settings(given := read_settings(settings))
    return given


def own_definitions(files: Files, given: dict[str, Any]) -> "Definitions":
    from wardcast.clinical.own_files import label_settings, read_definitions, record_settings

    definitions = read_definitions(list(map(Path, several(files))), label_settings(given))
    return replace(definitions, records=record_settings(given))


def run_definitions(run: "Learner", files: Files) -> "Definitions | None":
    """Other data may bring its own mapping."""
    from wardcast.clinical.own_files import with_same_rules

    return with_same_rules(run.manifest.codebook, list(map(Path, several(files))), {}, run.folder) if files else None


def with_ids_as_written(frame: "pl.DataFrame", data: "Dataset") -> "pl.DataFrame":
    from wardcast.records.subjects import with_source_ids

    return with_source_ids(frame, data.source_ids) if len(data.source_ids) else frame


def located(data: Data) -> "Path | pl.DataFrame":
    import polars as pl

    return Path(data) if isinstance(data, str) else data.collect() if isinstance(data, pl.LazyFrame) else data


def open_meds(data: Data) -> "Dataset":
    from wardcast.records import open_dataset

    return open_dataset(located(data))


def open_data(data: Data) -> "Dataset | Path":
    """MEDS data, or the folder of a store."""
    from wardcast.store import is_store

    return Path(data) if isinstance(data, Path | str) and is_store(Path(data)) else open_meds(data)


def cut(data: Opened, before: str | None) -> Opened:
    """MEDS data as it stood at the start of that day. A store was cut, or not, when it was prepared."""
    if before is None or isinstance(data, Path):
        return data
    if (dates := data.metadata.get("dates")) in ("shifted", "pseudotime"):
        raise WardcastError(f"Setting before: this data's dates are {dates}, so no date divides it. Remove it.")
    return data.before(datetime.fromisoformat(before))  # type: ignore[return-value]


@contextmanager
def stored(
    data: "Dataset | Path",
    beside: Path | None,
    run: "Learner | None" = None,
    split: str | None = None,
    definitions: "Definitions | None" = None,
    *,
    own_visits: bool = False,
    codebook: dict[str, Any] | None = None,
) -> Iterator["Store"]:
    """The data as a store, in the run's vocabulary if there is one. A temporary store lies next to the output."""
    from wardcast.store import open_store

    codebook = run.manifest.codebook if run else codebook
    if isinstance(data, Path):
        store = open_store(data)
        if run and store.codebook != codebook:
            raise WardcastError(
                f"{data} has another vocabulary than {run.folder}. Give the MEDS folder instead of the store."
            )
        yield store
        return
    from wardcast.preparation import write_store

    with scratch_beside(beside or Path(tempfile.gettempdir()) / "wardcast") as folder:
        write_store(data, folder, codebook, split, definitions=definitions, own_visits=own_visits)
        yield open_store(folder)
