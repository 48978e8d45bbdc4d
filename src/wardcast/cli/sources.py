"""The commands that make MEDS from tables."""

from pathlib import Path

import wardcast
from wardcast.cli.arguments import Json, Overwrite, app
from wardcast.console import show_extraction, show_preview, showing_progress
from wardcast.errors import WardcastError


@app.command(sort_key=0)
def extract(
    source: str, inputs: list[str], /, *, out: Path | None = None, dry_run: bool = False, split: str | None = None,
    seed: int = 0, by_stay: bool = False, download: bool = False, mirror: str | None = None, resume: bool = False,
    overwrite: Overwrite = False, json: Json = False,
) -> None:  # fmt: skip
    """Turn a source's tables into MEDS.

    Parameters
    ----------
    source
        mimic-iv, eicu, gemini, physionet-2012, physionet-2019, or a spec file.
    inputs
        Folders or archives, as published; several are pooled. Or one database URL.
    out
        The folder to write.
    dry_run
        Show the events of each table's first rows, and write nothing.
    split
        Put everyone in this one split.
    seed
        Seeds the 80/10/10 split.
    by_stay
        Split and resample hospital stays one by one, though several may be one patient's (eICU).
    download
        First fetch the source's open files from PhysioNet into the input folder.
    mirror
        With --download: another address that serves those files.
    resume
        Go on with an unfinished extraction from a database.
    """
    if out is None and not dry_run:
        raise WardcastError("Give the folder to write with --out, or pass --dry-run.")
    if mirror and not download:
        raise WardcastError("--mirror says where --download fetches from. Pass both, or neither.")
    if download:
        with showing_progress():
            wardcast.download(source, inputs[0], url=mirror)
    if dry_run or out is None:
        with showing_progress():
            events, account = wardcast.preview(source, inputs)
        show_preview(events, account, json)
        return
    with showing_progress():
        summary = wardcast.extract(
            source, inputs, out, split=split, seed=seed, by_stay=by_stay, overwrite=overwrite, resume=resume
        )
    show_extraction({"data": str(out)} | summary, json)


@app.command(sort_key=-1)
def draft(inputs: list[str], /, *, out: Path, encoding: str = "utf-8", overwrite: Overwrite = False) -> None:
    """Write a first spec for your own tables, to edit and give to `extract`.

    Parameters
    ----------
    inputs
        Folders or archives of CSV, Excel or parquet tables. Or one database URL.
    out
        The YAML file to write.
    encoding
        Of the text files, such as cp1252.
    """
    with showing_progress():
        print(wardcast.draft(inputs, out, encoding=encoding, overwrite=overwrite))
