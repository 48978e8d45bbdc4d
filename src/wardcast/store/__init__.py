"""Prepared records as flat, memory-mapped arrays."""

from wardcast.store.folder import MARKER, SPLIT_NAMES, Store, StoreWriter, is_store, open_store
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

__all__ = [
    "FAMILIES", "HOUR", "MARKER", "NEVER", "SPLIT_NAMES", "Codes", "ConceptFlag", "EndReason", "Events", "Outcomes",
    "Role", "Steps", "Store", "StoreWriter", "Subjects", "Timeline", "Visits", "is_store", "open_store", "ranges",
]  # fmt: skip
