"""Simulated records whose truth is known: a ward's hazards, and the best score on a numeric task."""

from wardcast.synthetic.ward import simulate_ward, ward_events

__all__ = ["simulate_ward", "ward_events"]
