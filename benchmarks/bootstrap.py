"""1,000 paired draws of patients on a million rows, against a loop over scikit-learn's AUROC.

The loop is timed on a few of the same draws, whose results must agree. Run with `python benchmarks/bootstrap.py`.
The exit status is 1 if ours is under 50 times as fast.
"""

import sys

import numpy as np
from sklearn.metrics import roc_auc_score
from timing import median_seconds

from wardcast.metrics import Bootstrap

ROWS, PATIENTS, DRAWS, LOOPED, TARGET = 1_000_000, 36_000, 1000, 5, 50


def main() -> int:
    random = np.random.default_rng(0)
    patient, outcome = np.sort(random.integers(PATIENTS, size=ROWS)), (random.random(ROWS) < 0.05).astype(float)
    scores = [(shift * outcome + random.normal(size=ROWS)).astype(np.float32) for shift in (1.2, 1.1)]
    counts = Bootstrap(PATIENTS, DRAWS).counts

    def ours() -> np.ndarray:
        bootstrap = Bootstrap(PATIENTS, DRAWS)
        return np.subtract(*(bootstrap.aurocs(outcome, score, patient) for score in scores))

    def loop() -> list[float]:
        drawn = (np.repeat(np.arange(ROWS), counts[patient, draw]) for draw in range(LOOPED))
        return [np.subtract(*(roc_auc_score(outcome[rows], score[rows]) for score in scores)) for rows in drawn]

    np.testing.assert_allclose(ours()[:LOOPED], loop(), atol=1e-9)
    seconds = median_seconds({"ours": ours, "loop": loop}, rounds=3)
    theirs = seconds["loop"] * DRAWS / LOOPED
    print(f"ours {seconds['ours']:.2f} s, scikit-learn {theirs:.0f} s, {theirs / seconds['ours']:.0f} times")
    return int(theirs / seconds["ours"] < TARGET)


if __name__ == "__main__":
    sys.exit(main())
