"""Prepared records as flat, memory-mapped arrays."""

from wardcast.store.durations import YEAR_HOURS, as_hours, spelled
from wardcast.store.folder import MARKER, SPLIT_NAMES, Store, StoreWriter, is_store, open_store
from wardcast.store.label_settings import LabelSettings
from wardcast.store.record_settings import RecordSettings, Timescale
from wardcast.store.tables import (
    FAMILIES,
    HOUR,
    NEVER,
    Codes,
    ConceptFlag,
    EndReason,
    Events,
    Outcomes,
    Role,
    Steps,
    Subjects,
    Timeline,
    Visits,
    ranges,
)
from wardcast.store.tasks import choose_tasks

__all__ = [
    "FAMILIES", "HOUR", "MARKER", "NEVER", "SPLIT_NAMES", "YEAR_HOURS", "Codes", "ConceptFlag", "EndReason", "Events",
    "LabelSettings", "Outcomes", "RecordSettings", "Role", "Steps", "Store", "StoreWriter", "Subjects", "Timeline",
    "Timescale", "Visits", "as_hours", "choose_tasks", "is_store", "open_store", "ranges", "spelled",
]  # fmt: skip
