import pytest
import torch
from torch.nn.functional import leaky_relu
from torch.testing import assert_close

from wardcast.model.concepts import Intervention, Parts, Teaching
from wardcast.model.mixture import MixtureConcepts


def mixture(global_pairs):
    torch.manual_seed(0)
    return MixtureConcepts(concepts=3, width=16, slot_width=4, global_pairs=global_pairs)


def test_each_slot_mixes_its_two_poles_by_its_own_score():
    module, state = mixture(False), torch.randn(5, 16)
    parts, readout = module(state)
    for slot, poles in enumerate(leaky_relu(module.read_poles(state)).split(8, 1)):
        belief = (poles @ module.scorers[slot] + module.score_bias[slot]).sigmoid()[:, None]
        assert_close(parts.total().split(4, 1)[slot], belief * poles[:, :4] + (1 - belief) * poles[:, 4:])
        assert_close(readout.logits[:, [slot]].sigmoid() if slot < 3 else readout.unnamed, belief)


def test_with_global_pairs_a_forced_slot_says_nothing_else_about_the_patient():
    module, override = mixture(True), torch.tensor([1, 0, 0.25]).expand(5, 3)
    named = module(torch.randn(5, 16), Intervention(override=override))[0].named
    on, off = module.pairs.unbind(1)
    assert_close(named, torch.cat([on[0], off[1], 0.25 * on[2] + 0.75 * off[2], torch.zeros(4)]).expand(5, -1))


@pytest.mark.parametrize("global_pairs", [False, True])
def test_an_override_changes_its_slot_alone_and_no_belief(global_pairs):
    module, state = mixture(global_pairs), torch.randn(5, 16)
    own, beliefs = module(state)
    parts, readout = module(state, Intervention(override=torch.tensor([torch.nan, 1, torch.nan]).expand(5, 3)))
    assert (parts.total() != own.total()).any(0).tolist() == [False] * 4 + [True] * 4 + [False] * 8
    assert_close(readout, beliefs)
    assert not module(state, Intervention(zero=("unnamed",)))[0].total()[:, 12:].any()


def test_randint_gives_assessable_concepts_their_labels_independently():
    module, state, ever = mixture(True), torch.randn(4000, 16), torch.tensor([1.0, 0, 1]).expand(4000, 3)
    teaching = Teaching(
        ever, torch.tensor([1.0, 1, 0]).expand(4000, 3), torch.ones(4000, dtype=torch.bool), randint=0.25
    )
    own, taught = (module(state, teaching=given)[0].named.view(-1, 4, 4) for given in (None, teaching))
    changed = (own != taught).any(2)
    assert changed.float().mean(0).tolist() == pytest.approx([0.25, 0.25, 0, 0], abs=0.02)
    assert changed[:, :2].all(1).float().mean() == pytest.approx(0.25**2, abs=0.015)
    for slot in (0, 1):
        assert (taught[changed[:, slot], slot] == module.pairs[slot, slot]).all()


def test_orthogonality_is_the_mean_absolute_cosine_with_the_unnamed_slot():
    named = torch.tensor([[-2.0, 0, 0, 0, 0, 1, 0, 0, 3, 4, 0, 0, 0, 0, 0, 0]])
    parts = Parts(named, 7 * torch.eye(16)[[12]], 0 * named)
    assert mixture(False).regularisers(named, parts, None)["orthogonality"] == pytest.approx((1 + 0 + 0.6) / 3)
