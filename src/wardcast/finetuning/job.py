"""From examples and settings to a fine-tuned run with its results, and that run's results on other examples."""

from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
import polars as pl
import torch

from wardcast import lineage, runs
from wardcast.cohorts.folds import deal_folds
from wardcast.errors import WardcastError
from wardcast.evaluation.aggregates import Stamp
from wardcast.finetuning.baselines import fit_trees, gain_shares, tree_logits
from wardcast.finetuning.examples import Examples
from wardcast.finetuning.features import Features
from wardcast.finetuning.fold import calibrate, fit_fold
from wardcast.finetuning.leaks import check_for_leaks
from wardcast.finetuning.network import TaskNetwork
from wardcast.finetuning.questions import CENSORED, DEVELOPMENT, TEST
from wardcast.finetuning.reading import Reader
from wardcast.finetuning.results import Importance, TaskResults, save_task_results
from wardcast.finetuning.run import TaskRun, build_network, path_logits, save_task_run
from wardcast.finetuning.scoring import Scoreboard
from wardcast.finetuning.settings import TaskSettings
from wardcast.progress import track
from wardcast.store import Store
from wardcast.training.feed import Feed
from wardcast.training.job import input_names
from wardcast.training.settings import SequenceSettings
from wardcast.training.spelling import fit_tokens, matching, require_matches

USUAL_FOLDS = 5
IMPORTANT_FEATURES = 30
KNOT_ROWS = 2000
POSITIONS_IN_A_BATCH = 16_384  # at most, on average


def finetune_run(
    store: Store, examples: Examples, settings: TaskSettings, source: runs.Run | None, folder: Path, name: str
) -> None:
    """Fill the empty `folder`, which will be called `name`. The examples were placed in `store`."""
    questions, development, test = examples.questions, examples.part(DEVELOPMENT), examples.part(TEST)
    count = settings.finetune.folds or (questions.cohort.about["folds"] if questions.cohort else USUAL_FOLDS)
    questions.require_classes(DEVELOPMENT, max(count, 2), f"{count} folds take")
    board, folds = Scoreboard(), _folds(development, count, settings.seed)
    if np.isin(test.group, development.group).any():
        raise WardcastError(
            f"{questions.name}: some people are in both its sets. Make the cohort again from this data."
        )
    if source is not None:
        board.cautions += require_apart(source, store, test)
        if lineage.overlap(source, store, development.subject).fitted.any():
            board.cautions.append("Pretraining has seen what became of the validation subjects. Quote the test set.")
    _require_real_dates(store, examples)
    _require_edits(store, settings.sequence, source)
    features = Features(development, settings.sequence.exclude)
    outcome, weight = development.outcome, development.weight
    board.cautions += check_for_leaks(
        features.codes_present(), store.code_names, outcome, settings.finetune.trusted_codes
    )

    manifest, settings, reader = _plan(store, development, settings, source, count)
    manifest.save(folder)
    lineage.save_subjects(folder, store, np.unique(development.subject), source)
    networks, entries, logits = [], [], {"model": np.full((count, len(outcome)), np.nan)}
    for number, validates in enumerate(folds):
        networks.append(network := _first_weights(build_network(manifest, number), source, reader, ~validates))
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(settings.seed * 100 + number)
            entries += fit_fold(network, reader, settings, outcome, weight, validates, number)
        if network.direct:
            network.direct.fit(features.panel, features.token_counts, outcome, weight, validates)
        (paths,) = path_logits([network], reader, features, np.flatnonzero(validates))
        calibrate(network, paths, outcome[validates], weight[validates])
        logits["model"][number, validates] = network.calibrated(paths)
    runs.write_log(folder, entries)

    trees, importance = {}, []
    for scorer in track(features.names, "Fitting the baselines", 2) if settings.finetune.baselines else ():
        table, logits[scorer] = features.table_for(scorer), np.full_like(logits["model"], np.nan)
        trees[scorer] = fit_trees(scorer, table, outcome, weight, folds, settings.seed)
        for number, validates in enumerate(folds):
            logits[scorer][number, validates] = tree_logits(trees[scorer][number], table[validates])
        shares = gain_shares(trees[scorer])
        importance += [
            Importance(scorer=scorer, feature=features.names[scorer][column], gain_share=shares[column])
            for column in np.argsort(-shares, kind="stable")[:IMPORTANT_FEATURES]
            if shares[column]
        ]
    run = TaskRun(folder, manifest, networks)
    save_task_run(run, trees, [store.subject_digests(np.unique(development.subject[rows])) for rows in folds])
    board.add("validation", development, logits)
    if len(test.group):
        board.add("test", test, run.logits(test, baselines=True))
    else:
        board.cautions.append("There is no test set. The validation rows chose when to stop, so they flatter a little.")
    _save(board, run, store, examples, importance, folder / "results", name)


def evaluate_task(run: TaskRun, store: Store, test: Examples, folder: Path) -> TaskResults:
    board = Scoreboard()
    board.cautions += require_apart(run, store, test)
    board.add("test", test, run.logits(test, baselines=True))
    return _save(board, run, store, test, [], folder, run.folder.resolve().name)


def require_apart(run: lineage.Learner, store: Store, test: Examples) -> list[str]:
    """Refuse a test set whose people or period the run has learned from. Returns any caution."""
    if not len(subjects := np.unique(test.subject)):
        return []
    _require_real_dates(store, test)
    if (period := test.questions.test_period) is not None:
        lineage.require_earlier(run, period, "the test period")
    if (seen := lineage.overlap(run, store, subjects)).fitted.any():
        raise WardcastError(
            f"{seen.fitted.sum():,} of the {len(subjects):,} test subjects trained or tuned {run.folder}, in "
            f"{' and '.join(seen.sources)}, so their scores would flatter it. Test on the split that it held out."
        )
    shared = (
        f"{seen.same_id.sum():,} test subjects have the id of one whom the run has learned from, though their records "
        "begin differently. If they are the same people, the figures are too good."
    )
    return [shared] if seen.same_id.any() else []


def _require_real_dates(store: Store, examples: Examples) -> None:
    if examples.questions.test_period is not None and (kind := lineage.kind_of_dates(store)) != "real":
        raise WardcastError(
            f"{examples.questions.name} has a test period, but this data's dates are {kind}, so no date divides it. "
            "Test on other people instead."
        )


def _require_edits(store: Store, edits: SequenceSettings, source: runs.Run | None) -> None:
    """Of a pretrained run's edits only `exclude` can change, and only to hide more."""
    if source is None:
        require_matches(store, edits)
    elif edits.exclude != (hidden := source.manifest.settings["sequence"]["exclude"]):
        require_matches(store, SequenceSettings(exclude=edits.exclude))
        if (matching(store, hidden) & ~matching(store, edits.exclude)).any():
            raise WardcastError(
                f"Setting sequence.exclude: it would bring back codes that {source.folder} hides. "
                f'Begin it with "{hidden}|".'
            )


def _folds(development: Examples, count: int, seed: int) -> list[np.ndarray]:
    """Which rows each fold validates on."""
    cohort, outcome = development.questions.cohort, development.outcome
    if cohort is not None and cohort.about["folds"] == count:
        fold = development.questions.rows["fold"].fill_null(-1).to_numpy()
    else:
        fold = deal_folds(development.group, outcome, count, seed)
    folds = [fold == number for number in range(count)]
    if any(len(np.unique(outcome[rows])) < 2 for validates in folds for rows in (validates, ~validates)):
        raise WardcastError(
            f"{development.questions.name}: with {count} folds, one has a single class, as only {outcome.sum():.0f} of "
            f"{len(outcome):,} rows are positive. Set finetune.folds to 2 or 3, or find more patients."
        )
    return folds


def _plan(
    store: Store, development: Examples, settings: TaskSettings, source: runs.Run | None, folds: int
) -> tuple[runs.Manifest, TaskSettings, Reader]:
    rows, chosen, subjects = development.rows, settings.finetune, np.unique(development.subject)
    # Only an out-of-time cohort keeps the later events from shaping the vocabulary.
    period = development.questions.test_period
    last = None if period is None else int(period.astype("M8[us]").astype(np.int64)) - 1
    tokens = source.network.names.tokens if source else fit_tokens(store, settings, last)
    positions = int((rows.step + 1 - development.store.subjects.first_step[rows.subject]).sum())
    # A pretrained run's time bins need not lie within this data's span: no hazard is trained here.
    settings = (settings.read_as(store) if source else settings.timed_for(store)).sized_for(positions)
    train = replace(
        settings.train, weight_decay=chosen.weight_decay, hide_signals=chosen.hide_signals, accumulate=chosen.accumulate
    )
    settings = replace(settings, train=train)
    reader = Reader(Feed(development.store, settings, tokens), settings, rows)
    fitting = int(POSITIONS_IN_A_BATCH / reader.length.clip(max=reader.most).mean())
    batch = chosen.batch or max(min(max(len(rows.step) // 100, 32), 256, fitting), 8)
    direct = settings.history and chosen.method != "probe" if chosen.direct is None else chosen.direct
    settings = replace(settings, finetune=replace(chosen, folds=folds, batch=batch, direct=direct))
    data = {
        "fingerprint": store.fingerprint,
        "simulated": store.simulated or bool(source and source.manifest.data["simulated"]),
        "origin": runs.origin(),
        "sources": lineage.sources_of(store, subjects, source, last),
        "pretrained": source.folder.resolve().name if source else None,
        "delays": development.questions.delays,
        "attrition": development.questions.cohort.attrition.to_dicts() if development.questions.cohort else None,
    }
    names = source.network.names if source else input_names(store, settings, tokens)
    return (
        runs.Manifest(asdict(settings), asdict(names), {}, data, runs.environment(), store.codebook),
        settings,
        reader,
    )


def _first_weights(network: TaskNetwork, source: runs.Run | None, reader: Reader, trains: np.ndarray) -> TaskNetwork:
    if source is not None:
        network.embedding.load_state_dict(source.network.embedding.state_dict())
        network.backbone.load_state_dict(source.network.backbone.state_dict())
    elif network.embedding.history is not None:
        rows = np.random.default_rng(0).permutation(np.flatnonzero(trains))[:KNOT_ROWS]
        # The statistics as they stand at the prediction time, which is where they are read.
        sample = reader.read(rows, lambda batch: batch.inputs.history[batch.inputs.starts.flatten().roll(-1)])
        network.embedding.history.fit(torch.from_numpy(sample))
    return network


def _save(
    board: Scoreboard, run: TaskRun, store: Store, examples: Examples, importance: list[Importance], folder: Path,
    name: str,
) -> TaskResults:  # fmt: skip
    questions = examples.questions
    problems = [*(questions.cohort.about["problems"] if questions.cohort else ())]
    problems += [questions.account()] if questions.dropped.keys() - {CENSORED} else []
    results = TaskResults(
        provenance=Stamp.of(name, run.manifest.digest, store.fingerprint),
        simulated=store.simulated or run.manifest.data["simulated"],
        folds=len(run.networks),
        test_period=str(questions.test_period) if questions.test_period else None,
        dropped={cause.partition(". ")[0]: count for cause, count in questions.dropped.items()},
        scores=board.scores,
        across_folds=board.across_folds,
        differences=board.differences,
        importance=importance,
        cautions=list(dict.fromkeys([*problems, *board.cautions])),
    )
    save_task_results(folder, results, pl.concat(board.dumps))
    return results
