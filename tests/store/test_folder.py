import numpy as np
import polars as pl
import pytest
from charts import chart, random_records, store_of

from wardcast.errors import WardcastError
from wardcast.store import open_store, ranges


def test_ranges_lists_each_run_in_turn():
    indices, offsets = ranges(np.array([7, 100, 2]), np.array([2, 0, 3]))
    assert (indices.tolist(), offsets.tolist()) == ([7, 8, 2, 3, 4], [0, 2, 2, 5])


def test_a_store_can_be_moved_and_cannot_be_written_to(tmp_path):
    store_of(chart((0, "heart_rate", 80), (0, "lactate", 1.5), (1, "heart_rate", 90)), tmp_path / "here")
    store = open_store((tmp_path / "here").rename(tmp_path / "there"))
    assert (store.events.value.tolist(), store.steps.size.tolist()) == ([80, 1.5, 90], [2, 1])
    with pytest.raises(ValueError, match="read-only"):
        store.events.value[0] = 0


@pytest.mark.parametrize("damage", [lambda path: path.unlink(), lambda path: path.write_bytes(b"123")])
def test_an_incomplete_copy_is_refused(tmp_path, damage):
    store_of(chart((0, "heart_rate", 80)), tmp_path)
    damage(tmp_path / "steps.time.bin")
    with pytest.raises(WardcastError, match=r"steps\.time\.bin is missing or cut short"):
        open_store(tmp_path)


def test_the_fingerprint_follows_the_content(tmp_path):
    rates = {"first": 80, "again": 80, "other": 81}
    first, again, other = (
        store_of(pl.concat([chart((0, "NOTE")), chart((0, "NOTE", rate), subject_id=17)]), tmp_path / name).fingerprint
        for name, rate in rates.items()
    )
    assert first == again != other


def test_held_out_subjects_neither_train_nor_tune(tmp_path):
    store = store_of(random_records(0, 17), tmp_path)
    train, tuning = (store.subjects.subject_id[rows].tolist() for rows in store.fitting_subjects())
    assert (train, tuning) == ([1, 2, 3, 6, 7, 8, 10, 11, 12, 13, 15, 16], [4, 5, 9, 14])
    with pytest.raises(WardcastError, match='Did you mean "held_out"'):
        store.subjects_in("helt_out")
    assert store.subjects_in("test").tolist() == store.subjects_in("held_out").tolist() != []


def test_without_a_tuning_split_a_tenth_of_the_training_subjects_tune(tmp_path):
    store = store_of(random_records(0, 12), tmp_path / "many", split="train")
    train, tuning = (store.subjects.subject_id[rows].tolist() for rows in store.fitting_subjects())
    assert (train, tuning) == ([2, 3, 4, 5, 6, 7, 8, 9, 10, 12], [1, 11])
    with pytest.raises(WardcastError, match="one training subject"):
        store_of(chart((0, "NOTE")), tmp_path / "one").fitting_subjects()


def test_a_digest_knows_a_patient_again_but_not_a_stranger_with_the_same_id(tmp_path):
    records = [[(0, "NOTE")], [(0, "NOTE"), (9, "NOTE")], [(5, "NOTE")]]
    first, longer, stranger = (
        store_of(chart(*entries), tmp_path / str(number)).subject_digests(np.array([0]))[0, 1]
        for number, entries in enumerate(records)
    )
    assert first == longer != stranger
