"""The codebook: every definition and fitted table that turns MEDS into a model's inputs and targets."""

from typing import Any

import numpy as np
import polars as pl

from wardcast.clinical.definitions import Mapping
from wardcast.clinical.meanings import Meanings
from wardcast.clinical.own_files import Definitions
from wardcast.errors import WardcastError
from wardcast.history import Panel
from wardcast.preparation.rulebook import Rulebook, input_rows, meanings_of, rulebook_for, visit_rule
from wardcast.preparation.survey import Survey
from wardcast.records import Dataset
from wardcast.records.drugs import normalise_drug
from wardcast.store import Codes
from wardcast.tokens.vocabulary import Vocabulary, fit_vocabulary

MOST_FACTS = 32


class Codebook(Rulebook):
    vocabulary: Vocabulary
    panel: Panel
    pseudotime: bool  # its dates are made up from offsets
    shifted: bool  # by another amount for each patient

    def rows_for(self, codes: list[str], forms: list[str], meanings: Meanings) -> Codes:
        """`forms` are the codes as their tokens are looked up."""
        facts = {code: place for place, code in enumerate(self.panel.facts)}
        return Codes(
            family=meanings.family,
            roles=meanings.role_bits,
            drug_classes=meanings.drug_classes,
            fact=np.array([facts.get(code, -1) for code in codes], np.int16),
            **self.vocabulary.lookup(forms, meanings, self.registry),
        )


def fit_codebook(found: Survey, data: Dataset, definitions: Definitions) -> Codebook:
    """Everything here comes from the training split alone."""
    registry, uses = definitions.registry, found.uses.filter("train")
    mapping = definitions.mapping_for([found.codes[row] for row in uses["code"].unique()])
    meanings = meanings_of(found, registry, mapping)
    rulebook = rulebook_for(data, uses, meanings, registry, mapping)
    uses = uses.filter(input_rows(meanings, mapping, uses["code"].to_numpy(), uses["static"].to_numpy()))
    if uses["static"].all():
        raise WardcastError(
            "The training split has no timed events besides births and labels. Check the `time` and `code` columns."
        )
    code = uses["code"].to_numpy()
    signal, value = meanings.readings(code, uses["value"].to_numpy())
    vocabulary = fit_vocabulary(found.codes, meanings, registry, uses.with_columns(value=value))

    signals = [name for index, name in enumerate(registry.signals) if index in signal]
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
    return Codebook(**dict(rulebook), vocabulary=vocabulary, panel=panel, **_dates(data, mapping))


def adapt_codebook(
    book: Codebook, found: Survey, data: Dataset, definitions: Definitions | None, *, own_visits: bool = False
) -> Codebook:
    """A run's codebook for other data. Another source brings its own mapping and visits; nothing fitted changes.

    Forecasts keep the run's rule for visits, so that they do not depend on who else is in the data. Outcomes need
    `own_visits`: in data that charts no discharges, the run's rule would take every survivor for censored.
    """
    mapping = (definitions or Definitions(book.registry)).mapping_for(found.codes, book.mapping)
    if mapping != book.mapping or own_visits:
        uses = found.uses.filter("train") if found.uses["train"].any() else found.uses
        visits = visit_rule(uses, meanings_of(found, book.registry, mapping), mapping)
    else:
        visits = book.visits.model_copy(update={"ids": book.visits.ids and bool(found.uses["with_visit_id"].sum())})
    return book.model_copy(update={"mapping": mapping, "visits": visits, **_dates(data, mapping)})


def _dates(data: Dataset, mapping: Mapping) -> dict[str, Any]:
    declared = data.metadata.get("dates")
    return {"pseudotime": declared == "pseudotime" or mapping.has_pseudotime, "shifted": declared == "shifted"}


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
