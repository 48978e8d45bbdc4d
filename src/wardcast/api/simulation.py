"""Simulated data sets."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from wardcast.api.inputs import Location
from wardcast.errors import WardcastError, suggest

if TYPE_CHECKING:
    pass


def synth(kind: str, out: Location, *, subjects: int = 2000, seed: int = 0, overwrite: bool = False) -> dict[str, Any]:
    """Simulate a MEDS data set. Returns its summary."""
    from wardcast.synthetic import simulate_ward

    if kind != "ward":
        raise WardcastError(f'There is no simulator named "{kind}". {suggest(kind, ["ward"])}')
    return simulate_ward(Path(out), subjects=subjects, seed=seed, overwrite=overwrite)
