"""Sampled futures as a frame, and their event probabilities beside the hazard head's."""

import logging
from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl

from wardcast.cohorts.landmarks import Rows
from wardcast.errors import WardcastError
from wardcast.model.concepts import Intervention
from wardcast.model.settings import restored
from wardcast.progress import track
from wardcast.runs import Run
from wardcast.score import predictions
from wardcast.score.onsets import Judge, share_begun
from wardcast.score.sampler import MOST_STEPS, Futures, Sampler
from wardcast.store import HOUR, NEVER, Store
from wardcast.training.settings import Settings

log = logging.getLogger(__name__)
KINDS = ("rollouts", "futures")
MOST_SAMPLES = 100_000
KEYS = {"subject_id": pl.Int64(), "prediction_time": pl.Datetime("us")}


def require_sampling(run: Run, samples: int, seed: int) -> None:
    settings = restored(Settings, run.manifest.settings)
    if not 1 <= samples <= MOST_SAMPLES:
        raise WardcastError(f"--samples is {samples}. Give a number from 1 to {MOST_SAMPLES:,}.")
    if seed < 0:
        raise WardcastError(f"--seed is {seed}. Give 0 or more.")
    if settings.reads_whole_records:
        kind = "a masked model" if settings.objective == "masked" else "bidirectional"
        raise WardcastError(
            f"{run.folder} is {kind}, so it carries no state to sample futures from. "
            "Train with backbone=hybrid or backbone=transformer, and the forecasting objective."
        )
    if settings.timescale == "registry":
        raise WardcastError(
            f"{run.folder} was trained on a registry, and futures are sampled only within a hospital visit. "
            "Try --what survival, or --what next-events."
        )
    if settings.values != "token":
        raise WardcastError(
            f"{run.folder} has values={settings.values}, whose values cannot be sampled. Train with values=token."
        )
    for key in ("aggregate", "code_map", "cut_offs", "separators"):
        if getattr(settings.sequence, key):
            raise WardcastError(
                f"{run.folder} has sequence.{key}, so its tokens are not a chart's events. "
                "Train without it to sample futures."
            )


def futures(
    run: Run, store: Store, rows: Rows, horizons_hours: Sequence[float], steering: Intervention | None, samples: int,
    seed: int,
) -> pl.DataFrame:  # fmt: skip
    """One row per sampled event, up to the last horizon."""
    sampler = Sampler(run, store, steering)
    names = pl.Series(sampler.repertoire.names, dtype=pl.String)
    schema = KEYS | {
        "sample": pl.Int64(),
        "time": pl.Datetime("us"),
        "code": pl.String(),
        "numeric_value": pl.Float32(),
    }
    frames, keys = [pl.DataFrame(schema=schema)], rows.keys(store)
    for row, (events, *_) in _sampled(sampler, rows, max(horizons_hours), samples, seed):
        frames.append(
            keys[np.full(len(events.time), row)].with_columns(
                sample=events.sample,
                time=pl.Series(events.time).cast(pl.Datetime("us")),
                code=names.gather(events.code),
                numeric_value=pl.Series(events.value, nan_to_null=True),
            )
        )
    return pl.concat(frames)


def rollouts(
    run: Run, store: Store, rows: Rows, horizons_hours: Sequence[float], steering: Intervention | None, samples: int,
    seed: int,
) -> pl.DataFrame:  # fmt: skip
    """The rows of `risks`, with `rollout_risk` and `rollout_complete`."""
    risks = predictions.predict(run, store, rows, "risks", horizons_hours, steering)
    sampler = Sampler(run, store, steering)
    judge = Judge(sampler)
    if unseen := [name for name in run.network.names.alerts if name not in judge.events]:
        log.info("Sampled futures cannot show %s, so their rollout_risk is null.", ", ".join(unseen))
    if not sampler.repertoire.book.visits.discharges:
        log.info("The run has seen no discharges, so no sample has one: compare rollout_risk with risk_if_followed.")

    asked = risks.filter(pl.col("event").is_in(list(judge.events))).select(KEYS.keys())
    keys = rows.keys(store).with_row_index().join(asked, on=list(KEYS), how="semi", maintain_order="left")
    rows = rows.take(keys.unique(list(KEYS), maintain_order=True)["index"].to_numpy())
    horizons = {name: run.manifest.horizons_of(name, horizons_hours) for name in judge.events}
    found = []
    for row, sampled in _sampled(sampler, rows, max(map(max, horizons.values()), default=0), samples, seed):
        subject, step, time = (int(column[row]) for column in rows)
        for name, onset in zip(judge.events, judge.onsets(subject, step, sampled).T, strict=True):
            for hours in horizons[name]:
                deadline = time + round(hours * HOUR)
                shares = share_begun(onset, sampled, deadline), float((sampled.capped_at >= deadline).mean())
                found.append((int(store.subjects.subject_id[subject]), time, name, float(hours), *shares))
    cells = KEYS | {"event": pl.String(), "horizon_hours": pl.Float64()}
    schema = cells | {"rollout_risk": pl.Float32(), "rollout_complete": pl.Float32()}
    table = pl.DataFrame(found, schema, orient="row").with_columns(pl.col("rollout_risk").fill_nan(None))
    return risks.join(table, on=list(cells), how="left", maintain_order="left")


def _sampled(sampler: Sampler, rows: Rows, hours: float, samples: int, seed: int) -> Iterator[tuple[int, Futures]]:
    order, capped = np.lexsort((rows.time, sampler.store.subjects.subject_id[rows.subject])), 0
    origins = track(sampler.origins(rows.take(order)), "Sampling futures", len(order))
    for row, origin in zip(order.tolist(), origins, strict=True):
        sampled = sampler.futures(origin, origin.time + round(hours * HOUR), samples, seed)
        capped += int((sampled.capped_at < NEVER).sum())
        yield row, sampled
    if capped:
        log.warning("%d samples stopped at the cap of %d steps. Shorter horizons_hours avoid that.", capped, MOST_STEPS)
