"""A card in words, for the page and the model card alike."""

from wardcast.evaluation.aggregates import Provenance, Stamp
from wardcast.reporting.card import Card, Evaluation, stamp_of
from wardcast.reporting.table import Row, Table, duration, text, title

SIMULATED = "The results marked as simulated rest on generated records, and say nothing about real patients."
FOLLOWED_IN_A_REGISTRY = (
    "People are followed until death, emigration or the end of the data. A landmark counts only if its horizon lies "
    "within the data."
)


def gate_notice(min_count: int) -> str:
    return (
        f"Cells with fewer than {min_count} patients with the event, or without, are withheld. Counts are rounded to a "
        f"multiple of {min_count}, shares are ratios of rounded counts, and other figures keep three digits. Code "
        "strings are left out, and a site's own names are numbered anew in each export."
    )


def day(date: str) -> str:
    """An export has only its year."""
    return f"a day in {date}" if len(date) == 4 else date[:10]


def facts_of(card: Card) -> dict[str, str]:
    """Those that it has."""
    design, tuned, start = card.design, card.design.finetune, card.first_weights
    model = [
        f"{title(design.backbone)} backbone, {design.layers} layer{'s' * (design.layers > 1)} of width {design.width}",
        f"one step per {design.step}, values as {design.values}",
        "history as an input" * design.history,
        f"{tuned.head} head{', combined with a ridge regression' * tuned.direct}" if tuned else "",
        f"{len(card.concepts)} concepts in a {design.bottleneck} bottleneck" if card.concepts else "",
        f"{card.parameters:,} parameters" if card.parameters else "",
    ]
    training = [
        f"By the method {tuned.method}, in {tuned.folds} fold{'s' * (tuned.folds > 1)}"
        if tuned
        else f"{card.steps:,} steps",
        f"with seed {design.seed if design.seed >= 0 else 'withheld'}",
        "of masked modelling" * (design.objective == "masked" and not tuned),
        f"from the weights of {start}" if start else "from scratch",
        f"on data before {day(design.before)}" if design.before else "",
    ]
    chosen_by = f"by validation {tuned.stop_on}" if tuned else "on the tuning split"
    best = f"; the weights of step {', '.join(map(text, card.selected_steps))} did best {chosen_by}"
    reasons = {why: [title(e) for e in card.left_out if card.left_out[e] == why] for why in card.left_out.values()}
    facts = {
        "Purpose": card.purpose,
        "Data": None if tuned else f"Patients: {text(card.train_subjects)} to train and {text(card.tuning_subjects)} "
        f"to tune. Events in all splits: {text(card.events)}",
        "Model": ", ".join(filter(None, model)),
        "Training": ", ".join(filter(None, training)) + (best if card.selected_steps else "; unfinished"),
        "Alerts": ", ".join(map(title, card.alerts)),
        "Left out": " ".join(f"{', '.join(events)}: {why}." for why, events in reasons.items()),
        "Origin": f"Run {card.digest[:12]}, begun with {_code(card.wardcast, card.commit)}"
        + (f" on {card.host}" if card.host else ""),
        "Not shown": ", ".join(card.unread),
    }  # fmt: skip
    return {name: fact for name, fact in facts.items() if fact}


def data_tables(card: Card) -> list[Table]:
    sources: list[Row] = [
        {"Source": each.name, "Fingerprint": each.fingerprint[:12], "Subjects": each.subjects}
        | {"From": each.first, "Until": each.last, "Dates": each.dates}
        for each in card.sources
    ]
    steps: list[Row] = [{title(name): value for name, value in step} for step in card.attrition]
    tables = [
        Table("sources", "Whom it has learned from", "Any earlier run's data comes first.", sources),
        Table("attrition", "Attrition", "What is left after each step.", steps),
    ]
    return [table for table in tables if table.rows]


def setting_of(card: Card, evaluation: Evaluation) -> str:
    """Whom an evaluation scored, and with what code."""
    about = stamp_of(evaluation.results[0])
    sentences = []
    if isinstance(about, Provenance):
        is_registry = card.design.timescale == "registry"
        whose = "the run's own" if about.is_training_data else "another"
        sentences += [
            f"Patients in the {about.split} split of {whose} data "
            f"set{f', from {day(about.since)} on' if about.since else ''}: {text(about.subjects)}.",
            f"Landmarks, at most one in each {duration(card.design.landmark_hours)}: {text(about.landmarks)}.",
            FOLLOWED_IN_A_REGISTRY if is_registry else "Death is followed beyond discharge." * ("death" in card.alerts),
            f"Baselines were fitted and tuned on {about.gbm_fitted_on}." if about.gbm_fitted_on else "",
        ]  # fmt: skip
    sentences += [
        "All scorers have the same rows. The 95% intervals come from draws of patients, and do not cover the variation "
        "between training seeds.",
        f"Data {about.data_fingerprint[:12]}, protocol {about.protocol_version},",
        f"{_code(about.wardcast, about.commit)}.",
    ]
    sentences += [
        f"The {result.kind} result differs: it is of {_scope(stamp_of(result))}."
        for result in evaluation.results
        if _scope(stamp_of(result)) != _scope(about)
    ]
    return " ".join(filter(None, sentences))


def _scope(about: Stamp) -> str:
    data = f"data {about.data_fingerprint[:12]}, under protocol {about.protocol_version}"
    if not isinstance(about, Provenance):
        return data
    return f"the {about.split} split{f', from {day(about.since)} on,' if about.since else ''} of {data}"


def short_commit(commit: str | None) -> str | None:
    return commit and commit[:12] + commit[40:]


def _code(release: str, commit: str | None) -> str:
    return f"Wardcast {release}" + (f" at commit {short_commit(commit)}" if commit else "")
