"""What a study ends with: its tables, as CSV and JSON, and one page."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from itertools import product
from pathlib import Path
from typing import Any

import polars as pl

from wardcast.files import whole_folder, write_document
from wardcast.reporting.published import PUBLISHED
from wardcast.reporting.study_page import render_study
from wardcast.spreadsheets import write_csv
from wardcast.study.bins import best_bins, distinct_values, power_laws, sweeps
from wardcast.study.choice import Contest, contest, pooled, recommend
from wardcast.study.file import SUMMARY
from wardcast.study.ledger import Ledger
from wardcast.study.plan import Cell, Plan
from wardcast.study.runner import Outcome
from wardcast.study.scores import Row, cell_scores, dumped_rows, grouped, over_seeds

TABLES, PAGE, VERSION = "summary.json", "report.html", 1


@dataclass(frozen=True)
class StudyResults:
    """Aggregates only. A dry run has no tables."""

    folder: Path
    stages: list[Outcome]
    tables: dict[str, list[Row]] = field(default_factory=dict)
    published: list[Path] = field(default_factory=list)  # in Markdown: published figures beside ours, and caveats

    @property
    def failed(self) -> list[Outcome]:
        return [outcome for outcome in self.stages if outcome.status == "failed"]

    @property
    def simulated(self) -> bool:
        return any(row["simulated"] for row in self.tables.get("scores", ()))

    @property
    def report(self) -> Path | None:
        return self.folder / SUMMARY / PAGE if self.tables else None

    def table(self, name: str) -> pl.DataFrame:
        return pl.DataFrame(self.tables[name], infer_schema_length=None)

    def to_dict(self) -> dict[str, Any]:
        about = {"folder": str(self.folder), "report": self.report and str(self.report), "simulated": self.simulated}
        return about | {"stages": [outcome._asdict() for outcome in self.stages]} | self.tables


def summarise(plan: Plan, outcomes: list[Outcome], ledger: Ledger) -> StudyResults:
    standing = {outcome.stage for outcome in outcomes if outcome.stands}
    cells = [cell for cells in plan.cells.values() for cell in cells if cell.job.name in standing]
    scores = [row | {"cell": cell} for cell in cells for row in cell_scores(cell, plan.data[cell.place.data])]
    validated = [row for row in scores if row["scorer"] == "model" and row["validation_auroc"] is not None]
    contests = {
        place: (rows[0]["cell"], found)
        for place, rows in grouped(validated, "stage", "task").items()
        if len(grouped(rows, "arm")) > 1 and (found := _contest(rows))
    }
    tables = {
        "stages": [outcome._asdict() for outcome in outcomes],
        "scores": [{key: value for key, value in row.items() if key != "cell"} for row in scores],
        "arms": over_seeds(scores),
        "recommendations": list(_recommendations(list(contests.values()), list(plan.arms))),
    } | _bin_tables(list(contests.values()), plan)
    papers = dict.fromkeys(cell.job.output for cell in cells if "published" in cell.job.arguments)
    published = [paper / f"{name}.md" for paper in papers for name in PUBLISHED]
    results, folder = StudyResults(ledger.out, outcomes, tables, published), ledger.out / SUMMARY
    ledger.begin(folder, "", {})
    with whole_folder(folder, TABLES) as draft:
        write_document(draft / TABLES, "study", VERSION, {"simulated": results.simulated} | tables)
        for name in filter(tables.get, tables):
            write_csv(results.table(name), draft / f"{name}.csv")
        page = render_study(plan.file.stem, plan.study.description, tables, simulated=results.simulated)
        (draft / PAGE).write_text(page, encoding="utf-8")
    ledger.finish(folder, 0, set())
    return results


def _contest(rows: list[Row]) -> Contest | None:
    return contest({
        arm: {row["seed"]: dumped_rows(row["cell"], "validation") for row in of_arm}
        for (arm,), of_arm in grouped(rows, "arm").items()
    })  # fmt: skip


def _recommendations(contests: list[tuple[Cell, Contest]], arms: list[str]) -> Iterator[Row]:
    for stage in dict.fromkeys(cell.stage for cell, _ in contests):
        tasks = {cell.place.course: found for cell, found in contests if cell.stage == stage}
        if len(whole := [found for found in tasks.values() if found.arms == arms]) > 1:
            tasks[f"mean of {len(whole)} tasks"] = pooled(whole)
        yield from ({"stage": stage, "task": task} | recommend(found, arms) for task, found in tasks.items())


def _bin_tables(contests: list[tuple[Cell, Contest]], plan: Plan) -> dict[str, list[Row]]:
    curves, points, size_of = [], [], cache(lambda name: distinct_values(plan.data[name]))
    for (name, sweep), (cell, whole) in product(sweeps(plan.arms).items(), contests):
        arms = [arm for arm in sweep if arm in whole.arms]
        if len(arms) < 2 or (size := size_of(cell.place.data)) is None:
            continue
        found, kind = whole.among(arms), plan.data[cell.place.data].source.synth or "own data"
        where = {"stage": cell.stage, "sweep": name, "task": cell.place.course, "kind": kind}
        points.append(where | best_bins(found, sweep, size))
        curves += [
            where | {"bins": sweep[arm], "validation_auroc": auroc, "within_noise": arm in found.level}
            for arm, auroc in zip(arms, found.auroc.tolist(), strict=True)
        ]
    return {"bins": curves, "best_bins": points, "power_laws": list(power_laws(points))}
