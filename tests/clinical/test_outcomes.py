import polars as pl
from charts import ADMISSION, DEATH, DISCHARGE, chart, hours, store_of

from wardcast.store import EndReason

HR = "VITALS//HR//bpm"  # as PhysioNet 2019 names it


def outcomes(store, event):
    """Per visit: the onset, the end of follow-up and its reason."""
    onset, end, reason = (table[:, list(store.codebook["outcomes"]).index(event)] for table in store.outcomes[:3])
    return list(zip(hours(onset), hours(end), [EndReason(each).name for each in reason], strict=True))


def test_each_visit_has_its_own_first_onset(tmp_path):
    first = [(0, ADMISSION), (3, "ICU_ADMISSION//MICU"), (6, "ICU_ADMISSION//SICU"), (9, DISCHARGE)]
    store = store_of(chart(*first, (20, ADMISSION), (30, "NOTE")), tmp_path)
    assert outcomes(store, "icu_admission") == [(3, 9, "DISCHARGE"), (None, 30, "END_OF_DATA")]


def test_death_is_followed_beyond_discharge_and_in_its_own_subject_only(tmp_path):
    stay = [(0, ADMISSION), (9, DISCHARGE)]
    records = [chart(*stay, (50, DEATH)), chart(*stay, (70, "NOTE"), subject_id=2), chart(stay[0], subject_id=3)]
    store = store_of(pl.concat(records), tmp_path)
    assert outcomes(store, "death") == [(50, 50, "DEATH"), (None, 70, "LAST_EVENT"), (None, 0, "END_OF_DATA")]


def test_a_discharge_as_dead_dates_a_death_that_has_only_a_date(tmp_path):
    store = store_of(chart((0, ADMISSION), (24, DEATH), (30, "NOTE"), (34, "HOSPITAL_DISCHARGE//DIED")), tmp_path)
    assert outcomes(store, "death")[0][0] == 34
    assert outcomes(store, "icu_admission") == [(None, 34, "DEATH")]


def test_an_onset_shortly_before_admission_belongs_to_that_visit_and_one_after_discharge_to_none(tmp_path):
    first = [(0, "SEPSIS_ONSET"), (2, ADMISSION), (9, DISCHARGE)]
    store = store_of(chart(*first, (200, ADMISSION), (209, DISCHARGE), (210, "SEPSIS_ONSET")), tmp_path)
    assert [onset for onset, *_ in outcomes(store, "sepsis")] == [0, None]


def test_a_sepsis_label_sets_the_onset_and_leaves_no_trace_in_the_inputs(tmp_path):
    store = store_of(chart((1, HR, 80), *[(1.5, "SEPSIS_ONSET")] * 9, (2, HR, 90)), tmp_path)
    assert outcomes(store, "sepsis")[0][0] == 1.5
    assert (hours(store.steps.time), store.steps.size.tolist()) == ([1, 2], [1, 1])
    assert not any("SEPSIS" in token for token in store.codebook["vocabulary"]["tokens"])


def test_a_septic_challenge_record_censors_other_events_and_may_end_before_its_onset(tmp_path):
    readings = [(1, HR, 80), (10, HR, 90)]
    store = store_of(pl.concat([chart(*readings, (14, "SEPSIS_ONSET")), chart(*readings, subject_id=2)]), tmp_path)
    assert [onset for onset, *_ in outcomes(store, "sepsis")] == [14, None]
    assert outcomes(store, "tachycardia") == [(None, 10, "CUT_SHORT"), (None, 10, "LAST_EVENT")]
