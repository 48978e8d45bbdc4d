"""Bring each subject's rows together on disk, so that memory does not grow with the data.

Rows are written in runs, each sorted by a hash of the subject. A range of hashes is then one slice of every run.
"""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import polars as pl

from wardcast.progress import track

RUN_BYTES, SHARD_BYTES = 2**26, 2**26
BUCKET_BITS = 14
ROW_GROUP = 16_384


def _buckets(subject_ids: pl.Series) -> np.ndarray:
    mixed = subject_ids.to_numpy().view(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    return (mixed >> np.uint64(64 - BUCKET_BITS)).astype(np.uint16)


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
            rows = pl.concat(self.pending, how="vertical_relaxed", rechunk=True)
            self.pending, path = [], self.folder / f"{self.runs:06}.parquet"
            buckets = _buckets(rows["subject_id"])
            counts = np.bincount(buckets, minlength=2**BUCKET_BITS)
            rows[np.argsort(buckets, kind="stable")].write_parquet(
                path, compression="lz4", statistics=False, row_group_size=ROW_GROUP
            )
            np.save(path.with_suffix(".npy"), np.append(counts, self.size))
            self.size, self.runs = 0, self.runs + 1


def by_subject(folders: Sequence[Path], task: str) -> Iterator[pl.DataFrame]:
    """The rows of these folders' runs, as frames of whole subjects."""
    runs = [path for folder in folders for path in sorted(folder.glob("*.parquet"))]
    if not runs:
        return
    index = np.stack([np.load(path.with_suffix(".npy")) for path in runs])
    counts, run_bytes = index[:, :-1], index[:, -1]
    weight = np.cumsum((run_bytes / counts.sum(1).clip(1)) @ counts)
    shards = max(1, int(np.ceil(weight[-1] / SHARD_BYTES)))
    cuts = np.unique([0, *np.searchsorted(weight, weight[-1] * np.arange(1, shards) / shards) + 1, 2**BUCKET_BITS])
    sizes = np.add.reduceat(counts, cuts[:-1], axis=1)
    firsts = np.cumsum(sizes, axis=1) - sizes
    scans = [pl.scan_parquet(path, glob=False, hive_partitioning=False) for path in runs]
    for shard in track(range(len(cuts) - 1), task, len(cuts) - 1):
        slices = [scan.slice(int(firsts[run, shard]), int(sizes[run, shard])) for run, scan in enumerate(scans)]
        yield pl.concat([part.collect() for part in slices], how="vertical_relaxed")
