"""One batch of MEDS subjects, through the rules, to running labels and outcomes."""

import re
from datetime import datetime, timedelta
from typing import NamedTuple

import numpy as np
import polars as pl

from wardcast.clinical.coverage import SIDECARS
from wardcast.clinical.folds.concepts import summarise
from wardcast.clinical.folds.readings import STOP, Marks, gather
from wardcast.clinical.meanings import Meanings
from wardcast.clinical.outcomes import Evidence, outcome_table
from wardcast.clinical.rules import Rules
from wardcast.errors import WardcastError
from wardcast.preparation.chart import LOWEST, Chart, chart_of
from wardcast.preparation.rulebook import Rulebook, meanings_of
from wardcast.preparation.survey import Survey
from wardcast.records import Dataset
from wardcast.records.sidecars import has_sidecar, sidecar_times
from wardcast.store import NEVER, Outcomes


class Labels(NamedTuple):
    chart: Chart
    flags: np.ndarray  # (the chart's steps, concepts)
    evidence: Evidence


class Labeller:
    def __init__(self, book: Rulebook, found: Survey, data: Dataset, meanings: Meanings | None = None) -> None:
        self.book, self.code_type = book, pl.Enum(found.codes)
        self.meanings = meanings or meanings_of(found, book.registry, book.mapping)
        self.rules = Rules(book.registry, book.mapping, book.concepts)
        self.data_end = _data_end(data, found, self.meanings.roles["admission"])
        self.reads_text = any(has.any() for role, has in self.meanings.roles.items() if role in book.mapping.role_texts)
        self.sidecars = [
            sidecar_times(data, name).with_columns(pl.col("time").to_physical(), role=pl.lit(role))
            for role, name in SIDECARS.items()
            if has_sidecar(data, name)
        ]
        self.knows_infections = all(
            has_sidecar(data, name) or role in self.meanings.roles for role, name in SIDECARS.items()
        )
        unread = {"birth", "female", "male", *book.mapping.label_only}
        unread -= {alert.role for alert in book.outcomes.values()} | {book.mapping.cut_short_by}
        self.wiring = _wiring(self.rules)
        roles = {
            role: has for role, has in self.meanings.roles.items() if role not in unread or role in self.wiring["role"]
        }
        self.has_role = np.any(list(roles.values()), axis=0)
        self.role_type = pl.Enum(sorted({*self.meanings.roles, *self.wiring["role"], *SIDECARS}))
        pairs = [(code, role) for role, has in roles.items() for code in np.flatnonzero(has).tolist()]
        self.roles_of_codes = pl.DataFrame(pairs, {"code": pl.Int32, "role": self.role_type}, orient="row")

    def label(self, events: pl.DataFrame, *, fixed_order: bool) -> Labels:
        rows = events.with_columns(
            pl.col("code").cast(self.code_type).to_physical().cast(pl.Int32), pl.col("time").to_physical()
        ).rechunk()
        chart = chart_of(rows, self.book, self.meanings, fixed_order=fixed_order)
        roles, stays = self._roles(rows, chart), chart.stays
        readings, place = gather(chart.timeline, chart.open_until, self._marks(roles, chart), self.rules.is_read)
        labelled, _ = self.rules.advance(self.rules.initial_state(), readings)

        def times_of(role: str) -> pl.DataFrame:
            return roles.filter(
                pl.col("role").is_in([role] * (role in self.role_type.categories)), pl.col("time") > LOWEST
            ).select("subject", "time")

        summary = summarise(labelled.flags, readings, len(stays.end))
        evidence = Evidence(chart.timeline, stays, labelled, self.book.concepts, summary, times_of, self.data_end)
        return Labels(chart, labelled.flags if len(place) == len(labelled.flags) else labelled.flags[place], evidence)

    def outcomes(self, labels: Labels) -> Outcomes:
        return outcome_table(self.book.outcomes, self.rules, labels.evidence)

    def _roles(self, rows: pl.DataFrame, chart: Chart) -> pl.DataFrame:
        """`subject`, `time`, `role` and `numeric_value` of each role that a row has, in order."""
        marked = rows.filter(self.has_role[rows["code"].to_numpy()]).join(
            self.roles_of_codes, on="code", maintain_order="left"
        )
        for role, pattern in self.book.mapping.role_texts.items() if self.reads_text else ():
            if role in self.meanings.roles:
                # A result that is a number is its own text.
                text = pl.coalesce("text_value", pl.col("numeric_value").cast(pl.String))
                texts = marked.filter(role=role).select(text).to_series().drop_nulls().unique()
                fitting = list(filter(re.compile(pattern).search, texts))
                marked = marked.filter((pl.col("role") != role) | text.is_in(fitting))
        parts = [marked.select("subject_id", pl.col("time").fill_null(LOWEST), "role", "numeric_value")]
        parts += [rows.cast({"role": self.role_type}) for rows in self.sidecars]
        subjects = pl.DataFrame({"subject_id": chart.subject_id, "subject": np.arange(len(chart.subject_id))})
        roles = pl.concat(parts, how="diagonal").join(subjects, on="subject_id", maintain_order="left")
        return roles.sort("subject", "time") if self.sidecars else roles

    def _marks(self, roles: pl.DataFrame, chart: Chart) -> Marks:
        """A role without a time counts only if it excludes the patient, and then from the start."""
        marks = roles.join(self.wiring.cast({"role": self.role_type}), on="role", maintain_order="left")
        marks = marks.filter((pl.col("time") > LOWEST) | pl.col("excludes"))
        charted = pl.col("numeric_value").cast(pl.Float64)
        value = pl.when(pl.col("reads_dose") & (charted > 0)).then(charted).otherwise(pl.coalesce("value", charted))
        # This precedes every date, and leaves room to subtract a window.
        marks = marks.select("subject", pl.col("time").clip(LOWEST // 4), "channel", value)
        return Marks(*(column.to_numpy(writable=True) for column in marks))


def _wiring(rules: Rules) -> pl.DataFrame:
    """The channels on which each role's codes are read. `value` replaces the charted one, unless that is a dose."""
    excluding, infusions = (
        {role for rule in rules.registry.concepts.values() for role in rule.unless},
        rules.mapping.infusions,
    )
    rows: list[tuple[str, int, float | None, bool, bool]] = []
    for name, channel in rules.channels.items():
        kind, _, role = name.partition(":")
        if kind in ("role", "code"):
            rows.append((role, channel, None, False, role in excluding))
        elif kind == "course":
            course, has_doses = (
                rules.registry.courses[role],
                bool(infusions and infusions.has_doses and role in infusions.drugs),
            )
            rows += [
                (course.start, channel, course.usual_dose, has_doses, False),
                (course.stop, channel, STOP, False, False),
            ]
    types = {
        "role": pl.String,
        "channel": pl.Int32,
        "value": pl.Float64,
        "reads_dose": pl.Boolean,
        "excludes": pl.Boolean,
    }
    return pl.DataFrame(rows, types, orient="row")


def _data_end(data: Dataset, found: Survey, is_admission: np.ndarray) -> int:
    """As declared, or else the latest admission of anyone. Dates that are not real have no common end."""
    if (declared := data.metadata.get("data_end")) is not None:
        try:
            end = datetime.fromisoformat(declared).replace(tzinfo=None)
        except (TypeError, ValueError) as error:
            raise WardcastError(
                f'{data.name}: "data_end" in dataset.json is not a date. Write it as "2024-12-31".'
            ) from error
        return (end - datetime(1970, 1, 1)) // timedelta(microseconds=1)
    if data.metadata.get("dates") in ("shifted", "pseudotime"):
        return NEVER
    return int(found.last_time[is_admission].max(initial=-NEVER))
