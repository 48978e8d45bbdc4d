"""A study file, run as stages that are kept and reused."""
