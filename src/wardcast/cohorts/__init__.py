"""The rows at which forecasts are made and judged."""
