"""Edits to a record. They act on events, before tokens or history are derived, and never touch the labels."""

import numpy as np

from wardcast.store import Timeline


def keep_events(timeline: Timeline, keep: np.ndarray) -> Timeline:
    """Drop the other events. Every step stays, so targets still line up."""
    offsets = np.concatenate([[0], np.cumsum(keep)])[timeline.offsets]
    return timeline._replace(
        offsets=offsets, code=timeline.code[keep], signal=timeline.signal[keep], value=timeline.value[keep]
    )


def hide_signals(timeline: Timeline, rate: float, seed: int, epoch: np.ndarray, subject_id: np.ndarray) -> Timeline:
    """Hide each signal with probability `rate`, for a subject's whole record. `epoch` and `subject_id` are per step."""
    record = _record_key(seed, epoch, subject_id)
    draw = _scramble(np.repeat(record, np.diff(timeline.offsets)) ^ timeline.signal) & 0xFFFFFF
    return keep_events(timeline, (timeline.signal < 0) | (draw >= rate * 0x1000000))


def draws(seed: int, epoch: np.ndarray, subject_id: np.ndarray, key: np.ndarray | int) -> np.ndarray:
    """Uniform in [0, 1). Keys from 0 up are the signals'."""
    return (_scramble(_record_key(seed, epoch, subject_id) ^ key) & 0xFFFFFF) / 0x1000000


def _record_key(seed: int, epoch: np.ndarray, subject_id: np.ndarray) -> np.ndarray:
    return _scramble(_scramble(_scramble(np.full(len(epoch), seed)) ^ epoch) ^ subject_id)


def _scramble(key: np.ndarray) -> np.ndarray:
    """SplitMix64's mixing function: a draw that depends on its key alone, and so not on chunk or lane."""
    mixed = key.astype(np.uint64) + np.uint64(0x9E3779B97F4A7C15)
    mixed = (mixed ^ mixed >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    mixed = (mixed ^ mixed >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return (mixed ^ mixed >> np.uint64(31)).view(np.int64)
