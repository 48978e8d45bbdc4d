"""A first spec for a user's tables, guessed from their headers and first rows, for the user to edit."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import polars as pl

from wardcast.errors import WardcastError
from wardcast.sources.headers import plain
from wardcast.sources.samples import Sample
from wardcast.sources.times import SPELLING

# What a column's name suggests. The first role whose pattern matches, and that suits the column's values, is taken.
ID = r"(_?(id|no|nr|num|number|key)(_hashed)?)"
IDS = {
    "subject": rf"^((subject|patient|person|pat|pt){ID}|patient|subject|mrn|pid|cpr)$",
    "visit": rf"^((hadm|visit|encounter|enc|admission|stay|contact|episode|case|genc){ID}"
    "|encounter|visit|stay|contact|csn)$",
}
TIMES = {
    "birth": "birth|born|^dob$",
    "death": "death|died|deceased|^dod$",
    "admission": "admi(t|ss)",
    "discharge": "disch",
    "available": "result|stor|verif|avail|report|releas",
    "time": "",
}
ICU_TIMES = {"admission": "admi(t|ss)|^in_?time$", "discharge": "disch|^out_?time$"}
OTHERS = {
    "sex": "^(sex|gender)$",
    "unit": "(^|_)units?$|uom$",
    "value": "(^|_)(value|valuenum|result|dose|amount)$",
    "code": "(code|test|item|analyte|drug|medication|diagnosis|procedure|icd|atc|parameter|"
    "measure|component|result_name)(_?(id|name|10|9))?$",
}
PREFIXES = {
    "lab": "LAB", "vital|obs": "VITALS", "med|drug|prescri|pharm": "MEDICATION",
    "diag": "DIAGNOSIS", "proc": "PROCEDURE",
}  # fmt: skip
PREAMBLE = """\
# A draft: every line is a guess from the headers. Check it with `wardcast extract THIS_FILE INPUT --dry-run`.
# Above all, each `time` must be when the fact could first be known.
name: my-hospital
dates: real  # or shifted, or pseudotime
"""


@dataclass(frozen=True)
class Guess:
    roles: dict[str, str]  # role: column
    numbers: list[str]  # columns of numbers that have no role
    pairs: list[str]  # columns of results such as 120/80
    dates: list[str]  # columns whose times are all midnight

    def time(self, column: str, written: str | None = None) -> object:
        return {"column": written or column, "date_only": True} if column in self.dates else written or column


def _mostly(values: pl.Series, pattern: str) -> bool:
    filled = values.drop_nulls().str.strip_chars().str.to_lowercase().replace("", None).drop_nulls()
    return len(filled) > 0 and filled.str.contains(pattern).sum() >= 0.8 * len(filled)


def _guess(table: str, head: pl.DataFrame) -> Guess:
    roles, numbers, pairs = dict[str, str](), [], []
    latest: str | None = None
    for values in head:
        name = plain(values.name)
        is_id = re.search(r"(^|_)(id|no|nr|num|key|flag)$", name) or any(
            re.search(pattern, name) for pattern in IDS.values()
        )
        is_time = not is_id and _mostly(values, SPELLING)
        choices = (TIMES | ICU_TIMES if "icu" in table else TIMES) if is_time else IDS | OTHERS
        if _mostly(values, r"^\d\d?:\d\d(:\d\d)?$") and latest:  # the time of day of the date before it
            roles[latest] = f"{{{roles[latest]}}} {{{name}}}"
            latest = None
        elif role := next(
            (role for role, hint in choices.items() if role not in roles and re.search(hint, name)), None
        ):
            roles[role], latest = name, role if is_time else None
        elif not (is_id or is_time) and _mostly(values, r"^[<>]?[+-]?[\d.,]+$"):
            numbers.append(name)
        elif _mostly(values, r"^\d+ ?/ ?\d+$"):
            pairs.append(name)
    if "available" in roles and "time" not in roles:
        roles["time"] = roles.pop("available")
    return Guess(roles, numbers, pairs, [plain(each.name) for each in head if _mostly(each, r"[ t]00:00(:00[.0]*)?$")])


def _events(name: str, guess: Guess, at_discharge: bool) -> Iterator[dict[str, object]]:
    roles = guess.roles
    prefix = next((code for hint, code in PREFIXES.items() if re.search(hint, name)), name.upper())
    place = "ICU" if "icu" in name else "HOSPITAL"
    if "sex" in roles:
        yield {"code": f"GENDER//{{{roles['sex']}}}", "time": "static", "visit": False, "distinct": True}
    for role in ("birth", "death", "admission", "discharge"):
        if time := roles.get(role):
            column = time.partition("}")[0].strip("{")
            about = (
                {"code": f"MEDS_{role.upper()}", "visit": False}
                if role in ("birth", "death")
                else {"code": f"{place}_{role.upper()}"}
            )
            yield about | {
                "each": column,
                "time": guess.time(time, "cell") if column == time else time,
                "distinct": True,
            }
    # Without a time of its own, a coded fact is known once the stay is over.
    # So is any column of a table of stays or patients, whose other times say nothing about when it was filled in.
    is_summary = bool(roles.keys() & {"birth", "death", "admission", "discharge"}) and "available" not in roles
    time = roles.get("discharge") if is_summary else roles.get("time") or ("discharged_at" if at_discharge else None)
    when = {"time": guess.time(time or "")} | (
        {"available": guess.time(roles["available"])} if "available" in roles else {}
    )
    if time and "code" in roles:
        code = "//".join([prefix, *(f"{{{roles[role]}}}" for role in ("code", "unit") if role in roles)])
        yield {"code": code, **when} | ({"value": roles["value"]} if "value" in roles else {})
    elif "time" in roles and not is_summary:
        if measured := [*guess.numbers, *([roles["value"]] if "value" in roles else [])]:
            yield {"code": f"{prefix}//{{name}}", "each": measured, **when, "value": "cell"}
        for column in guess.pairs:
            for part in (1, 2):
                value = {"column": "cell", "part": part}
                yield {"code": f"{prefix}//{column}_{part}", "each": column, **when, "value": value}


def _yaml(value: object) -> str:
    """One line. Only plain names go without quotes."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key}: {_yaml(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(_yaml, value))}]"
    is_plain = isinstance(value, str) and re.fullmatch(r"(?i)(?!(y|n|yes|no|on|off|true|false|null)$)[a-z]\w*", value)
    return str(value) if is_plain else json.dumps(value, ensure_ascii=False)


def draft_spec(samples: Iterable[Sample], encoding: str) -> str:
    """The spec's text. It names columns, and copies no cell."""
    heads, sheets = dict[str, pl.DataFrame](), {}
    for name, located, head in samples:
        if name in heads:
            name, located = f"{name}_{len(heads)}", {"file": name} | located
        heads[name], sheets[name] = head, located
    guesses = {name: _guess(name, head) for name, head in heads.items()}
    subjects = Counter(guess.roles["subject"] for guess in guesses.values() if "subject" in guess.roles)
    if not heads:
        raise WardcastError("The input has no table with a header and rows. Check that it is the right one.")
    subject = subjects.most_common(1)[0][0] if subjects else "name_the_patient_column_here"
    needed = {"subject", "visit", "admission", "discharge"}
    stays = next(
        (name for name in sorted(guesses, key=lambda n: "icu" in n) if needed <= guesses[name].roles.keys()), None
    )

    lines = [PREAMBLE + f"subject: {_yaml(subject)}"]
    lines += [f"encoding: {_yaml(encoding)}"] if encoding != "utf-8" else []
    if stays:
        stay = guesses[stays].roles
        lines.append(f"visits: {_yaml({'table': stays, 'start': stay['admission'], 'end': stay['discharge']})}")
    lines += ["", "tables:"]
    for name, guess in guesses.items():
        roles, keys, take = guess.roles, dict[str, object](sheets[name]), {}
        if stays and name != stays and "visit" in roles:
            take = {subject: stay["subject"]} if "subject" not in roles else {}
            take |= {"discharged_at": stay["discharge"]} if not roles.keys() & TIMES else {}
        keys |= {"subject": roles["subject"]} if roles.get("subject", subject) != subject else {}
        keys |= {"visit": roles["visit"]} if "visit" in roles else {}
        keys |= {"join": {"table": stays, "by": {roles["visit"]: stay["visit"]}, "take": take}} if take else {}
        has_subject = "subject" in roles or subject in take or not subjects
        events = list(_events(name, guess, "discharged_at" in take)) if has_subject else []
        keys = keys if events else {}
        lines += [
            f"  {'' if events else '# '}{_yaml(name)}:",
            *(f"    {key}: {_yaml(value)}" for key, value in keys.items()),
        ]
        if events:
            lines += ["    events:", *(f"      - {_yaml(event)}" for event in events)]
        else:
            lacking = "a time with a code or value" if has_subject else "a patient id"
            lines.append(f"    # No events: no column looks like {lacking}.")
        said = json.dumps([events, keys], ensure_ascii=False)
        left = [c for c in map(plain, heads[name].columns) if c != subject and not re.search(rf"\b{c}\b", said)]
        if left and events:  # in a file without a header, these would be a patient's cells
            lines.append(f"    # Not used: {', '.join(left)}")
        lines.append("")
    return "\n".join(lines)
