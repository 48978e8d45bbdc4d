"""Values on a scale from 0 to 1, between their code's 1st and 99th percentiles, and equal bins on that scale."""

import numpy as np

from wardcast.model.settings import EncodingSettings
from wardcast.store import Store

POWER_LAW = (1.14, 0.237)  # Montgomery et al., ICML 2026


def power_law_bins(distinct_values: np.ndarray) -> np.ndarray:
    """Never fewer than two, or a binary test would say nothing."""
    return np.maximum(POWER_LAW[0] * distinct_values ** POWER_LAW[1], 2).astype(np.int64)


class Scales:
    """One row per value channel, and a last for codes that have none."""

    def __init__(self, store: Store, encoding: EncodingSettings) -> None:
        channels = store.codebook["vocabulary"]["channels"].values()
        self.low, high, distinct = (
            np.array([*(c[key] for c in channels), np.nan]) for key in ("low", "high", "distinct")
        )
        self.span = np.where(high > self.low, high - self.low, 1)
        distinct = np.nan_to_num(distinct)
        self.bins = power_law_bins(distinct) if encoding.bins == "power_law" else np.full(len(distinct), encoding.bins)

    def scaled(self, channel: np.ndarray, value: np.ndarray, *, binned: bool) -> np.ndarray:
        """NaN without a value or a channel. A bin is its number, from 0."""
        share = ((value - self.low[channel]) / self.span[channel]).clip(0, 1)
        # Rounding keeps float32's error from moving a value that lies on an edge.
        bins = np.minimum(np.floor((share * self.bins[channel]).round(4)), self.bins[channel] - 1)
        return (bins if binned else share).astype(np.float32)
