"""Simulated records whose true hazards are known."""

from wardcast.synthetic.ward import simulate_ward, ward_events

__all__ = ["simulate_ward", "ward_events"]
