"""Whatever is planted in a card is refused or changed beyond recognition."""

import json
import math
import random
from contextlib import suppress

import pytest
from cards import at, full_card, leaves, planted
from pydantic import ValidationError

from wardcast import WardcastError
from wardcast.evaluation.aggregates import Counted
from wardcast.gate import schema
from wardcast.gate.clearing import clear, rules_of
from wardcast.reporting.card import WITHHELD, Card
from wardcast.reporting.page import render

CARD = json.dumps(full_card())
PATHS = [path for path, _ in leaves(full_card())]
ALERTS = ("evaluations", 0, "alerts")
# Whole numbers that describe the model or the method. Every other one counts something in the data.
NOT_COUNTS = {
    "layers", "width", "seed", "seeds", "folds", "fold", "parameters", "steps", "selected_steps", "draws", "cells",
    "protocol_version", "long_from", "columns", "min_count",
}  # fmt: skip


def cleared(content, least=10, allowed=()):
    return clear(Card.model_validate(content), least, allowed)[0].model_dump(mode="json")


def passed(content):
    """Nothing, if it is refused."""
    with suppress(WardcastError, ValidationError):
        return cleared(content)
    return {}


def test_a_full_card_passes_with_every_kind_of_result():
    evaluation = cleared(full_card())["evaluations"][0]
    assert all(evaluation.values())
    assert [name for name, part in evaluation["alerts"].items() if not part] == ["simulated"]
    assert evaluation["alerts"]["cells"][0].items() >= {"rows": 4000, "positives": 410, "auroc": 0.312}.items()


def test_no_identifier_passes_wherever_it_is_planted():
    draw = random.Random(0)
    for path in PATHS:
        mark = "".join(draw.choices("123456789", k=7))
        texts = [mark, f"/home/u{mark}/run", f"too few rows: {mark}", f"LAB//{mark}", f"0.1.0+{mark}", f"death.{mark}"]
        for secret in (draw.choice(texts), int(mark), int(mark) / 1e7, "1987-06-05"):
            out = json.dumps(passed(planted(path, secret, json.loads(CARD))))
            assert mark[:5] not in out.replace(".", "") and "06-05" not in out, (path, secret)


def test_no_identifier_passes_as_a_key():
    for path in {leaf[:end] for leaf in PATHS for end in range(len(leaf))}:
        if isinstance(holder := at(content := json.loads(CARD), path), dict):
            holder["MRN4471"] = next(iter(holder.values()))
            assert "MRN4471" not in json.dumps(passed(content)), path


def test_no_small_count_passes_wherever_it_is_planted():
    draw, tried = random.Random(0), 0
    for path, value in leaves(full_card()):
        if type(value) is int and not NOT_COUNTS & {path[-1], *path[-2:-1]}:
            out, tried = cleared(planted(path, draw.randint(1, 9), json.loads(CARD))), tried + 1
            counts = [n for p, n in leaves(out) if type(n) is int and not NOT_COUNTS & {p[-1], *p[-2:-1]}]
            assert all(count == WITHHELD or count % 10 == 0 for count in counts), path
    assert tried > 70


@pytest.mark.parametrize("few", ["positive_subjects", "negative_subjects", "positives"])
def test_a_small_cell_takes_with_it_all_that_depends_on_it(few):
    alerts = at(cleared(planted((*ALERTS, "cells", 0, few), 9)), ALERTS)
    numbers = {value for _, value in leaves(alerts["cells"]) if not isinstance(value, str | None)}
    assert numbers == {WITHHELD, 24}
    assert not any(
        alerts[name] for name in ("differences", "means", "subgroups", "operating_points", "decision_curves")
    )


def test_a_higher_least_count_withholds_a_cell_that_was_scored():
    assert at(cleared(full_card(), 500), (*ALERTS, "cells", 0, "auroc")) is None


def test_counts_that_differ_by_a_few_patients_leave_alike_and_so_do_their_shares():
    def with_misses(missed):
        content, true = full_card(), 404 - missed
        alerts = at(content, ALERTS)
        alerts["operating_points"][0] |= {"positives": 404, "true_flags": true, "sensitivity": true / 404}
        alerts["operating_points"][0] |= {"ppv": true / 1204, "alerts": true, "alerts_per_100_days": true / 50}
        alerts["decision_curves"][0]["points"][0] |= {"true_flags": true, "net_benefit": true / 4003}
        alerts["cells"][0]["calibration"][0] |= {"observed": true / 4003}
        alerts["subgroups"][0] |= {"positives": true, "positive_subjects": true}
        content["attrition"][0]["subjects"] = true
        return cleared(content)

    assert all(with_misses(missed) == with_misses(0) for missed in range(1, 10))


def test_calibration_bins_are_joined_until_each_has_ten_rows_with_the_event():
    bins = [{"predicted": n / 100, "observed": n / 100, "rows": 100} for n in (1, 2, 7, 30, 3)]
    found = at(cleared(planted((*ALERTS, "cells", 0, "calibration"), bins)), (*ALERTS, "cells", 0, "calibration"))
    assert [(each["rows"], each["observed"]) for each in found] == [(300, 0.0333), (200, 0.15)]


def test_lead_times_of_a_few_patients_and_a_group_of_a_few_are_withheld():
    content = planted((*ALERTS, "operating_points", 0, "warned_subjects"), 3)
    at(content, ALERTS)["subgroups"][0] |= {
        "by": "year",
        "group": "1987",
        "positive_subjects": 0,
        "negative_subjects": 1,
    }
    alerts = at(cleared(content), ALERTS)
    point = alerts["operating_points"][0]
    assert (point["lead_hours"], point["sensitivity"], point["true_flags"], alerts["subgroups"]) == (None, None, -1, [])


def test_a_users_name_leaves_only_if_it_is_allowed_and_a_caution_survives_rounding():
    content = planted(("alerts",), ["falls", "delirium", "death"], planted((*ALERTS, "provenance", "ids_shared"), 2))
    out = cleared(content, allowed=["delirium"])
    assert out["alerts"] == ["event 1", "delirium", "death"] and out["host"] is None
    assert at(out, ALERTS)["provenance"]["ids_shared"] == 10


def test_an_alias_is_never_a_name_that_was_allowed():
    out = cleared(planted(("alerts",), ["falls", "event 1"]), allowed=["event 1"])
    assert out["alerts"] == ["event 2", "event 1"]


def test_a_width_and_the_threshold_of_a_rare_event_leave_as_they_are():
    threshold = (*ALERTS, "operating_points", 0, "threshold")
    out = cleared(planted(("design", "width"), 1024, planted(threshold, 0.0000412)))
    assert (out["design"]["width"], at(out, threshold)) == (1024, 0.0000412)


def test_a_year_is_not_passed_off_as_the_day_of_a_cut_off():
    page = render([Card.model_validate(cleared(full_card()))], with_charts=False)
    assert all(f"{word} a day in 2020" in page for word in ("data before", "set, from"))


def test_a_new_type_or_field_is_refused_until_it_has_a_rule(monkeypatch):
    class Audit(Counted):
        remark: str

    with pytest.raises(WardcastError, match="no schema for Audit"):
        rules_of(Audit)
    monkeypatch.setitem(schema.SCHEMA, Audit, {})
    with pytest.raises(WardcastError, match=r"no rule for Audit\.remark"):
        rules_of(Audit)


def test_every_rule_names_a_field():
    assert not [(kind, name) for kind, rules in schema.SCHEMA.items() for name in rules.keys() - kind.model_fields]


def test_the_scores_of_a_constant_risk_do_not_give_the_positive_rows_back():
    def scores(positives):
        content, rate = full_card(), positives / 1000
        figures = {"brier": 0.01 + 0.8 * rate, "auprc": rate, "calibration_error": abs(rate - 0.1)}
        figures |= {"calibration_intercept": math.log(9 * rate / (1 - rate))}
        at(content, ALERTS)["cells"][0] |= figures | {"rows": 1000, "positives": positives}
        cell = at(cleared(content), ALERTS)["cells"][0]
        return [cell[name] for name in figures]

    # Ten counts that round alike give each score two values at most.
    assert all(len(set(values)) <= 2 for values in zip(*map(scores, range(55, 65)), strict=True))
