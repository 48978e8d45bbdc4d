import numpy as np

from wardcast.preparation.order import order_within, run_starts


def test_the_order_within_timestamps_equals_a_full_sort():
    random = np.random.default_rng(0)
    step = np.repeat(np.arange(60), [5000, 1, *random.integers(1, 130, 58)])
    code, visit_id = random.integers(9, size=len(step)).astype(np.int32), random.integers(-2, 2, len(step))
    value = random.choice([-np.inf, -1.5, 0, 7], len(step)).astype(np.float32)
    order = order_within(np.append(run_starts(step), len(step)), code, value, visit_id)
    rows = list(zip(step, code, value, visit_id, strict=True))
    assert [rows[row] for row in order] == sorted(rows)
    assert sorted(order) == list(range(len(step)))
