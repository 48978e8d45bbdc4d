import pytest
import torch
from torch.testing import assert_close

from wardcast.model.kernels.bidirectional import attend_both_ways


def plain(record, base, reach):
    place, width = torch.arange(len(record)), record.shape[-1]
    turn = torch.exp(1j * place.double()[:, None, None] / base ** (torch.arange(width // 2).double() * 2 / width))
    queries, keys = (torch.complex(*record[:, part].chunk(2, -1)) * turn for part in (0, 1))
    scores = torch.einsum("qhd,khd->hqk", queries, keys.conj()).real / width**0.5
    if reach is not None:
        scores = scores.masked_fill((place[:, None] - place).abs() > reach, -torch.inf)
    return torch.einsum("hqk,khd->qhd", scores.softmax(2), record[:, 2])


@pytest.mark.parametrize("reach", [None, 0, 5, 64, 100])
@pytest.mark.parametrize(("width", "spread"), [(2, 1), (16, 1), (16, 6), (22, 1), (80, 1)])
def test_packed_attention_equals_each_record_alone(width, spread, reach):
    torch.manual_seed(0)
    lengths = [1, 64, 65, 7, 203]
    qkv = (spread * torch.randn(sum(lengths), 3, 3, width)).requires_grad_()
    starts = torch.cat([torch.arange(length) == 0 for length in lengths])
    ours = attend_both_ways(qkv, starts, 10_000, reach)
    theirs = torch.cat([plain(record, 10_000, reach) for record in qkv.double().split(lengths)]).float()
    direction, close = torch.randn_like(ours), {"atol": 2e-5 * spread**2, "rtol": 1e-4}
    assert_close(ours, theirs, **close)
    assert_close(*(torch.autograd.grad(out, qkv, direction) for out in (ours, theirs)), **close)
