"""Bring each subject's rows together on disk, so that memory does not grow with the data.

Rows are written in runs, each sorted by a hash of the subject. A range of hashes is then one slice of every run.
"""

import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl
import pyarrow.parquet as pq

from wardcast.progress import track

RUN_BYTES, SHARD_BYTES = 2**25, 2**25
BUCKET_BITS = 13
ROW_GROUP = 8192
FAN_IN = 32


class Run(NamedTuple):
    path: Path
    counts: np.ndarray  # rows in each bucket
    size: int  # bytes in memory


def _sorted(rows: pl.DataFrame) -> tuple[pl.DataFrame, np.ndarray]:
    """The rows by bucket, and how many each bucket has."""
    mixed = rows["subject_id"].to_numpy().view(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    buckets = (mixed >> np.uint64(64 - BUCKET_BITS)).astype(np.uint16)
    return rows[np.argsort(buckets, kind="stable")], np.bincount(buckets, minlength=2**BUCKET_BITS)


class RunWriter:
    def __init__(self, folder: Path) -> None:
        self.folder, self.pending, self.size, self.runs = folder, list[pl.DataFrame](), 0, 0
        folder.mkdir(parents=True)

    def add(self, rows: pl.DataFrame) -> None:
        self.pending.append(rows)
        self.size += int(rows.estimated_size())
        if self.size >= RUN_BYTES:
            self.flush()

    def flush(self) -> None:
        if self.pending:
            rows, counts = _sorted(pl.concat(self.pending, how="vertical_relaxed", rechunk=True))
            path = self.folder / f"{self.runs:06}.parquet"
            rows.write_parquet(path, compression="lz4", statistics=False, row_group_size=ROW_GROUP)
            np.save(path.with_suffix(".npy"), np.append(counts, self.size))
            self.pending, self.size, self.runs = [], 0, self.runs + 1


def by_subject(folders: Sequence[Path], task: str) -> Iterator[pl.DataFrame]:
    """The rows of these folders' runs, as frames of whole subjects."""
    runs = []
    for path in (path for folder in folders for path in sorted(folder.glob("*.parquet"))):
        index = np.load(path.with_suffix(".npy"))
        runs.append(Run(path, index[:-1].astype(np.int32), int(index[-1])))
    if not runs:
        return
    with tempfile.TemporaryDirectory(dir=runs[0].path.parent.parent) as scratch:
        # Where every run holds a little of every shard, the slices would grow with the square of the data.
        while len(runs) > FAN_IN and np.count_nonzero(sizes := _slices(runs)) * ROW_GROUP > 3 * sizes.sum():
            starts = track(range(0, len(runs), FAN_IN), "Merging", -(-len(runs) // FAN_IN))
            runs = [_merged(runs[at : at + FAN_IN], Path(scratch, f"{len(runs)}.{at}")) for at in starts]
        yield from track(_shards(runs), task, _slices(runs).shape[1])


def _slices(runs: Sequence[Run]) -> np.ndarray:
    """(runs, shards): how many rows each run gives each shard."""
    weight = np.cumsum(sum(run.counts * (run.size / max(run.counts.sum(), 1)) for run in runs))
    shards = max(1, int(np.ceil(weight[-1] / SHARD_BYTES)))
    cuts = np.unique([0, *np.searchsorted(weight, weight[-1] * np.arange(1, shards) / shards)])
    return np.stack([np.add.reduceat(run.counts, cuts, dtype=np.int64) for run in runs])


def _shards(runs: Sequence[Run]) -> Iterator[pl.DataFrame]:
    sizes = _slices(runs)
    firsts = np.cumsum(sizes, axis=1) - sizes
    scans = [pl.scan_parquet(run.path, glob=False, hive_partitioning=False) for run in runs]
    schema = pl.concat([scan.clear() for scan in scans], how="vertical_relaxed").collect_schema()
    for first, size in zip(firsts.T.tolist(), sizes.T.tolist(), strict=True):
        parts = [scan.slice(at, rows).cast(schema) for scan, at, rows in zip(scans, first, size, strict=True) if rows]
        yield pl.concat(parts).collect() if parts else schema.to_frame()


def _merged(runs: Sequence[Run], path: Path) -> Run:
    writer = None
    for rows in _shards(runs):
        table = _sorted(rows)[0].to_arrow()
        writer = writer or pq.ParquetWriter(path, table.schema, compression="lz4", write_statistics=False)
        writer.write_table(table, row_group_size=ROW_GROUP)
    if writer:
        writer.close()
    return Run(path, np.sum([run.counts for run in runs], axis=0), sum(run.size for run in runs))
