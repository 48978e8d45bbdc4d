"""The codebook: every definition and fitted table that turns MEDS into a model's inputs and targets."""

from collections import Counter
from typing import Any

import numpy as np
import polars as pl

from wardcast.clinical.meanings import Meanings
from wardcast.clinical.own_files import Definitions
from wardcast.errors import WardcastError
from wardcast.history import Panel
from wardcast.preparation.anniversaries import STILL_FOLLOWED
from wardcast.preparation.rulebook import Rulebook, input_rows, meanings_of, rulebook_for, visit_rule
from wardcast.preparation.survey import Survey
from wardcast.preparation.timescale import data_end
from wardcast.records import Dataset
from wardcast.records.drugs import normalise_drug
from wardcast.store import Codes
from wardcast.tokens.roll_up import RollUp
from wardcast.tokens.vocabulary import Vocabulary, fit_vocabulary

MOST_FACTS, MOST_KINDS = 32, 256


class Codebook(Rulebook):
    vocabulary: Vocabulary
    panel: Panel
    pseudotime: bool  # its dates are made up from offsets
    shifted: bool  # by another amount for each patient
    registry_end: int | None  # until when a registry follows everyone

    def roll_up(self) -> RollUp:
        return RollUp(self.registry, self.records)

    def rows_for(self, codes: list[str], forms: list[str], meanings: Meanings) -> Codes:
        """`forms` are the codes as their tokens are looked up."""
        facts = {code: place for place, code in enumerate(self.panel.facts)}
        kinds = list(map(self.roll_up().kind, codes)) if self.is_registry else codes
        return Codes(
            family=meanings.family,
            roles=meanings.role_bits,
            drug_classes=meanings.drug_classes,
            fact=np.array(
                [facts.get(code, facts.get(kind, -1)) for code, kind in zip(codes, kinds, strict=True)], np.int16
            ),
            **self.vocabulary.lookup(forms, meanings, self.registry, self.roll_up()),
        )


def fit_codebook(found: Survey, data: Dataset, definitions: Definitions) -> Codebook:
    """Everything here comes from the training split alone."""
    registry, uses = definitions.registry, found.uses.filter("train")
    mapping = definitions.mapping_for([found.codes[row] for row in uses["code"].unique()])
    meanings = meanings_of(found, registry, mapping)
    rulebook = rulebook_for(data, uses, meanings, registry, mapping, records=definitions.records)
    uses = uses.filter(input_rows(meanings, mapping, uses["code"].to_numpy(), uses["static"].to_numpy()))
    if uses["static"].all() and data.cut_off is not None:
        raise WardcastError(
            f"Setting before: the training split has no events before {data.cut_off.date()}. Give a later date."
        )
    if uses["static"].all():
        raise WardcastError(
            "The training split has no timed events besides births and labels. Check the `time` and `code` columns."
        )
    code = uses["code"].to_numpy()
    signal, value = meanings.readings(code, uses["value"].to_numpy())
    roll_up, kinds = RollUp(registry, rulebook.records), list[str]()
    vocabulary = fit_vocabulary(found.codes, meanings, registry, roll_up, uses.with_columns(value=value))
    if rulebook.is_registry:
        vocabulary = vocabulary.model_copy(update={"tokens": list(dict.fromkeys([*vocabulary.tokens, STILL_FOLLOWED]))})
        is_plain = (meanings.role_bits[code] == 0) & (meanings.signal[code] < 0) & ~uses["static"].to_numpy()
        kinds = _commonest_kinds(found.codes, uses.filter(is_plain), roll_up)

    signals = [name for index, name in enumerate(registry.signals) if index in signal]
    drugs_used = np.bitwise_or.reduce(meanings.drug_classes[code])
    facts = (
        uses.filter(pl.col("static") & pl.Series(meanings.role_bits[code] == 0)).group_by("code").agg(pl.sum("count"))
    )
    static = [found.codes[row] for row in facts.sort(-pl.col("count"), "code")["code"].head(MOST_FACTS)]
    panel = Panel(
        registry=list(registry.signals),
        signals={name: list(registry.signals[name].usual) for name in signals},
        drug_classes={name: bit for bit, name in enumerate(registry.drug_classes) if drugs_used >> bit & 1},
        facts=list(dict.fromkeys(static + kinds)),
        windows_hours=rulebook.records.windows_hours or [],
    )
    return Codebook(**dict(rulebook), vocabulary=vocabulary, panel=panel, **_dates(data, found, rulebook))


def _commonest_kinds(codes: list[str], uses: pl.DataFrame, roll_up: RollUp) -> list[str]:
    counts = Counter[str]()
    for row, count in uses.group_by("code").agg(pl.sum("count")).iter_rows():
        counts[roll_up.kind(codes[row])] += count
    frequent = (kind for kind in counts if counts[kind] >= roll_up.fewest_uses)
    return sorted(frequent, key=lambda kind: (-counts[kind], kind))[:MOST_KINDS]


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
    book = book.model_copy(update={"mapping": mapping, "visits": visits})
    return book.model_copy(update=_dates(data, found, book))


def _dates(data: Dataset, found: Survey, book: Rulebook) -> dict[str, Any]:
    declared, end = data.metadata.get("dates"), None
    if book.is_registry:
        end = data_end(data, found, meanings_of(found, book.registry, book.mapping), "registry")
    is_pseudotime = declared == "pseudotime" or book.mapping.has_pseudotime
    return {"pseudotime": is_pseudotime, "shifted": declared == "shifted", "registry_end": end}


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
