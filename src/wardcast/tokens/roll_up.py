"""ICD and ATC codes as their broader groups."""

import re

from wardcast.clinical.definitions import Registry
from wardcast.records.drugs import normalise_drug
from wardcast.store import RecordSettings

GROUP_LETTERS = {"icd": (3,), "atc": (5, 4, 3, 1)}


class RollUp:
    def __init__(self, registry: Registry, settings: RecordSettings) -> None:
        self.prefixes = {system: re.compile(pattern) for system, pattern in registry.code_systems.items()}
        self.letters = {"icd": settings.icd_letters, "atc": settings.atc_letters}
        self.fewest_uses = settings.roll_up_below or 1

    def name(self, code: str) -> str:
        """The code as it appears in tokens."""
        system, prefix, own = self._parts(code)
        if not system:
            return normalise_drug(code)
        return prefix + _cut(own, letters) if (letters := self.letters[system]) else code

    def groups(self, name: str) -> list[str]:
        """Those that the code lies in, the narrowest first."""
        system, prefix, own = self._parts(name)
        return [prefix + cut for letters in GROUP_LETTERS.get(system, ()) if (cut := _cut(own, letters)) != own]

    def kind(self, code: str) -> str:
        """Its ICD category or its ATC chemical subgroup; any other code is its own kind."""
        system, prefix, own = self._parts(name := self.name(code))
        return prefix + _cut(own, GROUP_LETTERS[system][0]) if system else name

    def _parts(self, code: str) -> tuple[str, str, str]:
        for system, pattern in self.prefixes.items():
            if (found := pattern.match(code)) and re.fullmatch(r"\w[\w.]*", code[found.end() :]):
                return system, found[0], code[found.end() :]
        return "", "", code


def _cut(code: str, letters: int) -> str:
    """A point is no letter: I63.9 has four."""
    return code[: letters + ("." in code[:letters])]
