"""Findings as plain text for a terminal."""

import textwrap
from collections import Counter, defaultdict
from collections.abc import Mapping
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from wardcast.checking.findings import Findings, Profile

WIDTH, MOST_PATHS = 100, 3
LAB_TIMES = {
    "available": "when the result was available",
    "drawn": "some carry only a draw time",
    "unknown": "availability unknown",
    "no labs": "no labs",
}


def render(result: "Findings") -> str:
    lines = [result.data, *(_profile_lines(result.profile) if result.profile else [])]
    by_slug = defaultdict(list)
    for finding in result.findings:
        by_slug[finding.severity, finding.slug].append(finding)
    for (severity, slug), alike in by_slug.items():
        lines += ["", f"{severity} {slug}"]
        for finding in alike[:MOST_PATHS]:
            lines += [f"  {finding.path}", _wrap(finding.message, "    ")]
        if len(alike) > MOST_PATHS:
            lines.append(f"  and {len(alike) - MOST_PATHS:,} more files")
    counts = Counter(finding.severity for finding in result.findings)
    tally = ", ".join(f"{counts[name]:,} {name}{'s' * (counts[name] != 1)}" for name in ("error", "warning", "note"))
    return "\n".join([*lines, "", f"{'Passed' if result.ok else 'Failed'}: {tally}."])


def _profile_lines(profile: "Profile") -> list[str]:
    people = f", who are {profile.patients:,} patients" if profile.patients != profile.subjects else ""
    span = f"{profile.first_day} to {profile.last_day}" if profile.first_day else "none"
    covered = profile.coverage
    known = len(profile.signals) + len(profile.signals_absent)
    rows = {
        "Subjects": f"{profile.subjects:,}{people} ({_listed(profile.splits)})" + ", SIMULATED" * profile.simulated,
        "Events": f"{profile.events:,}, with {profile.codes:,} codes",
        "Time span": f"{span}; dates are {profile.dates}",
        "Timescale": profile.timescale,
        "Mapping": profile.mapping,
        "Signals": f"{len(profile.signals)} of {known}: {', '.join(profile.signals) or 'none'}",
        "Concepts": _resolved(covered.concepts, covered.concepts_missing),
        "Alerts": _resolved(covered.alerts, covered.alerts_missing),
        "Lab times": LAB_TIMES[profile.lab_times],
        "Reading": _listed(profile.counts),
    }
    return [*(_wrap(text, f"  {name:<11}") for name, text in rows.items()), *_missing_lines(profile)]


def _missing_lines(profile: "Profile") -> list[str]:
    """One entry for each reason, after all that it leaves out."""
    covered, concepts = profile.coverage, profile.coverage.concepts_missing
    # An event that is a concept's onset is missing for the reason already given.
    alerts = {
        name: "as the concept" if concepts.get(name) == why else why for name, why in covered.alerts_missing.items()
    }
    if not profile.signals:
        concepts = {name: "no code is mapped to a signal" if "mapped" in why else why for name, why in concepts.items()}
    legs = {f"{name} ({leg})": why for name, own in covered.legs_missing.items() for leg, why in own.items()}
    lines = []
    for kind, reasons in {"concepts": concepts, "alert events": alerts, "legs": legs}.items():
        lines += ["", f"Missing {kind}"] * bool(reasons)
        for why in dict.fromkeys(reasons.values()):
            lines.append(_wrap(f"{', '.join(name for name in reasons if reasons[name] == why)}: {why}", "  ", hang=4))
    return lines


def _resolved(names: list[str], missing: Mapping[str, str]) -> str:
    return f"{len(names)} of {len(names) + len(missing)}: {', '.join(names) or 'none'}"


def _listed(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{name} {count:,}" for name, count in counts.items())


def _wrap(text: str, lead: str, hang: int = 0) -> str:
    return textwrap.fill(
        text,
        WIDTH,
        initial_indent=lead,
        subsequent_indent=" " * (len(lead) + hang),
        break_long_words=False,
        break_on_hyphens=False,
    )
