"""A proposal as a definitions file. Deleting the `#` that begins a suggested line switches it on."""

import re
from collections.abc import Iterator
from itertools import groupby

import yaml

from wardcast.clinical.clues import Clues
from wardcast.clinical.definitions import is_expression
from wardcast.preparation.proposal import Happening, Proposal

STAMP = "# Proposed by `wardcast map`"
PREAMBLE = f"""{STAMP}. Read every line, then give this file to any command with --definitions.
# A line that is on has a LOINC code of its signal, a known unit and plausible values.
# A line that begins with "# " and a code is a suggestion: delete those two characters to switch it on."""
LONGEST_DESCRIPTION, LONGEST_KEY = 120, 1000  # YAML limits a key to 1,024 characters


def render(proposal: Proposal) -> str:
    lines = [PREAMBLE, "mapping:", f"  extends: {proposal.extends}  # the built-in mapping that this one adds to"]
    if proposal.already_read:
        way_out = " If that is wrong, write `extends: meds`." * (proposal.extends != "meds")
        lines.append(f"  # It reads these codes already.{way_out}")
        lines += [_comment(f"  #   {name} is {each.code}: {_evidence(each)}") for name, each in proposal.already_read]
    return "\n".join([*lines, *_codes(proposal), *_roles(proposal), ""])


def _codes(proposal: Proposal) -> Iterator[str]:
    yield "  codes:  # under each signal, whole codes with the unit that their values are in"
    for signal, matches in groupby(proposal.matches, lambda match: match.signal):
        yield f"    {signal}:"
        for match in matches:
            key, doubts = _quoted(match.clues.code), "".join(f"CHECK: {doubt}. " for doubt in match.doubts)
            entry = f"{key}: {_quoted(match.unit)}" if len(key) < LONGEST_KEY else f"# {key} is too long for YAML"
            yield f"      {'# ' * bool(doubts)}{entry}  # {_comment(doubts + _evidence(match.clues))}"


def _roles(proposal: Proposal) -> Iterator[str]:
    yield "  roles:  # under each role, the codes that mark it; all of these rest on words alone"
    for role, happenings in proposal.happenings.items():
        yield f"    {role}:"
        if pattern := proposal.role_patterns.get(role):
            yield f"      - {_quoted(pattern)}  # as built in, which this list replaces"
        for happening in happenings:
            first, rows = happening.codes[0], sum(each.rows for each in happening.codes)
            pooled = f"{len(happening.codes):,} codes, such as {first.code}; {rows:,} rows"
            evidence = pooled if happening.prefix else _evidence(first)
            yield f"      # - {_quoted(_only(happening))}  # {_comment(evidence)}"


def _only(happening: Happening) -> str:
    """What matches just these codes, though they may hold a `*` or look like a regular expression."""
    text = happening.prefix or happening.codes[0].code
    if "*" in text or is_expression(text):
        return f"^{re.escape(text)}" + ("" if happening.prefix else r"\Z")
    return text + "*" * bool(happening.prefix)


def _evidence(clues: Clues) -> str:
    description = clues.description[:LONGEST_DESCRIPTION] + "..." * bool(clues.description[LONGEST_DESCRIPTION:])
    facts = [*(f"LOINC {code}" for code in clues.loinc), description, f"{clues.rows:,} row{'s' * (clues.rows != 1)}"]
    return "; ".join(filter(None, [*facts, f"median {clues.median:g}" if len(clues.values) else ""]))


def _quoted(text: str) -> str:
    """On one line, with every character escaped that YAML would not keep."""
    return yaml.safe_dump(text, default_style='"', allow_unicode=True, width=float("inf")).rstrip("\n")


def _comment(text: str) -> str:
    return "".join(letter if letter.isprintable() else " " for letter in text)
