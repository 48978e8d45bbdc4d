"""Codes in the input that all but give the label away."""

import numpy as np
from scipy.sparse import csr_matrix

from wardcast.errors import WardcastError

RATIO = 100  # how much commoner in one class than in the other
REFUSED_SHARE, CAUTIONED_SHARE = 0.3, 0.03  # of that class
FEWEST = 15  # rows that have the code, and rows of the other class that would have it by chance


def check_for_leaks(present: csr_matrix, codes: list[str], outcome: np.ndarray, trusted: list[str]) -> list[str]:
    """Refuses a code that marks much of one class and next to none of the other. Returns cautions for rarer ones."""
    cautions = []
    for answer in (1, 0):
        ours, others = (present.T @ (outcome == value).astype(np.float64) for value in (answer, 1 - answer))
        share, rest = ours / (outcome == answer).sum(), (outcome != answer).sum()
        marks = (
            (np.minimum(ours, share * rest) >= FEWEST) & (others * RATIO <= share * rest) & (share >= CAUTIONED_SHARE)
        )
        for code in sorted(np.flatnonzero(marks & ~np.isin(codes, trusted)), key=lambda code: -share[code]):
            found = (
                f'"{codes[code]}" is in the input of {share[code]:.0%} of the rows whose label is '
                f"{str(bool(answer)).lower()}, and of {others[code]:,.0f} of the other {rest:,}."
            )
            if share[code] >= REFUSED_SHARE:
                raise WardcastError(
                    f"The label seems to leak: {found} Predict earlier, or hide the code with sequence.exclude. "
                    "If it truly is known in time, list it in finetune.trusted_codes."
                )
            cautions.append(f"{found} Check that it is known at the prediction time.")
    return cautions[:5]
