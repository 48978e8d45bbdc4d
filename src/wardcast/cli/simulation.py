"""The command that simulates data."""

import wardcast
from wardcast.cli.arguments import Json, NewFolder, Overwrite, app, show
from wardcast.console import showing_progress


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
        summary = wardcast.synth(kind, out, subjects=subjects, seed=seed, overwrite=overwrite)
    show({"data": str(out)} | summary, json)
