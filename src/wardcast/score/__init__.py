"""A run applied to records."""
