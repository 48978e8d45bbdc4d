"""The terms of the forecasts, and those of the concepts."""

import math

import torch
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy

from wardcast.model.concepts import Parts
from wardcast.model.heads import QUANTILES, Forecast
from wardcast.model.kernels.losses import hazard_loss, next_event_loss
from wardcast.model.network import Encoded, Network
from wardcast.training.targets import Targets
from wardcast.training.terms import Term

# Neighbouring positions say nearly the same about the unnamed concepts, which are all that the regularisers train.
REGULARISED_EVERY = 4
TOKENS_PER_UNIT = 6  # of the backbone's layers x width: so many cost the next-event head about a third of its time


def forecast_terms(network: Network, encoded: Encoded, targets: Targets) -> dict[str, Term]:
    heads = network.heads
    forecast, has_next, steps = heads(encoded.parts), targets.has_next.float(), float(targets.has_next.sum())

    # The gap's bin is a hit and each earlier one a miss. The open tail is certain once it is reached.
    bins, gap_bin = torch.arange(heads.gap_bins), targets.gap_bin[:, None]
    scored = ((bins <= gap_bin) & (bins < heads.gap_bins - 1)) * has_next[:, None]
    gap = binary_cross_entropy_with_logits(forecast.gap, (bins == gap_bin).float(), scored, reduction="sum")
    terms = {
        "next_event": _next_event(network, forecast, targets),
        "next_time": Term(gap, steps),
        "next_size": Term(cross_entropy(forecast.size, targets.size_bin, reduction="none") @ has_next, steps),
    }
    if heads.values is not None:
        valued = ~targets.member_z.isnan()
        position = torch.repeat_interleave(targets.member_offsets.diff())[valued]
        error = targets.member_z[valued, None] - heads.values(forecast.state, position, targets.members[valued])
        levels = torch.tensor(QUANTILES)
        terms["next_value"] = Term(torch.maximum(levels * error, (levels - 1) * error).mean(1).sum(), len(error))
    if heads.curves:
        onset, leaving, auxiliary = hazard_loss(forecast.hazards, targets.bins_survived, targets.hit).tensor_split(
            [heads.alerts, 2 * heads.alerts]
        )
        at_risk = targets.at_risk.sum(0).tolist()
        if len(onset):
            terms["hazard"] = Term(onset.sum(), sum(at_risk[: heads.alerts]))
        if len(onset) and heads.competing:
            terms["leaving"] = Term(leaving.sum(), sum(at_risk[: heads.alerts]))
        if len(auxiliary):
            terms["auxiliary_hazard"] = Term(auxiliary.sum(), sum(at_risk[heads.alerts :]))
    return terms


def _next_event(network: Network, forecast: Forecast, targets: Targets) -> Term:
    """With a large vocabulary, training scores a random share of the positions: the same loss, with more noise."""
    heads, size, has_next = network.heads, network.arm.model, targets.has_next
    state, gap_bin, offsets, members = forecast.state, targets.gap_bin, targets.member_offsets, targets.members
    cost = heads.next_event.weight.numel() / (TOKENS_PER_UNIT * (size.layers or 1) * (size.width or 1) ** 2)
    if network.training and cost > 1:
        has_next = has_next & (torch.rand(len(has_next)) < 1 / math.ceil(cost))
    if (network.training and cost > 1) or network.arm.reads_whole_records:
        sizes = offsets.diff()
        state, gap_bin, members = state[has_next], gap_bin[has_next], members[has_next.repeat_interleave(sizes)]
        offsets = torch.nn.functional.pad(sizes[has_next].cumsum(0), (1, 0))
    if not len(state):
        return Term(state.sum(), 0)
    loss = next_event_loss(heads.next_event(state), heads.next_event_bias, gap_bin, offsets, members)
    return Term(loss, float(has_next.sum()))


def concept_terms(network: Network, encoded: Encoded, targets: Targets) -> dict[str, Term]:
    if network.concepts is None or (readout := encoded.readout) is None:
        return {}
    supervised = targets.supervised.float()[:, None]
    assessed = targets.observed * supervised
    concept = binary_cross_entropy_with_logits(readout.logits, targets.ever, assessed, reduction="sum")
    observed = binary_cross_entropy_with_logits(readout.observed, targets.observed, supervised, reduction="sum")
    terms = {
        "concept": Term(concept, float(assessed.sum())),
        "observability": Term(observed, float(supervised.sum()) * targets.observed.shape[1]),
    }
    if network.training:
        rows = targets.labelled.nonzero()[:: 1 if network.arm.reads_whole_records else REGULARISED_EVERY, 0]
        parts = Parts(*(part[rows] for part in encoded.parts)) if network.arm.bottleneck == "mixture" else encoded.parts
        penalties = network.concepts.regularisers(encoded.state.detach()[rows], parts, targets.ever[rows])
        terms |= {name: Term(penalty, 1) for name, penalty in penalties.items()}
    return terms
