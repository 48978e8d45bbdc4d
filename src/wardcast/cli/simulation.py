"""The command that simulates data."""

from pathlib import Path

import wardcast
from wardcast.cli.arguments import Json, NewFolder, Overwrite, Pairs, app, show
from wardcast.console import showing_progress
from wardcast.errors import WardcastError


def key_and_value(pair: str) -> tuple[str, str]:
    key, _, value = pair.partition("=")
    if not value.strip():
        raise WardcastError(f"--set {pair}: no value is given. Write it as key=value, such as positive_rate=0.2.")
    return key.strip(), value.strip()


@app.command(sort_key=1)
def synth(
    kind: str,
    /,
    *,
    out: NewFolder,
    subjects: int | None = None,
    seed: int = 0,
    pairs: Pairs = None,
    into: Path | None = None,
    overwrite: Overwrite = False,
    json: Json = False,
) -> None:
    """Simulate a MEDS data set.

    Parameters
    ----------
    kind
        ward, registry, or a numeric task: base, shift, label-noise, missing-labs, frequency, switch, addition,
        multiplication, polynomial, nested-polynomial or logistic.
    subjects
        How many patients. By default 2,000 on a ward, and 100,000 in a numeric task.
    seed
        The same seed gives the same records.
    into
        A MEDS folder to plant a numeric task into. The result holds a copy of its patients' records.
    """
    parameters = dict(map(key_and_value, pairs or ()))
    with showing_progress():
        summary = wardcast.synth(
            kind, out, subjects=subjects, seed=seed, parameters=parameters, into=into, overwrite=overwrite
        )
    show({"data": str(out)} | summary, json)
