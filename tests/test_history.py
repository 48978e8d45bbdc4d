import numpy as np
import pytest
import torch
from charts import ADMISSION, DISCHARGE, chart, random_records, store_of, timeline_of

from wardcast.history import History, Panel
from wardcast.store import FAMILIES, HOUR, NEVER, Role


def history_of(store):
    return History(Panel(**store.codebook["panel"]), store.codes)


def whole_panel(store):
    history = history_of(store)
    return history.advance(history.initial_state(1), timeline_of(store, np.arange(len(store.steps.time))))[0]


def columns(folder, *entries):
    store = store_of(chart(*entries), folder)
    return dict(zip(Panel(**store.codebook["panel"]).columns, whole_panel(store).T.tolist(), strict=True))


def plain_row(store, subject, step):
    """Every statistic from its definition, reading the subject's whole past again."""
    panel, codes = Panel(**store.codebook["panel"]), store.codes
    past = timeline_of(store, np.arange(store.subjects.first_step[subject], step + 1))
    step_of = np.repeat(np.arange(len(past.time)), np.diff(past.offsets))
    ago, visit, roles = (past.time[-1] - past.time[step_of]) / HOUR, past.visit[step_of], codes.roles[past.code]
    this_visit = step_of >= np.argmax(past.visit == past.visit.max())

    def of(values, statistic):
        return statistic(values.astype(float)) if len(values) else np.nan

    def counts(chosen):
        return (chosen & (ago < 6)).sum(), (chosen & (ago < 24)).sum(), (chosen & this_visit).sum()

    in_icu = of(ago[roles & Role.ICU_ADMISSION > 0], min)
    visit_changed = np.append(False, (visit[1:] != visit[:-1]) & (visit[:-1] >= 0))
    if (ago[(roles & (Role.ICU_DISCHARGE | Role.DISCHARGE) > 0) | visit_changed] < in_icu).any():
        in_icu = np.nan
    row = {
        "hours_into_visit": ago[this_visit].max() if visit[-1] >= 0 else np.nan,
        "hours_since_origin": ago.max(),
        "age_years": (past.time[-1] - past.birth[0]) / HOUR / 8766 if past.birth[0] != NEVER else np.nan,
        "sex_female": of(roles[roles & (Role.FEMALE | Role.MALE) > 0] == Role.FEMALE, max),
        "n_prior_visits": len(set(visit) - {-1, visit[-1]}),
        "in_icu": not np.isnan(in_icu),
        "hours_since_icu_admission": in_icu,
        "n_events_visit": this_visit.sum(),
    }
    for name, (low, high) in panel.signals.items():
        chosen = past.signal == panel.registry.index(name)
        if not chosen.any():
            continue
        ever, day, hours_6, stay = (past.value[chosen & when] for when in (True, ago < 24, ago < 6, this_visit))
        last = float(ever[-1])
        statistics = {
            "last": last, "hours_since_last": ago[chosen].min(), "n_24h": len(day), "mean_24h": of(day, np.mean),
            "min_24h": of(day, min), "max_24h": of(day, max), "min_6h": of(hours_6, min), "max_6h": of(hours_6, max),
            "delta_prev": last - of(ever[-2:-1], min), "delta_visit_first": last - of(stay[:1], min),
            "ratio_visit_min": last / of(stay, min), "delta_visit_min": last - of(stay, min),
            "min_visit": of(stay, min), "max_visit": of(stay, max),
            "n_low_visit": (stay < (low or -np.inf)).sum(), "n_high_visit": (stay > (high or np.inf)).sum(),
        }  # fmt: skip
        row |= {f"{name}.{key}": value for key, value in statistics.items()}
    for name, bit in panel.drug_classes.items():
        chosen = codes.drug_classes[past.code] & 2**bit > 0
        row[f"{name}.n_6h"], row[f"{name}.n_24h"], doses = counts(chosen)
        row[f"{name}.hours_since_last"], row[f"{name}.ever_visit"] = of(ago[chosen], min), doses > 0
    for index, name in enumerate(FAMILIES):
        row[f"{name}.n_6h"], row[f"{name}.n_24h"], row[f"{name}.n_visit"] = counts(codes.family[past.code] == index)
    for index, name in enumerate(panel.facts):
        row[f"fact.{name}"] = of(np.nan_to_num(past.value[codes.fact[past.code] == index], nan=1), max)
    return [row.get(column, np.nan) for column in panel.columns]


@pytest.fixture(scope="module", params=[{}, {"visit_ids": False, "admissions": False}], ids=["ids", "gaps"])
def store(request, tmp_path_factory):
    return store_of(random_records(3, 12, **request.param), tmp_path_factory.mktemp("store"))


def test_history_equals_the_plain_reference(store):
    expected = [plain_row(store, subject, step) for subject in range(12) for step in store.steps_of([subject])]
    np.testing.assert_allclose(whole_panel(store), expected, rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize(("lanes", "chunk", "threads"), [(1, 1, 1), (3, 7, 1), (3, 7, 2), (5, 64, 2)])
def test_history_is_the_same_for_any_chunk_lane_neighbour_and_thread_count(store, lanes, chunk, threads):
    expected, history, random = whole_panel(store), history_of(store), np.random.default_rng(chunk)
    steps = np.stack([store.steps_of(random.permutation(12)) for _ in range(lanes)])
    state, before = history.initial_state(lanes), torch.get_num_threads()
    torch.set_num_threads(threads)
    try:
        for first in range(0, steps.shape[1], chunk):
            read = steps[:, first : first + chunk].ravel()
            panel, state = history.advance(state, timeline_of(store, read))
            np.testing.assert_array_equal(panel, expected[read])
    finally:
        torch.set_num_threads(before)


def test_a_state_can_be_replayed_from(store):
    history = history_of(store)
    _, snapshot = history.advance(history.initial_state(1), timeline_of(store, np.arange(5)))
    for _ in range(2):
        panel, _ = history.advance(snapshot, timeline_of(store, np.arange(5, 60)))
        np.testing.assert_array_equal(panel, whole_panel(store)[5:60])


def test_a_reading_leaves_its_window_after_exactly_6_or_24_hours(tmp_path):
    found = columns(tmp_path, (0, "heart_rate", 120), (5, "heart_rate", 80), (6, "heart_rate", 70), (24, "NOTE"))
    np.testing.assert_equal(found["heart_rate.max_6h"], [120, 120, 80, np.nan])
    assert found["heart_rate.mean_24h"] == [120, 100, 90, 75]
    assert found["heart_rate.hours_since_last"] == [0, 0, 0, 18]


def test_a_signal_that_is_measured_only_later_is_missing_rather_than_counted_as_zero(tmp_path):
    found = columns(tmp_path, (0, "NOTE"), (1, "lactate", 3), (30, "NOTE"))
    np.testing.assert_equal(found["lactate.n_24h"], [np.nan, 1, 0])


def test_a_new_visit_keeps_the_last_value_but_not_the_baseline(tmp_path):
    found = columns(
        tmp_path, (0, ADMISSION), (0, "creatinine", 1), (9, DISCHARGE), (500, ADMISSION), (501, "creatinine", 3)
    )
    assert found["creatinine.last"] == [1, 1, 1, 3]
    np.testing.assert_equal(found["creatinine.ratio_visit_min"], [1, 1, np.nan, 1])
    assert found["n_prior_visits"] == [0, 0, 1, 1]


def test_an_icu_stay_without_a_charted_discharge_ends_with_its_visit(tmp_path):
    found = columns(tmp_path, (0, "NOTE"), (1, "ICU_ADMISSION"), (5, "NOTE"), (5000, "NOTE"))
    assert found["in_icu"] == [0, 1, 1, 0]


def test_an_icu_admission_charted_just_before_the_hospital_admission_stands(tmp_path):
    found = columns(tmp_path, (0, ADMISSION), (5, DISCHARGE), (99, "ICU_ADMISSION"), (100, ADMISSION))
    np.testing.assert_equal(found["hours_since_icu_admission"], [np.nan, np.nan, 0, 1])
