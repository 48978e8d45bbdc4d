"""A hospital's own definition files: what they add, and how a faulty one is refused."""

import re

import polars as pl
import pytest
import yaml
from charts import at_hour, chart

import wardcast
from wardcast.cli import run_command
from wardcast.clinical.own_files import read_definitions
from wardcast.synthetic import ward_events


@pytest.fixture
def written(tmp_path):
    def write(text, name="own.yaml"):
        (tmp_path / name).write_text(text, encoding="utf-8")
        return tmp_path / name

    return write


def onset(record, name, files, what="concepts"):
    return wardcast.label(record, what=what, definitions=files).filter(pl.nth(2) == name)["onset"].item()


def test_a_new_signal_is_converted_and_filtered_before_its_concept_reads_it(written):
    file = written("""
signals: {ammonia: {unit: umol/L, plausible: [1, 2000], convert: {ug/dL: {divide: 1.703}}}}
concepts: {hyperammonemia: {when: {signal: ammonia, above: 100}}}
mapping: {codes: {ammonia: {NH3: umol/L, NH3_US: ug/dL}}}
""")
    record = chart((0, "NH3", 100), (1, "NH3", 99999), (2, "NH3_US", 170), (3, "NH3_US", 171))
    assert onset(record, "hyperammonemia", file) == at_hour(3)


def test_limits_may_be_in_the_hospital_s_unit_and_a_built_in_name_is_replaced(written):
    file = written("concepts: {anemia: {when: {signal: hemoglobin, below: 80, unit: g/L}}}")
    assert onset(chart((0, "hemoglobin", 8), (1, "hemoglobin", 7.9)), "anemia", file) == at_hour(1)


def test_a_built_in_signal_gains_a_unit_and_keeps_the_rest(written):
    file = written("""
signals: {hemoglobin: {convert: {mmol/L: {multiply: 1.611}}}}
mapping: {codes: {hemoglobin: {HB_NL: mmol/L, HB_UK: g/L}}}
""")
    assert onset(chart((0, "HB_UK", 70), (1, "HB_NL", 4.4), (2, "HB_NL", 4.3)), "anemia", file) == at_hour(2)


def test_a_score_adds_the_points_that_stand_together(written):
    file = written("""
scores:
  warning:
    hours: 4
    parts:
      pulse: [{signal: heart_rate, above: 110, points: 2}, {signal: heart_rate, above: 130, points: 3}]
      breathing: {signal: resp_rate, at_least: 25, points: 3}
concepts: {unwell: {when: {score: warning, at_least: 5}}}
""")
    record = chart((0, "heart_rate", 140), (5, "resp_rate", 25), (6, "heart_rate", 110), (7, "heart_rate", 111))
    assert onset(record, "unwell", file) == at_hour(7)


def test_alert_events_by_concept_and_by_code_make_a_task_set_across_two_files(written):
    rules = written("""
alerts: {fever: {concept: fever}, fall: {code: [INCIDENT//FALL*, 010]}}
task_sets: {safety: {concepts: fever, alerts: [fever, fall]}}
""")
    mapping = written("mapping: {codes: {temperature: {T: °F}}, roles: {admission: IN, discharge: OUT}}", "map.yaml")
    record = chart(
        (0, "IN"), (1, "T", 100.4), (2, "T", 100.5), (3, "8"), (4, "NO_INCIDENT//FALL"), (5, "010"), (9, "OUT")
    )
    labels = wardcast.label(record, None, {"task_set": "safety"}, what="alerts", definitions=[rules, mapping])
    assert labels.select("event", "onset", "end_reason").rows() == [
        ("fever", at_hour(2), "discharge"),
        ("fall", at_hour(5), "discharge"),
    ]


def test_a_list_may_hold_codes_and_expressions_and_a_flag_governs_only_its_own(written):
    file = written("alerts: {call: {code: ['(?i)^rrt', 'MET (1.5)', '^BLUE$']}}")
    pattern = re.compile(read_definitions([file]).registry.alerts["call"].code)
    codes = ["Rrt call", "MET (1.5)", "BLUE", "blue", "met (1.5)", "MET (125)"]
    assert [bool(pattern.search(code)) for code in codes] == [True] * 3 + [False] * 3


def leg(text):
    return f"concepts: {{x: {{when: {text}}}}}"


@pytest.mark.parametrize(
    ("text", "key", "remedy"),
    [
        (leg("{signal: potasium, above: 6}"), "concepts.x.when.signal", 'Did you mean "potassium"?'),
        (leg("{signal: creatinine, above: 2, unit: g}"), "concepts.x.when.unit", "Use mg/dL or umol/L"),
        (leg("{signal: hemoglobin, below: 70}"), "concepts.x.when.below", "give its `unit`"),
        (leg("{signal: inr, abve: 2}"), "concepts.x.when.abve", 'Did you mean "above"?'),
        (leg("[{signal: inr, above: 2}, {signal: inr, above: high}]"), "concepts.x.when[2].above", "Write it as 5.5"),
        (leg("{signal: inr, above: yes}"), "concepts.x.when.above", "Give a number"),
        (leg("{signal: inr, above: 1,5}"), "concepts.x.when.5", "with a point"),
        (leg("{signal: inr}"), "concepts.x.when", "give a limit"),
        (leg("{signal: inr, above: 3, below: 2}"), "concepts.x.when", "list two legs"),
        (leg("inr > 2"), "concepts.x.when", "{key: value}"),
        (leg("{signal: [inr, sodium], above: 2}"), "concepts.x.when.signal", "Give each its own leg"),
        ("concepts: {x: {source: us}}", "concepts.x.when", "Add it"),
        ("concepts: {no: {when: {role: death}}}", "concepts.False", "in quotes"),
        ("concepts: [x]", "concepts", "{key: value}"),
        ("concept: {}", "concept", 'Did you mean "concepts"?'),
        ("concepts: {aki_stage_3: {when: {role: dialysis}, implied_by: acute_kidney_injury}}",
         "concepts.aki_stage_3.implied_by", "aki_stage_2 → aki_stage_3 is a cycle. Remove one"),
        ("scores: {s: {hours: 1, parts: {a: {score: s, above: 1}}}}", "scores.s.parts.a", "List their legs"),
        ("scores: {s: {hours: 0, parts: {a: {role: death}}}}", "scores.s.hours", "Give more than 0"),
        ("scores: {s: {hours: 1, fewest_parts: 2, parts: {a: {role: death}}}}", "scores.s", "Give 1 at most"),
        ("signals: {k: {unit: g, plausible: 5}}", "signals.k.plausible", "[lowest, highest]"),
        ("signals: {k: {unit: g, plausible: [1, 5], loinc: 2823-3}}", "signals.k.loinc", "Map your codes to potassium"),
        ("signals: {creatinine: {unit: umol/L}}", "signals.creatinine.unit", "under `convert`"),
        ("alerts: {a: {concept: feaver}}", "alerts.a.concept", 'Did you mean "fever"?'),
        ("alerts: {a: {code: NO}}", "alerts.a.code", "in quotes"),
        ("alerts: {a: {code: '^(A'}}", "alerts.a.code", "Correct it"),
        ("alerts: {a: {code: A, scope: stay}}", "alerts.a.scope", "Give 'visit', 'record'"),
        ("alerts: {a: {code: A, horizons_hours: [-8]}}", "alerts.a.horizons_hours[1]", "Give more than 0"),
        ("task_sets: {t: {alerts: deaths}}", "task_sets.t.alerts", 'Did you mean "death"?'),
        ("mapping: {codes: {creatinin: {C: mg/dL}}}", "mapping.codes", 'Did you mean "creatinine"?'),
        ("mapping: {codes: {creatinine: {C: mmol/L}}}", "mapping.codes.creatinine.C", "Use mg/dL or umol/L"),
        ("mapping: {codes: {creatinine: [C]}}", "mapping.codes.creatinine", "{key: value}"),
        ("mapping: {codes: {sodium: {C: mmol/L}, chloride: {C: mmol/L}}}", "mapping.codes.chloride.C", "Keep one"),
        ("mapping: {roles: {admision: IN}}", "mapping.roles", 'Did you mean "admission"?'),
        ("mapping: {role: {admission: IN}}", "mapping.role", 'Did you mean "roles"?'),
        ("mapping: {infusions: {start: '{drug}', stop: x, drugs: {dopamine: '(?i)d'}}}",
         "mapping.infusions", "Correct"),
    ],
)  # fmt: skip
def test_a_faulty_file_is_refused_with_its_name_the_key_and_the_remedy(written, capsys, text, key, remedy):
    file = written(text)
    assert run_command(["check", "no-data-is-read", "--definitions", str(file)]) == 2
    message = capsys.readouterr().err
    assert message.startswith(f"error: {file}, {key}: ") and remedy in message


@pytest.mark.parametrize(
    ("text", "remedy"), [("# later", "Give it a section"), ("alerts: {a: {code: 2024-13-45}}", "in quotes")]
)
def test_an_empty_file_and_a_code_that_yaml_takes_for_a_date_are_refused(written, text, remedy):
    with pytest.raises(wardcast.WardcastError, match=f"own.yaml .*{remedy}"):
        read_definitions([written(text)])


def test_two_files_may_not_define_one_name(written):
    files = [written("alerts: {fall: {code: FALL}}", name) for name in ("a.yaml", "b.yaml")]
    with pytest.raises(wardcast.WardcastError, match=r"b\.yaml, alerts\.fall: .*a\.yaml defines it too"):
        read_definitions(files)


WHOLE = """
signals: {k: {unit: g, plausible: [1, 5], usual: [2, 3], convert: {kg: {multiply: 1000}}}}
unit_spellings: {g: [gram]}
courses: {oxygen: {start: oxygen_on, stop: oxygen_off, hours: 4}}
scores: {s: {hours: 1, parts: {a: [{signal: k, above: 2, unit: gram, points: 2, during: oxygen}]}}}
concepts: {c: {when: [{score: s, above: 1}, {signal: k, rise: 1, within_hours: 2}], implied_by: fever, unless: death}}
alerts: {a: {code: [A], scope: record, horizons_hours: [8]}, b: {end_of: oxygen}}
task_sets: {t: {concepts: [c], alerts: [a]}}
mapping: {extends: mimic-iv, codes: {k: {K: kg}}, items: {k: [1]}, item_units: {"1": g}, roles: {oxygen_on: [O2]},
  drug_items: {insulin: [7]}, infusions: {start: "{drug}", stop: x, drugs: {dopamine: d}}, label_only: [oxygen_on]}
"""


def with_one_value_changed(node, value):
    yield value
    for key in node if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else ():
        for changed in with_one_value_changed(node[key], value):
            copy = node.copy()
            copy[key] = changed
            yield copy


@pytest.mark.parametrize("value", [None, True, -1, "(", [], [[1]], {1: None}], ids=str)
def test_any_value_in_any_place_is_read_or_refused_by_name(written, value):
    for content in with_one_value_changed(yaml.safe_load(WHOLE), value):
        file = written(yaml.safe_dump(content))
        try:
            definitions = read_definitions([file])
            definitions.mapping_for(["K"]).role_patterns(definitions.registry)
        except wardcast.WardcastError as error:
            assert str(error).startswith(str(file)) and "Input should" not in str(error)


def test_data_with_no_mapping_forecasts_next_events_and_an_event_by_code_and_the_run_keeps_the_file(written, tmp_path):
    events = ward_events(60).with_columns(code="X" + pl.col("code").str.to_lowercase().str.replace_all("/", "_"))
    file, run = written("alerts: {transfer: {code: Xicu_admission*}}"), tmp_path / "run"
    trained = wardcast.train(events, run, {"max_steps": 3}, definitions=file).summary()
    file.unlink()
    assert trained["alerts"] == ["transfer"] and not trained["concepts"]
    risks = wardcast.predict(run, events)
    assert set(risks["event"]) == {"transfer"} and risks["risk"].is_between(0, 1, closed="none").all()
    tokens = wardcast.predict(run, events, what="next-events")["token"]
    assert tokens.str.starts_with("X").any()
    with pytest.raises(wardcast.WardcastError, match="other definitions of alerts"):
        wardcast.predict(run, events, definitions=written("alerts: {transfer: {code: OTHER}}"))


def test_a_mistyped_code_is_named_and_own_death_codes_leave_meds_death_a_death(tmp_path):
    (tmp_path / "own.yaml").write_text("mapping: {codes: {sodium: {NAA: mmol/L}}, roles: {death: EXITUS}}")
    record = chart((0, "NA", 140), (5, "MEDS_DEATH"))
    findings = wardcast.check(record, definitions=tmp_path / "own.yaml").findings
    assert "NAA" in next(finding.message for finding in findings if finding.slug == "mapped-codes-absent")
    alerts = wardcast.label(record, what="alerts", definitions=tmp_path / "own.yaml")
    assert alerts.filter(event="death")["onset"].dt.hour().to_list() == [5]
