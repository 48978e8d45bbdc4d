"""Value bins and scales."""

import numpy as np

from wardcast.clinical.definitions import Definition, Registry

QUANTILE_BINS = 5
FEWEST_VALUES = 100


class Channel(Definition):
    """How the values of one signal or code are binned and standardised."""

    edges: list[float]  # a value on an edge takes the upper bin
    labels: list[str]
    centre: float
    scale: float


def clinical_bins(registry: Registry, signal: str) -> tuple[list[float], list[str]] | None:
    """Edges and labels at the rules' own thresholds, so a bin never straddles a concept. None if no rule has one."""
    legs = [leg for concept in registry.concepts.values() for leg in concept.when if signal in leg.signal]
    lows = sorted({leg.below for leg in legs if leg.below is not None})
    # `above` is strict, so its bin begins at the next value that float32 can hold.
    highs = {float(np.nextafter(np.float32(leg.above), np.float32(np.inf))) for leg in legs if leg.above is not None}
    if levels := {leg.at_least for leg in legs if leg.at_least is not None}:
        # A rule about change names only its severe level; the usual range supplies the mild one.
        highs |= levels | {high for high in registry.signals[signal].usual[1:] if high is not None}
    if not lows and not highs:
        return None
    below = ["VERY_" * depth + "LOW" for depth in reversed(range(len(lows)))]
    above = ["VERY_" * depth + "HIGH" for depth in range(len(highs))]
    return [*lows, *sorted(highs)], [*below, "NORMAL", *above]


def fit_channel(values: np.ndarray, counts: np.ndarray, bins: tuple[list[float], list[str]] | None) -> Channel | None:
    """Fit to values and how often each occurs. Without clinical `bins`, it takes enough values for quintiles."""
    if bins is None and counts.sum() < FEWEST_VALUES:
        return None
    # Pool equal values, -0.0 with 0.0 too: the order in which they were counted must not reach a sum's last digit.
    values, place = np.unique(values.astype(np.float64) + 0.0, return_inverse=True)
    counts = np.bincount(place, counts)
    shares = [0.25, 0.5, 0.75, *np.arange(1, QUANTILE_BINS) / QUANTILE_BINS]
    low, median, high, *cuts = np.quantile(values, shares, weights=counts, method="inverted_cdf").tolist()
    if bins is None:
        edges = sorted(set(cuts) - {values.min()})
        bins = edges, [f"Q{rank + 1}" for rank in range(len(edges) + 1)]
    deviation = float(np.sqrt(np.average((values - np.average(values, weights=counts)) ** 2, weights=counts)))
    scale = max((high - low) / 1.349 or deviation or 1.0, 1e-3 * abs(median), 1e-6)
    return Channel(edges=bins[0], labels=bins[1], centre=median, scale=min(scale, float(np.finfo(np.float32).max)))
