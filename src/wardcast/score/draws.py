"""From the heads' distributions and uniform numbers to a gap, a bundle's members and their values, one per lane."""

import numpy as np

from wardcast.model.heads import QUANTILES, SIZE_EDGES
from wardcast.store import NEVER

# A gap or a size in a bin is above its floor and at most its ceiling.
SIZE_FLOORS, SIZE_CEILINGS = np.array([0, *SIZE_EDGES]), np.array([*SIZE_EDGES, 2 * SIZE_EDGES[-1]])
FITTING_ROUNDS = 4
LOG_ODDS = np.log(np.array(QUANTILES) / (1 - np.array(QUANTILES)))
# Standardised values that are logistic, with the quartiles that every value scale is fitted to.
USUAL_QUANTILES = LOG_ODDS * np.arcsinh(0.6745) / np.log(3)


def pick(weights: np.ndarray, uniform: np.ndarray) -> np.ndarray:
    """One column of each row, in proportion to the weights."""
    total = weights.cumsum(1, dtype=np.float64)
    return (total <= uniform[:, None] * total[:, -1:]).sum(1).clip(max=weights.shape[1] - 1)


def draw_gaps(
    probabilities: np.ndarray, edges: np.ndarray, longer_than: int, habits: np.ndarray, uniform: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each lane's bin and gap. `uniform` is (lanes, 2).

    Within its bin, a gap is one of the patient's sorted `habits` if any lies there: an hourly chart stays hourly.
    """
    lowest, ceilings = np.array([-1, 0, *edges]), np.array([0, *edges, NEVER])
    floors = np.maximum(lowest, longer_than)
    room = (ceilings - floors).clip(0)
    gap_bin = pick((probabilities + 1e-30) * (room / (ceilings - lowest)), uniform[:, 0])
    gap = floors[gap_bin] + 1 + (uniform[:, 1] * room[gap_bin]).astype(np.int64)
    first, stop = np.searchsorted(habits, [floors[gap_bin], ceilings[gap_bin]], side="right")
    known = stop > first
    gap[known] = habits[(first + (uniform[:, 1] * (stop - first)).astype(np.int64))[known]]
    return gap_bin, gap


def draw_sizes(
    probabilities: np.ndarray, members: np.ndarray, together: np.ndarray, uniform: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each lane's size, and the `members`' weights given that size.

    The heads forecast the two apart. `together` (tokens, size bins) is scaled until it has both as its margins:
    otherwise a code that is charted alone, such as a death, would have a chance at every place of a large bundle.
    """
    by_size = np.ones_like(probabilities, np.float64)
    for _ in range(FITTING_ROUNDS):
        by_size = probabilities / ((members / (by_size @ together.T).clip(1e-100)) @ together).clip(1e-100)
    by_token = members / (by_size @ together.T).clip(1e-100)
    size_bin = pick(by_size * (by_token @ together), uniform[:, 0])
    sizes = SIZE_FLOORS[size_bin] + 1 + (uniform[:, 1] * (SIZE_CEILINGS - SIZE_FLOORS)[size_bin]).astype(np.int64)
    return sizes, by_token * together.T[size_bin]


def draw_members(weights: np.ndarray, sizes: np.ndarray, order: np.ndarray, uniform: np.ndarray) -> np.ndarray:
    """(lanes, codes): true for up to `sizes` distinct codes each, by systematic sampling along a random `order`.

    A code's chance is its share times the size, up to 1. Filling the places that are left, or drawing one by one
    without replacement, would favour rare codes, such as a death.
    """
    chance = weights / weights.sum(1, keepdims=True).clip(1e-300) * sizes[:, None]
    certain = chance >= 1
    chance[certain] = 0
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
