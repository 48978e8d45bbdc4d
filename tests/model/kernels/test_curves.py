import pytest
import torch
from torch.testing import assert_close

from wardcast.model.kernels.curves import MISSING, SEGMENTS, START, curves


def plain_curves(x, knots, shape):
    lengths = knots.diff(dim=0)
    along = ((x.nan_to_num()[:, None] - knots[:-1]) / lengths).clamp(0, 1).where(lengths > 0, 0)
    return torch.where(x.isnan(), shape[MISSING], shape[START] + (along * shape[:SEGMENTS]).sum(1))


@pytest.mark.parametrize(("rows", "columns"), [(1, 1), (37, 16), (50, 83)])
def test_curves_and_their_gradient_equal_the_plain_reference(rows, columns):
    torch.manual_seed(0)
    x = (2 * torch.randn(rows, columns)).where(torch.rand(rows, columns) < 0.7, torch.nan)
    knots = torch.randn(SEGMENTS + 1, columns).round(decimals=1).sort(0).values  # some coincide
    shape, direction = torch.randn(SEGMENTS + 2, columns, requires_grad=True), torch.randn(rows, columns)
    fast, plain = curves(x, knots, shape), plain_curves(x, knots, shape)
    assert_close(fast, plain)
    assert_close(torch.autograd.grad(fast, shape, direction), torch.autograd.grad(plain, shape, direction))
