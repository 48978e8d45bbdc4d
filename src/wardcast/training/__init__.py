"""Feeds, the objective and the training loop."""
