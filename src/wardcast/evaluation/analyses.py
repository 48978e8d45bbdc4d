"""The analyses that `evaluate` can make. Each takes the bench and the folder to save in."""

from collections.abc import Callable
from pathlib import Path

from wardcast.evaluation.aggregates import Result
from wardcast.evaluation.alerts import evaluate_alerts
from wardcast.evaluation.bench import Bench
from wardcast.evaluation.results import Results, save_results


def _alerts(bench: Bench, folder: Path) -> Results:
    results, rows = evaluate_alerts(bench)
    save_results(folder, results, rows)
    return results


ANALYSES: dict[str, tuple[type[Result], Callable[[Bench, Path], Result]]] = {"alerts": (Results, _alerts)}
