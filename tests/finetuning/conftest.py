import pytest
from tasks import hospital, meds, pretrain, tune


@pytest.fixture(scope="session")
def data(tmp_path_factory):
    return meds(tmp_path_factory.mktemp("task") / "meds", hospital())


@pytest.fixture(scope="session")
def pretrained(data):
    return pretrain(data, data.parent / "pretrained", **{"model.layers": 2})


@pytest.fixture(scope="session")
def tuned(data):
    """With its baselines. Tests that write to it work on a copy."""
    return tune(data, data.parent / "tuned", {"finetune.baselines": True})
