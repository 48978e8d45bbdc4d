"""The only text that passes: words and sentences that ship with Wardcast, and so cannot have come from the records."""

import re
from collections.abc import Iterator
from dataclasses import is_dataclass
from functools import cache
from typing import Any, get_args, get_type_hints

from wardcast.clinical.definitions import builtin_mappings, builtin_registry
from wardcast.evaluation.subgroups import AGE_BANDS, OTHERS, UNKNOWN
from wardcast.finetuning.features import CLOCKS
from wardcast.finetuning.settings import TaskSettings
from wardcast.history import Panel
from wardcast.reporting.card import KINDS
from wardcast.store import FAMILIES
from wardcast.store.record_settings import DEFAULTS

SCORERS = ("model", "gbm", "gbm_presence", "logistic", "tabicl", "concept", "next_event", "news2", "qsofa", "sofa")
OTHER_WORDS = (
    "all", "train", "tuning", "held_out", "held-out", "test", "external", "female", "male", "training data",
    "Simulated ward", "Simulated registry", "the run's training data", "the training split of the evaluated data",
)  # fmt: skip

TOO_FEW = "too few patients to leave the environment"
# A message is replaced whole by the sentence of the first pattern found in it. None of its own text passes.
REASONS = {
    "^too few": "too few rows or patients",
    "^the training or tuning split": "the training or tuning split has too few rows, or only one outcome",
    "has been fitted": "the baseline has not been fitted",
    "^nobody at risk": "too few at risk have it in the training split",
    "too few of the score": "the data has too few of the score's parts",
    "^it changes no event": "it changes no event",
    "TabICL": "TabICL has no context to learn from",
    "signal": "the data lacks signals that it needs",
    "": "the reason is withheld",
}
CAUTIONS = {
    "^Pretraining has seen": "Pretraining has seen what became of the validation subjects. Quote the test set.",
    "^There is no test set": "There is no test set. The validation rows chose when to stop, so they flatter a little.",
    "^An AUROC of": "An AUROC this high is rare in real records. Check that no input tells of the outcome.",
    "have the id of one": "Some test subjects have the id of one whom the run has learned from.",
    "is in the input of": "A code in the input all but decides the label. Check that it is known in time.",
    "": "A caution is withheld. Read it in the run's own report before quoting a figure.",
}
CAUSES = {
    cause: cause
    for cause in (
        "are censored", "repeat another", "contradict another at the same time",
        "come before the subject's first event", "are of subjects who are not in the data",
        "are in none of the splits train, tuning and held_out",
    )
} | {"": "are lost for another reason"}  # fmt: skip
STEPS = {
    f"^{step}$": step
    for step in (
        "all subjects", "not in the chosen splits", "no date of birth", "no event in the input window",
        "dead before follow-up begins", "emigrated before follow-up begins", "in the test set, but before its period",
        "to fit on, but followed into the test period", "follow-up begins after the data ends",
        "in the test set, and also among those to fit on",
    )
} | {
    "^younger than": "too young", "^older than": "too old", "^without ": "fails an inclusion criterion",
    "^with ": "meets an exclusion criterion", "in the list to": "by a list of subjects", "^no ": "no index event",
    "before follow-up begins$": "the outcome or a closing event before follow-up begins", "": "another criterion",
}  # fmt: skip


def sentence_for(message: str, sentences: dict[str, str]) -> str:
    return next(sentence for pattern, sentence in sentences.items() if re.search(pattern, message))


@cache
def shipped_words() -> frozenset[str]:
    registry = builtin_registry()
    signals: dict[str, list[float | None]] = {name: [] for name in registry.signals}
    panels = [
        Panel([], signals, dict.fromkeys(registry.drug_classes, 0), [], each["windows_hours"])
        for each in DEFAULTS.values()
    ]
    return frozenset().union(
        registry.signals, registry.concepts, registry.alerts, registry.scores, *(panel.columns for panel in panels),
        (mapping.name for mapping in builtin_mappings()), _of_settings(TaskSettings, ""), AGE_BANDS.values(),
        *(score.parts for score in registry.scores.values()), (OTHERS, UNKNOWN),
        CLOCKS, FAMILIES, KINDS, SCORERS, OTHER_WORDS,
    )  # fmt: skip


def _of_settings(hint: Any, key: str) -> Iterator[str]:
    """Each setting's key, and the choices of those that have a fixed set."""
    yield hint if isinstance(hint, str) else key
    for name, inner in get_type_hints(hint).items() if is_dataclass(hint) else ():
        yield from _of_settings(inner, f"{key}.{name}".lstrip("."))
    for inner in get_args(hint):
        yield from _of_settings(inner, key)
