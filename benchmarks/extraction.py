"""Extraction against meds-extract on the same tables, its growth with the rows, and preparation on one core.

Run with `python benchmarks/extraction.py DEMO SCRATCH [PEER]`. DEMO is the MIMIC-IV demo as published; its patients are
repeated under new ids in SCRATCH, which needs 10 GB. PEER is `meds-extract-run` in an environment of its own, made with
`pip install MIMIC-IV-MEDS==0.2.0`. Each figure is for a whole process.
"""

import gzip
import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import polars as pl

COPIES = (12, 120)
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
    wardcast = (sys.executable, "-m", "wardcast")
    print("| Job | Rows read | Events | Seconds | Peak GB |\n|---|---:|---:|---:|---:|")

    def show(job: str, rows: int, events: int, taken: tuple[float, float]) -> None:
        print(f"| {job} | {rows:,} | {events:,} | {taken[0]:.1f} | {taken[1]:.2f} |", flush=True)

    for copies in COPIES:
        raw, ours, theirs = (scratch / f"{name}-{copies}" for name in ("raw", "ours", "theirs"))
        if not (raw / "done").exists():
            repeat_patients(demo, raw, copies)
        taken = timed(*wardcast, "extract", "mimic-iv", raw, "--out", ours, "--overwrite")
        report = json.loads((ours / "metadata/wardcast.json").read_text())
        rows, events = sum(table["rows_read"] for table in report["tables"].values()), report["events"]
        show("`wardcast extract`", rows, events, taken)
        if peer and copies == COPIES[0]:
            shutil.rmtree(theirs, ignore_errors=True)
            options = (
                "spec=MIMIC-IV",
                "dataset_key=demo",
                "do_download=false",
                f"input_dir={raw}",
                f"output_dir={theirs}",
            )
            taken = timed(peer, *options, environment={"PATH": f"{peer.parent}{os.pathsep}{os.environ['PATH']}"})
            show(
                "meds-extract",
                rows,
                pl.scan_parquet(theirs / "data/*/*.parquet").select(pl.len()).collect().item(),
                taken,
            )
        taken = timed(*wardcast, "prepare", ours, "--out", scratch / "store", "--overwrite", environment=ONE_CORE)
        show("`wardcast prepare`, one thread", events, events, taken)


if __name__ == "__main__":
    if len(sys.argv) not in (3, 4):
        raise SystemExit(__doc__)
    main(*(Path(argument).absolute() for argument in sys.argv[1:]))
