"""The error that a user can act on."""

from collections.abc import Iterable
from difflib import get_close_matches


class WardcastError(Exception):
    """A mistake in the user's input. The message says where it is, why it is wrong and what to do."""


def suggest(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the known name nearest to `name`, or lists them all."""
    names = sorted(known)
    if nearest := get_close_matches(name, names, n=1):
        return f'Did you mean "{nearest[0]}"?'
    return f"Choose from: {', '.join(names)}." if names else "There are none to choose from."
