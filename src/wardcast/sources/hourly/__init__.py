"""Sources with one file of hourly numbers per stay."""
