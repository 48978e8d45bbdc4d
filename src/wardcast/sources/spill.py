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
        rows = pl.concat(self.pending, how="vertical_relaxed", rechunk=True)
        mixed = rows["subject_id"].to_numpy().view(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
        buckets = (mixed << np.uint64(self.depth * BUCKET_BITS) >> np.uint64(64 - BUCKET_BITS)).astype(np.uint16)
        table = rows[np.argsort(buckets, kind="stable")].to_arrow().combine_chunks()
        counts = np.bincount(buckets, minlength=2**BUCKET_BITS)
        firsts, packed, sizes = np.cumsum(counts) - counts, np.zeros_like(counts), np.zeros_like(counts)
        path = self.folder / f"{self.runs:06}.run"
        with path.open("wb") as file:
            head = file.write(table.schema.serialize())
            for bucket in np.flatnonzero(counts):
                block = table.slice(firsts[bucket], counts[bucket]).to_batches()[0].serialize()
                packed[bucket], sizes[bucket] = file.write(pa.compress(block, CODEC)), len(block)
        np.savez(path.with_suffix(".npz"), starts=np.cumsum([head, *packed]), sizes=sizes)
        self.pending, self.size, self.runs = [], 0, self.runs + 1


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
    schema = pa.unify_schemas([run.schema for run in runs], promote_options="permissive")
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
            yield block if run.schema == schema else block.cast(schema)
