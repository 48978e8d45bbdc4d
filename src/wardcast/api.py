"""The public functions. Each command is one call to one of them.

Each imports its stage when it is called, so that starting the command line costs no more than the command needs.
"""

import logging
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, get_args

from wardcast.errors import WardcastError, suggest
from wardcast.files import require_apart, require_free, require_stamped, scratch_beside, whole_file, whole_folder

if TYPE_CHECKING:
    import polars as pl

    from wardcast.checking import Findings
    from wardcast.clinical.own_files import Definitions
    from wardcast.evaluation.results import Results
    from wardcast.records import Dataset
    from wardcast.runs import Run
    from wardcast.settings import Given
    from wardcast.store import Store

log = logging.getLogger(__name__)
Location: TypeAlias = Path | str
Data: TypeAlias = "Path | str | pl.DataFrame"
Files: TypeAlias = Location | Sequence[Location]
Site: TypeAlias = Literal["stream", "bottleneck"]
What: TypeAlias = Literal["risks", "survival", "concepts", "next-events", "rollouts", "futures", "embeddings"]


def extract(
    source: Location, inputs: Location | Sequence[Location], out: Location, *, split: str | None = None, seed: int = 0,
    by_stay: bool = False, overwrite: bool = False, resume: bool = False,
) -> dict[str, Any]:  # fmt: skip
    """Turn a source's tables into MEDS. `source` is a built-in name or a spec file. Returns the account of its rows."""
    from wardcast.clinical.meanings import loinc_codes
    from wardcast.sources import extraction, spec

    chosen = spec.load_spec(source)
    if by_stay and chosen.subjects:
        chosen = chosen.model_copy(update={"subjects": chosen.subjects.model_copy(update={"group": None})})
    return extraction.extract(
        chosen,
        _several(inputs),
        Path(out),
        loinc_codes,
        split=split,
        seed=seed,
        overwrite=overwrite,
        resume=resume,
    )


def preview(source: Location, inputs: Location | Sequence[Location]) -> "tuple[pl.DataFrame, dict[str, Any]]":
    """The events that `extract` would make of each table's first rows, and the account of those rows."""
    from wardcast.sources import extraction, spec

    return extraction.preview(spec.load_spec(source), _several(inputs))


def draft(
    inputs: Location | Sequence[Location], out: Location, *, encoding: str = "utf-8", overwrite: bool = False
) -> Path:
    """Write a first spec for the tables in a folder, an archive or a database, to edit and give to `extract`."""
    from wardcast.sources.draft import PREAMBLE, draft_spec
    from wardcast.sources.extraction import open_origin
    from wardcast.sources.samples import sample_tables

    require_stamped(Path(out), PREAMBLE.encode()[:20], overwrite=overwrite)
    with open_origin(_several(inputs)) as origin:
        text = draft_spec(sample_tables(origin, encoding), encoding)
    with whole_file(Path(out), overwrite=overwrite) as file:
        file.write_text(text, encoding="utf-8")
    return Path(out)


def synth(kind: str, out: Location, *, subjects: int = 2000, seed: int = 0, overwrite: bool = False) -> dict[str, Any]:
    """Simulate a MEDS data set. Returns its summary."""
    from wardcast.synthetic import simulate_ward

    if kind != "ward":
        raise WardcastError(f'There is no simulator named "{kind}". {suggest(kind, ["ward"])}')
    return simulate_ward(Path(out), subjects=subjects, seed=seed, overwrite=overwrite)


def download(source: Location, folder: Location, *, url: str | None = None) -> list[Path]:
    """Fetch a source's open files from PhysioNet, or from a mirror at `url`, and verify their checksums."""
    from wardcast.sources import download, spec

    return download.download(spec.load_spec(source), Path(folder), url=url)


def check(data: Data, settings: "Given" = None, *, definitions: Files = ()) -> "Findings":
    """Every conformance finding, and a profile of the data. `.ok` is false if any finding is an error."""
    from wardcast import checking

    return checking.check(_located(data), _definitions(definitions, _read_settings(settings)))


def propose_mapping(data: Data, out: Location, *, overwrite: bool = False) -> dict[str, Any]:
    """Write a definitions file that maps the data's codes to signals and roles, to confirm. Returns its summary."""
    from wardcast.preparation.proposal import propose
    from wardcast.preparation.proposal_file import STAMP, render

    require_apart(Path(out), data)
    require_stamped(Path(out), STAMP.encode(), overwrite=overwrite)
    proposal = propose(_open_meds(data))
    with whole_file(Path(out), overwrite=overwrite) as file:
        file.write_text(render(proposal), encoding="utf-8")
    return proposal.summary()


def embed_notes(data: Location, encoder: Location, *, overwrite: bool = False) -> dict[str, Any]:
    """Write the `note_embeddings` sidecar with a frozen encoder: a hub name, or a local folder."""
    from wardcast import notes

    return notes.embed_notes(Path(data), str(encoder), overwrite=overwrite)


def label(
    data: Data, out: Location | None = None, settings: "Given" = None, *,
    what: Literal["concepts", "alerts"] = "concepts", definitions: Files = (), overwrite: bool = False,
) -> "pl.DataFrame":  # fmt: skip
    """For each visit, whether each concept was observed and when it began; or each alert event. `out` is parquet."""
    from wardcast.preparation.label_tables import STAMP, label_table

    if what not in ("concepts", "alerts"):
        raise WardcastError(f'There are no labels named "{what}". {suggest(what, ["concepts", "alerts"])}')
    given = _read_settings(settings)
    rules = _definitions(definitions, given)
    if out is not None:
        require_apart(Path(out), data)
        require_stamped(Path(out), STAMP.encode(), overwrite=overwrite)
    dataset = _open_meds(data)
    frame = _with_source_ids(label_table(dataset, rules, what, given.get("task_set"), given.get(what)), dataset)
    if out is not None:
        with whole_file(Path(out), overwrite=overwrite) as draft:
            frame.write_parquet(draft, metadata={STAMP: what, "simulated": str(dataset.simulated).lower()})
    return frame


def prepare(
    data: Data, out: Location, settings: "Given" = None, *, definitions: Files = (), overwrite: bool = False
) -> dict[str, int]:
    """Write the store that training reads. Returns what became of the data's rows."""
    from wardcast.preparation import write_store
    from wardcast.store import MARKER, open_store

    require_apart(Path(out), data)
    rules, dataset = _definitions(definitions, _read_settings(settings)), _open_meds(data)
    with whole_folder(Path(out), MARKER, overwrite=overwrite) as folder:
        write_store(dataset, folder, definitions=rules)
    return open_store(Path(out)).counts


def train(
    data: Data,
    out: Location,
    settings: "Given" = None,
    *,
    definitions: Files = (),
    resume: bool = False,
    overwrite: bool = False,
) -> "Run":
    """Train on MEDS data or a store. `settings` is a mapping or a YAML file.

    `resume` continues the run in `out` with the settings that it began with, or begins it if there is none.
    The setting `init_from` names a finished run, whose weights and form the new one begins with.
    """
    from wardcast import runs
    from wardcast.clinical.own_files import read_definitions, with_same_rules
    from wardcast.settings import read_settings, resolve_settings
    from wardcast.store import open_store
    from wardcast.training.job import train_run
    from wardcast.training.transfer import require_same_shape

    out = Path(out)
    require_apart(out, data)
    begun = (out / runs.MARKER).is_file()
    if resume and overwrite:
        raise WardcastError("--resume continues a run and --overwrite replaces it. Pass only one.")
    if begun and not (resume or overwrite or (out / runs.WEIGHTS).is_file()):
        raise WardcastError(
            f"{out} holds an unfinished run. Pass --resume to continue it, or --overwrite to replace it."
        )
    resume = resume and begun
    given, manifest = read_settings(settings), runs.Manifest.load(out) if resume else None
    source = load(given["init_from"]) if isinstance(given.get("init_from"), str) and not resume else None
    inherited = source.manifest.settings if source else None
    chosen = resolve_settings(given, manifest.settings if manifest else None, inherited)
    if source is not None:
        require_apart(out, source.folder)
        require_same_shape(source, chosen.sized_for(1))
    if not resume:
        require_free(out, overwrite=overwrite, marker=runs.MARKER)
    opened, files = _open(data), list(map(Path, _several(definitions)))
    if isinstance(opened, Path):
        rules = with_same_rules(open_store(opened).codebook, files, given, opened, same_mapping=True)
    elif manifest:
        rules = with_same_rules(manifest.codebook, files, given, out, same_mapping=True)
    else:
        rules = read_definitions(files, chosen.labels)
    with _stored(opened, out, definitions=rules) as store:
        chosen = replace(chosen, labels=rules.registry.settings)
        train_run(store, chosen, out, resume=resume, overwrite=overwrite, source=source)
    return runs.load_run(out)


def load(run: "Location | Run") -> "Run":
    """Open a finished run."""
    from wardcast.runs import Run, load_run

    return run if isinstance(run, Run) else load_run(Path(run))


def predict(
    run: "Location | Run", data: Data, out: Location | None = None, settings: "Given" = None, *, what: What = "risks",
    split: str | None = None, at: "Data | None" = None, definitions: Files = (), steer: str | None = None,
    strength: float = 1, site: Site = "stream", samples: int = 64, seed: int = 0, overwrite: bool = False,
) -> "pl.DataFrame":  # fmt: skip
    """Forecasts at the landmarks of all subjects or of one `split`, or `at` MEDS label rows. `out` is parquet.

    `steer` names a concept to push the model along, with that `strength` and at that `site`.
    `rollouts` and `futures` draw so many `samples` for each row, from that `seed`.
    """
    from wardcast.model import steering
    from wardcast.records import Dataset, read_label_rows
    from wardcast.score import predictions, rollouts
    from wardcast.settings import read_settings, scoring_horizons

    if what not in get_args(What):
        raise WardcastError(f'There is no prediction named "{what}". {suggest(what, get_args(What))}')
    run, out = load(run), Path(out) if out is not None else None
    horizons = scoring_horizons(read_settings(settings), run.manifest.settings)
    if what in rollouts.KINDS:
        rollouts.require_sampling(run, samples, seed)
    if steer is None and (strength, site) != (1, "stream"):
        raise WardcastError("--strength and --site describe a push. Name its concept with --steer.")
    push = None if steer is None else steering.steer(run.network, steer, strength, site)
    if out is not None:
        require_apart(out, data, at)
        require_stamped(out, predictions.STAMP.encode(), overwrite=overwrite)
    opened = _open(data)
    wanted = None if at is None else read_label_rows(_located(at), data=opened if isinstance(opened, Dataset) else None)
    with _stored(opened, out, run, split, _run_definitions(run, definitions)) as store:
        discharges = what in ("risks", "survival", *rollouts.KINDS) and run.manifest.asks_at_discharge
        rows = predictions.choose_rows(store, split, wanted, discharges=discharges)
        if what in rollouts.KINDS:
            sample = rollouts.rollouts if what == "rollouts" else rollouts.futures
            frame = sample(run, store, rows, horizons, push, samples, seed)
        else:
            frame = predictions.predict(run, store, rows, what, horizons, push)
        simulated = store.simulated or run.manifest.data["simulated"]
    if isinstance(opened, Dataset):
        frame = _with_source_ids(frame, opened)
    if simulated:
        log.warning("SIMULATED: these forecasts rest on simulated records, and say nothing about real patients.")
    about = {predictions.STAMP: what, "simulated": str(simulated).lower()}
    if steer is not None:
        about["steered"] = f"{steer}, strength {strength:g}, at the {site}"
        log.warning(
            "STEERED (%s): these show what the model does under a push, and are no forecasts.", about["steered"]
        )
    if out is not None:
        with whole_file(out, overwrite=overwrite) as draft:
            frame.write_parquet(draft, metadata=about)
    return frame


def evaluate(
    run: "Location | Run",
    data: Data,
    settings: "Given" = None,
    *,
    split: str = "held_out",
    name: str | None = None,
    definitions: Files = (),
    overwrite: bool = False,
) -> "Results":
    """Score the run's alerts and a tuned GBM's on the same rows, and save the results in the run's folder."""
    from wardcast.evaluation.alerts import evaluate_alerts
    from wardcast.evaluation.results import RESULTS, results_folder, save_results
    from wardcast.settings import read_settings, scoring_horizons

    run = load(run)
    horizons, folder = (
        scoring_horizons(read_settings(settings), run.manifest.settings),
        results_folder(run.folder, name),
    )
    if (folder / RESULTS).exists() and not overwrite:
        raise WardcastError(
            f"{folder / RESULTS} already exists. Keep these results apart with --name, or pass --overwrite."
        )
    with _stored(
        _open(data), run.folder / "results", run, None, _run_definitions(run, definitions), own_visits=True
    ) as store:
        results, rows = evaluate_alerts(run, store, split, horizons)
    save_results(folder, results, rows)
    return results


def report(
    runs: "Location | Run | Sequence[Location | Run]", out: Location | None = None, *, overwrite: bool = False
) -> Path:
    """Write one self-contained HTML page about the runs, by default `report.html` in the first. Returns its path."""
    from wardcast.reporting.page import render

    loaded = [load(run) for run in (runs if isinstance(runs, Sequence) and not isinstance(runs, str) else [runs])]
    if not loaded:
        raise WardcastError("There is no run to report on. Give at least one run folder.")
    path = Path(out) if out is not None else loaded[0].folder / "report.html"
    require_stamped(path, b"<title>Wardcast report", overwrite=overwrite)
    with whole_file(path, overwrite=overwrite) as draft:
        draft.write_text(render(loaded), encoding="utf-8")
    return path


def _several(inputs: Location | Sequence[Location]) -> list[Location]:
    return [inputs] if isinstance(inputs, Path | str) else list(inputs)


def _read_settings(settings: "Given") -> dict[str, Any]:
    """Checking settings loads torch, which labels do not need."""
    if not settings:
        return {}
    from wardcast.settings import read_settings, resolve_settings

    resolve_settings(given := read_settings(settings))
    return given


def _definitions(files: Files, given: dict[str, Any]) -> "Definitions":
    from wardcast.clinical.own_files import label_settings, read_definitions

    return read_definitions(list(map(Path, _several(files))), label_settings(given))


def _run_definitions(run: "Run", files: Files) -> "Definitions | None":
    """Other data may bring its own mapping."""
    from wardcast.clinical.own_files import with_same_rules

    return with_same_rules(run.manifest.codebook, list(map(Path, _several(files))), {}, run.folder) if files else None


def _with_source_ids(frame: "pl.DataFrame", data: "Dataset") -> "pl.DataFrame":
    from wardcast.records.subjects import with_source_ids

    return with_source_ids(frame, data.source_ids) if len(data.source_ids) else frame


def _located(data: Data) -> "Path | pl.DataFrame":
    import polars as pl

    return Path(data) if isinstance(data, str) else data.collect() if isinstance(data, pl.LazyFrame) else data


def _open_meds(data: Data) -> "Dataset":
    from wardcast.records import open_dataset

    return open_dataset(_located(data))


def _open(data: Data) -> "Dataset | Path":
    """MEDS data, or the folder of a store."""
    from wardcast.store import is_store

    return Path(data) if isinstance(data, Path | str) and is_store(Path(data)) else _open_meds(data)


@contextmanager
def _stored(
    data: "Dataset | Path",
    beside: Path | None,
    run: "Run | None" = None,
    split: str | None = None,
    definitions: "Definitions | None" = None,
    *,
    own_visits: bool = False,
) -> Iterator["Store"]:
    """The data as a store, in the run's vocabulary if there is one. A temporary store lies next to the output."""
    from wardcast.store import open_store

    codebook = run.manifest.codebook if run else None
    if isinstance(data, Path):
        store = open_store(data)
        if run and store.codebook != codebook:
            raise WardcastError(
                f"{data} has another vocabulary than {run.folder}. Give the MEDS folder instead of the store."
            )
        yield store
        return
    from wardcast.preparation import write_store

    with scratch_beside(beside or Path(tempfile.gettempdir()) / "wardcast") as folder:
        write_store(data, folder, codebook, split, definitions=definitions, own_visits=own_visits)
        yield open_store(folder)
