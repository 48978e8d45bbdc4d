"""Wardcast."""

from wardcast.threads import set_wait_policy

set_wait_policy()
