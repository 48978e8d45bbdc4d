"""Label rows, from a cohort or from any MEDS label folder, with their part, fold and weight."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import polars as pl

from wardcast.cohorts.cohort import PARTS, Cohort
from wardcast.cohorts.folder import cohort_at
from wardcast.errors import WardcastError
from wardcast.records import Dataset
from wardcast.records.labels import read_labels

KEYS = ["subject_id", "prediction_time"]
DEVELOPMENT, TEST = PARTS
CENSORED = "are censored"  # the one loss that the weights make up for


@dataclass(frozen=True)
class Questions:
    rows: pl.DataFrame  # KEYS, weight; boolean_value if they have answers; a cohort's part, fold and follow_up_end
    name: str
    cohort: Cohort | None
    dropped: dict[str, int]  # rows, by the step that lost them

    @property
    def delays(self) -> dict[str, int]:
        return self.cohort.about["delays"] if self.cohort else {}

    @property
    def test_period(self) -> np.datetime64 | None:
        period = self.cohort.about["test_period"] if self.cohort else None
        return np.datetime64(period) if period else None

    def keeping(self, is_kept: pl.Expr | pl.Series | np.ndarray, lost: str) -> "Questions":
        """Counts the others as `lost`, and refuses to lose the last row."""
        kept = self.rows.filter(is_kept)
        if len(kept) == len(self.rows):
            return self
        if kept.is_empty():
            raise WardcastError(f"{self.name}: no row is left, as the last {len(self.rows):,} {lost}.")
        dropped = self.dropped | {lost: len(self.rows) - len(kept)}
        return replace(self, rows=kept, dropped=dropped)

    def only(self, is_wanted: pl.Expr, refusal: str) -> "Questions":
        if (rows := self.rows.filter(is_wanted)).is_empty():
            raise WardcastError(f"{self.name}: {refusal}")
        return replace(self, rows=rows)

    def of_subjects(self, splits: pl.DataFrame) -> "Questions":
        """Those of the data's subjects, each with its `split`."""
        rows = self.rows.join(splits, on="subject_id", how="left", maintain_order="left")
        lost = "are of subjects who are not in the data. Check that the labels were made from it"
        return replace(self, rows=rows).keeping(pl.col("split").is_not_null(), lost)

    def require_answers(self) -> None:
        if "boolean_value" not in self.rows.columns:
            raise WardcastError(
                f"{self.name} has no boolean_value: it is a cohort without an outcome, or its labels are not binary. "
                "Such rows can be given to `wardcast predict --at`."
            )

    def require_classes(self, part: str, fewest: int, need: str) -> None:
        rows = self.rows.filter(part=part)
        for answer in (True, False):
            if (found := rows.filter(boolean_value=answer)["subject_id"].n_unique()) < fewest:
                causes = self.cohort.about["problems"] if self.cohort else []
                raise WardcastError(
                    f"{self.name}: the {part} set has {found} subjects whose label is {str(answer).lower()}, "
                    f"and {need} {fewest}. "
                    + " ".join([*causes, self.account() or "No row was dropped here: check the labels."])
                )

    def account(self) -> str:
        causes = "; ".join(f"{count:,} {cause.partition('. ')[0]}" for cause, count in self.dropped.items())
        return f"Of the label rows, {causes}." if causes else ""


def read_questions(source: Path | pl.DataFrame | Cohort, data: Dataset | None) -> Questions:
    cohort = cohort_at(source) if isinstance(source, Path) else source if isinstance(source, Cohort) else None
    name = str(source) if isinstance(source, Path) else "The cohort" if cohort else "The label frame"
    if cohort is not None:
        if cohort.rows.is_empty():
            raise WardcastError(f"{name} has no rows. {' '.join(cohort.about['problems'])}".strip())
        return Questions(cohort.rows, name, cohort, {}).keeping(pl.col("weight") > 0, CENSORED)
    assert not isinstance(source, Cohort)
    rows = read_labels(source, data=data).select(*KEYS, "^boolean_value$", weight=1.0)
    if rows.is_empty():
        raise WardcastError(f"{name} has no label rows. Check the step that made it.")
    questions = Questions(rows.sort(KEYS), name, None, {})
    questions = questions.keeping(pl.struct(pl.all()).is_first_distinct(), "repeat another")
    return questions.keeping(pl.struct(KEYS).is_unique(), "contradict another at the same time")


def in_parts(questions: Questions) -> Questions:
    """A cohort has its own. Other labels follow the data's splits."""
    if questions.cohort is not None:
        return questions
    parts = {"train": DEVELOPMENT, "tuning": DEVELOPMENT, "held_out": TEST}
    rows = questions.rows.with_columns(part=pl.col("split").replace_strict(parts, default=None, return_dtype=pl.String))
    return replace(questions, rows=rows).keeping(
        pl.col("part").is_not_null(), "are in none of the splits train, tuning and held_out"
    )
