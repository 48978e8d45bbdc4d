"""One batch of MEDS subjects as rows of the store's tables."""

from typing import Any

import numpy as np
import polars as pl

from wardcast.preparation.anniversaries import with_anniversaries, with_their_code
from wardcast.preparation.codebook import Codebook, learned_forms
from wardcast.preparation.labeller import Labeller
from wardcast.preparation.survey import Survey
from wardcast.records import Dataset
from wardcast.store import Events, Steps, Subjects, Visits
from wardcast.tokens.vocabulary import UNKNOWN


class Encoder:
    def __init__(self, book: Codebook, found: Survey, data: Dataset, splits: list[str]) -> None:
        found = with_their_code(found) if book.is_registry else found
        self.labeller = Labeller(book, found, data, bedside=True)
        self.subjects = data.splits.join(data.groups, on="subject_id").with_columns(
            pl.col("split").cast(pl.Enum(splits)).to_physical().cast(pl.Int32)
        )
        self.meanings = meanings = self.labeller.meanings
        forms = learned_forms(found, book.vocabulary, meanings)
        self.names = dict(zip(found.codes, map(book.roll_up().name, forms), strict=True))
        self.codes = book.rows_for(found.codes, forms, meanings)

    def encode(self, events: pl.DataFrame, written: dict[str, int]) -> tuple[dict[str, Any], dict[str, int]]:
        """The tables, numbered on from the `written` rows of each, and what became of the rows of `events`."""
        labeller, read = self.labeller, len(events)
        if labeller.book.is_registry:
            events = with_anniversaries(events, labeller.book, self.meanings, labeller.code_type, labeller.data_end)
        labels, added = labeller.label(events, fixed_order=True), len(events) - read
        chart = labels.chart
        time, _, visit, birth, offsets, code, signal, value = chart.timeline
        listed = pl.DataFrame({"subject_id": chart.subject_id})
        listed = listed.join(self.subjects, on="subject_id", how="left", maintain_order="left")
        visit = np.where(visit >= 0, visit + written["visits"], -1)
        bedside = labeller.bedside_scores(labels)
        tables = {
            "events": Events(code, signal, value),
            "steps": Steps(time, offsets[:-1] + written["events"], np.diff(offsets), visit, labels.flags, bedside),
            "subjects": Subjects(
                subject_id=chart.subject_id,
                group=listed["group_id"].to_numpy(),
                split=listed["split"].to_numpy(),
                birth=birth[chart.first_step],
                first_step=chart.first_step + written["steps"],
                step_count=np.diff(chart.first_step, append=len(time)),
                static_count=chart.static_count,
            ),
            "visits": Visits(
                chart.subject_of_visit + written["subjects"], time[chart.stays.first_step], chart.stays.closed_at
            ),
            "outcomes": labeller.outcomes(labels),
        }
        unknown = int((self.codes.tokens == UNKNOWN).all(axis=1)[code].sum())
        counts = {"events": len(code) - added, "events_with_unknown_tokens": unknown, "added_still_followed": added}
        return tables, chart.counts | counts
