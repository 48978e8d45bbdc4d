import pytest
from charts import ADMISSION, DEATH, DISCHARGE, chart, hours, store_of

from wardcast.store import EndReason

NOTE = "NOTE"
# Rows of (hour, code, visit id); the visit of each step; each visit's end and its reason.
CASES = {
    "admissions open visits and discharges close them, however long the silence": (
        [(0, NOTE), (1, ADMISSION), (500, NOTE), (501, DISCHARGE), (502, NOTE), (600, ADMISSION), (601, NOTE)],
        [-1, 0, 0, 0, -1, 1, 1],
        [(501, "DISCHARGE"), (601, "END_OF_DATA")],
    ),
    "without admissions a silence of over 72 hours divides visits": (
        [(0, NOTE), (72, NOTE), (144.01, NOTE)],
        [0, 0, 1],
        [(72, "LAST_EVENT"), (144.01, "LAST_EVENT")],
    ),
    "without discharges a silence ends an admission": (
        [(0, ADMISSION), (5, NOTE), (100, NOTE), (101, NOTE)],
        [0, 0, -1, -1],
        [(5, "LAST_EVENT")],
    ),
    "a discharge and an admission at one time are a transfer": (
        [(0, ADMISSION, 7), (5, DISCHARGE, 7), (5, ADMISSION, 3), (6, NOTE, 3), (9, DISCHARGE, 3)],
        [0, 1, 1, 1],
        [(5, "DISCHARGE"), (9, "DISCHARGE")],
    ),
    "nothing opens a visit after death": (
        [(0, ADMISSION), (5, DEATH), (6, DISCHARGE), (7, ADMISSION)],
        [0, 0, -1, -1],
        [(5, "DEATH")],
    ),
    "a death at home is no visit": ([(0, NOTE), (5, NOTE), (901, DEATH)], [0, 0, -1], [(5, "LAST_EVENT")]),
    "a row without an id joins the visit around it, and an id outlasts a silence": (
        [(0, NOTE, 7), (1, NOTE), (200, NOTE, 7), (400, NOTE), (401, NOTE, 3)],
        [0, 0, 0, -1, 1],
        [(200, "LAST_EVENT"), (401, "LAST_EVENT")],
    ),
    "rows that trail a discharge do not reopen the visit": (
        [(0, ADMISSION, 7), (5, DISCHARGE, 7), (6, NOTE, 7)],
        [0, 0, -1],
        [(5, "DISCHARGE")],
    ),
    "a late discharge does not close the stay that has begun since": (
        [(0, ADMISSION, 7), (5, ADMISSION, 3), (6, DISCHARGE, 7), (300, NOTE), (301, DISCHARGE, 3)],
        [0, 1, 1, 1, 1],
        [(0, "LAST_EVENT"), (301, "DISCHARGE")],
    ),
    "a clinic visit awaits no discharge": (
        [(0, ADMISSION, 7), (5, DISCHARGE, 7), (100, NOTE, 3), (9001, DEATH)],
        [0, 0, 1, -1],
        [(5, "DISCHARGE"), (100, "LAST_EVENT")],
    ),
    "a record that ends at a clinic visit is not still in hospital": (
        [(0, ADMISSION, 7), (5, DISCHARGE, 7), (100, NOTE, 3)],
        [0, 0, 1],
        [(5, "DISCHARGE"), (100, "LAST_EVENT")],
    ),
    "an encounter within a stay lasts until the stay's discharge": (
        [(0, ADMISSION, 7), (5, NOTE, 3), (200, NOTE, 7), (201, DISCHARGE, 7), (900, NOTE)],
        [0, 1, 1, 1, -1],
        [(0, "LAST_EVENT"), (201, "LAST_EVENT")],
    ),
}


@pytest.mark.parametrize(("rows", "visits", "ends"), CASES.values(), ids=CASES)
def test_visits(tmp_path, rows, visits, ends):
    store = store_of(chart(*((hour, code, None, *visit_id) for hour, code, *visit_id in rows)), tmp_path)
    assert store.steps.visit.tolist() == visits
    reasons = [EndReason(reason).name for reason in store.outcomes.reason[:, 0]]
    assert list(zip(hours(store.outcomes.follow_up_end[:, 0]), reasons, strict=True)) == ends
    assert hours(store.visits.closed_at) == [end if why in ("DISCHARGE", "DEATH") else None for end, why in ends]
