"""One thing that every scorer is asked."""

from typing import NamedTuple

import numpy as np

from wardcast.cohorts.landmarks import Protocol, Rows, outcome_within
from wardcast.runs import Manifest
from wardcast.store import Store


class Question(NamedTuple):
    protocol: Protocol
    event: str
    horizon_hours: float

    def outcome(self, store: Store, rows: Rows) -> np.ndarray:
        return outcome_within(store, rows, self.event, self.horizon_hours, self.protocol)

    def at_risk(self, store: Store, rows: Rows) -> np.ndarray:
        return store.at_risk(rows.step, np.array([list(store.codebook["outcomes"]).index(self.event)]), rows.time)[:, 0]

    def __str__(self) -> str:
        return f"{self.protocol}/{self.event}/{self.horizon_hours:g}"


def asked_at_discharge(manifest: Manifest) -> list[str]:
    """These events have other rows than the rest, and stay out of every mean."""
    return [event for event, alert in manifest.codebook["outcomes"].items() if alert["scope"] == "after_discharge"]
