from collections import Counter

import numpy as np
import pytest

from wardcast.training.lanes import ShuffledLanes, single_pass


def assert_lanes_are_whole_records(subject, offset, lengths):
    """Within a lane, each slot either continues a record or begins one right after another's end."""
    continues = (subject[1:] == subject[:-1]) & (offset[1:] == offset[:-1] + 1)
    begins = (offset[1:] == 0) & (offset[:-1] == lengths[subject[:-1]] - 1)
    assert offset[0] == 0
    assert (continues | begins).all()


@pytest.mark.parametrize("seed", range(5))
def test_training_lanes_have_no_padding_and_read_each_subject_once_per_epoch(seed):
    random = np.random.default_rng(seed)
    lengths, subjects = random.integers(1, 40, 30), np.arange(0, 30, 2)
    lanes = ShuffledLanes(subjects, lengths, int(random.integers(1, 20)), seed)
    chunks = [lanes.take(int(random.integers(1, 50)))[:4] for _ in range(60)]
    subject, offset, epoch, real = (np.concatenate(columns, axis=1) for columns in zip(*chunks, strict=True))
    assert real.all()
    for lane in range(len(subject)):
        assert_lanes_are_whole_records(subject[lane], offset[lane], lengths)
    for each in (0, 1):
        assert Counter(subject[epoch == each].tolist()) == {s: lengths[s] for s in subjects}


@pytest.mark.parametrize(("lanes", "steps"), [(1, 7), (4, 1), (5, 16), (50, 1000)])
def test_a_single_pass_reads_every_position_once(lanes, steps):
    lengths, subjects = np.array([3, 90, 1, 1, 14, 200, 8, 2]), np.array([7, 0, 1, 2, 4, 5])
    read = [[] for _ in range(lanes)]
    for slots in single_pass(subjects, lengths, lanes, steps):
        for lane, real in enumerate(slots.real):
            read[lane] += zip(slots.subject[lane, real].tolist(), slots.offset[lane, real].tolist(), strict=True)
    assert sorted(slot for lane in read for slot in lane) == [
        (s, o) for s in sorted(subjects) for o in range(lengths[s])
    ]
    for lane in filter(None, read):
        assert_lanes_are_whole_records(*np.array(lane).T, lengths)
