"""What the readable events hold, and what in them could leak or mislabel."""

from dataclasses import replace
from typing import NamedTuple, get_args

import polars as pl

from wardcast.checking.findings import Dates, LabTimes, Ledger, Profile
from wardcast.checking.timing import Timing, coded_at_discharge, examine_times
from wardcast.checking.units import signal_counts, suspicious_units
from wardcast.clinical.definitions import Mapping
from wardcast.clinical.meanings import Meanings
from wardcast.clinical.own_files import Definitions
from wardcast.preparation.rulebook import input_rows, meanings_of, rulebook_for
from wardcast.preparation.survey import Survey, survey
from wardcast.preparation.timescale import data_end, undeclared_end
from wardcast.records import Dataset
from wardcast.store import HOUR, YEAR_HOURS

MOST_NAMED = 8
UNIT_FAULTS = {
    "unconvertible": "No rule reads these codes, whose units cannot be converted: {}. Convert their values.",
    "implausible": "These codes have a median that is not plausible in their unit: {}. Correct the unit.",
    "unusual": "These codes have a median far from the usual range of their unit: {}. Confirm the unit.",
}


class Examined(NamedTuple):
    profile: Profile
    data: Dataset
    first_times: pl.DataFrame  # every subject_id, and its first_time: null without timed events, births aside


def examine(data: Dataset, drawn: list[str] | None, definitions: Definitions, ledger: Ledger) -> Examined:
    """`drawn` lists the labs that our extraction found to carry only a draw time; it is None for other tools' data."""
    # The survey counts the values of training subjects, and nothing is fitted here.
    found = survey(replace(data, splits=data.splits.with_columns(split=pl.lit("train"))), None, values=True)
    registry, mapping = definitions.registry, definitions.mapping_for(found.codes)
    meanings = meanings_of(found, registry, mapping)
    timing, signals = examine_times(data, found.codes, meanings), signal_counts(found, meanings, registry)
    dates = data.metadata.get("dates")
    book = rulebook_for(data, found.uses, meanings, registry, mapping, records=definitions.records)
    profile = Profile(
        subjects=len(data.splits),
        patients=data.groups["group_id"].n_unique(),
        splits=dict(data.splits["split"].value_counts().sort("count", "split", descending=True).iter_rows()),
        events=timing.counts.pop("rows_kept"),
        codes=len(found.codes),
        first_day=timing.first_day,
        last_day=timing.last_day,
        dates=dates if dates in get_args(Dates) else "undeclared",  # type: ignore[arg-type]
        timescale="registry" if book.is_registry else "hospital",
        simulated=data.simulated,
        mapping=mapping.name,
        signals=signals,
        signals_absent=[name for name in registry.signals if name not in signals],
        coverage=book.coverage,
        suspicious_units=suspicious_units(found, meanings, registry),
        events_before_birth=timing.events_before_birth,
        events_after_death=timing.events_after_death,
        subjects_with_repeated_deaths=timing.repeated_deaths,
        stamped_before_discharge=dict(sorted(timing.before_discharge.items())),
        lab_times=_lab_times(found.codes, drawn, data.simulated),
        draw_time_only=drawn or [],
        counts={name: count for name, count in timing.counts.items() if count},
    )
    _judge_values(profile, data.name, ledger)
    _judge_times(profile, timing, data.name, ledger)
    _judge_codes(found, meanings, mapping, data.name, ledger)
    if book.is_registry:
        _judge_follow_up(data, found, meanings, ledger)
    elif coded_at_discharge(found.codes, meanings).any() and not meanings.roles["discharge"].any():
        ledger.add(
            "warning",
            "no-discharges",
            data.name,
            "It has diagnoses or bills but no discharges to compare their times with. Confirm that they are stamped "
            "when they were known.",
        )
    listed = definitions.mapping.codes.values() if definitions.mapping else ()
    if absent := sorted({code for codes in listed for code in codes} - set(found.codes)):
        message = f"Your mapping lists codes that do not occur: {_some(absent)}. Check their spelling, and their unit."
        ledger.add("warning", "mapped-codes-absent", data.name, message)
    first_times = data.splits.select("subject_id").join(pl.concat(timing.first_times), on="subject_id", how="left")
    return Examined(profile, data, first_times)


def _lab_times(codes: list[str], drawn: list[str] | None, simulated: bool) -> LabTimes:
    if drawn:
        return "drawn"
    if not any(code.startswith(("LAB/", "LOINC/")) for code in codes):
        return "no labs"
    is_known = drawn is not None or simulated or any(code.startswith("LAB//RESULT//") for code in codes)
    return "available" if is_known else "unknown"


def _judge_values(profile: Profile, name: str, ledger: Ledger) -> None:
    if not profile.signals and profile.timescale == "hospital":
        ledger.add(
            "warning",
            "no-signals",
            name,
            "No code is a known vital sign or lab result, so no concept can be labelled. `wardcast map` proposes a "
            "mapping; give it with --definitions.",
        )
    for reason, message in UNIT_FAULTS.items():
        if named := [
            f"{each.code} (median {each.median:g})" for each in profile.suspicious_units if each.reason == reason
        ]:
            ledger.add("warning", f"unit-{reason}", name, message.format(_some(named)))
    if count := profile.counts.get("repaired_value_not_a_number"):
        ledger.add(
            "warning",
            "results-not-numbers",
            name,
            f"{count:,} results, such as 120/80 or words, are not one number, so their events have no value. Give "
            "each number its own row.",
        )
    if count := profile.counts.get("duplicate_rows"):
        ledger.add(
            "note",
            "duplicate-rows",
            name,
            f"{count:,} rows repeat another's subject, time, code, value and visit. They are kept, and urine "
            "volumes add up: remove them if they are copies.",
        )


def _judge_times(profile: Profile, timing: Timing, name: str, ledger: Ledger) -> None:
    if count := timing.out_of_range:
        ledger.add(
            "error",
            "time-out-of-range",
            name,
            f"{count:,} times lie outside the years 1 to 9999. Check the unit of the time column.",
        )
    if count := profile.events_before_birth:
        ledger.add(
            "warning",
            "events-before-birth",
            name,
            f"{count:,} events precede their subject's birth, so the age at them is negative. Check the dates of "
            "birth, their century, and placeholder dates such as 1900-01-01.",
        )
    if count := profile.events_after_death:
        ledger.add(
            "warning",
            "events-after-death",
            name,
            f"{count:,} events follow their subject's death, and are never at risk. Late results and bills are "
            "common; if there are many, check the dates of death.",
        )
    if count := profile.subjects_with_repeated_deaths:
        ledger.add(
            "warning",
            "repeated-deaths",
            name,
            f"{count:,} subjects die at several times, of which the first counts. Keep the right one.",
        )
    if early := profile.stamped_before_discharge:
        kinds = _some([f"{kind} {count:,}" for kind, count in early.items()])
        ledger.add(
            "warning",
            "stamped-before-discharge",
            name,
            f"Diagnoses or bills are stamped before the end of their stay ({kinds}). If they were coded at discharge, "
            "they tell a model how the stay ends: stamp them at discharge.",
        )
    if profile.lab_times == "drawn":
        ledger.add(
            "warning",
            "lab-draw-time-only",
            name,
            "These labs carry only a draw time, so a model sees results before a clinician could: "
            f"{_some(profile.draw_time_only)}. Give each an availability time or a lag in the spec.",
        )
    elif profile.lab_times == "unknown":
        ledger.add(
            "warning",
            "lab-availability-unknown",
            name,
            "Nothing shows whether labs are stamped when drawn or when available. At the draw, a model sees results "
            "before a clinician could: confirm it with whoever made the data.",
        )
    if profile.dates == "undeclared" and not profile.simulated:
        ledger.add(
            "note",
            "dates-undeclared",
            name,
            'Shifted dates or pseudotime cannot support a calendar hold-out. Set "dates" in dataset.json to "real", '
            '"shifted" or "pseudotime".',
        )


def _judge_codes(found: Survey, meanings: Meanings, mapping: Mapping, name: str, ledger: Ledger) -> None:
    if mapping.caveat:
        ledger.add("warning", "mapping-caveat", name, mapping.caveat)
    code, static = found.uses["code"].to_numpy(), found.uses["static"].to_numpy()
    is_input = input_rows(meanings, mapping, code, static)
    if not (is_input & ~static).any():
        ledger.add(
            "error",
            "no-timed-events",
            name,
            "It has no timed events besides births and labels. Check its `time` column.",
        )
    if count := found.uses["count"].filter(static & ~is_input).sum():
        ledger.add(
            "warning",
            "undated-happenings",
            name,
            f"{count:,} results, drugs, diagnoses or other happenings have no time, and are dropped. Give them one.",
        )
    if not meanings.roles["birth"].any():
        ledger.add(
            "note",
            "no-births",
            name,
            'No code is MEDS_BIRTH, so ages are unknown. If births have another code, set "birth_code" in '
            "dataset.json.",
        )


def _judge_follow_up(data: Dataset, found: Survey, meanings: Meanings, ledger: Ledger) -> None:
    with ledger.attempt("follow-up-end-unknown", data.name):
        end = data_end(data, found, meanings, "registry")
        if data.declared_end is None:
            ledger.add("warning", "data-end-undeclared", data.name, undeclared_end(end))
        elif end > (last := int(found.last_time.max())) + YEAR_HOURS * HOUR:
            message = (
                f'"data_end" lies {(end - last) / HOUR / 24:,.0f} days after the last event of anyone. Everyone counts '
                "as event-free in that time, so risks come out too low: correct it."
            )
            ledger.add("warning", "data-end-late", data.name, message)
    for role, severity in (("death", "warning"), ("emigration", "note")):
        if not meanings.roles[role].any():
            message = (
                f"No code has the role {role}, so whoever left in that way counts as event-free until the data's end. "
                "List its codes under `roles` in a file for --definitions."
            )
            ledger.add(severity, f"no-{role}s", data.name, message)  # type: ignore[arg-type]


def _some(names: list[str]) -> str:
    return ", ".join(names[:MOST_NAMED]) + (f" and {len(names) - MOST_NAMED:,} more" if names[MOST_NAMED:] else "")
