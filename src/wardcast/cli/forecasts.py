"""The commands that train and forecast."""

from pathlib import Path

import wardcast
from wardcast.api.forecasts import Site, What
from wardcast.cli.arguments import (
    Config,
    Data,
    Json,
    NewFolder,
    Overwrite,
    Own,
    Pairs,
    RunFolder,
    app,
    given_settings,
    show,
)
from wardcast.console import showing_progress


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
        run = wardcast.train(
            data, out, given_settings(config, pairs), definitions=own or (), resume=resume, overwrite=overwrite
        )
    show({"run": str(out)} | run.summary(), json)


@app.command(sort_key=4)
def predict(
    run: RunFolder, data: Data, /, *, out: Path, what: What = "risks", split: str | None = None,
    at: Path | None = None, steer: str | None = None, strength: float = 1, site: Site = "stream",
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
        frame = wardcast.predict(
            run,
            data,
            out,
            given_settings(config, pairs),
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
    show({"predictions": str(out), "rows": len(frame), "subjects": frame["subject_id"].n_unique()}, json)
