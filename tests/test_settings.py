import pytest

from wardcast import WardcastError
from wardcast.settings import read_settings, resolve_settings, scoring_horizons

CLEAN = "seed: 3\nalerts: [death, sepsis]\ntrain:\n  learning_rate: 1e-3\n"


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.encode(),
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.replace("\n", "\r\n").encode(),
        b"seed: '3'\nalerts: death, sepsis\ntrain.learning_rate: 0.001",
    ],
)
def test_a_file_as_people_save_it_gives_the_same_settings(tmp_path, saved):
    (tmp_path / "run.yaml").write_bytes(saved)
    settings = resolve_settings(read_settings(tmp_path / "run.yaml"))
    assert (settings.seed, settings.alerts, settings.train.learning_rate) == (3, ["death", "sepsis"], 0.001)


def test_a_pair_overrides_the_file_and_leaves_its_neighbours():
    settings = resolve_settings(read_settings({"train": {"lanes": 2, "checks": 4}}, ["train.lanes=5", "history=false"]))
    assert (settings.train.lanes, settings.train.checks, settings.history) == (5, 4, False)


@pytest.mark.parametrize(
    ("pair", "message"),
    [
        ("max_step=3", 'Did you mean "max_steps"'),
        ("epochs=3", 'Did you mean "train.epochs"'),
        ("train=3", "is a group of settings"),
        ("seed", "no value is given"),
        ("seed=[", "not valid YAML"),
        ("max_steps=0", "Setting max_steps: 0 will not do"),
        ("model.width=100", "multiple of 32"),
        ("model.width=96", "multiple of 64"),
        ("train.learning_rate=.inf", "Setting train.learning_rate"),
        ("train.loss.hazard=.inf", "Setting train.loss.hazard"),
        ("seed=true", "not a switch"),
        ("alerts=", "no value is given"),
        ("foo={}", "Unknown setting"),
        ("step=token", "'bundle' or 'event'"),
        ("horizons_hours=7", "Choose from 0.25, 0.5, 1, 2, 4, 8"),
    ],
)
def test_a_wrong_setting_is_named_with_its_remedy(pair, message):
    with pytest.raises(WardcastError, match=message):
        resolve_settings(read_settings(None, [pair]))


def test_a_key_set_twice_is_refused(tmp_path):
    (tmp_path / "run.yaml").write_text("seed: 1\nseed: 2\n")
    with pytest.raises(WardcastError, match='"seed" is set twice'):
        read_settings(tmp_path / "run.yaml")


def test_only_the_horizons_can_change_after_training():
    assert scoring_horizons({"horizons_hours": [4], "seed": 2}, {"seed": 2}) == [4]
    with pytest.raises(WardcastError, match="the run was trained with 2"):
        scoring_horizons({"seed": 3}, {"seed": 2})
