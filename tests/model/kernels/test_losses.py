import pytest
import torch
from torch.nn.functional import logsigmoid
from torch.testing import assert_close

from wardcast.model.kernels.losses import HAZARD_BINS, hazard_loss, next_event_loss


@pytest.mark.parametrize("spread", [0.1, 3, 100])
def test_the_hazard_loss_and_its_gradient_equal_the_plain_reference(spread):
    torch.manual_seed(0)
    logits, survived = (spread * torch.randn(31, 3, HAZARD_BINS)).requires_grad_(), torch.randint(15, (31, 3))
    hit, direction, bins = torch.randint(2, (31, 3)), torch.rand(3), torch.arange(HAZARD_BINS)
    passed, failed = bins < survived[..., None], (bins == survived[..., None]) * hit[..., None]
    plain = -(logsigmoid(-logits) * passed + logsigmoid(logits) * failed).sum((0, 2))
    fast = hazard_loss(logits, survived, hit)
    assert_close(fast, plain)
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
