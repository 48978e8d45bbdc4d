"""The command line. It parses arguments, makes one call into `api`, and prints what comes back."""

import json as json_module
import os
import signal
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import App, CycloptsError, Parameter

from wardcast import api
from wardcast.console import show_extraction, show_labels, show_preview, show_results, show_summary, showing_progress
from wardcast.errors import WardcastError

app = App(
    name="wardcast",
    help="Train a streaming model on a hospital's own records, forecast each patient's course, and test the forecasts.",
    default_parameter=Parameter(negative=()),
    result_action="return_value",
    suppress_keyboard_interrupt=False,
)

Data = Annotated[Path, Parameter(help="A MEDS folder, or a store made by `prepare`.")]
RunFolder = Annotated[Path, Parameter(help="A folder made by `train`.")]
NewFolder = Annotated[Path, Parameter(help="The folder to write.")]
Config = Annotated[Path | None, Parameter(help="A YAML file of settings.")]
Pairs = Annotated[
    list[str] | None,
    Parameter(name="--set", help="One setting, as key=value. Repeat it for more.", consume_multiple=True),
]
Own = Annotated[
    list[Path] | None,
    Parameter(
        name="--definitions", help="A YAML file of your own concepts, alert events or mapping. Repeat it for more."
    ),
]
Meds = Annotated[Path, Parameter(help="A MEDS folder.")]
Overwrite = Annotated[bool, Parameter(help="Replace an earlier output.")]
Json = Annotated[bool, Parameter(help="Print the result as JSON.")]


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
            api.download(source, inputs[0], url=mirror)
    if dry_run or out is None:
        with showing_progress():
            events, account = api.preview(source, inputs)
        show_preview(events, account, json)
        return
    with showing_progress():
        summary = api.extract(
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
        print(api.draft(inputs, out, encoding=encoding, overwrite=overwrite))


@app.command(sort_key=1)
def synth(
    kind: str,
    /,
    *,
    out: NewFolder,
    subjects: int = 2000,
    seed: int = 0,
    overwrite: Overwrite = False,
    json: Json = False,
) -> None:
    """Simulate a MEDS data set.

    Parameters
    ----------
    kind
        The simulator's name: ward.
    subjects
        How many patients.
    seed
        The same seed gives the same records.
    """
    with showing_progress():
        summary = api.synth(kind, out, subjects=subjects, seed=seed, overwrite=overwrite)
    _print({"data": str(out)} | summary, json)


@app.command(sort_key=1.3)
def check(data: Meds, /, *, own: Own = None, config: Config = None, pairs: Pairs = None, json: Json = False) -> int:
    """List every conformance finding, and profile the data. The exit status is 2 if any is an error."""
    with showing_progress():
        findings = api.check(data, _settings(config, pairs), definitions=own or ())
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
        summary = api.propose_mapping(data, out, overwrite=overwrite)
    _print({"definitions": str(out)} | summary, json)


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
        summary = api.embed_notes(data, encoder, overwrite=overwrite)
    _print(summary, json)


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
        frame = api.label(data, out, _settings(config, pairs), what=what, definitions=own or (), overwrite=overwrite)
    show_labels(str(out), frame, json)


@app.command(sort_key=2)
def prepare(
    data: Meds, /, *, out: NewFolder, own: Own = None, config: Config = None, pairs: Pairs = None,
    overwrite: Overwrite = False, json: Json = False,
) -> None:  # fmt: skip
    """Write the store that training reads, to reuse across runs."""
    with showing_progress():
        counts = api.prepare(data, out, _settings(config, pairs), definitions=own or (), overwrite=overwrite)
    _print({"store": str(out), "counts": counts}, json)


@app.command(sort_key=3)
def train(
    data: Data,
    /,
    *,
    out: NewFolder,
    own: Own = None,
    config: Config = None,
    pairs: Pairs = None,
    resume: bool = False,
    overwrite: Overwrite = False,
    json: Json = False,
) -> None:
    """Train a model, and write a run folder.

    Parameters
    ----------
    resume
        Continue the unfinished run in the output folder.
    """
    with showing_progress():
        run = api.train(data, out, _settings(config, pairs), definitions=own or (), resume=resume, overwrite=overwrite)
    _print({"run": str(out)} | run.summary(), json)


@app.command(sort_key=4)
def predict(
    run: RunFolder, data: Data, /, *, out: Path, what: api.What = "risks", split: str | None = None,
    at: Path | None = None, steer: str | None = None, strength: float = 1, site: api.Site = "stream",
    samples: int = 64, seed: int = 0, own: Own = None, config: Config = None, pairs: Pairs = None,
    overwrite: Overwrite = False, json: Json = False,
) -> None:  # fmt: skip
    """Forecast at every landmark, or at given times.

    Parameters
    ----------
    out
        The parquet file to write.
    what
        What to give for each row.
    split
        Only the subjects of this split.
    at
        MEDS label rows (subject_id, prediction_time) to use in place of the landmarks.
    steer
        A concept to push the model along.
    strength
        Of that push; a negative one suppresses the concept.
    site
        Where the push enters.
    samples
        How many futures to draw for each row, with --what rollouts or futures.
    seed
        Of those draws.
    """
    with showing_progress():
        frame = api.predict(
            run,
            data,
            out,
            _settings(config, pairs),
            what=what,
            split=split,
            at=at,
            steer=steer,
            strength=strength,
            site=site,
            samples=samples,
            seed=seed,
            definitions=own or (),
            overwrite=overwrite,
        )
    _print({"predictions": str(out), "rows": len(frame), "subjects": frame["subject_id"].n_unique()}, json)


@app.command(sort_key=5)
def evaluate(
    run: RunFolder, data: Data, /, *, split: str = "held_out", name: str | None = None, own: Own = None,
    config: Config = None, pairs: Pairs = None, overwrite: Overwrite = False, json: Json = False,
) -> None:  # fmt: skip
    """Score the run's alerts against a tuned GBM on the same rows.

    Parameters
    ----------
    split
        The subjects to score.
    name
        Keep these results apart, in RUN/results/NAME.
    """
    with showing_progress():
        results = api.evaluate(
            run, data, _settings(config, pairs), split=split, name=name, definitions=own or (), overwrite=overwrite
        )
    if json:
        print(results.model_dump_json())
    else:
        show_results(results)


@app.command(sort_key=6)
def report(runs: list[Path], /, *, out: Path | None = None, overwrite: Overwrite = False, json: Json = False) -> None:
    """Write one offline HTML page about the runs, and print its path.

    Parameters
    ----------
    runs
        Folders made by `train`.
    out
        The file to write; by default report.html in the first run.
    """
    with showing_progress():
        path = api.report(runs, out, overwrite=overwrite).resolve()
    print(json_module.dumps({"report": str(path)}) if json else path)


def _settings(config: Path | None, pairs: list[str] | None) -> dict[str, Any]:
    if not (config or pairs):
        return {}
    from wardcast.settings import read_settings

    return read_settings(config, pairs or ())


def _print(summary: Mapping[str, Any], as_json: bool) -> None:
    if as_json:
        print(json_module.dumps(summary))
    else:
        show_summary(summary)


def run_command(arguments: Sequence[str] | None = None) -> int:
    """The exit status: 2 for a user's mistake, 1 if the system refused, 130 if interrupted."""
    try:
        status = app(arguments, exit_on_error=False, print_error=False)
        sys.stdout.flush()
    except (WardcastError, CycloptsError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    except BrokenPipeError:  # the reader, such as `head`, has what it wanted
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except OSError as error:
        print(f"error: {error}. Check the disk's free space and the folder's permissions.", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        return 130
    return status or 0


def main() -> None:
    # Polars and Arrow hand freed memory back within a second, and the next chunk would fault it in again.
    os.environ.setdefault("MIMALLOC_PURGE_DELAY", "3000")
    os.environ.setdefault("_RJEM_MALLOC_CONF", "dirty_decay_ms:5000")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that temporary files are removed, as after Ctrl-C
    sys.stdout.reconfigure(errors="replace")  # type: ignore[union-attr]
    sys.exit(run_command())
