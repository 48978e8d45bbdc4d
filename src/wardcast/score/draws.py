"""From the heads' distributions and uniform numbers to a gap, a bundle's members and their values, one per lane."""

import numpy as np

from wardcast.model.heads import QUANTILES, SIZE_EDGES
from wardcast.store import NEVER
from wardcast.training.targets import EDGES

# A gap in a bin is above its floor and at most its ceiling.
GAP_FLOORS, GAP_CEILINGS = np.array([-1, 0, *EDGES]), np.array([0, *EDGES, NEVER])
SIZE_FLOORS, SIZE_CEILINGS = np.array([0, *SIZE_EDGES]), np.array([*SIZE_EDGES, 2 * SIZE_EDGES[-1]])
LOG_ODDS = np.log(np.array(QUANTILES) / (1 - np.array(QUANTILES)))
# Standardised values that are logistic, with the quartiles that every value scale is fitted to.
USUAL_QUANTILES = LOG_ODDS * np.arcsinh(0.6745) / np.log(3)


def pick(weights: np.ndarray, uniform: np.ndarray) -> np.ndarray:
    """One column of each row, in proportion to the weights."""
    total = weights.cumsum(1, dtype=np.float64)
    return (total <= uniform[:, None] * total[:, -1:]).sum(1).clip(max=weights.shape[1] - 1)


def draw_gaps(
    probabilities: np.ndarray, longer_than: int, habits: np.ndarray, uniform: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each lane's bin and gap. `uniform` is (lanes, 2).

    Within its bin, a gap is one of the patient's sorted `habits` if any lies there: an hourly chart stays hourly.
    """
    floors = np.maximum(GAP_FLOORS, longer_than)
    room = (GAP_CEILINGS - floors).clip(0)
    gap_bin = pick((probabilities + 1e-30) * (room / (GAP_CEILINGS - GAP_FLOORS)), uniform[:, 0])
    gap = floors[gap_bin] + 1 + (uniform[:, 1] * room[gap_bin]).astype(np.int64)
    first, stop = np.searchsorted(habits, [floors[gap_bin], GAP_CEILINGS[gap_bin]], side="right")
    known = stop > first
    gap[known] = habits[(first + (uniform[:, 1] * (stop - first)).astype(np.int64))[known]]
    return gap_bin, gap


def draw_sizes(probabilities: np.ndarray, uniform: np.ndarray) -> np.ndarray:
    size_bin = pick(probabilities, uniform[:, 0])
    return SIZE_FLOORS[size_bin] + 1 + (uniform[:, 1] * (SIZE_CEILINGS - SIZE_FLOORS)[size_bin]).astype(np.int64)


def draw_members(weights: np.ndarray, sizes: np.ndarray, order: np.ndarray, uniform: np.ndarray) -> np.ndarray:
    """(lanes, codes): true for `sizes` distinct codes each, by systematic sampling along a random `order`.

    A code's chance is its share times the size, up to 1, so a random member has the distribution that the head was
    trained on. Drawing one by one without replacement would favour rare codes, such as a death.
    """
    sizes, certain = np.minimum(sizes, (weights > 0).sum(1))[:, None], np.zeros(weights.shape, bool)
    while True:
        rest = weights * ~certain
        chance = rest / rest.sum(1, keepdims=True).clip(1e-300) * (sizes - certain.sum(1, keepdims=True))
        if not (over := chance >= 1).any():
            break
        certain |= over
    passed = np.floor(chance[:, order].cumsum(1) + uniform[:, None])
    certain[:, order] |= np.diff(passed, axis=1, prepend=0) > 0
    return certain


def draw_between(quantiles: np.ndarray, low: np.ndarray, high: np.ndarray, uniform: np.ndarray) -> np.ndarray:
    """A value from `low` to `high` for each row of quantiles. Its log-odds are linear between and beyond them."""
    levels = np.broadcast_to(LOG_ODDS, quantiles.shape)
    least, most = (np.exp(-np.logaddexp(0, -_line(bound, quantiles, levels))) for bound in (low, high))
    share = (least + uniform * (most - least)).clip(1e-12, 1 - 1e-12)
    return _line(np.log(share / (1 - share)), levels, quantiles).clip(low, high)


def _line(x: np.ndarray, xs: np.ndarray, ys: np.ndarray) -> np.ndarray:
    row, left = np.arange(len(x)), (xs[:, 1:-1] <= x[:, None]).sum(1)
    slope = (ys[row, left + 1] - ys[row, left]) / (xs[row, left + 1] - xs[row, left]).clip(1e-9)
    return ys[row, left] + slope * (x - xs[row, left])
