"""One batch of MEDS subjects as rows of the store's tables."""

from typing import Any

import numpy as np
import polars as pl

from wardcast.clinical.outcomes import outcome_table
from wardcast.clinical.rules import Rules
from wardcast.clinical.visits import LATE_DISCHARGE, find_visits
from wardcast.preparation.codebook import Codebook, input_rows, learned_forms, meanings_of
from wardcast.preparation.order import order_within, run_starts
from wardcast.preparation.survey import Survey
from wardcast.records import Dataset
from wardcast.store import NEVER, Codes, Events, Role, Steps, Subjects, Timeline, Visits
from wardcast.tokens.vocabulary import UNKNOWN

LOWEST = -(2**63)  # stands in for null, which sorts first


class Encoder:
    def __init__(self, book: Codebook, found: Survey, data: Dataset, splits: list[str]) -> None:
        codes = found.codes
        self.book, self.code_type = book, pl.Enum(codes)
        self.subjects = data.splits.join(data.groups, on="subject_id").with_columns(
            pl.col("split").cast(pl.Enum(splits)).to_physical().cast(pl.Int32)
        )
        self.meanings = meanings_of(found, book.registry, book.mapping)
        self.rules = Rules(book.registry, book.concepts)
        facts = {code: place for place, code in enumerate(book.panel.facts)}
        self.codes = Codes(
            family=self.meanings.family,
            roles=self.meanings.role_bits,
            drug_classes=self.meanings.drug_classes,
            fact=np.array([facts.get(code, -1) for code in codes], np.int16),
            **book.vocabulary.lookup(
                learned_forms(found, book.vocabulary, self.meanings), self.meanings, book.registry
            ),
        )

    def encode(self, events: pl.DataFrame, written: dict[str, int]) -> tuple[dict[str, Any], dict[str, int]]:
        """The tables, numbered on from the `written` rows of each, and what became of the rows of `events`."""
        rows = events.with_columns(
            pl.col("code").cast(self.code_type).to_physical().cast(pl.Int32), pl.col("time").to_physical()
        )
        inputs, counts = self._inputs(rows)
        steps = run_starts(inputs["subject_id"].to_numpy(), inputs["time"].to_numpy())
        offsets = np.append(steps, len(inputs))
        time, owner = inputs["time"].to_numpy()[steps], inputs["subject_id"].to_numpy()[steps]
        subject_id, first_step, step_count = np.unique(owner, return_index=True, return_counts=True)
        starts = np.zeros(len(time), bool)
        starts[first_step] = True

        def per_step(combine: np.ufunc, values: np.ndarray) -> np.ndarray:
            return combine.reduceat(values, offsets[:-1])

        subjects = pl.DataFrame({"subject_id": subject_id}).with_row_index("subject").cast({"subject": pl.Int64})
        role_times = self._role_times(rows, subjects)
        birth = np.full(len(subjects), NEVER)
        np.minimum.at(birth, role_times["birth"]["subject"].to_numpy(), role_times["birth"]["time"].to_numpy())

        code, charted = inputs["code"].to_numpy(writable=True), inputs["numeric_value"].to_numpy()
        signal, value = self.meanings.readings(code, charted)
        new_id, has_id = (per_step(np.logical_or, inputs[name].to_numpy()) for name in ("new_id", "has_id"))
        # Stays overlap by minutes or hours. The earlier one's late discharge must not close the one that has begun.
        late = inputs["earlier_id"].to_numpy() & ~np.repeat(new_id, np.diff(offsets)) & self.book.visits.ids
        bits = self.codes.roles[code]
        bits[late & (bits & Role.DISCHARGE.value > 0)] ^= Role.DISCHARGE.value | LATE_DISCHARGE
        roles = per_step(np.bitwise_or, bits)
        visit, stays = find_visits(self.book.visits, time, starts, roles, new_id, has_id)
        timeline = Timeline(time, starts, visit, np.repeat(birth, step_count), offsets, code, signal, value)
        flags, _ = self.rules.advance(self.rules.initial_state(), timeline)
        by_concept = dict(zip(self.book.concepts, flags.T, strict=True))
        outcomes = outcome_table(
            list(self.book.outcomes.values()), self.book.mapping, timeline, stays, by_concept, role_times
        )

        listed = subjects.join(self.subjects, on="subject_id", how="left", maintain_order="left")
        group, split = listed["group_id"].to_numpy(), listed["split"].to_numpy()
        static_count = per_step(np.add, inputs["static"].to_numpy().astype(np.int64))[first_step]
        subject_of_visit = np.searchsorted(first_step, stays.first_step, side="right") - 1
        visit = np.where(visit >= 0, visit + written["visits"], -1)
        tables = {
            "events": Events(code, signal, value),
            "steps": Steps(time, offsets[:-1] + written["events"], np.diff(offsets), visit, flags),
            "subjects": Subjects(
                subject_id, group, split, birth, first_step + written["steps"], step_count, static_count
            ),
            "visits": Visits(subject_of_visit + written["subjects"], time[stays.first_step], stays.closed_at),
            "outcomes": outcomes,
        }
        has_value = ~np.isnan(charted)
        return tables, counts | {
            "events": len(code),
            "events_with_unknown_tokens": int((self.codes.tokens == UNKNOWN).all(axis=1)[code].sum()),
            "values_implausible": int((has_value & np.isnan(value)).sum()),
            "values_in_unknown_units": int((has_value & self.meanings.unknown_unit[code]).sum()),
        }

    def _inputs(self, rows: pl.DataFrame) -> tuple[pl.DataFrame, dict[str, int]]:
        """The rows that a model reads, in an order independent of the file's. Static facts get the first time."""
        static = rows["time"].is_null().to_numpy()
        is_input = input_rows(self.meanings, self.book.mapping, rows["code"].to_numpy(), static)
        subject, time = rows["subject_id"].to_numpy(), rows["time"].fill_null(LOWEST).to_numpy()
        order = order_within(
            np.append(run_starts(subject, time), len(rows)),
            rows["code"].to_numpy(writable=True),
            rows["numeric_value"].fill_null(-np.inf).to_numpy(writable=True),
            rows["visit_id"].fill_null(LOWEST).to_numpy(writable=True),
        )
        firsts = run_starts(subject)
        has_timed = np.repeat(np.logical_or.reduceat(is_input & ~static, firsts), np.diff(firsts, append=len(rows)))
        inputs = rows[order[(is_input & has_timed)[order]]]
        inputs = inputs.with_columns(
            pl.col("time").backward_fill(), static=pl.col("time").is_null(), new_id=_first_of_each_visit_id(inputs)
        )
        is_latest = pl.col("visit_id") == pl.when("new_id").then("visit_id").forward_fill()
        inputs = inputs.with_columns(has_id=is_latest.fill_null(False), earlier_id=~is_latest.fill_null(True))
        return inputs, {
            "births_and_labels": int((~is_input & ~static).sum()),
            "dropped_happening_without_time": int((~is_input & static).sum()),
            "dropped_subject_without_timed_events": int(is_input.sum()) - len(inputs),
        }

    def _role_times(self, rows: pl.DataFrame, subjects: pl.DataFrame) -> dict[str, pl.DataFrame]:
        roles = self.meanings.roles
        marked = rows.filter(np.any(list(roles.values()), axis=0)[rows["code"].to_numpy()]).drop_nulls("time")
        marked = marked.join(subjects, on="subject_id", maintain_order="left")
        return {
            role: marked.filter(has[marked["code"].to_numpy()]).select("subject", "time") for role, has in roles.items()
        }


def _first_of_each_visit_id(inputs: pl.DataFrame) -> np.ndarray:
    """Marks the timed row at which a subject first has each visit id."""
    ids = inputs.select("subject_id", "visit_id", "time").with_row_index("row").drop_nulls()
    changes = ids[run_starts(ids["subject_id"].to_numpy(), ids["visit_id"].to_numpy())]
    is_first = np.zeros(len(inputs), bool)
    is_first[changes.unique(["subject_id", "visit_id"], keep="first")["row"].to_numpy()] = True
    return is_first
