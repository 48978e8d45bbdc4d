"""The codebook: every definition and fitted table that turns MEDS into a model's inputs and targets."""

import numpy as np
import polars as pl

from wardcast.clinical.definitions import Alert, Definition, Mapping, Registry, builtin_mappings, builtin_registry
from wardcast.clinical.meanings import Meanings, recognise, resolve
from wardcast.clinical.visits import VisitRule
from wardcast.errors import WardcastError
from wardcast.history import Panel
from wardcast.preparation.survey import Survey
from wardcast.records.drugs import normalise_drug
from wardcast.store import FAMILIES, Role
from wardcast.tokens.vocabulary import Vocabulary, fit_vocabulary

MOST_FACTS = 32
DATED_FAMILIES = [FAMILIES.index(name) for name in FAMILIES if name not in ("demographic", "other")]


class Codebook(Definition):
    registry: Registry
    mapping: Mapping
    visits: VisitRule
    vocabulary: Vocabulary
    panel: Panel
    concepts: list[str]
    outcomes: dict[str, Alert]  # the alert events, then the onset of every other concept


def fit_codebook(found: Survey) -> Codebook:
    """Everything here comes from the training split alone."""
    registry, uses = builtin_registry(), found.uses.filter("train")
    mapping = recognise([found.codes[row] for row in uses["code"].unique()], registry, builtin_mappings())
    meanings = meanings_of(found, registry, mapping)
    uses = uses.filter(input_rows(meanings, mapping, uses["code"].to_numpy(), uses["static"].to_numpy()))
    if uses["static"].all():
        raise WardcastError(
            "The training split has no timed events besides births and labels. Check the `time` and `code` columns."
        )
    code = uses["code"].to_numpy()
    signal, value = meanings.readings(code, uses["value"].to_numpy())
    vocabulary = fit_vocabulary(found.codes, meanings, registry, uses.with_columns(value=value))

    signals = [name for index, name in enumerate(registry.signals) if index in signal]
    concepts = [
        name for name in registry.concepts if any(set(leg.signal) & set(signals) for leg in registry.legs(name))
    ]
    drugs_used = np.bitwise_or.reduce(meanings.drug_classes[code])
    facts = (
        uses.filter(pl.col("static") & pl.Series(meanings.role_bits[code] == 0)).group_by("code").agg(pl.sum("count"))
    )
    panel = Panel(
        registry=list(registry.signals),
        signals={name: list(registry.signals[name].usual) for name in signals},
        drug_classes={name: bit for bit, name in enumerate(registry.drug_classes) if drugs_used >> bit & 1},
        facts=[found.codes[row] for row in facts.sort(-pl.col("count"), "code")["code"].head(MOST_FACTS)],
    )
    onsets = {name: Alert(concept=name) for name in concepts if name not in registry.alerts}
    return Codebook(
        registry=registry,
        mapping=mapping,
        visits=_visit_rule(uses, meanings),
        vocabulary=vocabulary,
        panel=panel,
        concepts=concepts,
        outcomes=registry.alerts | onsets,
    )


def adapt_codebook(book: Codebook, found: Survey, *, own_visits: bool = False) -> Codebook:
    """A run's codebook for other data. Another source brings its own mapping and visits; nothing fitted changes.

    Forecasts keep the run's rule for visits, so that they do not depend on who else is in the data. Outcomes need
    `own_visits`: in data that charts no discharges, the run's rule would take every survivor for censored.
    """
    mapping = recognise(found.codes, book.registry, [book.mapping, *builtin_mappings()])
    if mapping != book.mapping or own_visits:
        uses = found.uses.filter("train") if found.uses["train"].any() else found.uses
        meanings = meanings_of(found, book.registry, mapping)
        inputs = input_rows(meanings, mapping, uses["code"].to_numpy(), uses["static"].to_numpy())
        visits = _visit_rule(uses.filter(inputs), meanings)
    else:
        visits = book.visits.model_copy(update={"ids": book.visits.ids and bool(found.uses["with_visit_id"].sum())})
    return book.model_copy(update={"mapping": mapping, "visits": visits})


def meanings_of(found: Survey, registry: Registry, mapping: Mapping) -> Meanings:
    """A code keeps its roles when a modifier is joined to it: a vasopressor start with a unit is still one."""
    meanings = resolve(found.codes, registry, mapping)
    if rows := [row for row, code in enumerate(found.codes) if code in found.as_written]:
        written = resolve([found.as_written[found.codes[row]] for row in rows], registry, mapping)
        for role, has in written.roles.items():
            meanings.roles[role][rows] |= has
    return meanings


def learned_forms(found: Survey, vocabulary: Vocabulary, meanings: Meanings) -> list[str]:
    """The codes to look tokens up by. One that training knew only without a modifier is looked up without it.

    If training knew it in some other unit, it stays unknown: those bins would misread its values.
    """
    learned = {token.partition("::")[0] for token in vocabulary.tokens}
    modified = {name.rpartition("//")[0] for name in learned}

    def form(code: str, signal: int) -> str:
        if signal >= 0 or (written := found.as_written.get(code)) is None:
            return code
        return code if normalise_drug(code) in learned or normalise_drug(written) in modified else written

    return [form(code, signal) for code, signal in zip(found.codes, meanings.signal, strict=True)]


def input_rows(meanings: Meanings, mapping: Mapping, code: np.ndarray, static: np.ndarray) -> np.ndarray:
    """Which rows a model may read.

    A birth gives an age, not an event. A label is judged in hindsight. A death, result, drug or diagnosis without a
    time would pass for a static fact, and tell the first step what comes later.
    """
    never = np.any([meanings.roles[role] for role in ("birth", *mapping.label_only)], axis=0)
    happenings = [codes for role, codes in meanings.roles.items() if role not in ("female", "male")]
    happenings.append(np.isin(meanings.family, DATED_FAMILIES))
    return ~never[code] & ~(static & np.any(happenings, axis=0)[code])


def _visit_rule(uses: pl.DataFrame, meanings: Meanings) -> VisitRule:
    timed = uses.filter(~pl.col("static"))
    roles = np.bitwise_or.reduce(meanings.role_bits[timed["code"].to_numpy()])
    return VisitRule(
        ids=timed.select(2 * pl.sum("with_visit_id") >= pl.sum("count")).item(),
        admissions=bool(roles & Role.ADMISSION),
        discharges=bool(roles & Role.DISCHARGE),
    )
