"""Steps that tell a model that time has passed. In a registry, years without an event are evidence of health."""

from dataclasses import replace

import numpy as np
import polars as pl

from wardcast.clinical.meanings import Meanings
from wardcast.preparation.rulebook import Rulebook, input_rows
from wardcast.preparation.survey import Survey
from wardcast.records.dataset import in_order
from wardcast.store import HOUR, NEVER, YEAR_HOURS

STILL_FOLLOWED = "STILL_FOLLOWED"
LONGEST_LIFE = round(120 * YEAR_HOURS * HOUR)


def with_their_code(found: Survey) -> Survey:
    if STILL_FOLLOWED in found.codes:
        return found
    return replace(found, codes=[*found.codes, STILL_FOLLOWED], last_time=np.append(found.last_time, -NEVER))


def with_anniversaries(
    events: pl.DataFrame, book: Rulebook, meanings: Meanings, code_type: pl.Enum, data_end: int
) -> pl.DataFrame:
    """One more event at each landmark, counted from a subject's first event, until death, emigration or the end.

    Their times do not depend on the events in between, so they give away nothing of one that is hidden.
    """
    code, time = events["code"].cast(code_type).to_physical().to_numpy(), pl.col("time").to_physical()
    is_input = input_rows(meanings, book.mapping, code, events["time"].is_null().to_numpy())
    leaves = pl.Series((meanings.roles["death"] | meanings.roles["emigration"])[code])
    people = (
        events.with_columns(leaves=leaves)
        .filter(is_input, time.is_not_null())
        .group_by("subject_id")
        .agg(first=time.min(), left=time.filter("leaves").min())
    )
    every, first = round((book.records.landmark_hours or 0) * HOUR), pl.col("first")
    stop = pl.min_horizontal("left", data_end + 1, first + LONGEST_LIFE)
    added = people.filter(first + every < stop).select("subject_id", time=pl.int_ranges(first + every, stop, every))
    added = added.explode("time").with_columns(pl.col("time").cast(events["time"].dtype), code=pl.lit(STILL_FOLLOWED))
    return in_order(pl.concat([events, added], how="diagonal"))
