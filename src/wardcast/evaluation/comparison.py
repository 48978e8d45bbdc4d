"""Paired differences between runs that were scored on the same rows. Runs that differ only in seed form an arm."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, ClassVar, Literal

import numpy as np
import polars as pl
from scipy.special import stdtrit

from wardcast import metrics
from wardcast.cohorts.landmarks import Protocol
from wardcast.errors import WardcastError
from wardcast.evaluation.aggregates import Aggregate, Counted, Interval, Provenance, Result, results_folder
from wardcast.evaluation.bench import DRAWS
from wardcast.evaluation.question import asked_at_discharge
from wardcast.evaluation.results import ROWS, Results
from wardcast.evaluation.scoring import Scoreboard
from wardcast.records.layout import reading, scan
from wardcast.runs import Manifest

CELL = ["protocol", "event", "horizon_hours"]
KEYS = ["subject_id", "prediction_time", "person_id", "outcome"]
History = Literal["all", "short", "long"]


class Arm(Aggregate):
    name: str  # of its first run
    seeds: list[int]
    differs_in: list[str]  # settings, from the first arm's
    provenance: list[Provenance]


class Gap(Aggregate):
    """An arm's AUROC, as the mean over its seeds, minus the first arm's."""

    arm: str
    auroc: float
    reference_auroc: float
    difference: float
    difference_ci: Interval  # over patients
    seed_sd: float | None
    with_seeds_ci: Interval | None  # over patients and seeds, where both arms have several
    verdict: Literal["hypothesis", "better", "worse", "not separated"]


class ComparedCell(Counted):
    """The counts and the AUROC are those of the first run."""

    protocol: Protocol
    event: str
    horizon_hours: float
    history: History
    gaps: list[Gap]


class ComparedMean(Aggregate):
    protocol: Protocol
    history: History
    cells: int
    gaps: list[Gap]


class Comparison(Result):
    kind: ClassVar[str] = "comparison"

    arms: list[Arm]
    long_from: int | None  # a history is long if it has more positions than this
    long_unit: Literal["steps", "events"]
    cells: list[ComparedCell]
    means: list[ComparedMean]

    def cautions(self) -> list[str]:
        """Those that bear on the runs. No baseline is compared."""
        abouts = (about.model_copy(update={"gbm_fitted_on": None}) for arm in self.arms for about in arm.provenance)
        return list(dict.fromkeys(line for about in abouts for line in about.cautions()))

    def table(self) -> pl.DataFrame:
        rows = [
            cell.model_dump(include={*CELL, "history", "rows", "positives", "undefined"})
            | (gap.model_dump() if gap else {})
            for cell in self.cells
            for gap in cell.gaps or [None]  # type: ignore[list-item]
        ]
        return pl.DataFrame(rows, infer_schema_length=None)


def compare_runs(runs: Sequence[Path], name: str | None, long_from: int | None) -> Comparison:
    """By default, a history is long if it exceeds the shortest context among the runs that have a limit."""
    manifests, folders = [Manifest.load(run) for run in runs], [results_folder(run, name) for run in runs]
    results = [
        _results_of(run, manifest, folder) for run, manifest, folder in zip(runs, manifests, folders, strict=True)
    ]
    for run, found in zip(runs, results, strict=True):
        if (theirs := found.provenance.protocol_version) != (ours := results[0].provenance.protocol_version):
            raise WardcastError(
                f"{run} was scored under protocol {theirs}, and {runs[0]} under {ours}. Evaluate both again."
            )
    members = _arms(runs, manifests)
    names = _distinct_names([runs[places[0]] for places in members])
    limits = [
        (m.settings["model"]["max_context"], m.settings["step"])
        for m in manifests
        if m.settings["backbone"] != "hybrid"
    ]
    shortest, step = min(limits, key=lambda limit: (limit[1] != "event", limit[0]), default=(None, "bundle"))
    long_from, unit = long_from or shortest, "events" if step == "event" and not long_from else "steps"

    cells, draws = [], dict[tuple[Protocol, History], list[np.ndarray]]()
    people = scan(folders[0] / ROWS).select(pl.col("person_id").unique().sort()).collect()["person_id"].to_numpy()
    bootstrap = metrics.Bootstrap(len(people), DRAWS)
    for cell, rows, scores in _aligned(runs, folders, results):
        board, outcome = (
            Scoreboard(np.searchsorted(people, rows["person_id"]), bootstrap),
            rows["outcome"].cast(pl.Float64).to_numpy(),
        )
        strata: dict[History, np.ndarray] = {"all": outcome}
        if long_from:
            is_long = rows[f"{unit}_seen"].to_numpy() > long_from
            strata |= {"short": np.where(is_long, np.nan, outcome), "long": np.where(is_long, outcome, np.nan)}
        for history, truth in strata.items():
            scored, gaps = [board.discrimination(truth, score) for score in scores], []
            if scored[0][1] is not None:
                gaps = _gaps(aurocs := np.array([each for _, each in scored]), members, names)
                if cell["event"] not in asked_at_discharge(manifests[0]):
                    draws.setdefault((cell["protocol"], history), []).append(aurocs)
            cells.append(ComparedCell(**cell, **scored[0][0], history=history, gaps=gaps))
    arms = [
        Arm(
            name=name,
            seeds=[manifests[place].settings["seed"] for place in places],
            differs_in=_differing(_recipe(manifests[0]), _recipe(manifests[places[0]])),
            provenance=[results[place].provenance for place in places],
        )
        for name, places in zip(names, members, strict=True)
    ]
    means = [
        ComparedMean(
            protocol=protocol, history=history, cells=len(each), gaps=_gaps(np.mean(each, axis=0), members, names)
        )
        for (protocol, history), each in draws.items()
    ]
    about = {"simulated": any(found.simulated for found in results), "long_from": long_from, "long_unit": unit}
    return Comparison.model_validate(about | {"arms": arms, "cells": cells, "means": means})


def _results_of(run: Path, manifest: Manifest, folder: Path) -> Results:
    if manifest.is_finetuned:
        raise WardcastError(
            f"{run} is fine-tuned. Compare fine-tuned runs as the arms of a study, with `wardcast run`."
        )
    if not (Results.path_in(folder).is_file() and (folder / ROWS).is_file()):
        raise WardcastError(f"{folder} has no results with their rows. Run `wardcast evaluate` on {run} first.")
    found = Results.load(folder)
    with reading(folder / ROWS):
        stamp = pl.read_parquet_metadata(folder / ROWS)
    about = found.provenance
    expected = {
        "run_digest": manifest.digest,
        "data_fingerprint": about.data_fingerprint,
        "protocol_version": str(about.protocol_version),
    }
    if about.run_digest != manifest.digest or any(stamp.get(key) != value for key, value in expected.items()):
        raise WardcastError(
            f"{folder} holds rows or results of another run, data set or protocol version. Evaluate again."
        )
    if not found.cells:
        raise WardcastError(f"{run} has no alert events, so there is nothing to compare.")
    return found


def _recipe(manifest: Manifest) -> dict[str, Any]:
    settings = {key: value for key, value in manifest.settings.items() if key not in ("seed", "purpose", "init_from")}
    return settings | {"training data": [source["fingerprint"] for source in manifest.data["sources"]]}


def _differing(ours: dict[str, Any], theirs: dict[str, Any], prefix: str = "") -> list[str]:
    found = []
    for key, value in ours.items():
        if isinstance(value, dict) and value.keys() == theirs[key].keys() and key not in ("code_map", "cut_offs"):
            found += _differing(value, theirs[key], f"{prefix}{key}.")
        elif value != theirs[key]:
            found.append(prefix + key)
    return found


def _arms(runs: Sequence[Path], manifests: list[Manifest]) -> list[list[int]]:
    """The places of each arm's runs. With a single arm, its seeds are compared with one another."""
    recipes = list(map(_recipe, manifests))
    members = [
        [n for n, other in enumerate(recipes) if other == recipe]
        for n, recipe in enumerate(recipes)
        if recipes.index(recipe) == n
    ]
    if len(members) == 1:
        members = [[place] for place in members[0]]
    for places in members:
        if len({manifests[place].settings["seed"] for place in places}) < len(places):
            raise WardcastError(
                f"{runs[places[0]]} is given twice, or another run has its settings and seed. Leave one out."
            )
    if len(members) < 2:
        raise WardcastError("A comparison takes two runs or more.")
    return members


def _distinct_names(runs: Sequence[Path]) -> list[str]:
    names = [run.resolve().name for run in runs]
    return [name if names.count(name) == 1 else f"{name}-{place + 1}" for place, name in enumerate(names)]


def _aligned(
    runs: Sequence[Path], folders: list[Path], results: list[Results]
) -> Iterator[tuple[dict[str, Any], pl.DataFrame, list[np.ndarray]]]:
    """Each cell that all runs have, with its rows and each run's scores."""
    shared = [cell.question for cell in results[0].cells if cell.scorer == "model"]
    if not (shared := [q for q in shared if all(any(cell.question == q for cell in each.cells) for each in results)]):
        raise WardcastError("The runs have no event and horizon in common. Evaluate them at the same horizons.")
    for question in shared:
        tables = []
        for run, folder in zip(runs, folders, strict=True):
            with reading(folder / ROWS):
                rows = (
                    scan(folder / ROWS).filter(**question._asdict()).select(*KEYS, "steps_seen", "events_seen", "model")
                )
                tables.append(rows.sort(KEYS).collect())
            if not tables[-1].select(KEYS).equals(tables[0].select(KEYS)):
                raise WardcastError(
                    f"{run} and {runs[0]} were scored on other rows or outcomes ({len(tables[-1]):,} and "
                    f"{len(tables[0]):,} rows for {question}). Evaluate them on the same data, split and definitions."
                )
        yield question._asdict(), tables[0], [table["model"].to_numpy() for table in tables]


def _gaps(aurocs: np.ndarray, members: list[list[int]], names: list[str]) -> list[Gap]:
    """aurocs: (runs, 1 + draws), the estimate first."""
    reference, gaps = aurocs[members[0]], []
    for name, places in zip(names[1:], members[1:], strict=True):
        own = aurocs[places]
        gap, wide, verdict = own.mean(axis=0) - reference.mean(axis=0), None, "hypothesis"
        if min(len(own), len(reference)) > 1:
            # Welch's interval, with the patients' variance as a third term that is taken as known.
            terms = [(arm[:, 0].var(ddof=1) / len(arm), len(arm) - 1) for arm in (own, reference)]
            variance = np.nanvar(gap[1:]) + sum(term for term, _ in terms)
            freedom = variance**2 / max(sum(term**2 / degrees for term, degrees in terms), 1e-300)
            reach = stdtrit(min(max(freedom, 1), 1e6), 0.975) * np.sqrt(variance)
            wide = gap[0] - reach, gap[0] + reach
            verdict = "better" if wide[0] > 0 else "worse" if wide[1] < 0 else "not separated"
        figures = {"auroc": own[:, 0].mean(), "reference_auroc": reference[:, 0].mean(), "difference": gap[0]}
        spreads = {
            "difference_ci": metrics.interval(gap[1:]),
            "seed_sd": own[:, 0].std(ddof=1) if len(own) > 1 else None,
        }
        gaps.append(Gap.model_validate({"arm": name, "with_seeds_ci": wide, "verdict": verdict} | figures | spreads))
    return gaps
