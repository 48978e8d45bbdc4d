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
    low: float  # the 1st percentile
    high: float  # the 99th
    distinct: int  # values, at four significant digits


def clinical_bins(registry: Registry, signal: str) -> tuple[list[float], list[str]] | None:
    """Edges and labels at the rules' own thresholds, so a bin never straddles a concept. None if no rule has one."""
    lows, highs = dict[float, str](), dict[float, str]()
    # NEWS2 is only a baseline, and must not shape the tokens.
    for leg in (leg for leg in registry.every_leg(but_score="news2") if signal in leg.signal):
        # `above` and `at_most` change between their limit and the next value that float32 can hold.
        for names, sign, limit in (
            (lows, "<", leg.below),
            (lows, "<=", leg.at_most),
            (highs, ">", leg.above),
            (highs, ">=", leg.at_least),
        ):
            if limit is not None:
                edge = np.float32(limit) if sign in ("<", ">=") else np.nextafter(np.float32(limit), np.float32(np.inf))
                names[float(edge)] = f"{'LOW' if names is lows else 'HIGH'}{sign}{limit:g}"
    if not (edges := sorted({*lows, *highs})):
        return None
    bounds = zip([-np.inf, *edges], [*edges, np.inf], strict=True)
    return edges, [lows.get(upper) or highs.get(lower, "NORMAL") for lower, upper in bounds]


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
    # A rare result, such as a positive binary test, must not be clipped into the common one.
    least, most = np.quantile(values, [0.01, 0.99], weights=counts, method="inverted_cdf").tolist()
    least, most = (least, most) if least < most else (values.min(), values.max())
    scale = min(scale, float(np.finfo(np.float32).max))
    return Channel(
        edges=bins[0], labels=bins[1], centre=median, scale=scale, low=least, high=most, distinct=len(values)
    )
