"""Extraction against meds-extract on the same tables, its growth with the rows, and preparation on one core.

Run with `python benchmarks/extraction.py DEMO SCRATCH [PEER]`. DEMO is the MIMIC-IV demo as published; its patients are
repeated under new ids in SCRATCH, which needs 10 GB. PEER is `meds-extract-run` in an environment of its own, made with
`pip install MIMIC-IV-MEDS==0.2.0`. The jobs take turns; each time is the median for a whole process.
"""

import gzip
import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path
from statistics import median

import polars as pl

ROUNDS = {12: 3, 120: 1}  # by the number of copies
TABLES = {
    "hosp": "patients admissions transfers diagnoses_icd procedures_icd drgcodes hcpcsevents labevents emar pharmacy "
    "prescriptions omr d_hcpcs d_labitems d_icd_diagnoses d_icd_procedures",
    "icu": "icustays chartevents inputevents outputevents procedureevents d_items",
}
IDS = ("subject_id", "hadm_id", "stay_id", "pharmacy_id")
# The peer will not start without these. It only takes descriptions from them.
CONCEPT_MAPS = (
    "d_labitems_to_loinc meas_chartevents_main proc_datetimeevents proc_itemid "
    "inputevents_to_rxnorm outputevents_to_loinc"
)
MAP_HEADER = "itemid (omop_source_code),label,omop_concept_name,omop_vocabulary_id,omop_concept_code\n"
ONE_CORE = dict.fromkeys(("POLARS_MAX_THREADS", "OMP_NUM_THREADS", "NUMBA_NUM_THREADS"), "1")


def repeat_patients(demo: Path, raw: Path, copies: int) -> None:
    """Each copy also moves by some days, so that its times are its own."""
    for module, names in TABLES.items():
        (raw / module).mkdir(parents=True, exist_ok=True)
        for name in names.split():
            rows = pl.read_csv(demo / module / f"{name}.csv.gz", infer_schema=False)
            ids = [column for column in IDS if column in rows.columns]
            times = [column for column in rows.columns if column.endswith("time")]
            rows = rows.with_columns(pl.col(ids).cast(pl.Int64), pl.col(times).str.to_datetime("%F %T%.f"))
            with gzip.open(raw / module / f"{name}.csv.gz", "wb", compresslevel=1) as file:
                for copy in range(copies if ids else 1):
                    moved = rows.with_columns(pl.col(ids) + copy * 10**8, pl.col(times) + pl.duration(days=copy))
                    file.write(moved.write_csv(include_header=not copy, datetime_format="%F %T%.f").encode())
    for name in CONCEPT_MAPS.split():
        (raw / f"{name}.csv").write_text(MAP_HEADER)
    (raw / "done").touch()


def timed(*command: object, environment: dict[str, str] | None = None) -> tuple[float, float]:
    """Seconds, and the peak resident memory of the largest process in GB."""
    start = time.perf_counter()
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    process = subprocess.Popen(list(map(str, command)), env=os.environ | (environment or {}), **quiet)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"This failed: {' '.join(map(str, command))}")
    return time.perf_counter() - start, usage.ru_maxrss / (1e9 if sys.platform == "darwin" else 1e6)


def main(demo: Path, scratch: Path, peer: Path | None = None) -> None:
    print("| Job | Rows read | Events | Seconds | Range | Peak GB |\n|---|---:|---:|---:|---:|---:|")
    for copies, rounds in ROUNDS.items():
        raw, ours, theirs, store = (scratch / f"{name}-{copies}" for name in ("raw", "ours", "theirs", "store"))
        if not (raw / "done").exists():
            repeat_patients(demo, raw, copies)
        wardcast = (sys.executable, "-m", "wardcast")
        jobs = {
            "`wardcast extract`": (ours, {}, (*wardcast, "extract", "mimic-iv", raw, "--out", ours)),
            "`wardcast prepare`, one thread": (store, ONE_CORE, (*wardcast, "prepare", ours, "--out", store)),
        }
        if peer and copies == min(ROUNDS):
            options = (
                f"input_dir={raw}",
                f"output_dir={theirs}",
                "spec=MIMIC-IV",
                "dataset_key=demo",
                "do_download=false",
            )
            jobs["meds-extract"] = (
                theirs,
                {"PATH": f"{peer.parent}{os.pathsep}{os.environ['PATH']}"},
                (peer, *options),
            )
        taken: dict[str, list[tuple[float, float]]] = {name: [] for name in jobs}
        for _ in range(rounds):
            for name, (out, environment, command) in jobs.items():
                shutil.rmtree(out, ignore_errors=True)
                os.sync()  # or this job would pay for the last one's writes
                taken[name].append(timed(*command, environment=environment))
        tables = json.loads((ours / "metadata/wardcast.json").read_text())["tables"]
        for name, (out, *_) in jobs.items():
            events = (
                pl.scan_parquet((ours if out == store else out) / "data/*/*.parquet").select(pl.len()).collect().item()
            )
            rows = events if out == store else sum(table["rows_read"] for table in tables.values())
            seconds, peaks = zip(*taken[name], strict=True)
            spread = f"{min(seconds):.1f} to {max(seconds):.1f}" if rounds > 1 else "one run"
            print(
                f"| {name} | {rows:,} | {events:,} | {median(seconds):.1f} | {spread} | {max(peaks):.2f} |", flush=True
            )


if __name__ == "__main__":
    if len(sys.argv) not in (3, 4):
        raise SystemExit(__doc__)
    main(*(Path(argument).absolute() for argument in sys.argv[1:]))
