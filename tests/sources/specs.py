"""Small specs and tables for the engine's tests."""

import polars as pl
import yaml

import wardcast


def extracted(folder, tables, files, **spec):
    """The events as rows of (subject, time as text, code, value, text, visit), and the report."""
    (folder / "raw").mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        (folder / "raw" / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    spec = {"name": "test", "dates": "real", "subject": "id", "tables": tables} | spec
    (folder / "spec.yaml").write_text(yaml.safe_dump(spec, sort_keys=False))
    report = wardcast.extract(folder / "spec.yaml", folder / "raw", folder / "out", overwrite=True)
    for counts in report["tables"].values():
        assert 2 * counts.get("rows_read", 0) == sum(
            count for key, count in counts.items() if key.startswith(("rows_", "dropped_"))
        )
    events = pl.read_parquet(folder / "out/data/*/*.parquet").sort(pl.all())
    time = pl.col("time").dt.to_string("%F %T%.f").str.strip_suffix(":00")
    value = pl.col("numeric_value").cast(pl.Float64).round_sig_figs(6)
    return events.select("subject_id", time, "code", value, "text_value", "visit_id").rows(), report


def column_of(folder, cells, event, field, **spec):
    """One event per cell, for subjects 0, 1, ...; `field` picks a place in the rows."""
    text = "id\tcell\n" + "".join(f"{number}\t{cell}\n" for number, cell in enumerate(cells))
    return [row[field] for row in extracted(folder, {"t": {"events": [event]}}, {"t.tsv": text}, **spec)[0]]
