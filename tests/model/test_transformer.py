from itertools import pairwise

import pytest
import torch
from torch.nn.functional import rms_norm, silu
from torch.testing import assert_close

from wardcast.model.stack import take_lanes
from wardcast.model.transformer import TransformerBackbone

LENGTHS = [[150, 1, 9], [3, 40, 117]]  # of each lane's patients


def plain(model, x, window):
    """One patient, (steps, 64), in two heads of 32."""
    place = torch.arange(len(x))
    turn = torch.exp(1j * place[:, None, None] / 10_000 ** (torch.arange(16) / 16))
    unseen = (place > place[:, None]) | (place <= place[:, None] - window)
    for block in model.blocks:
        normed = rms_norm(x, [64], block.attention_norm.weight, 1e-5)
        queries, keys, values = (normed @ block.project_in.weight.T).view(-1, 3, 2, 32).unbind(1)
        queries, keys = (torch.complex(*part.chunk(2, -1)) * turn for part in (queries, keys))
        scores = torch.einsum("qhd,khd->hqk", queries, keys.conj()).real / 32**0.5
        mixed = torch.einsum("hqk,khd->qhd", scores.masked_fill(unseen, -torch.inf).softmax(2), values)
        x = x + mixed.flatten(1) @ block.project_out.weight.T
        gate, up = (rms_norm(x, [64], block.mlp_norm.weight, 1e-5) @ block.expand.weight.T).chunk(2, 1)
        x = x + (silu(gate) * up) @ block.contract.weight.T
    return rms_norm(x, [64], model.norm.weight, 1e-5)


def case(window):
    torch.manual_seed(0)
    model, x = TransformerBackbone(64, 2, 2, 170, window), torch.randn(2, 160, 64, requires_grad=True)
    starts = torch.stack([torch.cat([torch.arange(length) == 0 for length in lane]) for lane in LENGTHS])
    lanes = [torch.cat([plain(model, own, window) for own in x[n].split(lane)]) for n, lane in enumerate(LENGTHS)]
    return model, x, starts, torch.stack(lanes)


@pytest.mark.parametrize("window", [8, 140, 512])
@pytest.mark.parametrize("cuts", [[0, 160], [0, 1, 2, 3, 43, 150, 151, 160], [0, 20, 160], range(0, 161, 5)])
def test_any_chunking_equals_each_patient_alone(window, cuts):
    model, x, starts, expected = case(window)
    state = model.initial_state(2)
    for first, last in pairwise(cuts):
        out, state = model(x[:, first:last], starts[:, first:last], None, state)
        assert_close(out, expected[:, first:last], atol=2e-5, rtol=1e-4)
        assert all(cache.keys.shape[1] < window for cache in state)


def test_the_gradient_equals_the_plain_one():
    model, x, starts, expected = case(32)
    outputs, direction = (model(x, starts, None, model.initial_state(2))[0], expected), torch.randn_like(x)
    grads = (torch.autograd.grad(out, [x, *model.parameters()], direction) for out in outputs)
    assert_close(*grads, atol=2e-4, rtol=1e-4)


def test_a_lane_goes_on_without_the_others():
    model, x, starts, expected = case(32)
    state = take_lanes(model(x[:, :50], starts[:, :50], None, model.initial_state(2))[1], slice(1, 2))
    assert_close(model(x[1:, 50:], starts[1:, 50:], None, state)[0], expected[1:, 50:], atol=2e-5, rtol=1e-4)
