"""Which signals the codes resolve to, and whose values do not fit the unit that they state."""

from typing import Literal

import numpy as np
import polars as pl

from wardcast.checking.findings import SuspiciousUnit
from wardcast.clinical.definitions import Registry, Signal
from wardcast.clinical.meanings import Meanings
from wardcast.preparation.survey import Survey

FEWEST_VALUES = 20  # for a median to be called unusual: a few very sick patients must not raise doubt
FAR = 2  # times beyond the usual range


def signal_counts(found: Survey, meanings: Meanings, registry: Registry) -> dict[str, int]:
    """Plausible readings of each signal that has any."""
    signal, _ = meanings.readings(found.uses["code"].to_numpy(), found.uses["value"].to_numpy())
    counts = np.bincount(signal[signal >= 0], found.uses["count"].to_numpy()[signal >= 0], len(registry.signals))
    return {name: int(count) for name, count in zip(registry.signals, counts, strict=True) if count}


def suspicious_units(found: Survey, meanings: Meanings, registry: Registry) -> list[SuspiciousUnit]:
    measured, signals = np.flatnonzero((meanings.signal >= 0) | meanings.unknown_unit), list(registry.signals.values())
    count = pl.col("count")
    valued = found.uses.filter(pl.col("code").is_in(measured.tolist())).drop_nulls("value").sort("code", "value")
    medians = valued.group_by("code", maintain_order=True).agg(
        count.sum(), pl.col("value").filter(2 * count.cum_sum() >= count.sum()).first()
    )
    suspects = []
    for row, values, median in medians.iter_rows():
        converted = float(meanings.readings(np.array([row]), np.array([median]))[1][0])
        reason: Literal["unconvertible", "implausible", "unusual"]
        if meanings.unknown_unit[row]:
            reason = "unconvertible"
        elif np.isnan(converted):
            reason = "implausible"
        elif values >= FEWEST_VALUES and _is_unusual(signals[meanings.signal[row]], converted, median):
            reason = "unusual"
        else:
            continue
        suspects.append(SuspiciousUnit(code=found.codes[row], reason=reason, values=values, median=median))
    return suspects


def _is_unusual(signal: Signal, converted: float, charted: float) -> bool:
    low, high = signal.usual
    if signal.unit == "score" or signal.plausible[0] < 0:  # a wrong unit is a factor, and these have no ratio scale
        return False
    if low is not None:
        return converted < low / FAR or (high is not None and converted > high * FAR)
    # Markers such as troponin are ordered when they are likely to be high. Only a unit that fits better raises doubt.
    others = [charted, *((charted + rule.add) * rule.multiply / rule.divide for rule in signal.convert.values())]
    return high is not None and converted > high * FAR * FAR and any(high / 10 < other <= high for other in others)
