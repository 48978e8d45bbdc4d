"""A fixed order for the events of one timestamp, whatever their order in the file."""

import numpy as np
from numba import njit


def run_starts(*columns: np.ndarray) -> np.ndarray:
    """The rows that differ from the row before in any of the columns, and the first."""
    differs = np.ones(len(columns[0]), bool)
    differs[1:] = np.any([column[1:] != column[:-1] for column in columns], axis=0)
    return np.flatnonzero(differs)


@njit(cache=True, nogil=True)
def order_within(offsets: np.ndarray, code: np.ndarray, value: np.ndarray, visit_id: np.ndarray) -> np.ndarray:
    """The rows, sorted within each run of `offsets` by code, value and visit id. No value may be NaN.

    Most runs have about ten rows, where an insertion sort is fastest. Shell's gaps keep the rare huge one from
    taking quadratic time.
    """
    order = np.arange(len(code))
    for run in range(len(offsets) - 1):
        first, stop, gap = offsets[run], offsets[run + 1], 1
        while gap < (stop - first) // 9:
            gap = 3 * gap + 1
        while gap:
            for start in range(first + gap, stop):
                row, place = order[start], start
                while place - gap >= first:
                    other = order[place - gap]
                    if (code[other], value[other], visit_id[other]) <= (code[row], value[row], visit_id[row]):
                        break
                    order[place] = other
                    place -= gap
                order[place] = row
            gap //= 3
    return order
