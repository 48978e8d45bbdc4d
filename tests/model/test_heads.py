import pytest
import torch
from torch.testing import assert_close

from wardcast.model.concepts import Parts
from wardcast.model.heads import Forecast, Heads
from wardcast.model.settings import Names


def test_leaving_competes_with_onset():
    heads = Heads(Names(["a"], [], [], [], [], ["death"], ["fever"]), 64)
    hazards = torch.tensor([0.1, 0.5, 0.9])[None, :, None].expand(1, 3, 16).logit()
    risk, event_free = (curve[0, 0] for curve in heads.risks(Forecast(None, None, None, hazards)))
    assert risk[:3].tolist() == pytest.approx([0.1, 0.1 + 0.45 * 0.1, 0.145 + 0.45**2 * 0.1])
    assert event_free[:3].tolist() == pytest.approx([0.45, 0.45**2, 0.45**3])


def test_next_event_probabilities_average_over_the_gaps_above_0():
    torch.manual_seed(0)
    heads = Heads(Names(list("abcde"), [], [], [], [], [], []), 64)
    torch.nn.init.normal_(heads.next_event_bias)
    forecast = heads(Parts(*torch.randn(3, 4, 64)))
    assert_close(heads.next_event_probabilities(forecast).sum(1), torch.ones(4))
    gap = torch.tensor([0.9, 0.25, 1.0] + [0.5] * (heads.gap_bins - 3)).logit().expand(4, -1)
    first, second = ((heads.next_event(forecast.state) + heads.next_event_bias[b]).softmax(1) for b in (1, 2))
    assert_close(heads.next_event_probabilities(forecast._replace(gap=gap)), 0.25 * first + 0.75 * second)


def test_with_censored_hazards_leaving_takes_nobody_away():
    heads = Heads(Names(["a"], [], [], [], [], ["death"], []), 64, competing=False)
    hazards = torch.tensor([0.1, 0.5])[None, :, None].expand(1, 2, 16).logit()
    risk, event_free = (curve[0, 0] for curve in heads.risks(Forecast(None, None, None, hazards)))
    assert risk[:3].tolist() == pytest.approx([0.1, 0.19, 0.271])
    assert_close(event_free, 1 - risk)


def test_value_quantiles_never_cross_and_depend_on_the_token():
    torch.manual_seed(0)
    head = Heads(Names(["a", "b"], [], [], [], [], [], []), 64, has_values=True).values
    quantiles = head(10 * torch.randn(50, 64), torch.arange(100) // 2, torch.arange(100) % 2)
    assert quantiles.shape == (100, 9) and (quantiles.diff() >= 0).all()
    assert (quantiles[::2] != quantiles[1::2]).any(1).all()
