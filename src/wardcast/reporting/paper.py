"""A paper's tables, the registry of its runs and their model cards, written from cards."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from wardcast.files import write_document
from wardcast.reporting.card import Card, stamp_of
from wardcast.reporting.description import data_tables, gate_notice, short_commit
from wardcast.reporting.export_folder import VERSION, files_in
from wardcast.reporting.model_card import model_card
from wardcast.reporting.result_tables import TABLES, cautions_of
from wardcast.reporting.table import Row, Table
from wardcast.spreadsheets import write_csv

MARKER = "tables.json"


def distinctly_named(cards: Sequence[Card]) -> list[Card]:
    names = [card.name for card in cards]
    return [
        card.model_copy(update={"name": f"{card.name}-{place + 1}"}) if names.count(card.name) > 1 else card
        for place, card in enumerate(cards)
    ]


def write_paper(folder: Path, cards: Sequence[Card], published: Sequence[Table]) -> None:
    gathered: dict[str, list[tuple[Table, Row, list[str]]]] = {}
    for card in cards:
        for table, origin, cautions in _tables_of(card):
            gathered.setdefault(table.name, []).append((table, origin, cautions))
    for parts in gathered.values():
        rows = [origin | row | {"Cautions": " ".join(cautions)} for t, origin, cautions in parts for row in t.rows]
        _write(folder, _for_reading(parts), replace(parts[0][0], rows=rows))
    for table in (_registry(cards), *published):
        _write(folder, table, table)
    (folder / "model-cards").mkdir()
    for place, card in enumerate(cards):
        name = re.sub(r"[^\w.-]", "_", card.name)[:80]
        (folder / "model-cards" / f"{place + 1}-{name}.md").write_text(model_card(card), encoding="utf-8")
    about = {"runs": {card.name: card.digest for card in cards}, "files": files_in(folder)}
    write_document(folder / MARKER, "tables", VERSION, about)


def _write(folder: Path, shown: Table, full: Table) -> None:
    (folder / f"{shown.name}.md").write_text(shown.markdown(), encoding="utf-8")
    (folder / f"{shown.name}.tex").write_text(shown.latex(), encoding="utf-8")
    write_csv(full.frame(), folder / f"{shown.name}.csv")


def _tables_of(card: Card) -> list[tuple[Table, Row, list[str]]]:
    """Each with where it comes from, and what a reader must know."""

    def origin(name: str | None, simulated: bool, data: str, commit: str | None, protocol: int | None) -> Row:
        run: Row = {"Run": card.name, "Evaluation": name, "Run digest": card.digest, "Data fingerprint": data}
        code: Row = {"Commit": commit, "Protocol version": protocol}
        return run | code | {"Simulated": str(simulated).lower(), "Rounded to": card.min_count}

    own = origin(None, card.simulated, card.sources[-1].fingerprint, card.commit, None)
    found = [(table, own, list[str]()) for table in data_tables(card)]
    for evaluation in card.evaluations:
        for result in evaluation.results:
            stamp, cautions = stamp_of(result), cautions_of(result)
            own = origin(
                evaluation.name, result.simulated, stamp.data_fingerprint, stamp.commit, stamp.protocol_version
            )
            found += [(table, own, cautions) for table in TABLES[result.kind](result) if table.rows]
    return found


def _for_reading(parts: list[tuple[Table, Row, list[str]]]) -> Table:
    """Provenance goes in the caption, and a row names its run only where runs differ."""
    varying = [key for key in ("Run", "Evaluation") if len({origin[key] for _, origin, _ in parts}) > 1]
    sentences = [table.about for table, _, _ in parts]
    for _, origin, cautions in parts:
        stamps = {
            "run": str(origin["Run digest"])[:12],
            "data": str(origin["Data fingerprint"])[:12],
            "commit": short_commit(str(origin["Commit"] or "")),
            "protocol": origin["Protocol version"],
        }
        name = ", ".join(str(origin[key]) for key in ("Run", "Evaluation") if origin[key])
        listed = ", ".join(f"{what} {stamp}" for what, stamp in stamps.items() if stamp)
        source = f"From {name}{' (SIMULATED)' * (origin['Simulated'] == 'true')}: {listed}."
        sentences.append(" ".join([source, *cautions]))
    sentences += [gate_notice(origin["Rounded to"]) for _, origin, _ in parts if origin["Rounded to"]]
    rows = [{key: origin[key] for key in varying} | row for table, origin, _ in parts for row in table.rows]
    return replace(parts[0][0], about=" ".join(dict.fromkeys(sentences)).strip(), rows=rows)


def _registry(cards: Sequence[Card]) -> Table:
    rows: list[Row] = [
        {
            "Run": card.name,
            "Digest": card.digest[:12],
            "Host": card.host,
            "Data": ", ".join(f"{source.name} ({source.fingerprint[:12]})" for source in card.sources),
            "Simulated": str(card.simulated).lower(),
            "Commit": short_commit(card.commit),
            "Purpose": card.purpose,
            "Outcome": card.outcome,
            "Steps": card.steps,
            "Results": ", ".join(dict.fromkeys(found.kind for each in card.evaluations for found in each.results)),
        }
        for card in cards
    ]
    return Table("registry", "Runs", "An export has no host, and a purpose only if it was allowed.", rows)
