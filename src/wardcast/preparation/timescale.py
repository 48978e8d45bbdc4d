"""Tell a registry from a hospital's chart, and find the end of its data."""

from datetime import datetime, timedelta

import numpy as np
import polars as pl

from wardcast.clinical.meanings import Meanings
from wardcast.clinical.visits import VisitRule
from wardcast.errors import WardcastError
from wardcast.preparation.survey import Survey
from wardcast.records import Dataset
from wardcast.store import NEVER, YEAR_HOURS, Timescale

DATE_ONLY_SHARE = 0.9


def recognise_timescale(timed: pl.DataFrame, visits: VisitRule) -> Timescale:
    """A registry has no visits, and dates without times over more than a year. `timed` is a survey's timed inputs."""
    if visits.ids or visits.admissions or timed.is_empty():
        return "hospital"
    is_date_only = pl.sum("date_only") >= DATE_ONLY_SHARE * pl.sum("count")
    is_long = (pl.max("last") - pl.min("first")).dt.total_hours() > YEAR_HOURS
    return "registry" if timed.select(is_date_only & is_long).item() else "hospital"


def data_end(data: Dataset, found: Survey, meanings: Meanings, timescale: Timescale | None) -> int:
    """As declared, or else the latest admission of anyone; in a registry, the latest event of anyone.

    Dates that are not real have no common end.
    """
    if (end := data.declared_end) is not None:
        return (end - datetime(1970, 1, 1)) // timedelta(microseconds=1)
    dates = data.metadata.get("dates")
    is_made_up = dates in ("shifted", "pseudotime")
    if timescale != "registry":
        return NEVER if is_made_up else int(found.last_time[meanings.roles["admission"]].max(initial=-NEVER))
    if is_made_up:
        raise WardcastError(
            f"{data.name} is read as a registry, but its dates are {dates}, so nothing shows until when a person "
            'without events was followed. Set "data_end" in dataset.json to a day until which everyone was, or set '
            "timescale=hospital."
        )
    return int(found.last_time[~meanings.roles["birth"]].max(initial=0))


def undeclared_end(end: int) -> str:
    return (
        f"No end is declared, so everyone is taken to be followed until the last event of anyone, on "
        f"{np.datetime64(end, 'us').astype('datetime64[D]')}. If the data is complete only until an earlier day, risks "
        'come out too low: set "data_end" in dataset.json.'
    )
