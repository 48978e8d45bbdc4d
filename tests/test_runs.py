import shutil

import pytest
from polars.testing import assert_frame_equal

import wardcast
from wardcast import WardcastError, runs


@pytest.fixture
def copy(evaluated_run, tmp_path):
    return shutil.copytree(evaluated_run, tmp_path / "moved")


def test_a_run_names_no_path_and_scores_the_same_when_moved(evaluated_run, copy, ward):
    for path in copy.rglob("*.*"):
        assert str(ward.parent).encode() not in path.read_bytes()
    assert_frame_equal(*(wardcast.predict(run, ward, split="tuning") for run in (copy, evaluated_run)))


def test_weights_that_give_other_outputs_are_refused(copy):
    weights, notes = runs.read_tensors(copy / runs.WEIGHTS)
    weights["backbone.blocks.0.mamba.project_out.weight"] *= -1
    runs.write_tensors(copy / runs.WEIGHTS, weights, notes)
    with pytest.raises(WardcastError, match="other outputs here"):
        wardcast.load(copy)


@pytest.mark.parametrize("name", [runs.MARKER, runs.WEIGHTS])
def test_a_file_cut_short_is_named(copy, name):
    (copy / name).write_bytes((copy / name).read_bytes()[:-50])
    with pytest.raises(WardcastError, match=f"{name} cannot be read"):
        wardcast.load(copy)
