import pytest
import torch
from torch.testing import assert_close

from wardcast.model.concepts import DecomposedConcepts, Intervention, Teaching


@pytest.fixture
def module():
    torch.manual_seed(0)
    return DecomposedConcepts(concepts=12, width=64, residual_dropout=0.5).eval()


def test_the_parts_add_up_to_the_state_unless_the_residual_is_dropped_in_training(module):
    state = torch.randn(200, 64)
    whole = module(state)[0]
    assert_close(whole.total(), state)
    dropped = module.train()(state)[0]
    assert_close(dropped.named, whole.named)
    assert 0.45 < (dropped.residual == 0).float().mean() < 0.55


def test_an_override_moves_the_output_along_that_concept_alone(module):
    state, override = torch.randn(5, 64), torch.full((5, 12), torch.nan)
    override[:, 3] = 1
    parts, readout = module(state, Intervention(override=override))
    assert_close(parts.total() - state, (1 - readout.logits[:, [3]].sigmoid()) * module.named_directions[3])


def test_zeroing_takes_one_part_away_and_a_push_adds_to_the_named_one(module):
    state, push = torch.randn(5, 64), torch.randn(64)
    parts = module(state)[0]
    for name in parts._fields:
        assert_close(module(state, Intervention(zero=(name,)))[0].total(), state - getattr(parts, name))
    assert_close(module(state, Intervention(push=push))[0].named, parts.named + push)


def test_the_regularisers_follow_their_definitions(module):
    state, truth = torch.randn(150, 64), torch.randint(2, (150, 12)).float()
    named = module(state)[0].named.detach()
    unnamed = module.read_unnamed(state).sigmoid() @ module.unnamed_directions
    reconstruction = (unnamed - (state - truth @ module.named_directions.detach())).square().sum(1).mean()
    product = (unnamed - unnamed.mean(0)).T @ (named - named.mean(0))
    plain = reconstruction, product.square().sum() / (64**2 * (len(named) - 1))
    fast = module.regularisers(state, module(state)[0], truth).values()
    weights = [module.unnamed_directions, module.read_unnamed.weight]
    for ours, theirs in zip(fast, plain, strict=True):
        assert_close(ours, theirs)
        assert_close(*(torch.autograd.grad(loss, weights, retain_graph=True) for loss in (ours, theirs)))


def test_the_regularisers_train_only_the_unnamed_part_and_the_forecast_never_does(module):
    state = torch.randn(150, 64, requires_grad=True)
    parts = module.train()(state)[0]
    weights = dict(module.named_parameters()) | {"state": state}

    def reached(loss):
        grads = torch.autograd.grad(loss, list(weights.values()), allow_unused=True, retain_graph=True)
        return {name for name, grad in zip(weights, grads, strict=True) if grad is not None}

    unnamed = {name for name in weights if "unnamed" in name}
    assert reached(sum(module.regularisers(state, parts, torch.ones(150, 12)).values())) == unnamed
    assert reached(parts.total().square().sum()) == set(weights) - unnamed


@pytest.mark.parametrize("rank", [None, 3])
def test_forcing_a_concept_from_off_to_on_moves_the_state_by_its_direction(rank):
    torch.manual_seed(0)
    module, state = DecomposedConcepts(12, 64, 0.5, rank).eval(), torch.randn(5, 64)
    off, on = (torch.full((5, 12), torch.nan).index_fill(1, torch.tensor(7), value) for value in (0, 1))
    (low, readout), (high, _) = (module(state, Intervention(override=override)) for override in (off, on))
    assert_close(high.total() - low.total(), module.named_directions[7].expand(5, -1))
    assert_close(readout, module(state)[1])


def test_a_low_rank_unnamed_part_spans_so_many_directions():
    torch.manual_seed(0)
    module, state = DecomposedConcepts(12, 64, 0, unnamed_rank=3), torch.randn(100, 64)
    parts = module(state)[0]
    assert torch.linalg.matrix_rank(parts.unnamed) == 3
    assert_close(parts.total(), state)
    module.regularisers(state, parts, torch.ones(100, 12))["reconstruction"].backward()
    assert module.basis_directions.grad.any() and module.unnamed_directions.grad.any()


def test_teacher_forcing_puts_the_labels_in_at_labelled_positions_and_at_its_two_rates(module):
    state, ever, labelled = torch.randn(4000, 64), torch.randint(2, (4000, 12)).float(), torch.arange(4000) < 3000
    own, beliefs = module(state)
    parts, readout = module(state, teaching=Teaching(ever, torch.ones_like(ever), labelled, 0.8, 0.3))
    truth = ever @ module.named_directions
    for part, left, forced, rate in zip(parts[:2], own[:2], (truth, state - truth), (0.8, 0.3), strict=True):
        changed = (part != left).any(1)
        assert_close(part[changed], forced[changed])
        assert not changed[~labelled].any()
        assert changed[labelled].float().mean() == pytest.approx(rate, abs=0.03)
    assert_close(parts.total(), state)
    assert_close(readout, beliefs)
