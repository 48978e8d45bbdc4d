"""What `predict` can give, as long frames with one row per prediction."""

import logging
from collections.abc import Sequence

import numpy as np
import polars as pl
import torch
from torch import Tensor

from wardcast.clinical.visits import VISIT_GAP
from wardcast.cohorts.landmarks import Rows, landmarks, rows_at
from wardcast.errors import WardcastError
from wardcast.model.concepts import Intervention
from wardcast.model.network import Encoded, Network
from wardcast.runs import Run
from wardcast.score.batch import Reading, feed_of, read_model
from wardcast.score.waiting import risks_after
from wardcast.store import HOUR, Store

log = logging.getLogger(__name__)
NEXT_EVENTS = 10
STAMP = "wardcast.predictions"


def choose_rows(store: Store, split: str | None, wanted: pl.DataFrame | None, *, discharges: bool = False) -> Rows:
    """The split's landmarks, or those of the `wanted` label rows that can be answered."""
    subjects = store.subjects_in(split)
    if wanted is None:
        return landmarks(store, subjects, discharges=discharges)
    known = wanted.unique().filter(pl.col("subject_id").is_in(pl.Series(store.subjects.subject_id[subjects]).implode()))
    rows, where = rows_at(store, known), f'the split "{split}"' if split else "the data"
    causes = {
        f"are of subjects who are not in {where}": wanted.n_unique() - len(known),
        "come before the subject's first event": len(known) - len(rows.step),
    }
    account = "; ".join(f"{count:,} {cause}" for cause, count in causes.items() if count)
    if not len(rows.step):
        raise WardcastError(f"No label row can be answered: {account or 'there are none'}. Check the file of --at.")
    if account:
        log.warning("Of the rows asked for, %s. They have no forecast.", account)
    return rows


def risk_reading(network: Network, horizons_hours: Sequence[float]) -> Reading:
    """`risk` and `risk_if_followed`, each (rows, alerts, horizons)."""
    bins = [network.heads.edge_hours.index(hours) for hours in horizons_hours]

    def read(encoded: Encoded) -> dict[str, Tensor]:
        risk, event_free = (curve[..., bins] for curve in network.heads.risks(network.heads(encoded.parts)))
        return {"risk": risk.float(), "risk_if_followed": (risk / (risk + event_free).clamp(min=1e-300)).float()}

    return read


def concept_reading(encoded: Encoded) -> dict[str, Tensor]:
    return {"probability": encoded.readout.logits.sigmoid()} if encoded.readout else {}


def _risks(
    run: Run, store: Store, rows: Rows, horizons_hours: list[float], steering: Intervention | None
) -> dict[str, np.ndarray]:
    """In a registry, a row may lie months after its last step, and the horizons count from the row."""
    if not store.is_registry:
        return read_model(run, store, rows, risk_reading(run.network, horizons_hours), steering)
    heads = run.network.heads

    def read(encoded: Encoded) -> dict[str, Tensor]:
        return dict(zip(("onset", "stays"), heads.bin_chances(heads(encoded.parts)), strict=True))

    feed, chances = feed_of(run, store), read_model(run, store, rows, read, steering)
    waited = (rows.time - feed.store.steps.time[feed.own_steps(rows.step)]) / HOUR
    if late := int((rows.time > store.followed_until + 24 * HOUR).sum()):
        log.warning("%d rows lie after the data's end. Their risks hold for someone who is still at risk then.", late)
    return risks_after(waited, chances["onset"], chances["stays"], heads.edge_hours, horizons_hours)


def predict(
    run: Run, store: Store, rows: Rows, what: str, horizons_hours: Sequence[float], steering: Intervention | None = None
) -> pl.DataFrame:
    network, names, keys = run.network, run.network.names, rows.keys(store)
    if network.arm.objective == "masked" and what not in ("embeddings", "concepts"):
        raise WardcastError(f"{run.folder} is a masked model, which forecasts nothing. Try --what embeddings.")
    if what in ("risks", "survival"):
        if not names.alerts:
            raise WardcastError(f"{run.folder} has no alert events. Try --what next-events.")
        own = [
            network.heads.edge_hours if what == "survival" else run.manifest.horizons_of(name, horizons_hours)
            for name in names.alerts
        ]
        horizons = np.unique(np.concatenate(own))
        risks = _risks(run, store, rows, horizons.tolist(), steering)
        events = np.array([list(store.codebook["outcomes"]).index(name) for name in names.alerts])
        at_risk = store.at_risk(rows.step, events, rows.time)
        if not (store.codebook["visits"]["discharges"] or store.is_registry):  # the visit has lapsed since
            at_risk &= (rows.time - store.steps.time[rows.step] <= VISIT_GAP)[:, None]
        row, event, horizon = np.nonzero(at_risk[:, :, None] & np.array([np.isin(horizons, hours) for hours in own]))
        return keys[row].with_columns(
            event=pl.Series(names.alerts).gather(event),
            horizon_hours=horizons[horizon].astype(float),
            **{name: values[row, event, horizon] for name, values in risks.items()},
        )
    if what == "concepts":
        if not names.concepts:
            raise WardcastError(
                f"{run.folder} has no concepts. Train with a bottleneck, on data whose signals are recognised."
            )
        probability = read_model(run, store, rows, concept_reading, steering)["probability"]
        row, concept = np.indices(probability.shape).reshape(2, -1)
        return keys[row].with_columns(
            concept=pl.Series(names.concepts).gather(concept), probability=probability.ravel()
        )
    if what == "next-events":
        suppress = steering.suppress if steering else None

        def likeliest(encoded: Encoded) -> dict[str, Tensor]:
            probabilities = network.heads.next_event_probabilities(network.heads(encoded.parts), suppress)
            top = torch.topk(probabilities, min(NEXT_EVENTS, len(names.tokens)))
            return {"probability": top.values, "token": top.indices}

        found = read_model(run, store, rows, likeliest, steering)
        row, rank = np.indices(found["token"].shape).reshape(2, -1)
        token = pl.Series(names.tokens).gather(found["token"].ravel())
        return keys[row].with_columns(rank=rank + 1, token=token, probability=found["probability"].ravel())
    return keys.with_columns(
        embedding=read_model(run, store, rows, lambda encoded: {"state": encoded.state}, steering)["state"]
    )
