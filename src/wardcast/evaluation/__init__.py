"""A run's forecasts, scored against a baseline on the same rows."""
