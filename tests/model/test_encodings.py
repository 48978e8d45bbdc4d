from math import cos, log, nan, sin

import pytest
import torch
from torch.testing import assert_close

from wardcast.model.embedding import TIMING_FEATURES, Inputs, StepEmbedding
from wardcast.model.encodings import ContinuousValues, Time2Vec, ValueChannel
from wardcast.model.settings import Arm, EncodingSettings, ModelSettings, Names

Z, HAS_VALUE = torch.tensor([-2.0, 8, -6, 0, 0]), torch.tensor([True, True, True, True, False])


@pytest.mark.parametrize(("kind", "high", "low"), [("polynomial", 5, -5), ("symlog", 5 + log(4), -5 - log(2))])
def test_the_tails_are_clipped_or_logarithmic_and_a_missing_value_is_not_a_zero(kind, high, low):
    expected = [[-2.0, 4, 1], [high, high**2, 1], [low, low**2, 1], [0, 0, 1], [0, 0, 0]]
    assert_close(ValueChannel(kind, 8).features(Z, HAS_VALUE), torch.tensor(expected))


def test_fourier_features_are_eight_octaves_of_the_clipped_value():
    rows = [[wave(2**octave * z) for wave in (sin, cos) for octave in range(8)] + [1] for z in (-2, 5, -5, 0)]
    assert_close(ValueChannel("fourier", 8).features(Z, HAS_VALUE), torch.tensor([*rows, [0] * 17]))


def test_time2vec_has_one_clipped_line_and_cosines():
    clock = Time2Vec(3)
    weights = {"frequency": [2.0, 1, -3], "phase": [1.0, 0.5, 0], "gain": [1.0, 1, 2]}
    clock.load_state_dict({name: torch.tensor(values) for name, values in weights.items()})
    expected = [[5, cos(2.5), 2 * cos(6)], [100, cos(70.5), 2 * cos(210)]]
    assert_close(clock(torch.tensor([2.0, 70])), torch.tensor(expected))


@pytest.mark.parametrize("kind", ["combined", "concat", "film"])
def test_a_continuous_encoding_follows_its_formula_and_leaves_a_code_without_a_value_alone(kind):
    torch.manual_seed(0)
    encoding, codes = ContinuousValues(kind, 4), torch.randn(2, 4)
    inner, _, outer = encoding.mlp
    join, expected = encoding.join, outer.weight @ (0.7 * inner.weight[:, 0] + inner.bias).relu() + outer.bias
    if kind == "concat":
        expected = join.weight[:, :4] @ codes[1] + join.weight[:, 4:] @ expected + join.bias
    if kind == "film":
        expected = (join.weight[:4] @ codes[1] + join.bias[:4]) * expected + join.weight[4:] @ codes[1] + join.bias[4:]
    assert_close(encoding(codes, torch.tensor([nan, 0.7])), torch.stack([codes[0], expected]))


def bundle(codes, values):
    code, value, zeros = torch.tensor(codes), torch.tensor(values), torch.zeros(1, 3)
    step = torch.ones(1, 1, dtype=torch.bool), zeros[:, :1], torch.zeros(1, TIMING_FEATURES), zeros, zeros.long()
    return Inputs(*step, zeros[:, :0], torch.tensor([0, 2]), code, code, code, value, value)


@pytest.mark.parametrize(
    ("values", "channel"),
    [("concat", "none"), ("film", "none"), *(("token", c) for c in ("direction", "polynomial", "symlog", "fourier"))],
)
def test_a_bundle_has_no_order_but_each_value_stays_with_its_code(values, channel):
    torch.manual_seed(0)
    arm = Arm(values=values, encoding=EncodingSettings(channel=channel), model=ModelSettings(width=64))
    embed = StepEmbedding(Names(*[["a", "b"]] * 3, [], [], [], []), arm)
    given = embed(bundle([0, 1], [0.1, 0.9]))
    assert_close(embed(bundle([1, 0], [0.9, 0.1])), given)
    assert (embed(bundle([0, 1], [0.9, 0.1])) - given).norm() > 0.01 * given.norm()
