"""Simulated data sets."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from wardcast.api.inputs import Data, Location, open_meds
from wardcast.errors import WardcastError, suggest
from wardcast.files import require_apart

SIMULATORS = ("ward", "registry")


def synth(
    kind: str,
    out: Location,
    *,
    subjects: int | None = None,
    seed: int = 0,
    parameters: Mapping[str, Any] | None = None,
    into: "Data | None" = None,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Simulate a MEDS data set: a ward, a registry or a numeric task. Returns its summary.

    A numeric task takes `parameters`, and can be planted `into` other MEDS data. Its summary has the best AUROC that
    any model can reach, as `["task"]["optimal_auroc"]`.
    """
    options: dict[str, Any] = {"seed": seed, "overwrite": overwrite}
    options |= {} if subjects is None else {"subjects": subjects}
    if kind in SIMULATORS and (parameters or into is not None):
        raise WardcastError(f"--set and --into are for the numeric tasks. Leave them out for a {kind}.")
    if kind == "ward":
        from wardcast.synthetic import simulate_ward

        return simulate_ward(Path(out), **options)
    if kind == "registry":
        from wardcast.synthetic.registry import simulate_registry

        return simulate_registry(Path(out), **options)
    from wardcast.synthetic.numeric import TASKS, simulate_task

    if kind not in TASKS:
        raise WardcastError(f'There is no simulator named "{kind}". {suggest(kind, [*SIMULATORS, *TASKS])}')
    if into is not None:
        if subjects is not None:
            raise WardcastError("--into keeps all the subjects of its data. Leave out --subjects.")
        require_apart(Path(out), into)
        options["into"] = host = open_meds(into)
        require_apart(Path(out), host.root)
    return simulate_task(kind, Path(out), parameters=parameters, **options)
