import copy
from contextlib import contextmanager

import pytest
import torch
from model import plain_backbone
from torch.testing import assert_close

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


def test_the_mamba_branch_equals_transformers_given_the_same_weights():
    mamba2 = pytest.importorskip("transformers.models.mamba2.modeling_mamba2")
    ours = random_backbone(128, 1, 32).blocks[0].mamba
    config = mamba2.Mamba2Config(
        hidden_size=128, num_hidden_layers=1, num_heads=4, state_size=32, n_groups=1, chunk_size=16
    )
    theirs = mamba2.Mamba2Mixer(config, layer_idx=0)
    weights = {
        "in_proj.weight": ours.project_in.weight,
        "conv1d.weight": ours.taps.T[:, None],
        "conv1d.bias": ours.tap_bias,
        "dt_bias": ours.step_bias,
        "A_log": ours.log_rate,
        "D": ours.skip,
        "norm.weight": ours.norm.weight,
        "out_proj.weight": ours.project_out.weight,
    }
    theirs.load_state_dict(weights)
    x, starts, log_gap = random_chunk(2, 60, 128, start_rate=0)
    found, expected = ours(x.requires_grad_(), starts, 0 * log_gap, *ours.initial_state(2))[0], theirs(x)
    assert_close(found, expected, atol=1e-4, rtol=1e-4)
    direction = torch.randn_like(x)
    assert_close(*(torch.autograd.grad(y, x, direction) for y in (found, expected)), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("chunk_steps", [1, 2, 7, 64])
@torch.no_grad()
def test_outputs_do_not_depend_on_chunk_length(chunk_steps):
    model = random_backbone(window=32)
    record = random_chunk(3, 150, start_rate=0.02)
    state, pieces = model.initial_state(3), []
    for chunk in zip(*(part.split(chunk_steps, 1) for part in record), strict=True):
        h, state = model(*chunk, state)
        pieces.append(h)
    assert_close((torch.cat(pieces, 1), state), model(*record, model.initial_state(3)), atol=3e-5, rtol=1e-4)


@pytest.mark.parametrize("others", [1.0, torch.nan])
def test_a_patient_scores_the_same_alone_as_among_others_even_if_they_overflow(others):
    model = random_backbone()
    x, starts, log_gap = random_chunk(3, 60, start_rate=0)
    patient = slice(1, 2), slice(20, 45)
    alone = model(x[patient], starts[patient], log_gap[patient], model.initial_state(1))[0]
    packed = x * others
    packed[patient] = x[patient]
    starts[1, [20, 45]] = True
    assert_close(model(packed, starts, log_gap, used_state(model, 3))[0][patient], alone, atol=3e-5, rtol=1e-4)


def test_no_gradient_reaches_a_later_step_or_another_patient():
    model = random_backbone()
    x, starts, log_gap = random_chunk(2, 30, start_rate=0)
    starts[0, 10] = True
    h, _ = model(x.requires_grad_(), starts, log_gap, model.initial_state(2))
    reached = torch.autograd.grad(h[0, 20].sum(), x)[0].abs().sum(-1) > 0
    assert reached.nonzero().tolist() == [[0, step] for step in range(10, 21)]


def test_threads_change_no_output_and_gradients_repeat_exactly():
    model = random_backbone()
    chunk, state, direction = random_chunk(3, 50), used_state(model, 3), torch.randn(3, 50, 64)

    def run(count):
        with threads(count):
            h, _ = model(*chunk, state)
            return h, gradients(model, h, direction)

    assert_close(run(2), run(2), atol=0, rtol=0)
    assert_close(run(1)[0], run(3)[0], atol=1e-5, rtol=1e-5)
    assert_close(run(1)[1], run(3)[1], atol=1e-3, rtol=1e-3)


def test_the_given_state_is_untouched_and_the_next_is_detached():
    model = random_backbone()
    state = used_state(model, 2)
    before = copy.deepcopy(state)
    h, carried = model(*random_chunk(2, 10), state)
    h.sum().backward()
    assert_close(state, before, atol=0, rtol=0)
    assert all(len(part) == 2 and part.is_contiguous() and not part.requires_grad for part in carried[0])


def test_running_from_a_later_layer_continues_the_same_pass():
    model = random_backbone(layers=3)
    (x, starts, log_gap), state = random_chunk(2, 20), used_state(model, 2)
    whole, whole_state = model(x, starts, log_gap, state)
    rest, rest_state = model(model.blocks[0](x, starts, log_gap, state[0])[0], starts, log_gap, state, first_layer=1)
    assert_close((rest, rest_state), (whole, [state[0], *whole_state[1:]]), atol=0, rtol=0)


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_scoring_without_gradients_gives_the_same_output(mode):
    model = random_backbone()
    chunk = random_chunk(2, 60)
    with mode():
        scored = model(*chunk, model.initial_state(2))
    assert_close(scored, model(*chunk, model.initial_state(2)), atol=0, rtol=0)


@pytest.mark.parametrize(("lanes", "steps"), [(2, 0), (0, 5)])
def test_an_empty_chunk_changes_nothing(lanes, steps):
    model = random_backbone()
    state = used_state(model, lanes)
    h, carried = model(*random_chunk(lanes, steps), state)
    assert h.shape == (lanes, steps, 64)
    assert_close(carried, state, atol=0, rtol=0)


def test_inputs_that_the_kernels_would_misread_are_refused():
    model = random_backbone()
    x, starts, log_gap = random_chunk(3, 10)
    with pytest.raises(ValueError, match="SSM state has shape"):
        model(x, starts, log_gap, model.initial_state(2))
    with pytest.raises(ValueError, match="starts has shape"):
        model(x, starts[:, :5], log_gap, model.initial_state(3))
    with pytest.raises(TypeError, match="float64"):
        model(x, starts, log_gap.double(), model.initial_state(3))


@pytest.mark.parametrize(
    ("sizes", "message"),
    [
        ((100, 2, 16, 32), "width is 100.*Try 128"),
        ((64, 2, 0, 32), "state_size is 0.*Try 16"),
        ((64, 0, 16, 32), "layers is 0"),
        ((64, 2, 16, 0), "window is 0"),
    ],
)
def test_impossible_sizes_are_explained(sizes, message):
    with pytest.raises(WardcastError, match=message):
        HybridBackbone(*sizes)
