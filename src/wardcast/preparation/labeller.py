"""One batch of MEDS subjects, through the rules, to running labels and outcomes."""

from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl

from wardcast.clinical.folds.concepts import summarise
from wardcast.clinical.folds.readings import gather
from wardcast.clinical.meanings import Meanings
from wardcast.clinical.outcomes import Evidence, outcome_table
from wardcast.clinical.rules import Rules
from wardcast.preparation.chart import Chart, chart_of
from wardcast.preparation.roles import RoleReader
from wardcast.preparation.rulebook import Rulebook, meanings_of
from wardcast.preparation.survey import Survey
from wardcast.preparation.timescale import data_end
from wardcast.records import Dataset
from wardcast.store import Outcomes


class Labels(NamedTuple):
    chart: Chart
    flags: np.ndarray  # (the chart's steps, concepts)
    evidence: Evidence
    place: np.ndarray  # of the chart's steps among the evidence's


class Labeller:
    def __init__(
        self, book: Rulebook, found: Survey, data: Dataset, meanings: Meanings | None = None, *, bedside: bool = False
    ) -> None:
        self.book, self.code_type = book, pl.Enum(found.codes)
        self.meanings = meanings or meanings_of(found, book.registry, book.mapping)
        self.rules = Rules(book.registry, book.mapping, book.concepts, bedside=bedside)
        self.data_end = data_end(data, found, self.meanings, book.records.timescale)
        self.roles = RoleReader(self.rules, self.meanings, data)
        self.reads_text = bool(self.roles.texts)

    def label(self, events: pl.DataFrame, *, fixed_order: bool) -> Labels:
        rows = events.with_columns(
            pl.col("code").cast(self.code_type).to_physical().cast(pl.Int32), pl.col("time").to_physical()
        ).rechunk()
        chart = chart_of(rows, self.book, self.meanings, self.data_end, fixed_order=fixed_order)
        roles, stays = self.roles.read(rows, chart.subject_id), chart.stays
        readings, place = gather(chart.timeline, chart.open_until, self.roles.marks(roles), self.rules.is_read)
        labelled, _ = self.rules.advance(self.rules.initial_state(), readings)
        times_of = partial(self.roles.times, roles)
        summary = summarise(labelled.flags, readings, len(stays.end))
        evidence = Evidence(
            chart.timeline, stays, labelled, self.book.concepts, summary, times_of, self.data_end, self.book.is_registry
        )
        flags = labelled.flags if len(place) == len(labelled.flags) else labelled.flags[place]
        return Labels(chart, flags, evidence, place)

    def bedside_scores(self, labels: Labels) -> np.ndarray:
        return self.rules.bedside_scores(labels.evidence.labelled)[labels.place]

    def outcomes(self, labels: Labels) -> Outcomes:
        return outcome_table(self.book.outcomes, self.rules, labels.evidence)
