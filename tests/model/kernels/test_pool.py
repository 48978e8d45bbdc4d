import pytest
import torch
from torch.testing import assert_close

from wardcast.model.kernels.pool import pool


@pytest.mark.parametrize("width", [64, 192])
def test_pooling_and_its_gradient_equal_an_embedding_bag(width):
    torch.manual_seed(0)
    table = torch.randn(23, width, requires_grad=True)
    offsets = torch.cat([torch.zeros(1, dtype=torch.int64), torch.randint(0, 6, (41,)).cumsum(0)])
    rows, weights = torch.randint(23, (offsets[-1],)), torch.randn(offsets[-1])
    plain = torch.nn.functional.embedding_bag(rows, table, offsets[:-1], mode="sum", per_sample_weights=weights)
    fast, direction = pool(table, rows, weights, offsets), torch.randn(41, width)
    assert_close(fast, plain)
    assert_close(torch.autograd.grad(fast, table, direction), torch.autograd.grad(plain, table, direction))


def test_a_row_outside_the_table_is_refused():
    with pytest.raises(ValueError, match="must lie in the table"):
        pool(torch.zeros(3, 64), torch.tensor([3]), torch.ones(1), torch.tensor([0, 1]))
