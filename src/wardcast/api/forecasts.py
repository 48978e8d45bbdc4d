"""Train a run, and forecast with it."""

import logging
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Literal, TypeAlias, get_args

from wardcast.api.inputs import (
    Data,
    Files,
    Location,
    cut,
    located,
    open_data,
    run_definitions,
    several,
    stored,
    with_ids_as_written,
)
from wardcast.api.tasks import predict_task
from wardcast.errors import WardcastError, suggest
from wardcast.files import require_apart, require_free, require_stamped, whole_file

if TYPE_CHECKING:
    import polars as pl

    from wardcast.finetuning.run import TaskRun
    from wardcast.runs import Run
    from wardcast.settings import Given

log = logging.getLogger(__name__)
AnyRun: TypeAlias = "Location | Run | TaskRun"
Site: TypeAlias = Literal["stream", "bottleneck"]
What: TypeAlias = Literal["risks", "survival", "concepts", "next-events", "rollouts", "futures", "embeddings"]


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
    from wardcast.clinical.own_files import read_definitions, record_settings, with_same_rules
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
    source = runs.load_run(Path(given["init_from"])) if isinstance(given.get("init_from"), str) and not resume else None
    inherited = source.manifest.settings if source else None
    chosen = resolve_settings(given, manifest.settings if manifest else None, inherited)
    if source is not None:
        require_apart(out, source.folder)
        require_same_shape(source, chosen.sized_for(1))
    if not resume:
        require_free(out, overwrite=overwrite, marker=runs.MARKER)
    opened, files = cut(open_data(data), chosen.before), list(map(Path, several(definitions)))
    if isinstance(opened, Path):
        rules = with_same_rules(open_store(opened).codebook, files, given, opened, same_mapping=True)
    elif manifest:
        rules = with_same_rules(manifest.codebook, files, given, out, same_mapping=True)
    else:
        rules = read_definitions(files, chosen.labels)
    with stored(opened, out, definitions=replace(rules, records=record_settings(vars(chosen)))) as store:
        chosen = replace(chosen, labels=rules.registry.settings)
        train_run(store, chosen, out, resume=resume, overwrite=overwrite, source=source)
    return runs.load_run(out)


def load(run: AnyRun) -> "Run | TaskRun":
    """Open a finished run, pretrained or fine-tuned."""
    from wardcast.runs import Manifest, load_run

    if not isinstance(run, Path | str):
        return run
    if not Manifest.load(Path(run)).is_finetuned:
        return load_run(Path(run))
    from wardcast.finetuning.run import load_task_run

    return load_task_run(Path(run))


def predict(
    run: AnyRun, data: Data, out: Location | None = None, settings: "Given" = None, *, what: What = "risks",
    split: str | None = None, at: "Data | None" = None, definitions: Files = (), steer: str | None = None,
    strength: float = 1, site: Site = "stream", samples: int = 64, seed: int = 0, overwrite: bool = False,
) -> "pl.DataFrame":  # fmt: skip
    """Forecasts at the landmarks of all subjects or of one `split`, or `at` MEDS label rows. `out` is parquet.

    `steer` names a concept to push the model along, with that `strength` and at that `site`.
    `rollouts` and `futures` draw so many `samples` for each row, from that `seed`.
    """
    from wardcast.cohorts.folder import cohort_at
    from wardcast.model import steering
    from wardcast.records import Dataset, read_label_rows
    from wardcast.runs import Run
    from wardcast.score import predictions, rollouts
    from wardcast.settings import read_settings, scoring_horizons

    if what not in get_args(What):
        raise WardcastError(f'There is no prediction named "{what}". {suggest(what, get_args(What))}')
    run, out = load(run), Path(out) if out is not None else None
    horizons = scoring_horizons(read_settings(settings), run.manifest.settings)
    if out is not None:
        require_apart(out, data, at)
        require_stamped(out, predictions.STAMP.encode(), overwrite=overwrite)
    if not isinstance(run, Run):
        if steer is not None:
            raise WardcastError(f"{run.folder} is fine-tuned, and has no concepts to steer.")
        frame, simulated = predict_task(run, data, at, what, split, out, definitions)
        return _written(frame, out, {predictions.STAMP: what}, simulated, overwrite)
    if what in rollouts.KINDS:
        rollouts.require_sampling(run, samples, seed)
    if steer is None and (strength, site) != (1, "stream"):
        raise WardcastError("--strength and --site describe a push. Name its concept with --steer.")
    push = None if steer is None else steering.steer(run.network, steer, strength, site)
    opened = open_data(data)
    at = cohort.labels() if isinstance(at, Path | str) and (cohort := cohort_at(Path(at))) else at
    wanted = None if at is None else read_label_rows(located(at), data=opened if isinstance(opened, Dataset) else None)
    if wanted is not None and isinstance(opened, Dataset):
        opened = opened.complete_until(wanted["prediction_time"].max())
    with stored(opened, out, run, split, run_definitions(run, definitions)) as store:
        discharges = what in ("risks", "survival", *rollouts.KINDS) and run.manifest.asks_at_discharge
        rows = predictions.choose_rows(store, split, wanted, discharges=discharges)
        if what in rollouts.KINDS:
            sample = rollouts.rollouts if what == "rollouts" else rollouts.futures
            frame = sample(run, store, rows, horizons, push, samples, seed)
        else:
            frame = predictions.predict(run, store, rows, what, horizons, push)
        simulated = store.simulated or run.manifest.data["simulated"]
    if isinstance(opened, Dataset):
        frame = with_ids_as_written(frame, opened)
    about: dict[str, str] = {predictions.STAMP: what}
    if steer is not None:
        about["steered"] = f"{steer}, strength {strength:g}, at the {site}"
        log.warning(
            "STEERED (%s): these show what the model does under a push, and are no forecasts.", about["steered"]
        )
    return _written(frame, out, about, simulated, overwrite)


def _written(
    frame: "pl.DataFrame", out: Path | None, about: dict[str, str], simulated: bool, overwrite: bool
) -> "pl.DataFrame":
    if simulated:
        log.warning("SIMULATED: these forecasts rest on simulated records, and say nothing about real patients.")
    if out is not None:
        with whole_file(out, overwrite=overwrite) as draft:
            frame.write_parquet(draft, metadata=about | {"simulated": str(simulated).lower()})
    return frame
