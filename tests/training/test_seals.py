import shutil

import pytest
from charts import random_records, store_of

import wardcast
from wardcast import WardcastError, runs
from wardcast.settings import resolve_settings
from wardcast.training.job import plan

RECORDS = random_records(0, 20)


def test_weights_of_the_same_shape_from_another_run_are_refused(tmp_path):
    for seed in (0, 1):
        wardcast.train(RECORDS, tmp_path / str(seed), {"max_steps": 1, "seed": seed})
    shutil.copy(tmp_path / "1" / runs.WEIGHTS, tmp_path / "0")
    with pytest.raises(WardcastError, match="another run's"):
        wardcast.load(tmp_path / "0")


def test_a_damaged_checkpoint_is_refused(tmp_path):
    manifest, trainer = plan(store_of(RECORDS, tmp_path / "store"), resolve_settings({"max_steps": 2}))
    manifest.save(tmp_path)
    trainer.train_step()
    trainer.save(tmp_path)
    trainer.restore(tmp_path)
    saved = bytearray((tmp_path / runs.CHECKPOINT).read_bytes())
    saved[len(saved) // 2] ^= 1
    (tmp_path / runs.CHECKPOINT).write_bytes(saved)
    with pytest.raises(WardcastError, match="is damaged"):
        trainer.restore(tmp_path)
