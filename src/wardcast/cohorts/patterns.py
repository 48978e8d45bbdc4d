"""Which codes each of a task's events stands for. A code is matched once, however many rows and shards have it."""

import numpy as np
import polars as pl

from wardcast.cohorts.task import BUILT_IN, Event, Task

AT_ONCE = 200  # patterns in one regular expression, whose size is limited


class Patterns:
    """The reader numbers the `codes` as it meets them, and each array has one entry for each number."""

    def __init__(self, task: Task) -> None:
        self.defined, self.codes, self.as_written = task.defined, pl.Categories.random(), dict[str, str]()
        self.matches = {name: np.empty(0, bool) for name in task.needed if not self.defined[name].parts}
        self.any_matches = self.is_birth = np.empty(0, bool)

    def learn(self, as_written: dict[str, str]) -> None:
        """A code that took on a unit also goes by the name that it was written with."""
        codes, known = self.codes.to_series().fill_null(""), len(self.is_birth)
        is_new = np.arange(len(codes)) >= known
        if renamed := as_written.keys() - self.as_written.keys():
            self.as_written |= as_written
            is_new |= codes.is_in(renamed).to_numpy()
        if not is_new.any():
            return
        new = codes.filter(is_new)
        spellings = [new, new.replace(self.as_written)] if self.as_written else [new]

        def extended(matches: np.ndarray, event: Event) -> np.ndarray:
            matches = np.pad(matches, (0, len(codes) - known))
            matches[is_new] = _is_code(spellings, event)
            return matches

        self.matches = {name: extended(matches, self.defined[name]) for name, matches in self.matches.items()}
        self.is_birth = extended(self.is_birth, BUILT_IN["birth"]) | self.matches.get("birth", False)
        self.any_matches = np.any([self.is_birth, *self.matches.values()], axis=0)


def _is_code(spellings: list[pl.Series], event: Event) -> np.ndarray:
    def listed(names: list[str]) -> np.ndarray:
        wanted = [name.lower() for name in names] if event.ignore_case else names
        cased = (codes.str.to_lowercase() if event.ignore_case else codes for codes in spellings)
        return np.any([codes.is_in(wanted).to_numpy() for codes in cased], axis=0)

    starts = [pl.escape_regex(start) for start in event.starts_with]
    prefixes = [f"^(?:{'|'.join(starts[first : first + AT_ONCE])})" for first in range(0, len(starts), AT_ONCE)]
    fits = listed(event.codes)
    for pattern in (*prefixes, *event.regex):
        for codes in spellings:
            fits |= codes.str.contains("(?i)" * event.ignore_case + pattern).to_numpy()
    return (fits != event.negate) & ~listed(event.but)
