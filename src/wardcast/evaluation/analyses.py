"""The analyses that `evaluate` can make. Each takes the bench and the folder to save in."""

from collections.abc import Callable
from pathlib import Path

from wardcast.evaluation.ablation import Ablation, ablate
from wardcast.evaluation.aggregates import Result
from wardcast.evaluation.alerts import evaluate_alerts
from wardcast.evaluation.bench import Bench
from wardcast.evaluation.missingness import Missingness, degrade
from wardcast.evaluation.notes_probe import NotesProbe, probe_notes
from wardcast.evaluation.results import Results, save_results


def _alerts(bench: Bench, folder: Path) -> Results:
    results, rows = evaluate_alerts(bench)
    save_results(folder, results, rows)
    return results


def _saved(result: Result, folder: Path) -> Result:
    result.save(folder)
    return result


ANALYSES: dict[str, tuple[type[Result], Callable[[Bench, Path], Result]]] = {
    "alerts": (Results, _alerts),
    "ablation": (Ablation, lambda bench, folder: _saved(ablate(bench), folder)),
    "missingness": (Missingness, lambda bench, folder: _saved(degrade(bench, folder), folder)),
    "notes": (NotesProbe, lambda bench, folder: _saved(probe_notes(bench), folder)),
}
