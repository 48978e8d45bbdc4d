"""The forecasting objective: one named term for each thing that the network is asked."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy

from wardcast.model.heads import GAP_BINS
from wardcast.model.kernels.losses import hazard_loss, next_event_loss
from wardcast.model.network import Encoded, Network
from wardcast.training.targets import Targets

# Neighbouring positions say nearly the same about the unnamed concepts, which are all that the regularisers train.
REGULARISED_EVERY = 4


class Term(NamedTuple):
    """A sum and the count to divide it by, kept apart so that chunks and workers add up exactly."""

    total: Tensor
    size: float

    @property
    def mean(self) -> Tensor:
        return self.total / max(self.size, 1)


def forecast_terms(network: Network, encoded: Encoded, targets: Targets) -> dict[str, Term]:
    heads = network.heads
    forecast, has_next, steps = heads(encoded.parts), targets.has_next.float(), float(targets.has_next.sum())

    # The gap's bin is a hit and each earlier one a miss. The open tail is certain once it is reached.
    bins, gap_bin = torch.arange(GAP_BINS), targets.gap_bin[:, None]
    scored = ((bins <= gap_bin) & (bins < GAP_BINS - 1)) * has_next[:, None]
    gap = binary_cross_entropy_with_logits(forecast.gap, (bins == gap_bin).float(), scored, reduction="sum")
    next_event = next_event_loss(
        heads.next_event(forecast.state),
        heads.next_event_bias,
        targets.gap_bin,
        targets.member_offsets,
        targets.members,
    )
    terms = {
        "next_event": Term(next_event, steps),
        "next_time": Term(gap, steps),
        "next_size": Term(cross_entropy(forecast.size, targets.size_bin, reduction="none") @ has_next, steps),
    }

    if heads.curves:
        onset, leaving, auxiliary = hazard_loss(forecast.hazards, targets.bins_survived, targets.hit).tensor_split(
            [heads.alerts, 2 * heads.alerts]
        )
        at_risk = targets.at_risk.sum(0).tolist()
        if len(onset):
            terms["hazard"] = Term(onset.sum(), sum(at_risk[: heads.alerts]))
            terms["leaving"] = Term(leaving.sum(), sum(at_risk[: heads.alerts]))
        if len(auxiliary):
            terms["auxiliary_hazard"] = Term(auxiliary.sum(), sum(at_risk[heads.alerts :]))

    if network.concepts is not None and (readout := encoded.readout) is not None:
        labelled = targets.labelled.float()[:, None]
        concept = binary_cross_entropy_with_logits(readout.logits, targets.ever, targets.observed, reduction="sum")
        observed = binary_cross_entropy_with_logits(readout.observed, targets.observed, labelled, reduction="sum")
        terms["concept"] = Term(concept, float(targets.observed.sum()))
        terms["observability"] = Term(observed, float(labelled.sum()) * targets.observed.shape[1])
        if network.training:
            sample = targets.labelled.nonzero()[::REGULARISED_EVERY, 0]
            reconstruction, independence = network.concepts.regularisers(
                encoded.state.detach()[sample], targets.ever[sample]
            )
            terms |= {"reconstruction": Term(reconstruction, 1), "independence": Term(independence, 1)}
    if network.training and network.embedding.history is not None:
        terms["history_sparsity"] = Term(network.embedding.history.sparsity(), 1)
    return terms
