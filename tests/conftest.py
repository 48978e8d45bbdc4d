from pathlib import Path

import pytest

import wardcast


@pytest.fixture(scope="session")
def shared_data() -> Path:
    """The folder of open data sets beside the repository."""
    folder = Path(__file__).resolve().parents[1] / "../shared/data"
    if not folder.is_dir():
        pytest.skip(f"needs the open data sets in {folder.resolve()}, which are not part of the repository")
    return folder.resolve()


@pytest.fixture(scope="session")
def ward(tmp_path_factory) -> Path:
    """A simulated MEDS folder, large enough for most cells to be scored."""
    folder = tmp_path_factory.mktemp("ward") / "meds"
    wardcast.synth("ward", folder, subjects=900, seed=3)
    return folder


@pytest.fixture(scope="session")
def evaluated_run(ward) -> Path:
    """A short run on `ward`, with its results. Tests that write to it work on a copy."""
    folder = ward.parent / "run"
    alerts = ["acute_kidney_injury", "sustained_hypotension_map", "death"]
    wardcast.train(ward, folder, {"max_steps": 80, "alerts": alerts, "horizons_hours": [24, 72]})
    wardcast.evaluate(folder, ward)
    return folder
