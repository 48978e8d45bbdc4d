"""A run's model card, in the order of the TRIPOD+AI checklist.

Headings name the checklist's topics and give no item numbers, which authors should take from the checklist itself.
"""

from wardcast.reporting.card import Card
from wardcast.reporting.description import SIMULATED, data_tables, facts_of, gate_notice, setting_of
from wardcast.reporting.result_tables import cautions_of, tables_of
from wardcast.reporting.table import in_markdown

# Each topic, with the facts that it states and the beginnings of the names of its tables.
TOPICS: dict[str, tuple[tuple[str, ...], tuple[str, ...]]] = {
    "Objectives": (("Purpose",), ()),
    "Data": ((), ("sources",)),
    "Outcome": (("Alerts", "Left out"), ()),
    "Sample size": (("Data",), ()),
    "Missing data": ((), ("dropped-labels", "degradations")),
    "Analytical methods": (("Model", "Training"), ()),
    "Training versus evaluation": ((), ("coverage",)),
    "Code sharing": (("Origin",), ()),
    "Participants": ((), ("attrition",)),
    "Model performance": ((), ("auroc", "differences", "calibration", "task", "operating", "decision")),
    "Model performance in subgroups": ((), ("subgroups",)),
    "Model updating": ((), ("recalibration",)),
}
LEFT_TO_AUTHORS = (
    "Title, abstract, background, and the intended users and use",
    "The setting, eligibility, treatments received, and why this data and this sample size",
    "Data preparation; why these outcomes and predictors, and any blinding",
    "Class imbalance, fairness and health inequalities, beyond the subgroups above",
    "Ethical approval, funding, conflicts of interest, protocol, registration and data sharing",
    "Patient and public involvement",
    "The characteristics of the participants, and how others can obtain the model",
    "Interpretation, limitations, and usability in current care",
)


def model_card(card: Card) -> str:
    facts, parts = facts_of(card), [f"# Model card: {in_markdown(card.name)}"]
    parts += ["A research tool, not a diagnostic device. The topics follow the TRIPOD+AI checklist."]
    parts += [f"**Simulated data.** {SIMULATED}"] * card.rests_on_simulation
    parts += [f"**From an export.** {in_markdown(gate_notice(card.min_count))}"] if card.min_count else []
    groups = [("", "", data_tables(card))] + [
        (
            f"**{in_markdown(each.name or 'Evaluation')}{' (simulated)' * each.simulated}.** ",
            in_markdown(" ".join([setting_of(card, each), *cautions_of(*each.results)])),
            tables_of(each),
        )
        for each in card.evaluations
    ]
    unfilled = []
    for topic, (stated, names) in TOPICS.items():
        found = [f"{name}: {in_markdown(facts[name])}" for name in stated if name in facts]
        for label, setting, tables in groups:
            if chosen := [table.markdown("###").strip() for table in tables if table.name.startswith(names)]:
                found += [(label + setting * (topic == "Model performance")).strip(), *chosen]
        parts += [f"## {topic}", *found] if found else []
        unfilled += [] if found else [f"{topic}: this run's results have nothing on it"]
    parts += ["## Left to the authors", "\n".join(f"- {item}." for item in (*unfilled, *LEFT_TO_AUTHORS))]
    return "\n\n".join(filter(None, parts)) + "\n"
