"""The labels against a second implementation, in SQL, which takes only the visits from the first."""

from dataclasses import asdict
from pathlib import Path

import duckdb
import numpy as np
import polars as pl
import pytest
from icu_charts import LabelledData, random_icu_events, write_meds
from polars.testing import assert_frame_equal

import wardcast
from wardcast.store.label_settings import LabelSettings

SCRIPTS = [path.read_text(encoding="utf-8") for path in sorted(Path(__file__).with_name("reference").glob("*.sql"))]
STAGES = ["acute_kidney_injury", "aki_stage_2", "aki_stage_3"]
CONCEPTS = [*STAGES, "sepsis3", "hypoxemic_respiratory_failure", "oliguria", "sirs", "qsofa"]
SETTINGS = [
    {},
    {"aki_urine": "everywhere", "sofa_baseline": "zero"},
    {"aki_urine": "never"},
    {"aki_creatinine": False, "aki_baseline_days": 365},
    {"aki_dialysis": False},
    {"aki_baseline_days": 3},
    {"aki_baseline_days": 365},
]


def spans_of(product):
    """Each unbroken run of times, the sidecars' included, that lie in one visit."""
    time, starts, visit, *_ = product.evidence.labelled.readings
    steps = pl.DataFrame({"subject_id": product.chart.subject_id[np.cumsum(starts) - 1], "visit": visit, "time": time})
    runs = steps.cast({"time": pl.Datetime("us")}).group_by("subject_id", "visit", run=pl.col("visit").rle_id())
    return runs.agg(since=pl.min("time"), until=pl.max("time")).filter(pl.col("visit") >= 0).drop("run")


class Reference:
    def __init__(self, folder):
        self.folder, self.database = folder, duckdb.connect()
        self.product = LabelledData(folder)
        self.database.register("spans", spans_of(self.product))
        self.database.read_parquet(str(folder / "data/**/*.parquet")).create_view("events")
        for name in ("microbiology", "antibiotic_orders"):
            self.database.read_parquet(str(folder / f"sidecars/{name}.parquet")).create_view(name)
        for script in SCRIPTS[:3]:  # no setting bears on these
            self.database.execute(script)
        self.settings = None

    def apply(self, settings):
        if settings == self.settings:
            return
        self.settings = settings
        for name, value in asdict(LabelSettings(**settings)).items():
            self.database.execute(f"SET VARIABLE {name} = {value!r}")
        for script in SCRIPTS[3:]:
            self.database.execute(script)

    def table(self, query):
        return self.database.sql(query).pl()


@pytest.fixture(scope="module")
def demo(shared_data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo") / "meds"
    wardcast.extract("mimic-iv", shared_data / "mimic-iv-demo", folder)
    return Reference(folder)


@pytest.fixture(scope="module")
def drawn(tmp_path_factory):
    return Reference(write_meds(random_icu_events(0, 400), tmp_path_factory.mktemp("drawn")))


@pytest.fixture(params=["demo", "drawn"])
def reference(request):
    return request.getfixturevalue(request.param)


def expected_concepts(reference):
    chart = reference.product.chart
    visits = pl.DataFrame({"subject_id": chart.subject_id[chart.subject_of_visit], "visit_id": chart.visit_id})
    rows = visits.with_row_index("visit").join(pl.DataFrame({"concept": CONCEPTS}), how="cross")
    observed = reference.table("SELECT visit, concept, true AS observed, onset FROM concepts")
    rows = rows.join(observed, on=["visit", "concept"], how="left")
    return rows.drop("visit").with_columns(pl.col("observed").fill_null(False))


def test_every_sofa_assessment_agrees(reference):
    expected = reference.table("SELECT visit, epoch_us(time) AS time, total::DOUBLE AS value FROM sofa ORDER BY ALL")
    assert len(expected) > 10_000
    assert_frame_equal(reference.product.assessments("score:sofa"), expected)


@pytest.mark.parametrize("settings", SETTINGS, ids=str)
def test_every_visit_agrees_on_what_was_observed_and_when_it_began(reference, settings):
    reference.apply(settings)
    given = {"concepts": CONCEPTS} | {f"labels.{name}": value for name, value in settings.items()}
    found = wardcast.label(reference.folder, settings=given)
    assert_frame_equal(found, expected_concepts(reference), check_row_order=False)


@pytest.mark.parametrize(
    ("channel", "query"),
    [
        ("signal:gcs", "SELECT visit, time, total FROM gcs"),
        ("signal:pf_ratio", "SELECT visit, time, ratio FROM pf_ratio"),
        ("signal:urine_rate_6h", "SELECT visit, time, rate FROM urine WHERE hours = 6"),
        ("signal:urine_rate_12h", "SELECT visit, time, rate FROM urine WHERE hours = 12"),
        ("signal:urine_rate_24h", "SELECT visit, time, rate FROM urine WHERE hours = 24"),
        ("signal:urine_24h", "SELECT visit, time, daily_volume FROM urine"),
        ("score:sirs", "SELECT visit, time, met FROM criteria_met WHERE score = 'sirs' AND measured >= 2"),
        ("score:qsofa", "SELECT visit, time, met FROM criteria_met WHERE score = 'qsofa' AND measured >= 2"),
    ],
    ids=lambda given: given.partition(":")[2],
)
def test_every_measure_agrees_and_not_just_its_first_trigger(reference, channel, query):
    columns = "visit, epoch_us(time) AS time, value::DOUBLE AS value"
    expected = reference.table(f"SELECT {columns} FROM ({query}) AS t (visit, time, value) ORDER BY ALL").drop_nulls()
    assert_frame_equal(reference.product.assessments(channel), expected, abs_tol=1e-6)


def test_in_the_random_charts_each_leg_of_kdigo_sets_some_onset_alone(drawn):
    drawn.apply({"aki_baseline_days": 365})
    deciding = drawn.table("""
        SELECT any_value(leg), any_value(stage) FROM kdigo JOIN kdigo_legs USING (visit)
        WHERE is_met AND time = onset AND stage >= least_stage
        GROUP BY visit, concept HAVING count(*) = 1
    """)
    staged = {(leg, stage) for leg in ("ratio", "ratio_to_before", "urine_rate") for stage in (1, 2, 3)}
    assert set(deciding.rows()) == {*staged, ("rise", 1), ("reaches_4", 3), ("anuria", 3), ("dialysis", 3)}


def test_in_the_random_charts_each_leg_of_sofa_earns_each_of_its_points(drawn):
    found = drawn.table("SELECT leg, list_sort(list(DISTINCT points)) FROM sofa_findings WHERE points > 0 GROUP BY leg")
    assert dict(found.rows()) == {
        **{leg: [1, 2, 3, 4] for leg in ("pf_ratio", "platelets", "bilirubin", "gcs", "creatinine")},
        **{leg: [3, 4] for leg in ("urine", "norepinephrine", "epinephrine")},
        "dopamine": [2, 3, 4],
        "dobutamine": [2],
        "map": [1],
    }


@pytest.mark.parametrize(
    "rows",
    [
        "septic WHERE culture_first AND confirmed = suspected + INTERVAL 72 HOURS",
        "septic WHERE NOT culture_first AND confirmed = suspected + INTERVAL 24 HOURS",
        "septic WHERE assessed = suspected - INTERVAL 48 HOURS",
        "septic WHERE assessed = suspected + INTERVAL 24 HOURS",
        "septic JOIN visits USING (visit) WHERE suspected < since",
        "sofa_baselines WHERE recent > chronic",
        "sofa_baselines WHERE chronic > recent",
        "sofa JOIN sofa_findings AS found USING (visit) WHERE points > 0 AND sofa.time = until + INTERVAL 24 HOURS",
        "courses WHERE until = since + INTERVAL 14 DAYS",
        "urine WHERE rate = 0.5 AND in_icu",
        "urine WHERE rate = 0.3 AND in_icu AND hours = 24",
        "urine WHERE rate < 0.5 AND NOT in_icu",
        "urine WHERE hours = 24 AND covered = 22",
        "urine WHERE hours = 24 AND covered = 30",
        "pf_ratio WHERE ratio = 300",
        "kdigo WHERE NOT observed",
    ],
)
def test_the_random_charts_reach_the_edges(drawn, rows):
    drawn.apply({})
    assert len(drawn.table(f"SELECT 1 FROM {rows}"))
