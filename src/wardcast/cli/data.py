"""The commands that check, label and prepare MEDS data."""

from pathlib import Path
from typing import Literal

import wardcast
from wardcast.cli.arguments import Config, Json, Meds, NewFolder, Overwrite, Own, Pairs, app, given_settings, show
from wardcast.console import show_labels, showing_progress


@app.command(sort_key=1.3)
def check(data: Meds, /, *, own: Own = None, config: Config = None, pairs: Pairs = None, json: Json = False) -> int:
    """List every conformance finding, and profile the data. The exit status is 2 if any is an error."""
    with showing_progress():
        findings = wardcast.check(data, given_settings(config, pairs), definitions=own or ())
    print(findings.model_dump_json() if json else findings.text())
    return 0 if findings.ok else 2


@app.command(name="map", sort_key=1.4)
def propose_mapping(data: Meds, /, *, out: Path, overwrite: Overwrite = False, json: Json = False) -> None:
    """Propose which of your codes are which signals, to confirm and give to --definitions.

    Parameters
    ----------
    out
        The YAML file to write.
    """
    with showing_progress():
        summary = wardcast.propose_mapping(data, out, overwrite=overwrite)
    show({"definitions": str(out)} | summary, json)


@app.command(sort_key=1.6)
def embed_notes(data: Path, /, *, encoder: str, overwrite: Overwrite = False, json: Json = False) -> None:
    """Write a vector for each note, as a sidecar.

    Parameters
    ----------
    data
        A MEDS folder that has sidecars/notes.parquet.
    encoder
        A Hugging Face model's name, which is downloaded, or a local folder that holds one.
    """
    with showing_progress():
        summary = wardcast.embed_notes(data, encoder, overwrite=overwrite)
    show(summary, json)


@app.command(sort_key=1.8)
def label(
    data: Meds, /, *, out: Path, what: Literal["concepts", "alerts"] = "concepts", own: Own = None,
    config: Config = None, pairs: Pairs = None, overwrite: Overwrite = False, json: Json = False,
) -> None:  # fmt: skip
    """Label each visit with the clinical concepts, or with the alert events.

    Parameters
    ----------
    out
        The parquet file to write.
    what
        What to give for each visit.
    """
    with showing_progress():
        frame = wardcast.label(
            data, out, given_settings(config, pairs), what=what, definitions=own or (), overwrite=overwrite
        )
    show_labels(str(out), frame, json)


@app.command(sort_key=2)
def prepare(
    data: Meds, /, *, out: NewFolder, own: Own = None, config: Config = None, pairs: Pairs = None,
    overwrite: Overwrite = False, json: Json = False,
) -> None:  # fmt: skip
    """Write the store that training reads, to reuse across runs."""
    with showing_progress():
        counts = wardcast.prepare(data, out, given_settings(config, pairs), definitions=own or (), overwrite=overwrite)
    show({"store": str(out), "counts": counts}, json)
