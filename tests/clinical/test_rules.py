import numpy as np
import polars as pl
import pytest
from charts import ADMISSION, DISCHARGE, chart, hours, random_records, store_of, timeline_of

from wardcast.clinical.definitions import builtin_registry
from wardcast.store import HOUR, ConceptFlag

OBSERVED, EVER, ACTIVE, _ = ConceptFlag
AKI = ["acute_kidney_injury", "aki_stage_2", "aki_stage_3"]


def onsets(store, concept):
    return hours(store.outcomes.onset[:, list(store.codebook["outcomes"]).index(concept)])


def flags(store, concept):
    return store.steps.concepts[:, store.codebook["concepts"].index(concept)].tolist()


@pytest.mark.parametrize(
    ("concept", "signal", "threshold", "beyond"),
    [
        ("tachycardia", "heart_rate", 100, 101),
        ("bradycardia", "heart_rate", 60, 59),
        ("hypotension", "sbp_noninvasive", 90, 89),
        ("hypertension", "sbp_arterial", 140, 141),
        ("hypoxia", "spo2", 92, 91),
        ("fever", "temperature", 38, 38.1),
        ("fever", "LAB//temperature//°F", 100.4, 100.5),
        ("hypothermia", "temperature", 36, 35.9),
        ("hypothermia", "LAB//temperature//degF", 96.8, 96.7),
        ("elevated_lactate", "lactate", 2, 2.01),
        ("hyperkalemia", "potassium", 5.5, 5.6),
        ("hypokalemia", "potassium", 3, 2.9),
        ("hyponatremia", "sodium", 130, 129),
        ("hypernatremia", "sodium", 150, 151),
        ("hypoglycemia", "glucose", 70, 69),
        ("hypoglycemia", "LAB//glucose//mmol/L", 3.9, 3.8),
        ("hyperglycemia", "glucose", 250, 251),
        ("anemia", "hemoglobin", 7, 6.9),
        ("anemia", "LAB//hemoglobin//g/L", 70, 69),
        ("thrombocytopenia", "platelets", 100, 99),
        ("coagulopathy", "inr", 1.5, 1.6),
        ("metabolic_acidosis", "bicarbonate", 18, 17),
        ("metabolic_acidosis", "ph", 7.3, 7.29),
    ],
)
def test_a_reading_on_the_threshold_does_not_trigger(tmp_path, concept, signal, threshold, beyond):
    assert onsets(store_of(chart((0, signal, threshold), (1, signal, beyond)), tmp_path), concept) == [1]


@pytest.mark.parametrize(
    ("readings", "stages"),
    [
        pytest.param([(0, 0.9), (48, 1.2)], [48, None, None], id="a rise of exactly 0.3 in exactly 48 hours"),
        pytest.param([(0, 0.9), (48.01, 1.2)], [None] * 3, id="too slow"),
        pytest.param([(0, 0.9), (24, 1.19)], [None] * 3, id="too small"),
        pytest.param([(0, 1.2), (24, 0.9)], [None] * 3, id="a fall"),
        pytest.param([(0, 0.9), (0, 1.9)], [None] * 3, id="readings at one time are not each other's baseline"),
        pytest.param([(0, 1.1), (9, 0.9), (20, 1.1), (30, 1.2)], [30, None, None], id="from the lowest reading"),
        pytest.param([(0, 0.8), (168, 1.2)], [168, None, None], id="exactly 1.5 times in exactly a week"),
        pytest.param([(0, 0.8), (168.01, 1.2)], [None] * 3, id="1.5 times in over a week"),
        pytest.param([(0, 0.7), (60, 1.4), (120, 2.1)], [60, 60, 120], id="exactly double, then triple"),
        pytest.param([(0, 6), (24, 6.1), (48, 5.9)], [None] * 3, id="stable chronic disease"),
        pytest.param([(0, 3.7), (24, 4)], [24, 24, 24], id="an acute rise to 4.0 is every stage"),
    ],
)
def test_kdigo_creatinine_stages(tmp_path, readings, stages):
    record = chart((0, ADMISSION), *((hour, "creatinine", value) for hour, value in readings), (200, DISCHARGE))
    store = store_of(record, tmp_path)
    assert [onsets(store, concept)[0] for concept in AKI] == stages


def test_float_error_hides_no_rise_of_exactly_0_3(tmp_path):
    pairs = [(100 * tenths + later, "creatinine", (tenths + later) / 10) for tenths in range(4, 99) for later in (0, 3)]
    assert onsets(store_of(chart(*pairs), tmp_path), AKI[0]) == [100 * tenths + 3 for tenths in range(4, 99)]


def test_a_rise_of_26_5_micromoles_is_stage_1(tmp_path):
    code = "LAB//creatinine//µmol/L"
    store = store_of(chart((0, code, 80), (1, code, 106), (2, code, 106.5)), tmp_path)
    assert [onsets(store, concept)[0] for concept in AKI] == [2, None, None]


def test_a_baseline_never_comes_from_an_earlier_visit(tmp_path):
    record = chart((0, ADMISSION), (1, "creatinine", 0.8), (2, DISCHARGE), (9, ADMISSION), (10, "creatinine", 2))
    assert onsets(store_of(record, tmp_path), AKI[0]) == [None, None]


def test_hourly_creatinine_keeps_its_baseline_for_the_whole_window(tmp_path):
    # Creeping up, every reading stays a candidate baseline. At hour 400 the lowest in 48 hours is 1.352.
    creep = [(hour, "creatinine", 1 + hour / 1000) for hour in range(399)]
    store = store_of(chart(*creep, (399, "creatinine", 1.65), (400, "creatinine", 1.652)), tmp_path)
    assert onsets(store, AKI[0]) == [400]


@pytest.mark.parametrize(
    ("readings", "onset"),
    [
        ([(0, "map_arterial", 60), (0.99, "map_arterial", 60)], None),
        ([(0, "map_arterial", 60), (0.5, "map_arterial", 60), (1, "map_arterial", 60)], 1),
        ([(0, "map_arterial", 60), (0, "map_noninvasive", 60), (1, "map_arterial", 65)], None),
        ([(0, "map_arterial", 60), (2, "map_arterial", 80), (30, "map_noninvasive", 64)], 30),
        ([(0, "map_arterial", 0), (1, "map_arterial", 0), (2, "map_arterial", 60)], None),
    ],
)
def test_sustained_hypotension_takes_two_real_readings_an_hour_apart_by_cuff_or_line(tmp_path, readings, onset):
    assert onsets(store_of(chart(*readings), tmp_path), "sustained_hypotension_map") == [onset]


def test_a_concept_is_unobserved_until_measured_and_active_until_replaced_or_a_day_old(tmp_path):
    rates = [(1, "heart_rate", 80), (2, "heart_rate", 120), (3, "heart_rate", 80), (4, "heart_rate", 120)]
    store = store_of(chart((0, "heart_rate"), *rates, (27, "NOTE"), (28, "NOTE"), (200, "NOTE")), tmp_path)
    past, now = OBSERVED | EVER, OBSERVED | EVER | ACTIVE
    assert flags(store, "tachycardia") == [0, OBSERVED, now, past, now, now, past, 0]


def plain_flags(concept, readings, now):
    """From the visit's (time, signal, value) so far. Values are whole tenths, so the arithmetic is exact."""

    def meets(leg, time, value):
        if leg.within_hours:
            earlier = [v for t, s, v in readings if s in leg.signal and time - leg.within_hours * HOUR <= t < time]
            if not earlier or value - min(earlier) < round(10 * (leg.rise or -99)):
                return False
            if value < (leg.ratio or 0) * min(earlier):
                return False
        return 10 * (leg.above or 0) < value < 10 * (leg.below or np.inf) and value >= 10 * (leg.at_least or 0)

    registry, measured, met, active = builtin_registry(), False, [], False
    for leg in registry.legs(concept):
        own = [(time, value) for time, signal, value in readings if signal in leg.signal]
        times = [time for time, value in own if meets(leg, time, value)]
        measured, met = measured or bool(own), met + times
        active |= bool(times) and times[-1] == own[-1][0] and now - times[-1] < 24 * HOUR
    ever = bool(met) and max(met) - min(met) >= registry.concepts[concept].recurring_hours * HOUR
    return measured * OBSERVED + ever * EVER + (ever and active) * ACTIVE


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    return store_of(
        random_records(1, 25).filter(~pl.col("code").str.contains("PROCEDURE")), tmp_path_factory.mktemp("store")
    )


def test_rules_equal_the_plain_reference(store):
    # The rules that read charted signals alone, as these records have no urine, dialysis or infusion.
    names = [name for name in store.codebook["concepts"] if name not in ("sirs", "qsofa", "on_vasopressors")]
    found = store.steps.concepts[:, [store.codebook["concepts"].index(name) for name in names]]
    signals, expected = list(builtin_registry().signals), np.zeros_like(found)
    for visit in range(len(store.visits.start)):
        readings = []
        for step in np.flatnonzero(store.steps.visit == visit):
            now, bundle = int(store.steps.time[step]), timeline_of(store, np.array([step]))
            readings += [
                (now, signals[signal], round(10 * float(value)))
                for signal, value in zip(bundle.signal, bundle.value, strict=True)
                if signal >= 0
            ]
            expected[step] = [plain_flags(concept, readings, now) for concept in names]
    assert (expected & ACTIVE).any(axis=0).sum() >= 11
    np.testing.assert_array_equal(found, expected)
