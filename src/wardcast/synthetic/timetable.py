"""When a task's events happen. Times are drawn without sight of the labels or values, so they carry no signal."""

import numpy as np
import polars as pl

from wardcast.synthetic.task import Draw

DAY = 24 * 60  # times here are minutes since 1970
LAB_GAP = (DAY, 30 * DAY)
LABEL_DELAY = (10 * DAY, 180 * DAY)  # after the last lab
LEAD = 2 * DAY  # from the prediction to the label event
LABEL_CODES = ["S/DIAG_NEGATIVE", "S/DIAG_POSITIVE"]


def task_codes(labs: int) -> list[str]:
    return [*LABEL_CODES, *(f"S/LAB{lab + 1}" for lab in range(labs))]


def longest_run_up(slots: int) -> int:
    """The most minutes from a subject's first lab to the prediction."""
    return (slots - 1) * LAB_GAP[1] + LABEL_DELAY[1] - LEAD


def stamps(minutes: np.ndarray) -> pl.Series:
    """On the half minute, which nothing takes for a bare date or the end of a day."""
    return pl.Series(minutes * 60_000_000 + 30_000_000).cast(pl.Datetime("us"))


def schedule(draw: Draw, windows: pl.DataFrame, random: np.random.Generator) -> tuple[pl.DataFrame, pl.Series]:
    """The events and the prediction times. `windows` has subject_id, and the `earliest` and `latest` prediction."""
    prediction = random.integers(windows["earliest"].to_numpy(), windows["latest"].to_numpy(), endpoint=True)
    present = np.isfinite(draw.values)
    elapsed = (random.integers(*LAB_GAP, present.shape, endpoint=True) * present).cumsum(axis=1)
    last_lab = prediction + LEAD - random.integers(*LABEL_DELAY, len(prediction), endpoint=True)
    # The label event is one more slot, so the rows come out in order.
    times = np.column_stack([last_lab[:, None] + elapsed - elapsed[:, -1:], prediction + LEAD])
    codes = np.column_stack([draw.labs + len(LABEL_CODES), draw.positive])
    values = np.column_stack([draw.values, np.full(len(prediction), np.nan, np.float32)])
    kept = np.column_stack([present, np.ones(len(prediction), bool)])
    names = task_codes(int(draw.labs.max()) + 1)
    events = {
        "subject_id": windows["subject_id"].to_numpy().repeat(kept.sum(axis=1)),
        "time": stamps(times[kept]),
        "code": pl.Series(names, dtype=pl.Enum(names)).gather(codes[kept]),
        "numeric_value": pl.Series(values[kept], nan_to_null=True),
    }
    return pl.DataFrame(events), stamps(prediction)
