"""One self-contained page about one or more runs, built from their cards."""

from collections.abc import Sequence
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from wardcast.reporting import charts, description
from wardcast.reporting.card import Card
from wardcast.reporting.result_tables import cautions_of, tables_of
from wardcast.reporting.table import Figure, duration, text
from wardcast.reporting.trace import Traces

STAMP = b"<title>Wardcast report"


def render(
    cards: Sequence[Card], traces: Sequence[Traces] = (), *, with_charts: bool = True, template: str = "page.html",
    simulated: bool = False, **more: Any,
) -> str:  # fmt: skip
    """`traces` has an entry for each card, or none. Another `template` extends the page, and is given `more`."""
    templates = Environment(
        loader=PackageLoader(__package__, "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {"count": "{:,}".format, "duration": duration, "text": text}
    templates.tests["figure"] = lambda value: isinstance(value, Figure)
    sections = [_section(card, traces[place] if traces else {}, with_charts) for place, card in enumerate(cards)]
    return templates.get_template(template).render(
        more,
        runs=sections,
        description=description,
        simulated=simulated or any(card.rests_on_simulation for card in cards),
        shows_patient=any(traces),
    )


def _section(card: Card, traces: Traces, with_charts: bool) -> dict[str, Any]:
    evaluations = [
        {
            "of": evaluation,
            "cautions": cautions_of(*evaluation.results),
            "tables": tables_of(evaluation),
            "charts": dict(charts.of_evaluation(evaluation)) if with_charts else {},
            "trace": (trace := traces.get(evaluation.name)),
            "patient": None if trace is None else charts.patient(trace, card.design.timescale == "registry"),
        }
        for evaluation in card.evaluations
    ]
    learning = charts.learning_curves(card.curves) if card.curves and with_charts else None
    return {"card": card, "learning": learning, "evaluations": evaluations}
