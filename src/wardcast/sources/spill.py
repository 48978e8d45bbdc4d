"""Bring each subject's rows together on disk, so that memory does not grow with the data.

Rows are written in runs. A run has one compressed block for each bucket of subjects, so a shard reads only its own
blocks, and every block is read once. A bucket that outgrows a shard is spilled again, into finer buckets.
"""

import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa

from wardcast.progress import track
from wardcast.store import ranges

RUN_BYTES, SHARD_BYTES = 2**24, 2**25
BUCKET_BITS = 9
CODEC = "lz4_raw"


class Run(NamedTuple):
    path: Path
    schema: pa.Schema
    starts: np.ndarray  # of each bucket's block in the file, and the file's end
    sizes: np.ndarray  # of each block, unpacked


class RunWriter:
    """Each `depth` takes its buckets from other bits of the subject's hash."""

    def __init__(self, folder: Path, depth: int = 0) -> None:
        self.folder, self.depth, self.pending, self.size, self.runs = folder, depth, list[pl.DataFrame](), 0, 0
        folder.mkdir(parents=True, exist_ok=True)

    def add(self, rows: pl.DataFrame) -> None:
        self.pending.append(rows)
        self.size += int(rows.estimated_size())
        if self.size >= RUN_BYTES:
            self.flush()

    def flush(self) -> None:
        if not self.pending:
            return
        rows = pl.concat(self.pending, how="diagonal_relaxed")
        stretches, buckets = self._stretches(rows["subject_id"])
        if len(buckets) > 2**BUCKET_BITS:  # a table that is in order of subjects needs no sorting
            order, lengths = np.argsort(buckets, kind="stable"), np.diff(stretches)
            rows = rows.rechunk()[ranges(stretches[order], lengths[order])[0]]
            counts = np.bincount(buckets, lengths).astype(np.int64)
            stretches, buckets = np.cumsum([0, *counts[counts > 0]]), np.flatnonzero(counts)
        table, (packed, sizes) = rows.to_arrow(), np.zeros((2, 2**BUCKET_BITS), np.int64)
        path = self.folder / f"{self.runs:06}.run"
        with path.open("wb") as file:
            head = file.write(table.schema.serialize())
            for bucket in np.unique(buckets):
                own = (table[stretches[at] : stretches[at + 1]] for at in np.flatnonzero(buckets == bucket))
                block = pa.concat_batches([batch for part in own for batch in part.to_batches()]).serialize()
                packed[bucket], sizes[bucket] = file.write(pa.compress(block, CODEC)), len(block)
        np.savez(path.with_suffix(".npz"), starts=np.cumsum([head, *packed]), sizes=sizes)
        self.pending, self.size, self.runs = [], 0, self.runs + 1

    def _stretches(self, subjects: pl.Series) -> tuple[np.ndarray, np.ndarray]:
        """The bounds of each stretch of one subject's rows, and its bucket."""
        runs = subjects.rle().struct.unnest()
        mixed = runs["value"].to_numpy().view(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
        buckets = mixed << np.uint64(self.depth * BUCKET_BITS) >> np.uint64(64 - BUCKET_BITS)
        return np.append(0, np.cumsum(runs["len"].to_numpy(), dtype=np.int64)), buckets.astype(np.uint16)


def by_subject(folders: Sequence[Path], task: str) -> Iterator[pl.DataFrame]:
    """The rows of these folders' runs, as frames of whole subjects."""
    if runs := _runs(folders):
        spans = _spans(runs)
        for span in track(spans, task, len(spans)):
            yield from _shards(runs, span, 0)


def _runs(folders: Sequence[Path]) -> list[Run]:
    runs = []
    for path in (path for folder in folders for path in sorted(folder.glob("*.run"))):
        with np.load(path.with_suffix(".npz")) as index, path.open("rb") as file:
            schema = pa.ipc.read_schema(pa.py_buffer(file.read(index["starts"][0])))
            runs.append(Run(path, schema, index["starts"], index["sizes"]))
    return runs


def _spans(runs: Sequence[Run]) -> list[range]:
    """Neighbouring buckets that together fit a shard; a bucket that does not fit stands alone."""
    cuts, held = [0], 0
    for bucket, size in enumerate(np.sum([run.sizes for run in runs], axis=0).tolist()):
        if held and size and held + size > SHARD_BYTES:
            cuts, held = [*cuts, bucket], 0
        held += size
    return list(map(range, cuts, [*cuts[1:], 2**BUCKET_BITS]))


def _shards(runs: Sequence[Run], span: range, depth: int) -> Iterator[pl.DataFrame]:
    # Tables that share a sidecar may differ in the order and the types of its columns.
    kinds = [pl.DataFrame(schema.empty_table()) for schema in dict.fromkeys(run.schema for run in runs)]
    schema = pl.concat(kinds, how="diagonal_relaxed").to_arrow().schema
    sizes = np.sum([run.sizes for run in runs], axis=0)
    # One subject's rows cannot be parted: they come back as the only bucket.
    if sizes[span].sum() <= 2 * SHARD_BYTES or (depth and np.count_nonzero(sizes) == 1):
        blocks = [block for run in runs for block in _blocks(run, span, schema)]
        yield pl.DataFrame(pa.concat_batches(blocks) if blocks else schema.empty_table())
        return
    with tempfile.TemporaryDirectory(dir=runs[0].path.parent) as scratch:
        writer = RunWriter(Path(scratch), depth + 1)
        for block in (block for run in runs for block in _blocks(run, span, schema)):
            writer.add(pl.DataFrame(block))
        writer.flush()
        finer = _runs([writer.folder])
        for part in _spans(finer):
            yield from _shards(finer, part, depth + 1)


def _blocks(run: Run, span: range, schema: pa.Schema) -> Iterator[pa.RecordBatch]:
    if not len(filled := span.start + np.flatnonzero(run.sizes[span.start : span.stop])):
        return
    with run.path.open("rb") as file:
        file.seek(run.starts[span.start])
        for bucket in filled:
            packed = file.read(run.starts[bucket + 1] - run.starts[bucket])
            block = pa.ipc.read_record_batch(pa.decompress(packed, run.sizes[bucket], CODEC), run.schema)
            if run.schema == schema:
                yield block
            else:
                types = pl.DataFrame(schema.empty_table()).schema
                yield from pl.DataFrame(block).select(schema.names).cast(types).to_arrow().to_batches()
