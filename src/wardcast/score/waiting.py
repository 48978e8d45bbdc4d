"""Risks for a time that lies after the step at which they were forecast."""

from collections.abc import Sequence

import numpy as np


def risks_after(
    waited_hours: np.ndarray, onset: np.ndarray, stays: np.ndarray, edges: Sequence[float], horizons: Sequence[float]
) -> dict[str, np.ndarray]:
    """`risk` and `risk_if_followed`, each (rows, alerts, horizons), for someone still at risk after the wait.

    `onset` and `stays` are (rows, alerts, time bins): the chance of each for whoever enters the bin. Hazards are taken
    to be constant within a bin, and the last bin's to go on.
    """
    lower, upper = np.array([0, *edges[:-1]]), np.array([*edges[:-1], np.inf])
    log_stays, share = np.log(stays.clip(min=1e-300)), onset / (1 - stays).clip(min=1e-300)
    risk, event_free = np.empty((2, *onset.shape[:2], len(horizons)))
    start = waited_hours[:, None, None]
    for place, hours in enumerate(horizons):
        passed = (np.minimum(upper, start + hours) - np.maximum(lower, start)).clip(min=0) / (edges - lower)
        remains = np.exp((log_stays * passed).cumsum(-1))
        risk[..., place], event_free[..., place] = (share * -np.diff(remains, prepend=1)).sum(-1), remains[..., -1]
    followed = risk / (risk + event_free).clip(min=1e-300)
    return {"risk": risk.astype(np.float32), "risk_if_followed": followed.astype(np.float32)}
