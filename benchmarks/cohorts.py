"""`wardcast cohort` against `aces-cli`: the same labels, from whole processes, as shards and events grow tenfold.

Run with `python benchmarks/cohorts.py SCRATCH [ACES]`, on Linux. SCRATCH gets 0.5 GB of simulated stays. ACES is
`aces-cli` in an environment of its own, by default the one that `make .venv/aces/.installed` makes. It runs over the
shards in one process, and in one process for each core. The jobs take turns, and each time is a median.
"""

import compileall
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median

ROOT = Path(__file__).resolve().parents[1]
TASK = ROOT / "tests/cohorts/equivalents/stay.yaml"
ROUNDS = {(4, 10_000): 5, (40, 1_000): 5, (40, 10_000): 1}  # by shards, and subjects in each
CORES = len(os.sched_getaffinity(0))

Process = tuple[list[object], dict[str, str]]


def write_shards(scratch: Path, data: Path, shards: int, subjects: int) -> None:
    """The same simulated subjects in each, under new ids and some days later."""
    import polars as pl

    import wardcast
    from wardcast.records.writer import write_table

    if not (ward := scratch / "ward").exists():
        wardcast.synth("ward", ward, subjects=max(subjects for _, subjects in ROUNDS))
    events = pl.read_parquet(ward / "data/*/*.parquet").filter(pl.col("subject_id").rank("dense") <= subjects)
    for copy in range(shards):
        moved = events.with_columns(pl.col("subject_id") + copy * 10**8, pl.col("time") + pl.duration(days=copy))
        write_table(moved, data / f"data/{copy}.parquet")
    (data / "events").write_text(str(len(events) * shards))


def require_same_labels(ours: Path, theirs: Path) -> None:
    import polars as pl

    columns = ["subject_id", "prediction_time", "boolean_value"]
    first, second = (pl.read_parquet(folder / "*.parquet").select(columns).sort(columns) for folder in (ours, theirs))
    if first.is_empty() or not first.equals(second):
        raise SystemExit(f"The labels in {ours} and {theirs} differ.")


def apart(job: Callable[..., None], *arguments: object) -> None:
    """In a process of its own: a child's peak memory is never less than its parent's was."""
    if not (child := os.fork()):
        job(*arguments)
        os._exit(0)
    if os.waitpid(child, 0)[1]:
        raise SystemExit(1)


def timed(processes: list[Process]) -> tuple[float, float, float]:
    """Seconds on the clock, seconds of CPU, and the sum of their peak resident memory in MB. None has children."""
    start = time.perf_counter()
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    running = [subprocess.Popen(list(map(str, command)), env=os.environ | own, **quiet) for command, own in processes]
    _, statuses, usages = zip(*(os.wait4(process.pid, 0) for process in running), strict=True)
    if any(statuses):
        raise SystemExit(f"This failed: {' '.join(map(str, processes[0][0]))}")
    cpu = sum(usage.ru_utime + usage.ru_stime for usage in usages)
    return time.perf_counter() - start, cpu, sum(usage.ru_maxrss for usage in usages) * 1024 / 1e6


def aces_processes(aces: Path, data: Path, out: Path, shards: int, count: int) -> list[Process]:
    command = [aces, "--multirun", f"config_path={TASK.with_suffix('.aces.yaml')}", f"cohort_dir={out}"]
    command += ["cohort_name=labels", "data=sharded", "data.standard=meds", f"data.root={data / 'data'}"]
    threads = {"POLARS_MAX_THREADS": str(CORES // count)}
    shares = (",".join(map(str, range(first, shards, count))) for first in range(min(count, shards)))
    return [([*command, f"data.shard={share}"], threads) for share in shares]


def main(scratch: Path, aces: Path = ROOT / ".venv/aces/bin/aces-cli") -> None:
    compileall.compile_dir(ROOT / "src", quiet=1)  # as pip does for ACES, and does not for an editable install
    print("| Job | Events | Shards | Seconds | CPU seconds | Peak MB | Time / ours | Memory / ours |")
    print("|---|--:|--:|--:|--:|--:|--:|--:|")
    for (shards, subjects), rounds in ROUNDS.items():
        data, outs = scratch / f"{shards}x{subjects}", scratch / "outputs"
        if not (data / "events").exists():
            apart(write_shards, scratch, data, shards, subjects)
        ours = [sys.executable, "-m", "wardcast", "cohort", data, "--task", TASK, "--out", outs / "ours"]
        jobs: dict[str, list[Process]] = {
            "`wardcast cohort`": [(ours, {})],
            "`aces-cli`, one process": aces_processes(aces, data, outs / "one", shards, 1),
            "`aces-cli`, one for each core": aces_processes(aces, data, outs / "each", shards, CORES),
        }
        taken: dict[str, list[tuple[float, float, float]]] = {name: [] for name in jobs}
        for _ in range(rounds):
            shutil.rmtree(outs, ignore_errors=True)
            for name, processes in jobs.items():
                taken[name].append(timed(processes))
        for theirs in ("one", "each"):
            apart(require_same_labels, outs / "ours/labels", outs / theirs / "labels")
        medians = {name: [median(column) for column in zip(*runs, strict=True)] for name, runs in taken.items()}
        our_seconds, _, our_peak = medians["`wardcast cohort`"]
        for name, (seconds, cpu, peak) in medians.items():
            print(
                f"| {name} | {int((data / 'events').read_text()):,} | {shards} | {seconds:.2f} | {cpu:.2f} "
                f"| {peak:,.0f} | {seconds / our_seconds:.1f} | {peak / our_peak:.1f} |",
                flush=True,
            )


if __name__ == "__main__":
    if len(sys.argv) not in (2, 3):
        raise SystemExit(__doc__)
    main(*(Path(argument).absolute() for argument in sys.argv[1:]))
