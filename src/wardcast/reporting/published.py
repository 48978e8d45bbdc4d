"""The figures that Odyssey's authors report, beside ours, and how the two set-ups differ."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

from wardcast.documents import read_yaml
from wardcast.errors import WardcastError, suggest
from wardcast.reporting.card import Card, Evaluation
from wardcast.reporting.description import facts_of
from wardcast.reporting.table import HOURS, Figure, Row, Table, scorer_title, text, title

SCORERS = ("model", "gbm", "tabicl")
NOT_OURS = "not among our cells"
PUBLISHED = FIGURES, SET_UPS = "published", "published-set-ups"


@cache
def _published() -> dict[str, Any]:
    return read_yaml(Path(__file__).with_name("published.yaml"))


def sources_published() -> dict[str, Any]:
    return _published()["sources"]


def published_tables(source: str, cards: Sequence[Card]) -> list[Table]:
    if source not in (sources := sources_published()):
        raise WardcastError(f'No figures are published for "{source}". {suggest(source, sources)}')
    theirs, rows = sources[source], list[Row]()
    ours = [(card, each) for card in cards for each in card.evaluations if each.alerts]
    differences = [*theirs["differences"], *_published()["differences"]]
    for card, evaluation in ours or [(cards[0], Evaluation(name=None))]:
        where: Row = {"Run": card.name, "Evaluation": evaluation.name} if len(ours) > 1 else {}
        rows += [
            where | row for event, figures in theirs["events"].items() for row in _beside(event, figures, evaluation)
        ]
        differences += _of_ours(card, evaluation, source)
    marks = [f"{mark}: {meaning}." for mark, meaning in _published()["marks"].items() if mark in str(theirs["events"])]
    about = f"AUROC under the followed protocol. Odyssey's model has {theirs['model']}, and one seed. {' '.join(marks)}"
    if any(evaluation.simulated for _, evaluation in ours):
        about = f"SIMULATED: our figures say nothing about real patients. {about}"
    listed: list[Row] = [{"Difference": each} for each in dict.fromkeys(differences)]
    return [
        Table(FIGURES, f"Published figures for {source}, beside ours", about.strip(), rows),
        Table(SET_UPS, "How the set-ups differ", "", listed),
    ]


def _beside(event: str, figures: dict[str, Any], evaluation: Evaluation) -> list[Row]:
    rows, cells = [], evaluation.alerts.cells if evaluation.alerts else []
    # In the row, so that the CSV has them too.
    cautions = ["Simulated."] * evaluation.simulated
    cautions += evaluation.alerts.provenance.cautions() if evaluation.alerts else []
    for place, hours in enumerate(figures.get("hours", (8, 24, 72))):
        own = {cell.scorer: cell for cell in cells if cell.question == ("followed", event, hours)}
        row: Row = {"Event": title(event), "Horizon": Figure(hours, form=HOURS)}
        for scorer in SCORERS:
            cell, name = own.get(scorer), scorer_title(scorer).replace("Model", "model")
            row[f"Our {name}"] = Figure(cell.auroc, cell.auroc_ci) if cell else None
            row[f"Published {name}"] = figures[scorer].split()[place] if scorer in figures else None
        rows.append(row | {"Note": (own["model"].undefined or " ".join(cautions)) if "model" in own else NOT_OURS})
    return rows


def _of_ours(card: Card, evaluation: Evaluation, source: str) -> list[str]:
    facts = facts_of(card)
    found = [f"{card.name}. {name}: {facts[name]}." for name in ("Data", "Model", "Training") if name in facts]
    if (own := card.sources[-1].name) != source:
        found.append(f"{card.name} learned from {own}, which is not Wardcast's extraction of {source}.")
    if about := evaluation.alerts and evaluation.alerts.provenance:
        whose = "its own" if about.is_training_data else "other"
        found.append(
            f"{card.name}. Patients scored, in the {about.split} split of {whose} data: {text(about.subjects)}."
        )
    return found
