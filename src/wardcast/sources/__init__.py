"""Raw tables to MEDS: one engine, one YAML spec per source."""

from wardcast.sources.extraction import extract
from wardcast.sources.spec import source_names

__all__ = ["extract", "source_names"]
