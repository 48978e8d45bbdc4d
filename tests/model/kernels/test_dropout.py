import pytest
import torch
from torch.testing import assert_close

from wardcast.model.kernels.dropout import Dropout


@pytest.mark.parametrize("rate", [0.1, 0.5])
def test_dropout_keeps_the_mean_and_its_gradient_has_the_same_mask(rate):
    torch.manual_seed(0)
    layer, x, direction = Dropout(rate), (torch.rand(8, 250, 67) + 1).requires_grad_(), torch.randn(8, 250, 67)
    out = layer(x)
    kept = out != 0
    assert_close(out, x * kept / (1 - rate))
    assert_close(torch.autograd.grad(out, x, direction)[0], direction * kept / (1 - rate))
    assert kept.float().mean() == pytest.approx(1 - rate, abs=0.005)
    for other in (kept.roll(1, 1), kept.roll(1, 2), layer(x) != 0):
        assert (kept & other).float().mean() == pytest.approx((1 - rate) ** 2, abs=0.005)
    assert layer.eval()(x) is x
