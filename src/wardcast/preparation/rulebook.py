"""The rulebook: the definitions that label a data set, resolved against its codes. Nothing in it is fitted."""

import logging
from collections import Counter
from typing import Any

import numpy as np
import polars as pl

from wardcast.clinical.coverage import SIDECARS, Coverage, coverage
from wardcast.clinical.definitions import Alert, Definition, Mapping, Registry
from wardcast.clinical.meanings import Meanings, resolve
from wardcast.clinical.visits import VisitRule
from wardcast.preparation.survey import Survey
from wardcast.preparation.timescale import recognise_timescale
from wardcast.records import Dataset
from wardcast.records.sidecars import has_rows, has_sidecar
from wardcast.store import FAMILIES, RecordSettings, Role

log = logging.getLogger(__name__)
DATED_FAMILIES = [FAMILIES.index(name) for name in FAMILIES if name not in ("demographic", "other")]


class Rulebook(Definition):
    registry: Registry
    mapping: Mapping
    visits: VisitRule
    records: RecordSettings  # with the defaults filled in
    coverage: Coverage
    concepts: list[str]
    outcomes: dict[str, Alert]  # the alert events, then the onset of every other concept

    @property
    def is_registry(self) -> bool:
        return self.records.timescale == "registry"


def rulebook_for(
    data: Dataset,
    uses: pl.DataFrame,
    meanings: Meanings,
    registry: Registry,
    mapping: Mapping,
    *,
    whole_mapping: bool = False,
    records: RecordSettings | None = None,
) -> Rulebook:
    """What the `uses` of a survey support; with `whole_mapping`, also what the mapping's other codes would."""
    code = uses["code"].to_numpy()
    signals = meanings.signal[code[uses["with_value"].to_numpy() > 0]]
    present = {f"signal:{name}" for place, name in enumerate(registry.signals) if place in signals}
    present |= {f"role:{role}" for role, has in meanings.roles.items() if has[code].any()}
    is_there = has_sidecar if whole_mapping else has_rows
    present |= {f"role:{role}" for role, sidecar in SIDECARS.items() if is_there(data, sidecar)}
    if whole_mapping:
        present |= {f"signal:{name}" for name in [*mapping.items, *mapping.codes]}
        present |= {f"role:{role}" for role in meanings.roles}
    covered = coverage(registry, mapping, present)
    onsets: dict[str, Any] = {name: Alert(concept=name) for name in covered.concepts if name not in registry.alerts}
    visits = visit_rule(uses, meanings, mapping)
    return Rulebook(
        registry=registry,
        mapping=mapping,
        visits=visits,
        records=(records or RecordSettings()).filled(
            recognise_timescale(timed_inputs(uses, meanings, mapping), visits)
        ),
        coverage=covered,
        concepts=covered.concepts,
        outcomes=registry.alerts | onsets,
    )


def warn_of_losses(counts: Counter[str], codes: list[str], meanings: Meanings, mapping: Mapping | None) -> None:
    """What the labels lack, and the caveat of the `mapping`."""
    if undated := counts["dropped_happening_without_time"]:
        log.warning("%d rows were dropped: they have no time, and may tell of what came later.", undated)
    if implausible := counts["values_implausible"]:
        log.info("%d values are impossible for their signal, and no rule reads them.", implausible)
    if counts["values_in_unknown_units"]:
        named = [code for code, unknown in zip(codes, meanings.unknown_unit, strict=True) if unknown]
        log.warning("No rule reads these codes, whose units cannot be converted: %s", ", ".join(named[:10]))
    if mapping and mapping.caveat:
        log.warning(mapping.caveat)


def meanings_of(found: Survey, registry: Registry, mapping: Mapping) -> Meanings:
    """A code keeps its roles when a modifier is joined to it: a vasopressor start with a unit is still one."""
    meanings = resolve(found.codes, registry, mapping)
    if rows := [row for row, code in enumerate(found.codes) if code in found.as_written]:
        written = resolve([found.as_written[found.codes[row]] for row in rows], registry, mapping)
        for role, has in written.roles.items():
            meanings.roles[role][rows] |= has
    return meanings


def input_rows(meanings: Meanings, mapping: Mapping, code: np.ndarray, static: np.ndarray) -> np.ndarray:
    """Which rows a model may read.

    A birth gives an age, not an event. A label is judged in hindsight. A death, result, drug or diagnosis without a
    time would pass for a static fact, and tell the first step what comes later.
    """
    never = np.any([has for role, has in meanings.roles.items() if role in ("birth", *mapping.label_only)], axis=0)
    happenings = [codes for role, codes in meanings.roles.items() if role not in ("female", "male")]
    happenings += [np.isin(meanings.family, DATED_FAMILIES), meanings.signal >= 0]
    return ~never[code] & ~(static & np.any(happenings, axis=0)[code])


def timed_inputs(uses: pl.DataFrame, meanings: Meanings, mapping: Mapping) -> pl.DataFrame:
    static = uses["static"].to_numpy()
    return uses.filter(input_rows(meanings, mapping, uses["code"].to_numpy(), static) & ~static)


def visit_rule(uses: pl.DataFrame, meanings: Meanings, mapping: Mapping) -> VisitRule:
    timed = timed_inputs(uses, meanings, mapping)
    roles = np.bitwise_or.reduce(meanings.role_bits[timed["code"].to_numpy()])
    return VisitRule(
        ids=timed.select(2 * pl.sum("with_visit_id") >= pl.sum("count")).item(),
        admissions=bool(roles & Role.ADMISSION),
        discharges=bool(roles & Role.DISCHARGE),
    )
