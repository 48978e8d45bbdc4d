"""The rows that have a role, with the sidecars' rows, and the marks that the rules read for them."""

import re
from typing import NamedTuple

import numpy as np
import polars as pl

from wardcast.clinical.coverage import SIDECARS
from wardcast.clinical.folds.readings import STOP, Marks
from wardcast.clinical.meanings import Meanings
from wardcast.clinical.rules import Rules
from wardcast.records import Dataset
from wardcast.records.sidecars import has_sidecar, sidecar_times

UNDATED = -(2**61)  # precedes every date, and leaves room to subtract a window


class Wire(NamedTuple):
    """A channel on which a role is read."""

    role: str
    channel: int
    value: float | None = None  # in place of the charted one
    reads_dose: bool = False  # unless that is a dose
    excludes: bool = False


class RoleReader:
    def __init__(self, rules: Rules, meanings: Meanings, data: Dataset) -> None:
        wires = wires_of(rules)
        self.role_type = pl.Enum(sorted({*meanings.roles, *(wire.role for wire in wires)}))
        types = (self.role_type, pl.Int32, pl.Float64, pl.Boolean, pl.Boolean)
        self.wires = pl.DataFrame(wires, dict(zip(Wire._fields, types, strict=True)), orient="row")
        pairs = [(code, role) for role, has in meanings.roles.items() for code in np.flatnonzero(has).tolist()]
        self.roles_of_codes = pl.DataFrame(pairs, {"code": pl.Int32, "role": self.role_type}, orient="row")
        self.has_role = np.any(list(meanings.roles.values()), axis=0)
        occurring = set(self.roles_of_codes["role"].unique())
        self.texts = {role: pattern for role, pattern in rules.mapping.role_texts.items() if role in occurring}
        self.sidecars = {
            role: sidecar_times(data, name).with_columns(
                pl.col("time").to_physical(), role=pl.lit(role, self.role_type)
            )
            for role, name in SIDECARS.items()
            if has_sidecar(data, name)
        }
        self.knows_infections = all(role in self.sidecars or role in meanings.roles for role in SIDECARS)

    def read(self, rows: pl.DataFrame, subject_id: np.ndarray) -> pl.DataFrame:
        """`subject` (a place in `subject_id`), `time`, `role` and `numeric_value`, in order of the first two."""
        marked = rows.filter(self.has_role[rows["code"].to_numpy()])
        marked = marked.join(self.roles_of_codes, on="code", maintain_order="left")
        text = pl.coalesce("text_value", pl.col("numeric_value").cast(pl.String))  # a number is its own text
        for role, pattern in self.texts.items():
            own = marked.with_row_index("row").filter(role=role).select("row", text=text)
            fitting = list(filter(re.compile(pattern).search, own["text"].drop_nulls().unique()))
            others = own.filter(~pl.col("text").is_in(fitting).fill_null(False))["row"]
            marked = marked.filter(~pl.row_index().is_in(others.implode()))
        marked = marked.select("subject_id", pl.col("time").fill_null(UNDATED), "role", "numeric_value")
        subjects = pl.DataFrame({"subject_id": subject_id, "subject": np.arange(len(subject_id))})
        roles = pl.concat([marked, *self.sidecars.values()], how="diagonal")
        roles = roles.join(subjects, on="subject_id", maintain_order="left")
        return roles.sort("subject", "time") if self.sidecars else roles

    def times(self, roles: pl.DataFrame, role: str) -> pl.DataFrame:
        own = roles.filter(role=role) if role in self.role_type.categories else roles.clear()
        return own.filter(pl.col("time") > UNDATED).select("subject", "time")

    def marks(self, roles: pl.DataFrame) -> Marks:
        """A role without a time counts only if it excludes the patient, and then from the start."""
        marks = roles.join(self.wires, on="role", maintain_order="left")
        marks = marks.filter((pl.col("time") > UNDATED) | pl.col("excludes"))
        charted = pl.col("numeric_value").cast(pl.Float64)
        value = pl.when(pl.col("reads_dose") & (charted > 0)).then(charted).otherwise(pl.coalesce("value", charted))
        return Marks(*(column.to_numpy(writable=True) for column in marks.select("subject", "time", "channel", value)))


def wires_of(rules: Rules) -> list[Wire]:
    excluding = {role for rule in rules.registry.concepts.values() for role in rule.unless}
    infusions, wires = rules.mapping.infusions, []
    dosed = infusions.drugs if infusions and infusions.has_doses else {}
    for key, channel in rules.channels.items():
        kind, _, name = key.partition(":")
        if kind in ("role", "code"):
            wires.append(Wire(name, channel, excludes=name in excluding))
        elif kind == "course":
            course = rules.registry.courses[name]
            wires += [Wire(course.start, channel, course.usual_dose, name in dosed), Wire(course.stop, channel, STOP)]
    return wires
