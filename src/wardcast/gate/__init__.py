"""The gate out of a governed environment: from a run's card to one that may leave."""
