"""From a store and settings to a run folder."""

import logging
import math
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from wardcast import lineage, runs
from wardcast.errors import WardcastError
from wardcast.files import whole_folder
from wardcast.history import Panel
from wardcast.model.heads import SIZE_EDGES
from wardcast.model.settings import Names
from wardcast.store import FAMILIES, NEVER, EndReason, Store, choose_tasks
from wardcast.training.feed import Feed
from wardcast.training.loop import Trainer
from wardcast.training.objective import Objective
from wardcast.training.phases import phases_for
from wardcast.training.settings import Settings, require_edges
from wardcast.training.spelling import fit_tokens, require_matches
from wardcast.training.stream import TrainingFeed, usable, usable_lengths
from wardcast.training.transfer import carry_weights

log = logging.getLogger(__name__)
TUNING_POSITIONS = 200_000  # scored at each check
FEWEST_TUNING_RECORDS = 2000
KNOT_POSITIONS = 400_000  # read to place the history curves' knots, of which KNOT_ROWS are kept
KNOT_ROWS = 20_000


def train_run(
    store: Store, settings: Settings, folder: Path, *, resume: bool, overwrite: bool, source: runs.Run | None = None
) -> None:
    """`source` gives a new run its first weights. One that resumes has them in its checkpoint."""
    if resume and (folder / runs.MARKER).is_file() and runs.Manifest.load(folder).is_finetuned:
        raise WardcastError(f"{folder} is fine-tuned for one task, and has no training to resume. Give another folder.")
    manifest, trainer = plan(store, settings, source)
    (train, tuning), feed = store.fitting_subjects(), trainer.feed.feed
    # A bidirectional forecast scores one position of each record, however long that is.
    costs = _read_lengths(feed).clip(max=TUNING_POSITIONS // FEWEST_TUNING_RECORDS)
    one_each = settings.backbone == "modernbert" and settings.objective == "forecast"
    checked = _sample(usable(feed, tuning, "tuning"), costs if one_each else _read_lengths(feed), TUNING_POSITIONS)
    if resume and (folder / runs.MARKER).is_file():
        _require_same(runs.Manifest.load(folder), manifest, folder)
        if (folder / runs.WEIGHTS).is_file():
            log.info("%s has already finished training.", folder)
            return
        if settings.init_from and not (folder / runs.CHECKPOINT).is_file():
            raise WardcastError(
                f"{folder} has lost its {runs.CHECKPOINT}, which held the weights from {settings.init_from}. "
                "Restore it from a copy, or train again with --overwrite."
            )
    else:
        with whole_folder(folder, runs.MARKER, overwrite=overwrite) as draft:
            manifest.save(draft)
            lineage.save_subjects(draft, store, np.concatenate([train, tuning]), source)
            if source is not None:
                trainer.save(draft)
    trainer.fit(folder, lambda: trainer.feed.tuning_pass(checked))
    runs.finish_run(folder, trainer.network, trainer.notes["best_step"])


def plan(store: Store, settings: Settings, source: runs.Run | None = None) -> tuple[runs.Manifest, Trainer]:
    """The run that these settings ask for on this data, at step 0."""
    train, tuning = store.fitting_subjects()
    lineage.require_cut(store, settings.before, source)
    settings = settings.timed_for(store)
    require_matches(store, settings.sequence)
    tokens = fit_tokens(store, settings)
    feed = Feed(store, settings, tokens)
    train = usable(feed, train, "training")
    positions = int(_read_lengths(feed)[train].sum())
    # The size does not depend on the arm, so that arms can be compared.
    feed.settings = settings = settings.sized_for(int(store.subjects.step_count[train].sum()))
    names, left_out = _choose_names(store, train, settings, tokens)
    data: dict[str, Any] = {
        "fingerprint": store.fingerprint,
        "simulated": store.simulated,
        "train_subjects": len(train),
        "tuning_subjects": len(tuning),
        "train_positions": positions,
        "counts": store.counts,
        "origin": runs.origin(),
        "sources": lineage.sources_of(store, np.concatenate(store.fitting_subjects()), source),
    }
    if source is not None:
        data["init_from"] = {
            "name": settings.init_from,
            "weights_digest": runs.tensors_digest(source.network.state_dict()),
        }
    manifest = runs.Manifest(asdict(settings), asdict(names), left_out, data, runs.environment(), store.codebook)

    network = manifest.build_network()
    if network.embedding.history is not None:
        sample = _sample(train, feed.lengths, KNOT_POSITIONS)
        stride = max(1, int(feed.lengths[sample].sum()) // KNOT_ROWS)
        rows = [chunk.inputs.history[np.flatnonzero(chunk.slots.real)[::stride]] for chunk in feed.single_pass(sample)]
        network.embedding.history.fit(torch.cat(rows))
    if source is not None:
        carry_weights(source, network, store)
    if settings.objective == "forecast" and settings.step == "bundle":
        network.heads.size_shares.copy_(_size_shares(feed, _sample(train, feed.lengths, KNOT_POSITIONS)))
    training_feed = TrainingFeed(feed, train)
    steps = math.ceil((settings.train.epochs or 1) * training_feed.steps_per_epoch)
    phases = phases_for(settings, min(steps, settings.max_steps or steps))
    return manifest, Trainer(network, training_feed, Objective(network, feed, train), phases)


def _size_shares(feed: Feed, subjects: np.ndarray) -> torch.Tensor:
    """(tokens, size bins): given that a random member of a step is the token, the chance of each size."""
    store, bins = feed.store, len(SIZE_EDGES) + 1
    steps = store.steps_of(subjects)
    size = store.steps.size[steps]
    events, size = store.events_of(steps), np.repeat(size, size)
    cell = feed.tokens(store.events.code[events], store.events.value[events]) * bins + np.searchsorted(SIZE_EDGES, size)
    uses = np.bincount(cell, 1 / size, len(feed.vocabulary) * bins).reshape(-1, bins)
    uses += 0.01 * uses.sum(axis=0) / uses.sum()  # a token that these subjects lack is like any other
    return torch.from_numpy(uses / uses.sum(axis=1, keepdims=True))


def _read_lengths(feed: Feed) -> np.ndarray:
    lengths = usable_lengths(feed)
    return lengths.clip(max=feed.settings.model.max_context) if feed.settings.reads_whole_records else lengths


def _choose_names(
    store: Store, train: np.ndarray, settings: Settings, tokens: list[str]
) -> tuple[Names, dict[str, str]]:
    book, edges = store.codebook, settings.time_bins_hours or settings.timed_for(store).time_bins_hours or []
    in_train = np.isin(store.visits.subject, train)
    onset, _, reason, entry, leaves = (table[in_train] for table in store.outcomes)
    begins = ((onset < NEVER) & (entry < np.minimum(leaves, onset)) & (reason != EndReason.EXCLUDED)).any(axis=0)
    supported, defined = np.array(list(book["outcomes"]))[begins].tolist(), book["registry"]["alerts"]
    missing = {name: "nobody at risk has it in the training split" for name in defined if name not in supported}
    missing |= book["coverage"]["alerts_missing"]
    alerts, left_out = choose_tasks(book, "alerts", settings.task_set, settings.alerts, missing)
    if settings.alerts is None and settings.task_set is None:
        alerts = [name for name in alerts if not defined[name]["good"]]
        left_out = {name: why for name, why in left_out.items() if not defined[name]["good"]}
    if settings.objective == "masked":
        alerts, supported, left_out = [], [], {}
    for name in alerts:
        require_edges(defined[name]["horizons_hours"], edges, f"Alert event {name}, horizons_hours")
    missing = book["coverage"]["concepts_missing"]
    concepts, _ = choose_tasks(book, "concepts", settings.task_set, settings.concepts, missing)
    if not concepts and (settings.train.steering.phases or settings.train.concepts.first_stage):
        raise WardcastError(
            "Steering and two-stage training need concepts, and this data has none. `wardcast check` says why."
        )
    names = replace(
        input_names(store, settings, tokens),
        concepts=concepts if settings.bottleneck != "none" else [],
        alerts=alerts,
        auxiliary=[
            name
            for name in supported
            if name in concepts and name not in alerts and settings.train.loss.auxiliary_hazard
        ],
    )
    return names, left_out


def input_names(store: Store, settings: Settings, tokens: list[str]) -> Names:
    """Without concepts or alerts."""
    book = store.codebook
    history = Panel(**book["panel"]).columns if settings.history else []
    return Names(
        tokens, [*book["panel"]["registry"], *FAMILIES], list(book["vocabulary"]["channels"]), history, [], [], []
    )


def _sample(subjects: np.ndarray, lengths: np.ndarray, positions: int) -> np.ndarray:
    """Random whole subjects, the same for every seed, until they hold `positions`."""
    shuffled = np.random.default_rng(0).permutation(subjects)
    return shuffled[: np.searchsorted(np.cumsum(lengths[shuffled]), positions) + 1]


def _require_same(begun: runs.Manifest, asked: runs.Manifest, folder: Path) -> None:
    if begun.data["fingerprint"] != asked.data["fingerprint"]:
        raise WardcastError(f"{folder} was begun on other data. Resume it on that data, or train into a new folder.")
    if changed := [name for name, value in asked.settings.items() if begun.settings.get(name) != value]:
        raise WardcastError(
            f"{folder} was begun with other settings for {', '.join(changed)}. "
            "Resume it without them, or train into a new folder."
        )
    if changed := [name for name, value in asked.environment.items() if begun.environment.get(name) != value]:
        was = ", ".join(f"{name} {begun.environment.get(name)}" for name in changed)
        log.warning("%s was begun with %s, so it may end with other weights than an unbroken run.", folder, was)
