"""Raw tables to MEDS: one engine, one YAML spec per source."""
