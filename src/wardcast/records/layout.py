"""Where the files of a MEDS folder are."""

import json
import os
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import polars as pl

from wardcast.errors import WardcastError
from wardcast.records.columns import find_columns

SPLIT_FILES = ("subject_splits.parquet", "patient_splits.parquet")
NOT_EVENTS = {"metadata", "sidecars", "labels", "codes.parquet", *SPLIT_FILES}
ABOUT = "metadata/dataset.json"
SIMULATED_KEY = "wardcast.simulated"


@contextmanager
def reading(where: str | Path) -> Iterator[None]:
    """Turn a failure to decode a file into a message that names it."""
    try:
        yield
    except (OSError, pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        cause = str(error).partition("\n")[0].rstrip(".")
        raise WardcastError(
            f"{where} cannot be read: {cause}. If it is cut short or of another format, copy or export it again."
        ) from error


def scan(path: Path) -> pl.LazyFrame:
    return pl.scan_parquet(path, glob=False, hive_partitioning=False)


def read_columns(path: Path, names: Sequence[str], optional: Sequence[str] = ()) -> pl.DataFrame:
    with reading(path):
        table = scan(path)
        return table.select(find_columns(table.collect_schema().names(), str(path), names, optional)).collect()


def files_under(folder: Path, suffix: str | tuple[str, ...], skip: Collection[str] = ()) -> list[Path]:
    """Files at any depth, through links, without hidden ones or those named in `skip`."""

    def wanted(name: str) -> bool:
        return not name.startswith((".", "__MACOSX")) and name not in skip

    def fail(error: OSError) -> None:
        raise WardcastError(f"{error.filename} cannot be listed: {error.strerror}. Check its permissions.")

    found = []
    for parent, folders, names in os.walk(folder, onerror=fail, followlinks=True):
        folders[:] = filter(wanted, folders)
        found += [Path(parent, name) for name in names if wanted(name) and name.lower().endswith(suffix)]
    return sorted(found)


def locate(path: Path) -> tuple[Path, Path, list[Path]]:
    """The data set's root, the folder that holds its split folders, and the parquet files that `path` stands for."""
    if not path.exists():
        raise WardcastError(f"{path} does not exist. Give a MEDS folder or a parquet file of events.")
    path = Path(os.path.abspath(path))  # noqa: PTH100 (resolving links would lose the folder names)
    if (path / "data").is_dir():
        root, top, path = path, path / "data", path / "data"
    else:
        top = path if path.is_dir() else path.parent
        # A part of a data set keeps the splits of the whole.
        owners = (data for data in [top, *top.parents] if data.name == "data" and (data.parent / "metadata").is_dir())
        owner = None if (top / "metadata").is_dir() else next(owners, None)
        root, top = (owner.parent, owner) if owner else (top, top)
    files = files_under(path, ".parquet", NOT_EVENTS) if path.is_dir() else [path]
    if not files:
        raise WardcastError(
            f"{path} holds no parquet files of events. Give a MEDS folder, or make one with `wardcast extract`."
        )
    for folder in sorted({folder for file in files for folder in file.parents if path in folder.parents}):
        if folder.name == "data" and (folder.parent / "metadata").is_dir():
            raise WardcastError(f"{path} holds a whole MEDS data set, {folder.parent}. Give that folder instead.")
    return root, top, files


def splits_file(root: Path) -> Path | None:
    places = (folder / name for folder in (root / "metadata", root) for name in SPLIT_FILES)
    return next((place for place in places if place.exists()), None)


def read_metadata(root: Path) -> dict[str, Any]:
    path = root / ABOUT
    if not path.exists():
        return {}
    try:
        metadata = json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise WardcastError(f"{path} cannot be read as JSON: {error}. Correct or remove the file.") from error
    if not isinstance(metadata, dict):
        raise WardcastError(f"{path} is not a JSON object. Correct or remove the file.")
    return metadata


def is_simulated(metadata: dict[str, Any], shards: Iterable[Path]) -> bool:
    """Each shard carries the mark too, so that it outlives the metadata."""
    return metadata.get("simulated") is True or any(SIMULATED_KEY in pl.read_parquet_metadata(file) for file in shards)
