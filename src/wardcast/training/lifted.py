"""The tokens that go with each concept, which a push along it should bring out."""

import numpy as np

from wardcast.store import ConceptFlag
from wardcast.training.feed import Feed

MOST_SUBJECTS, MOST_TOKENS = 10_000, 25
FEWEST_USES, SMALLEST_SHARE, SMALLEST_LIFT = 20, 0.002, 1.5


def lifted_tokens(feed: Feed, subjects: np.ndarray, concepts: list[str]) -> dict[str, np.ndarray]:
    """By concept: the tokens whose share rises most once it has triggered, best first. There may be none."""
    store, size = feed.store, len(feed.vocabulary)
    columns = [store.codebook["concepts"].index(name) for name in concepts]
    chosen = np.random.default_rng(0).permutation(subjects)[:MOST_SUBJECTS]
    overall, while_on = np.zeros(size), np.zeros((len(concepts), size))
    for some in np.array_split(chosen, -(-len(chosen) // 500)):
        steps = store.steps_of(some)
        events = store.events_of(steps)
        tokens = feed.tokens(store.events.code[events], store.events.value[events])
        overall += np.bincount(tokens, minlength=size)
        for counts, flags in zip(while_on, store.steps.concepts[steps][:, columns].T, strict=True):
            counts += np.bincount(
                tokens[np.repeat(flags & ConceptFlag.EVER > 0, store.steps.size[steps])], minlength=size
            )
    share = while_on / while_on.sum(axis=1, keepdims=True).clip(1)
    lift = share / (overall.clip(1) / overall.sum())
    lift[(while_on < FEWEST_USES) | (share < SMALLEST_SHARE)] = 0
    best = np.argsort(-lift, axis=1, kind="stable")[:, :MOST_TOKENS]
    return {name: top[own[top] >= SMALLEST_LIFT] for name, top, own in zip(concepts, best, lift, strict=True)}
