"""Follow-up, anniversaries, history and roll-up on the registry's timescale."""

import numpy as np
import polars as pl
import pytest
from registries import STROKE, as_meds, day, people, simulated, stroke_definition

import wardcast
from wardcast.cohorts.landmarks import landmarks, outcome_within
from wardcast.errors import WardcastError
from wardcast.history import Panel
from wardcast.model.settings import Names
from wardcast.score.batch import read_panel
from wardcast.store import open_store
from wardcast.training.feed import Feed
from wardcast.training.settings import Settings
from wardcast.training.targets import TargetReader

COUGH, END = "DIAGNOSIS//ICD//10//R05", 2000
RECORDS = people(
    [(0, COUGH)],
    [(0, COUGH), (500, "MEDS_DEATH"), (900, STROKE)],
    [(0, COUGH), (800, "EMIGRATION"), (1200, "MEDS_DEATH")],
    [(0, COUGH), (1000, STROKE), (1000, "MEDS_DEATH")],
    [(0, COUGH), (1900, STROKE)],
)


def prepared(folder, events, settings=None, more="", **about):
    data = as_meds(folder / "meds", events, **{"data_end": str(day(END).date())} | about)
    events.select(pl.col("subject_id").unique(), split=pl.lit("train")).write_parquet(
        data / "metadata/subject_splits.parquet"
    )
    wardcast.prepare(data, folder / "store", settings, definitions=stroke_definition(folder, more))
    return open_store(folder / "store")


def days_of(store, times):
    return ((times - store.steps.time.min()) // 86_400_000_000).tolist()


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    return prepared(tmp_path_factory.mktemp("registry"), RECORDS)


@pytest.mark.parametrize(("declared", "end"), [(str(day(END).date()), END), (None, 1900)])
def test_follow_up_ends_at_death_emigration_or_the_end_of_the_data(tmp_path, declared, end):
    data = as_meds(tmp_path / "meds", RECORDS, data_end=declared)
    labels = wardcast.label(data, what="alerts", definitions=stroke_definition(tmp_path))
    assert labels.filter(event="stroke").select("onset", "follow_up_end", "end_reason").rows() == [
        (None, day(end), "end_of_data"),
        (None, day(500), "death"),
        (None, day(800), "emigration"),
        (day(1000), day(1000), "death"),
        (day(1900), day(end), "end_of_data"),
    ]
    assert labels.filter(event="death")["onset"].to_list() == [None, day(500), None, day(1000), None]
    assert ("data-end-undeclared" in {each.slug for each in wardcast.check(data).findings}) == (declared is None)


def test_each_year_of_follow_up_is_a_step_and_a_landmark(store):
    rows = landmarks(store, np.arange(3))
    assert days_of(store, rows.time) == [0, 365, 730, 1095, 1460, 1825, 0, 365, 0, 365, 730]
    assert (store.counts["events"], store.counts["added_still_followed"]) == (len(RECORDS), 5 + 1 + 2 + 2 + 5)


def test_death_competes_and_a_horizon_past_the_end_counts_for_nobody(store):
    def outcomes(subject):
        return outcome_within(store, landmarks(store, np.array([subject])), "stroke", 8760, "incidence")

    np.testing.assert_array_equal(outcomes(1), [0, 0])
    np.testing.assert_array_equal(outcomes(2), [0, 0, np.nan])
    np.testing.assert_array_equal(outcomes(3), [0, 0, 1])
    np.testing.assert_array_equal(outcomes(4), [0, 0, 0, 0, 0, np.nan])


def test_a_time_bin_that_passes_the_end_teaches_nothing_even_with_an_onset(store):
    feed = Feed(store, Settings(time_bins_hours=[8760, 2 * 8760, 5 * 8760]))
    chunk = next(feed.single_pass(np.array([4]), lanes=1))
    targets = TargetReader(feed, Names([], [], [], [], [], ["stroke"], [])).read(chunk)
    # The steps are on days 0, 365, ..., 1825 and 1900. Only the 1 to 2 years from day 1460 could hold the stroke.
    assert targets.bins_survived[:, 0].tolist() == [3, 2, 2, 2, 1, 0, 0] and not targets.hit.any()
    assert targets.has_next.tolist() == [True] * 5 + [False] * 2


@pytest.mark.parametrize("year", [1999, 2013])
def test_cutting_a_registry_changes_nothing_before_the_cut(tmp_path, year):
    events, found = simulated(60), []
    settings = {"timescale": "registry", "roll_up_below": 10**6}  # so that nothing is fitted
    for name, part in (("whole", events), ("cut", events.filter((pl.col("time").dt.year() <= year).fill_null(True)))):
        store = prepared(tmp_path / name, part, settings, data_end="2024-12-31" if name == "whole" else f"{year}-12-31")
        rows = landmarks(store, store.subjects_in(None))
        rows = rows.take(rows.time < np.datetime64(str(year + 1), "us").astype(int))
        at_risk = store.at_risk(rows.step, np.arange(len(store.codebook["outcomes"])), rows.time)
        found.append((rows.time, read_panel(store, rows), at_risk))
    np.testing.assert_equal(*found)


def test_history_has_the_users_windows_families_and_drug_classes(tmp_path):
    events = people([(0, "RX//C10AA01"), (290, "RX//C10AA05"), (300, STROKE), (400, COUGH)])
    settings = {"windows_hours": "90d,1y", "roll_up_below": 1}
    store = prepared(tmp_path, events, settings, "families: {medication: RX//*}\ndrug_classes: {statin: C10AA}")
    rows = landmarks(store, np.array([0]))
    panel = dict(zip(Panel(**store.codebook["panel"]).columns, read_panel(store, rows).T.tolist(), strict=True))
    assert (panel["statin.n_90d"][:3], panel["medication.n_1y"][:3]) == ([1, 1, 0], [1, 1, 0])
    assert panel["diagnosis.n_1y"][:4] == [0, 1, 1, 0]
    np.testing.assert_array_equal(panel["fact.DIAGNOSIS//ICD//10//I63"][:3], [np.nan, 1, 1])


@pytest.mark.parametrize(
    ("settings", "more", "tokens"),
    [
        ({"roll_up_below": 2}, "", ["I63.9", "I63.9", "I63", "I63", "C09AA05", "C09AA05", "C09", "C09", "[UNK]"]),
        ({"roll_up_below": 1, "icd_letters": 4, "atc_letters": 4}, "",
         ["I63.9", "I63.9", "I63.1", "I63.2", "C09A", "C09A", "C09A", "C09C", "DI481"]),
        ({"roll_up_below": 1, "icd_letters": 3, "atc_letters": 1}, "code_systems: {icd: ^SKS//D}",
         ["I63.9", "I63.9", "I63.11", "I63.2", "C", "C", "C", "C", "DI48"]),
    ],
)  # fmt: skip
def test_codes_roll_up_when_rare_or_when_asked(tmp_path, settings, more, tokens):
    codes = [f"DIAGNOSIS//ICD//10//{code}" for code in ("I63.9", "I63.9", "I63.11", "I63.2")]
    codes += [*(f"MEDICATION//ATC//{code}" for code in ("C09AA05", "C09AA05", "C09AA02", "C09CA01")), "SKS//DI481"]
    store = prepared(tmp_path, people(list(enumerate(codes))), settings, more)
    names = store.codebook["vocabulary"]["tokens"]
    assert [names[token].split("//")[-1] for token in store.codes.tokens[store.events.code, 0]] == tokens


@pytest.mark.parametrize(
    ("change", "timescale"),
    [
        (pl.col("time").dt.truncate("1d"), "registry"),
        (pl.col("time").dt.offset_by("-5h"), "hospital"),
        (pl.col("time").clip(upper_bound=day(300)), "hospital"),
        (pl.col("subject_id").alias("visit_id"), "hospital"),
        (pl.col("code").replace(COUGH, "HOSPITAL_ADMISSION"), "hospital"),
    ],
)
def test_a_registry_is_known_by_dates_over_years_without_visits(change, timescale):
    assert wardcast.check(RECORDS.with_columns(change)).profile.timescale == timescale


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"data_end": None, "dates": "shifted"}, "nothing shows until when"),
        ({"settings": {"landmark_hours": 4}}, "from 30d to 100y"),
        ({"settings": {"windows_hours": "5y,1y"}}, "a short and a long one"),
        ({"settings": {"atc_letters": 2}}, "five levels"),
        ({"more": "families: {diagnoses: D*}"}, 'Did you mean "diagnosis"'),
        ({"more": "families: {diagnosis: '^(?!X)'}"}, "cannot look ahead"),
    ],
)
def test_what_cannot_be_read_as_a_registry_is_refused(tmp_path, arguments, message):
    with pytest.raises(WardcastError, match=message):
        prepared(tmp_path, RECORDS, **arguments)
