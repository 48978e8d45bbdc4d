import numpy as np
import pytest

from wardcast.clinical.definitions import builtin_registry
from wardcast.tokens.bins import clinical_bins, fit_channel


@pytest.mark.parametrize(
    ("signal", "labels"),
    [
        ("heart_rate", {59.9: "LOW<60", 60: "NORMAL", 90: "NORMAL", 100: "HIGH>90", 100.1: "HIGH>100"}),
        ("resp_rate", {4: "NORMAL", 20: "NORMAL", 21: "HIGH>20", 22: "HIGH>=22"}),
        ("sbp_arterial", {89: "LOW<90", 90: "LOW<=100", 100: "LOW<=100", 100.1: "NORMAL", 141: "HIGH>140"}),
        ("map_arterial", {64: "LOW<65", 65: "LOW<70", 70: "NORMAL"}),
        ("ph", {7.29: "LOW<7.3", 7.3: "NORMAL"}),
        ("creatinine", {1.1: "NORMAL", 1.2: "HIGH>=1.2", 3.9: "HIGH>=3.5", 4: "HIGH>=4"}),
    ],
)
def test_a_clinical_bin_agrees_with_its_rule_on_the_threshold(signal, labels):
    edges, names = clinical_bins(builtin_registry(), signal)
    assert {value: names[(np.float32(value) >= np.float32(edges)).sum()] for value in labels} == labels


def test_other_values_get_quintiles_from_100_readings_on():
    assert clinical_bins(builtin_registry(), "albumin") is None
    assert fit_channel(np.arange(1, 100), np.ones(99, int), None) is None
    channel = fit_channel(np.arange(1, 101), np.ones(100, int), None)
    assert (channel.edges, channel.labels) == ([20, 40, 60, 80], ["Q1", "Q2", "Q3", "Q4", "Q5"])
    assert (channel.centre, channel.scale) == (50, pytest.approx(50 / 1.349))


def test_repeated_values_merge_their_edges_and_leave_no_bin_empty():
    channel = fit_channel(np.array([0, 1, 2]), np.array([50, 45, 5]), None)
    assert (channel.edges, channel.labels) == ([1], ["Q1", "Q2"])


@pytest.mark.parametrize(
    ("values", "counts", "scale"),
    [([0, 10], [90, 10], 3), ([7], [100], 1), ([1000, 1000.001], [50, 50], 1)],
    ids=["the deviation where the quartiles meet", "one for a constant", "never a sliver of the median"],
)
def test_the_scale_is_always_usable(values, counts, scale):
    assert fit_channel(np.array(values), np.array(counts), None).scale == pytest.approx(scale)


def test_the_order_of_counting_does_not_reach_the_last_digit():
    random = np.random.default_rng(0)
    values = np.concatenate([np.repeat(random.random(20), 5), [0.0, -0.0]])
    counts = np.concatenate([random.integers(1, 9, 100), [5000, 5000]])
    orders = (random.permutation(102) for _ in range(20))
    assert len({fit_channel(values[order], counts[order], None).model_dump_json() for order in orders}) == 1
