"""A store as an arm reads it."""

import numpy as np
import polars as pl
from charts import ADMISSION, DISCHARGE, code_of, hours

from wardcast.settings import read_settings, resolve_settings
from wardcast.training.feed import Feed
from wardcast.training.spelling import added_tokens, fit_tokens


def feed_for(store, given):
    settings = resolve_settings(read_settings(given))
    return Feed(store, settings, fit_tokens(store, settings))


def code_names(feed):
    return [*feed.store.code_names, *added_tokens(feed.store, feed.settings)]


def read_out(feed, subject=0):
    """A subject's events as (hour, code[, value])."""
    steps, events, names = feed.store.steps, feed.store.events, code_names(feed)
    found = []
    for step in feed.store.steps_of(np.array([subject])):
        for row in range(steps.first_event[step], steps.first_event[step] + steps.size[step]):
            value = [] if np.isnan(events.value[row]) else [float(events.value[row])]
            found.append((hours(steps.time[step]), names[events.code[row]], *value))
    return found


def as_eicu(records):
    """Random records in the code shapes of eICU-MEDS, with the few signals whose names those share."""
    shapes = {code_of("heart_rate"): "VITALS//PERIODIC//HEARTRATE", ADMISSION: "ICU_ADMISSION//Floor//admit"}
    shapes[DISCHARGE] = "ICU_DISCHARGE//Alive//Floor"
    kept = records.filter(~pl.col("code").str.contains("resp_rate|map_|temperature|potassium"))
    return kept.with_columns(pl.col("code").replace(shapes))
