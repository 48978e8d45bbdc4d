"""An arm's own tokens: the store's, renamed or stripped of their bins, with its special ones."""

import re
from collections import Counter

import numpy as np

from wardcast.errors import WardcastError
from wardcast.store import Store
from wardcast.training.settings import SequenceSettings, Settings
from wardcast.training.values import Scales

PAD, UNKNOWN, CLS, SEP, MASK, VAL = SPECIALS = ("[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "[VAL]")
MOST_TOKENS = 20_000


def added_tokens(store: Store, settings: Settings) -> list[str]:
    """Those that stand for no code."""
    bins = Scales(store, settings.encoding).bins.max() if settings.values == "discrete" else 0
    return [CLS, SEP, MASK, VAL, *(f"[VAL_{number}]" for number in range(bins))]


def has_own_tokens(settings: Settings) -> bool:
    edits = settings.sequence
    is_edited = edits.exclude or edits.aggregate or edits.code_map or edits.cut_offs or edits.separators
    return bool(is_edited or settings.values != "token" or settings.objective == "masked" or not settings.inputs.static)


def matching(store: Store, pattern: str | None) -> np.ndarray:
    """Per code. Another source's code for a signal matches if the signal's commonest training code does."""
    if not pattern:
        return np.zeros(len(store.code_names), bool)
    vocabulary = store.codebook["vocabulary"]
    learned = {token.partition("::")[0] for token in vocabulary["tokens"]}
    stand_ins = [*map(vocabulary["signal_codes"].get, vocabulary["channels"]), None]
    spellings = (
        (code, None if name in learned else stand_ins[channel])
        for code, name, channel in zip(store.code_names, store.token_names, store.codes.channel.tolist(), strict=False)
    )
    return np.array([any(re.search(pattern, name) for name in filter(None, names)) for names in spellings], bool)


def require_matches(store: Store, edits: SequenceSettings) -> None:
    """A mistyped pattern would leave in the very code that was meant to go."""
    names = {*store.code_names, *store.token_names}
    touches = {
        "exclude": matching(store, edits.exclude).any(),
        "aggregate": matching(store, edits.aggregate).any(),
        "code_map": names & edits.code_map.keys(),
        "cut_offs": any(name.startswith(tuple(edits.cut_offs)) for name in [*names, *edits.code_map.values()]),
    }
    for key, is_used in touches.items():
        if getattr(edits, key) and not is_used:
            raise WardcastError(f"Setting sequence.{key}: it matches no code of this data. Correct it, or remove it.")


def fit_tokens(store: Store, settings: Settings, last: int | None = None) -> list[str]:
    """The vocabulary, from the training split alone, up to any `last` time."""
    if not has_own_tokens(settings):
        return store.codebook["vocabulary"]["tokens"]
    uses, subjects = np.zeros(len(store.code_names), np.int64), store.subjects_in("train")
    for some in np.array_split(subjects, -(-len(subjects) // 1000)):
        steps = store.steps_of(some)
        steps = steps if last is None else steps[store.steps.time[steps] <= last]
        uses += np.bincount(store.events.code[store.events_of(steps)], minlength=len(uses))
    uses[matching(store, settings.sequence.exclude)] = 0
    if settings.sequence.exclude and not uses.any():
        raise WardcastError("Setting sequence.exclude: it leaves no code to learn from. Narrow it.")
    fewest = store.codebook["records"]["roll_up_below"]
    choices, own, counts = _choices(store, settings), Counter[str](), Counter[str]()
    for places, count in zip(choices, uses.tolist(), strict=True):
        own[places[0][0]] += count
    for places, count in zip(choices, uses.tolist(), strict=True):
        for token in {names[0] if own[names[0]] >= fewest else names[-1] for names in places}:
            counts[token] += count
    frequent = sorted((token for token in counts if counts[token] >= fewest), key=lambda t: (-counts[t], t))
    return list(dict.fromkeys([PAD, UNKNOWN, *added_tokens(store, settings), *frequent[:MOST_TOKENS]]))


def token_table(store: Store, settings: Settings, tokens: list[str]) -> np.ndarray:
    """`Codes.tokens`, in the numbers of the arm's vocabulary."""
    number = {token: place for place, token in enumerate(tokens)}
    rows = [
        [next((number[name] for name in names if name in number), number[UNKNOWN]) for names in places]
        for places in _choices(store, settings)
    ]
    return np.broadcast_to(np.array(rows, np.int32), store.codes.tokens.shape)


def _choices(store: Store, settings: Settings) -> list[list[tuple[str, ...]]]:
    """For each code and bin, its tokens, best first. The store's token stands in for a rare or a foreign code."""
    edits, stored = settings.sequence, store.codebook["vocabulary"]["tokens"]
    cut_offs = sorted(edits.cut_offs.items(), key=lambda item: -len(item[0]))

    def renamed(name: str) -> str:
        name = edits.code_map.get(name, name)
        return name[: next((length for prefix, length in cut_offs if name.startswith(prefix)), None)]

    choices: list[list[tuple[str, ...]]] = []
    for code, name, row in zip(store.code_names, store.token_names, store.codes.tokens.tolist(), strict=True):
        own, parts = renamed(code if code in edits.code_map else name), [stored[token].partition("::") for token in row]
        known = [(own if base in (name, UNKNOWN) else renamed(base), mark + label) for base, mark, label in parts]
        if settings.values == "token":
            choices.append([(own + suffix, base + suffix) for base, suffix in known])
        else:
            choices.append([(own, next((base for base, _ in known if base != own), own))])
    return choices
