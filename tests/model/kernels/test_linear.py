import pytest
import torch
from torch.testing import assert_close

from wardcast.model.kernels.linear import Linear, matmul


@pytest.mark.parametrize("shape", [(1, 1, 1), (7, 3, 65), (6, 256, 64), (131, 515, 70), (20, 257, 600), (700, 9, 321)])
@pytest.mark.parametrize("transposed", [False, True])
def test_products_of_small_integers_are_exact_at_every_tile_edge(shape, transposed):
    torch.manual_seed(0)
    rows, depth, columns = shape
    left, right, bias = (torch.randint(-8, 9, size) for size in ((rows, depth), (depth, columns), (columns,)))
    factors = [factor.float().T.contiguous().T if transposed else factor.float() for factor in (left, right)]
    assert torch.equal(matmul(*factors, bias.float()), (left @ right + bias).float())


@pytest.mark.parametrize("batch", [(), (3,), (200,), (4, 50)])
@pytest.mark.parametrize("bias", [False, True])
def test_the_layer_equals_torch_forward_and_backward(batch, bias):
    torch.manual_seed(0)
    layer = Linear(77, 130, bias=bias)
    x = torch.randn(*batch, 154, requires_grad=True)
    direction = torch.randn(130).expand(*batch, 130)  # strided, like the input
    results = []
    for y in (layer(x[..., ::2]), torch.nn.functional.linear(x[..., ::2], layer.weight, layer.bias)):
        results.append((y, torch.autograd.grad(y, [x, *layer.parameters()], direction)))
    assert_close(*results, atol=2e-4, rtol=1e-4)


def test_the_layers_output_can_be_changed_in_place():
    torch.manual_seed(0)
    layer, x = Linear(64, 64), torch.randn(2, 100, 64)
    active = layer(x).relu_()
    active.sum().backward()
    assert_close(layer.bias.grad, (active > 0).sum((0, 1)).float())


def test_mismatched_factors_are_refused():
    with pytest.raises(ValueError, match="right factor has shape"):
        matmul(torch.ones(4, 5), torch.ones(6, 7))
