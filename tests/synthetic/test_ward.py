from datetime import timedelta

import numpy as np
import polars as pl
import pytest

from wardcast.errors import WardcastError
from wardcast.records import EVENT_SCHEMA, open_dataset
from wardcast.synthetic import simulate_ward, ward, ward_events
from wardcast.synthetic.course import arrive, hazards

SUBJECTS = 3000
CODE, VALUE, TIME = pl.col("code"), pl.col("numeric_value"), pl.col("time")
ANTIBIOTIC = "(ceftriaxone|piperacillin-tazobactam|vancomycin)"
CHARTED_AS = {
    "sepsis": "SEPSIS_ONSET",
    "antibiotic_start": f"MEDICATION//START//{ANTIBIOTIC}",
    "antibiotic_stop": f"MEDICATION//STOP//{ANTIBIOTIC}",
    "vasopressor_start": "MEDICATION//START//norepinephrine",
    "vasopressor_stop": "MEDICATION//STOP//norepinephrine",
    "icu_admission": "ICU_ADMISSION",
    "icu_discharge": "ICU_DISCHARGE",
    "death": "MEDS_DEATH",
    "discharge": "HOSPITAL_DISCHARGE//(HOME|SKILLED)",
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    out = tmp_path_factory.mktemp("ward") / "data_set"
    simulate_ward(out, subjects=SUBJECTS, seed=1)
    return out


@pytest.fixture(scope="module")
def events(folder):
    return pl.concat(batch.events for batch in open_dataset(folder).batches())


@pytest.fixture(scope="module")
def truth(folder):
    return pl.read_parquet(folder / "sidecars/true_hazards/in_hospital")


def having(events, pattern):
    return events.filter(CODE.str.contains(pattern))


def visits_of(events):
    admitted = having(events, "^HOSPITAL_ADMISSION").select("subject_id", "visit_id", admitted=TIME)
    return admitted.join(
        having(events, "^HOSPITAL_DISCHARGE").select("visit_id", left=TIME), on="visit_id", validate="1:1"
    )


@pytest.mark.parametrize("event", CHARTED_AS)
def test_charted_events_are_calibrated_against_the_true_hazards(events, truth, event):
    charted = having(events, CHARTED_AS[event]).join(visits_of(events), on="visit_id")
    if event not in ("death", "discharge"):
        charted = charted.filter(pl.col("left") > TIME)
    hours = truth.with_columns(hour=pl.int_range(pl.len()).over("visit_id"))
    charted = charted.select("visit_id", hour=(TIME - pl.col("admitted")).dt.total_hours(), happened=1)
    hours = hours.join(charted, on=["visit_id", "hour"], how="left").drop_nulls(event).sort(event)
    assert hours["happened"].sum() == len(charted) > 200
    hazard, happened = hours[event].to_numpy().astype(float), hours["happened"].fill_null(0).to_numpy()
    # Five bands of rising hazard, each expecting the same number of events.
    band = np.minimum(5 * hazard.cumsum() / hazard.sum(), 4).astype(int)
    z = np.bincount(band, happened - hazard) / np.sqrt(np.bincount(band, hazard * (1 - hazard)))
    assert np.abs(z).max() < 3.5 and abs(z.sum()) < 3.5 * np.sqrt(5)


def test_readmissions_are_calibrated_against_the_true_hazards(folder, events):
    hazard = pl.read_parquet(folder / "sidecars/true_hazards/after_discharge")["readmission"].to_numpy().astype(float)
    risk = 1 - (1 - hazard) ** (30 * 24)
    assert len(visits_of(events)) - SUBJECTS == pytest.approx(risk.sum(), abs=3.5 * np.sqrt((risk * (1 - risk)).sum()))


def test_each_alert_event_starts_in_a_tenth_to_a_quarter_of_subjects(events):
    def after_arrival(rows):
        return rows.join(visits_of(events).drop("subject_id"), on="visit_id").filter(
            TIME.min().over("visit_id") > pl.col("admitted") + timedelta(hours=1)
        )

    rise = (VALUE - VALUE.rolling_min_by("time", "48h") > 0.2999) | (VALUE.rolling_min_by("time", "7d") * 1.5 <= VALUE)
    onsets = [having(events, CHARTED_AS[name]) for name in ("sepsis", "vasopressor_start", "icu_admission", "death")]
    onsets += [
        having(events, "//creatinine//").filter(rise.over("visit_id")),
        having(events, "//map_noninvasive//").filter(VALUE < 65).filter(pl.int_range(pl.len()).over("visit_id") == 1),
        having(events, "//lactate//").filter(VALUE > 2),
    ]
    shares = [after_arrival(rows)["subject_id"].n_unique() / SUBJECTS for rows in onsets]
    assert all(0.10 < share < 0.25 for share in shares), shares


def test_visits_enclose_their_events_and_nothing_follows_death(events):
    visits = visits_of(events).sort("subject_id", "admitted")
    assert visits.filter(pl.col("admitted") <= pl.col("left").shift().over("subject_id")).is_empty()
    in_visit = events.join(visits, on=["subject_id", "visit_id"])
    assert in_visit.filter(~TIME.is_between("admitted", "left")).is_empty()
    assert len(events) - len(in_visit) == 2 * SUBJECTS  # gender and birth
    assert having(in_visit, "^DIAGNOSIS").filter(pl.col("left") != TIME).is_empty()
    assert events.filter(TIME.filter(CODE == "MEDS_DEATH").min().over("subject_id") < TIME).is_empty()
    assert len(having(events, "MEDS_DEATH")) == len(having(events, "DISCHARGE//DIED"))
    for start, stop in [("//START//", "//STOP//"), ("ICU_ADMISSION", "ICU_DISCHARGE")]:
        assert having(events, start)["visit_id"].sort().equals(having(events, stop)["visit_id"].sort())


def test_chart_reveals_the_hidden_illness_and_is_denser_for_the_sick(events, truth):
    def correlation(signal, latent):
        readings = having(events, f"//{signal}//").sort("time")
        paired = readings.join_asof(truth.sort("time"), on="time", by="visit_id", check_sortedness=False)
        return paired.select(pl.corr("numeric_value", latent)).item(), paired[latent].mean()

    assert correlation("temperature", "infection")[0] > 0.6
    assert correlation("creatinine", "kidney_injury")[0] > 0.5
    pressure, shock_when_charted = correlation("map_noninvasive", "shock")
    assert pressure < -0.6 and shock_when_charted > 1.2 * truth["shock"].mean()


@pytest.mark.parametrize(("treatment", "event"), [("on_antibiotic", "sepsis"), ("on_vasopressor", "death")])
def test_treatment_lowers_the_hazard_of_an_equally_ill_patient(treatment, event):
    state = arrive(np.zeros(2), np.random.default_rng(0))
    state |= {name: np.ones(2) for name in ("infection", "shock", "kidney_injury")}
    untreated, treated = hazards(state | {treatment: np.array([False, True])}, 0)[event]
    assert treated < 0.8 * untreated


def test_seed_fixes_the_data_and_files_equal_memory(tmp_path, monkeypatch):
    monkeypatch.setattr(ward, "SUBJECTS_PER_SHARD", 8)
    summary = simulate_ward(tmp_path / "out", subjects=20, seed=3)
    data, in_memory = open_dataset(tmp_path / "out"), ward_events(20, 3)
    assert in_memory.schema == EVENT_SCHEMA and next(data.batches()).events.equals(in_memory)
    assert data.simulated and data.splits.equals(open_dataset(in_memory).splits)
    assert (summary["subjects"], summary["events"]) == (20, len(in_memory))
    assert not ward_events(20, 4).equals(in_memory)


@pytest.mark.parametrize("seed", range(4))
def test_one_subject_is_enough(seed):
    assert ward_events(1, seed)["subject_id"].unique().to_list() == [1]


def test_no_subjects_is_refused(tmp_path):
    with pytest.raises(WardcastError, match="at least 1 subject"):
        simulate_ward(tmp_path / "out", subjects=0)
    assert list(tmp_path.iterdir()) == []
