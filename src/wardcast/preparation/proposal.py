"""A mapping for a data set's own codes, proposed from its metadata and its values."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import polars as pl

from wardcast.clinical.clues import Clues, Match, fits_role, match_signal, thesaurus
from wardcast.clinical.own_files import Definitions
from wardcast.preparation.rulebook import meanings_of
from wardcast.preparation.survey import Survey, survey
from wardcast.records import Dataset, layout
from wardcast.store import FAMILIES

CODES = "metadata/codes.parquet"
COLUMNS = {
    "description": ("description",),
    "parents": ("parent_codes",),
    "units": ("unit", "units", "valueuom"),
}
LOINC = re.compile(r"(?i)(?:loinc(?:\.org)?\W+|(?:^|//)(?=[\d-]+(?:$|//)))(\d{3,7}-\d)(?![\w-])")
NOT_MEASURED = [FAMILIES.index(name) for name in ("diagnosis", "medication", "procedure", "billing")]
FEWEST_ALIKE = 4  # codes with one beginning, for them to be proposed as one line


class Happening(NamedTuple):
    """The codes that may have a role: one, or all that begin with `prefix`."""

    codes: list[Clues]
    prefix: str | None = None


@dataclass(frozen=True)
class Proposal:
    extends: str
    already_read: list[tuple[str, Clues]]  # by that mapping, each with its signal
    matches: list[Match]
    happenings: dict[str, list[Happening]]  # by role
    role_patterns: dict[str, str]  # of that mapping

    def summary(self) -> dict[str, object]:
        sure = [match for match in self.matches if not match.doubts]
        return {
            "extends": self.extends,
            "signals": list(dict.fromkeys([*(name for name, _ in self.already_read), *(each.signal for each in sure)])),
            "codes_already_read": len(self.already_read),
            "codes_switched_on": len(sure),
            "codes_to_confirm": len(self.matches) - len(sure),
            "roles_to_confirm": list(self.happenings),
        }


def propose(data: Dataset) -> Proposal:
    # The survey counts the values of training subjects, and nothing is fitted here.
    found = survey(replace(data, splits=data.splits.with_columns(split=pl.lit("train"))), None, values=True)
    definitions = Definitions()
    registry, base = definitions.registry, definitions.mapping_for(found.codes)
    meanings, clues = meanings_of(found, registry, base), list(_clues(found, _described(data)))
    signals = list(registry.signals)
    is_withheld = np.any([meanings.roles[role] for role in base.label_only], axis=0)
    rows = sorted(np.flatnonzero(~is_withheld).tolist(), key=lambda row: -clues[row].rows)
    matches = (
        match_signal(clues[row], registry, by_words=meanings.family[row] not in NOT_MEASURED)
        for row in rows
        if meanings.signal[row] < 0
    )
    happenings = {}
    for role in thesaurus().roles:
        others = [clues[row] for row in rows if role not in meanings.roles or not meanings.roles[role][row]]
        if fitting := [each for each in others if fits_role(each.text, role)]:
            happenings[role] = _by_prefix(fitting, found.codes, role)
    return Proposal(
        extends=base.name,
        already_read=[
            (name, clues[row]) for n, name in enumerate(signals) for row in np.flatnonzero(meanings.signal == n)
        ],
        matches=sorted(filter(None, matches), key=lambda match: (signals.index(match.signal), bool(match.doubts))),
        happenings=happenings,
        role_patterns=base.role_patterns(registry),
    )


def _described(data: Dataset) -> dict[str, dict[str, list[str]]]:
    """By code, the distinct texts in each of the metadata's columns. A code may have several rows, or none."""
    described: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    if data.root is None or not (path := data.root / CODES).is_file():
        return described
    with layout.reading(path):
        table = layout.scan(path).collect()
        codes = layout.read_columns(path, ["code"])["code"].cast(pl.String)
    for key, names in COLUMNS.items():
        for column in (column for column in table if column.name.strip().lower() in names):
            for code, cell in zip(codes, column.to_list(), strict=True):
                texts = (str(each) for each in (cell if isinstance(cell, list) else [cell]) if each is not None)
                described[code][key] = list(dict.fromkeys([*described[code][key], *texts]))
    return described


def _clues(found: Survey, described: dict[str, dict[str, list[str]]]) -> Iterator[Clues]:
    is_number = pl.col("value").is_finite()
    uses = found.uses.sort("code", "value").group_by("code", maintain_order=True)
    tallies = uses.agg(pl.sum("count"), pl.col("value").filter(is_number), counts=pl.col("count").filter(is_number))
    for row, count, values, counts in tallies.iter_rows():
        code = found.codes[row]
        written = found.as_written.get(code, code)
        own = described[code if code in described else written]
        yield Clues(
            code=code,
            description="; ".join(own["description"]),
            loinc=list(dict.fromkeys(loinc for text in [*own["parents"], code] for loinc in LOINC.findall(text))),
            # A unit that came with the events outranks the metadata's, which may list those of all the code's rows.
            units=own["units"] if written == code else code.split("//")[-1:],
            rows=count,
            values=np.array(values, float),
            counts=np.array(counts, np.int64),
        )


def _by_prefix(fitting: list[Clues], codes: list[str], role: str) -> list[Happening]:
    """Codes are pooled under their shortest beginning that says the role by itself, and that no other code has."""
    fits = {each.code for each in fitting}
    others, pools = [code for code in codes if code not in fits], defaultdict(list)
    says_it: dict[str, bool] = {}
    for each in fitting:
        prefixes = [each.code[: found.end()] for found in re.finditer("//", each.code)]
        for prefix in set(prefixes) - says_it.keys():
            says_it[prefix] = fits_role(prefix, role) and not any(code.startswith(prefix) for code in others)
        pools[next(filter(says_it.get, prefixes), None)].append(each)
    happenings = []
    for shared, pool in pools.items():
        is_pooled = shared is not None and len(pool) >= FEWEST_ALIKE
        happenings += [Happening(pool, shared)] if is_pooled else [Happening([each]) for each in pool]
    return sorted(happenings, key=lambda happening: -sum(each.rows for each in happening.codes))
