import copy
from contextlib import contextmanager

import pytest
import torch
from torch.testing import assert_close

from model import plain_backbone
from wardcast.errors import WardcastError
from wardcast.model.backbone import BlockState, HybridBackbone


def random_backbone(width=64, layers=2, state_size=16, window=8):
    """Every parameter is moved off its initial value, so that none can hide behind a 0 or a 1."""
    torch.manual_seed(0)
    model = HybridBackbone(width, layers, state_size, window)
    with torch.no_grad():
        for parameter in model.parameters():
            parameter += torch.randn_like(parameter) * (0.5 if parameter.dim() == 1 else 0.05)
    return model


def random_chunk(lanes, steps, width=64, start_rate=0.05):
    return torch.randn(lanes, steps, width), torch.rand(lanes, steps) < start_rate, 3 * torch.rand(lanes, steps)


def used_state(model, lanes):
    return model(*random_chunk(lanes, 40, len(model.norm.weight)), model.initial_state(lanes))[1]


def gradients(model, h, direction, *inputs):
    named = dict(model.named_parameters()) | {f"input {index}": value for index, value in enumerate(inputs)}
    return dict(zip(named, torch.autograd.grad(h, list(named.values()), direction.to(h.dtype)), strict=True))


@contextmanager
def threads(count):
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)


@pytest.mark.parametrize(
    ("width", "state_size", "window", "lanes", "steps", "start_rate"),
    [
        (64, 16, 32, 3, 70, 0.03),
        (128, 48, 5, 2, 51, 0.3),
        (192, 32, 70, 1, 100, 0.01),
        (64, 128, 33, 2, 2, 0.0),
        (64, 16, 1, 5, 1, 0.5),
        (64, 16, 8, 2, 9, 1.0),
        (64, 16, 32, 1, 512, 0.0),
        (576, 16, 4, 1, 6, 0.1),
    ],
)
def test_outputs_states_and_gradients_equal_the_plain_reference(width, state_size, window, lanes, steps, start_rate):
    model = random_backbone(width, 2, state_size, window)
    state = used_state(model, lanes)
    x, starts, log_gap = random_chunk(lanes, steps, width, start_rate)
    direction = torch.randn_like(x)
    h, carried = model(x.requires_grad_(), starts, log_gap.requires_grad_(), state)

    exact = copy.deepcopy(model).double()
    exact_state = [BlockState(*(part.double() for part in block[:-1]), block.seen) for block in state]
    exact_h, exact_carried = plain_backbone.backbone(exact, x.double(), starts, log_gap.double(), exact_state)

    assert_close((h, carried), (exact_h, exact_carried), atol=1e-4, rtol=1e-4, check_dtype=False)
    found = gradients(model, h, direction, x, log_gap)
    for name, expected in gradients(exact, exact_h, direction, x, log_gap).items():
        assert (found[name] - expected).abs().max() <= 2e-4 * expected.abs().max() + 1e-5, name
