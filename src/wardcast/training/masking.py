"""Masked modelling: which tokens are hidden, and the loss on them."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from wardcast.model.embedding import Inputs
from wardcast.model.network import Encoded, Network
from wardcast.model.settings import CONTINUOUS
from wardcast.store import FAMILIES
from wardcast.training.edits import draws
from wardcast.training.feed import Chunk, Feed
from wardcast.training.spelling import MASK, SPECIALS, VAL
from wardcast.training.terms import Term

MASKED, REPLACED = 0.8, 0.9  # the shares of the selected tokens, summed; the rest stay
MASKED_VALUE = -1.0


class Hidden(NamedTuple):
    token_at: Tensor  # positions
    token: Tensor
    value_at: Tensor
    value: Tensor


class Masker:
    """Each position of its chunks is one event. A draw depends on the seed, the epoch, the subject and the place."""

    def __init__(self, feed: Feed) -> None:
        self.feed, tokens = feed, feed.vocabulary
        self.is_eligible = np.array([token == VAL or token not in SPECIALS for token in tokens])
        self.ordinary = np.flatnonzero([token not in SPECIALS for token in tokens])
        self.mask_token, self.value_token = tokens.index(MASK), tokens.index(VAL)

    def mask(self, chunk: Chunk) -> tuple[Inputs, Hidden]:
        inputs, settings = chunk.inputs, self.feed.settings
        subject, offset, epoch = (column.ravel() for column in chunk.slots[:3])
        subject_id = self.feed.store.subjects.subject_id[subject]
        chance, pick = (draws(settings.seed, epoch, subject_id, -2 - 2 * offset - turn) for turn in range(2))
        draw = torch.from_numpy(np.where(self.is_eligible[inputs.token], chance / settings.train.mask_share, 1))
        selected, masked, changed = draw < 1, draw < MASKED, draw < REPLACED
        others = self.ordinary if len(self.ordinary) else np.array([self.mask_token])
        token = torch.where(changed, torch.from_numpy(others[(pick * len(others)).astype(np.int64)]), inputs.token)
        token_at = (selected & (inputs.token != self.value_token)).nonzero()[:, 0]
        value_at = (masked & ~inputs.value.isnan()).nonzero()[:, 0]
        shown = inputs._replace(
            token=token.masked_fill(masked, self.mask_token),
            # A signal or a value's own scale would name the code.
            kind=inputs.kind.masked_fill(changed, self.feed.first_family + FAMILIES.index("other")),
            channel=inputs.channel.masked_fill(changed, 0),
            z=inputs.z.masked_fill(changed, torch.nan),
            value=inputs.value.masked_fill(masked, MASKED_VALUE) if settings.values in CONTINUOUS else inputs.value,
        )
        return shown, Hidden(token_at, inputs.token[token_at], value_at, inputs.value[value_at])


def masked_terms(network: Network, encoded: Encoded, hidden: Hidden) -> dict[str, Term]:
    heads, state, count = network.masked_heads, encoded.parts.total(), len(hidden.token)
    logits = heads.token(state[hidden.token_at])
    terms = {"masked_token": Term(cross_entropy(logits, hidden.token, reduction="sum"), count)}
    if network.arm.values in CONTINUOUS:
        error = heads.value(state[hidden.value_at])[:, 0] - hidden.value
        terms["masked_value"] = Term(error.square().sum(), len(error))
    if not network.training:
        rank = (logits > logits.gather(1, hidden.token[:, None])).sum(1)
        terms |= {f"top_{best}": Term((rank < best).sum().float(), count) for best in (1, 10)}
    return terms
