"""Which features the GBM owes its score to: it is refitted without each group of them, and on each alone."""

from typing import ClassVar, Literal

import polars as pl

from wardcast.evaluation.aggregates import Asked, Counted, Interval, Provenance, Result
from wardcast.evaluation.bench import Bench

Group = Literal["static", "recency", "latest_value", "summary_statistics", "counts"]


class AblationCell(Counted, Asked):
    scorer: Literal["model", "gbm"]
    features: Literal["all", "without", "only"]
    group: Group | None = None
    difference: float | None = None  # its AUROC minus that of the GBM with all features
    difference_ci: Interval | None = None
    share: float | None = None  # of the GBM's lead over the model: lost without the group, or kept with it alone


class Ablation(Result):
    kind: ClassVar[str] = "ablation"

    provenance: Provenance
    columns: dict[Group, int]  # of the panel
    cells: list[AblationCell]

    def table(self) -> pl.DataFrame:
        return pl.DataFrame([cell.model_dump() for cell in self.cells], infer_schema_length=None)


def ablate(bench: Bench) -> Ablation:
    raise NotImplementedError
