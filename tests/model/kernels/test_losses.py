import pytest
import torch
from torch.nn.functional import logsigmoid
from torch.testing import assert_close

from wardcast.model.kernels.losses import HAZARD_BINS, competing_hazards_loss, next_event_loss


def plain_competing(logits, survived, ending):
    losses = torch.zeros(logits.shape[1], 2)
    for row, event in torch.cartesian_prod(torch.arange(len(logits)), torch.arange(logits.shape[1])).tolist():
        (onset, leaving), bins = logits[row, event], survived[row, event]
        losses[event, 0] -= logsigmoid(-onset[:bins]).sum()
        losses[event, 1] -= logsigmoid(-leaving[:bins]).sum()
        if ending[row, event] == 1:
            losses[event, 0] -= logsigmoid(onset[bins])
        if ending[row, event] == 2:
            losses[event, 0] -= logsigmoid(-onset[bins])
            losses[event, 1] -= logsigmoid(leaving[bins])
    return losses


@pytest.mark.parametrize("spread", [2, 10])
def test_the_competing_hazards_loss_and_its_gradient_equal_the_plain_reference(spread):
    torch.manual_seed(0)
    logits = (spread * torch.randn(31, 3, 2, HAZARD_BINS)).requires_grad_()
    survived = torch.randint(15, (31, 3))
    ending, direction = torch.randint(3, (31, 3)) * (survived < 14), torch.rand(3, 2)
    fast, plain = competing_hazards_loss(logits, survived, ending), plain_competing(logits, survived, ending)
    assert_close(fast, plain, rtol=1e-5, atol=1e-4)
    assert_close(torch.autograd.grad(fast, logits, direction), torch.autograd.grad(plain, logits, direction))


@pytest.mark.parametrize("tokens", [3, 16, 77])
def test_the_next_event_loss_and_its_gradients_equal_the_plain_reference(tokens):
    torch.manual_seed(0)
    logits, bias = (30 * torch.randn(29, tokens)).requires_grad_(), torch.randn(4, tokens, requires_grad=True)
    gap, sizes = torch.randint(4, (29,)), torch.randint(5, (29,))
    members, row = torch.randint(tokens, (sizes.sum(),)), torch.arange(29).repeat_interleave(sizes)
    plain = -((logits + bias[gap]).log_softmax(1)[row, members] / sizes[row]).sum()
    fast = next_event_loss(logits, bias, gap, torch.nn.functional.pad(sizes.cumsum(0), (1, 0)), members)
    assert_close(fast, plain)
    assert_close(torch.autograd.grad(0.3 * fast, (logits, bias)), torch.autograd.grad(0.3 * plain, (logits, bias)))
