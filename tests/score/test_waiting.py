import numpy as np
import pytest

from wardcast.score.waiting import risks_after


def test_a_later_risk_counts_from_the_end_of_the_wait():
    onset, stays = np.tile([0.1, 0.18], (3, 1, 1)), np.tile([0.8, 0.64], (3, 1, 1))
    risks = risks_after(np.array([0.0, 1.0, 50.0]), onset, stays, [1, 3], [1, 3])
    assert risks["risk"][0, 0] == pytest.approx([0.1, 0.1 + 0.8 * 0.18])
    # In the second bin and beyond it, a fifth leave the risk set each hour, half of them by an onset.
    assert risks["risk"][1:, 0] == pytest.approx(np.tile([0.1, (1 - 0.8**3) / 2], (2, 1)))
    assert risks["risk_if_followed"][0, 0, 0] == pytest.approx(0.1 / 0.9)
