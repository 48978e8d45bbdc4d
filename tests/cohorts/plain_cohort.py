"""What a task file means, one subject and one index at a time. Lengths are in hours."""

import re
from datetime import datetime, time, timedelta

EARLIEST, LATEST = datetime.min, datetime.max
BUILT_IN = {"birth": "MEDS_BIRTH", "death": "MEDS_DEATH", "emigration": "EMIGRATION", "immigration": "IMMIGRATION"}


def length(text):
    return timedelta(hours=int(text.removesuffix("h")))


def end_of(day):
    return datetime.combine(datetime.fromisoformat(day), time.max)


def times_of(name, task, chart):
    """Facts without a time are EARLIEST."""
    event = task["events"].get(name) or {"codes": [BUILT_IN[name]]}
    if "any_of" in event:
        return sorted({when for part in event["any_of"] for when in times_of(part, task, chart)})
    if "primary" in event:
        first, last = map(length, event["within"])
        found, secondaries = set(), times_of(event["secondary"], task, chart)
        for primary in set(times_of(event["primary"], task, chart)) - {EARLIEST}:
            if near := [when for when in secondaries if primary + first <= when <= primary + last]:
                nearest = min((abs(when - primary), when) for when in near)[1]
                found.add({"primary": primary, "secondary": nearest, "later": max(primary, near[0])}[event["dated_by"]])
        return sorted(found)

    def fits(code, value):
        is_code = code in event.get("codes", ()) or code.startswith(tuple(event.get("starts_with", ())))
        is_code = is_code or any(re.search(pattern, code) for pattern in event.get("regex", ()))
        is_high = "above" not in event or (value is not None and value > event["above"])
        return is_code and code not in event.get("except", ()) and is_high

    return sorted({when or EARLIEST for when, code, value in chart if fits(code, value)})


def wait_for(name, task):
    event = task["events"].get(name, {})
    first, last = map(length, event.get("within", ("0h", "0h")))
    return max(timedelta(), {"primary": last, "secondary": -first}.get(event.get("dated_by"), timedelta()))


def row_at(index, task, chart, is_test):
    """The prediction time, the part, the status and when it was settled; None if the row is excluded."""
    follow_up, since = task["follow_up"], task["test"].get("from")
    seen, start = index + length(task["input"]["until"]), index + length(follow_up["from"])
    reach = seen + max(map(length, task["input"]["delays"].values()), default=timedelta())
    is_test = index >= datetime.fromisoformat(since) if task["test"].get("split") == "any" else is_test

    def is_prior(when):
        if when == start:
            return reach == start or when.time() in (time.min, time.max)
        return when < start or (when.time() == time.max and when.date() == start.date())

    def has_begun(when):
        return when > start or not is_prior(when)

    def following(name, counts=lambda when: not is_prior(when)):
        return min(filter(counts, times_of(name, task, chart)), default=LATEST)

    def meets(criterion):
        first = index + length(criterion["from"]) if "from" in criterion else EARLIEST
        inside = [t for t in times_of(criterion["event"], task, chart) if first <= t <= index + length(criterion["to"])]
        return len(inside) >= criterion["at_least"]

    def before(name):
        return [when for when in times_of(name, task, chart) if not has_begun(when)]

    readable = [when for when, code, _ in chart if when and code != "MEDS_BIRTH"]
    if not any(when <= seen for when in readable) or any(map(is_prior, times_of("death", task, chart))):
        return None
    if following("death") <= index < following(task["outcome"]):
        return None
    if not all(map(meets, task["include"])) or any(map(meets, task["exclude"])):
        return None
    if task["prior_outcomes"] == "exclude" and any(map(is_prior, times_of(task["outcome"], task, chart))):
        return None
    if before("emigration") and not any(back >= before("emigration")[-1] for back in before("immigration")):
        return None
    if "age" in task:
        if not (births := times_of("birth", task, chart)):
            return None
        age = index.year - births[0].year - ((index.month, index.day) < (births[0].month, births[0].day))
        if not task["age"]["min"] <= age <= task["age"]["max"]:
            return None

    wait, stated = wait_for(task["outcome"], task), follow_up["known_until"]
    known = {"always": LATEST, "last_event": max(readable)}.get(stated) or end_of(stated) - wait
    is_stay = follow_up["to"] in task["events"]
    if is_stay:
        opened = min(index, index - length(task["index"].get("offset", "0h")))
        if any(when >= opened for when in before(follow_up["to"])):
            return None
        deadline = following(follow_up["to"], has_begun)
    else:
        deadline = known if follow_up["to"] == "end_of_data" else index + length(follow_up["to"])
    if since and is_test and index < datetime.fromisoformat(since):
        return None
    if since and not is_test:
        period = datetime.fromisoformat(since) + (seen - index)
        if (start if is_stay else deadline) + wait >= period:
            return None
        known = min(known, period - wait - timedelta(microseconds=1))
    if not has_begun(known):
        return None

    lost = min(known, following("emigration", has_begun))
    onset, death = following(task["outcome"]), following("death")
    end = min(onset, death, deadline, lost)
    if onset != LATEST and onset <= deadline and onset <= lost:
        status = "outcome"
    elif death != LATEST and death <= deadline and death <= lost:
        status = "death"
    else:
        status = "censored" if lost < deadline or (is_stay and deadline == LATEST) else "event_free"
    return seen, "test" if is_test else "development", status, None if end == LATEST else end


def rows_of(task, chart, is_test):
    # A death at midnight is a bare date, and lies at the end of its day.
    chart = [
        (end_of(str(when)) if code == "MEDS_DEATH" and when and when.time() == time.min else when, code, value)
        for when, code, value in chart
    ]
    index = task["index"]
    if "date" in index:
        indexes = [end_of(index["date"])]
    else:
        exposures = [when for when in times_of(index["event"], task, chart) if when != EARLIEST]
        indexes = [when + length(index["offset"]) for when in exposures[: None if index["which"] == "every" else 1]]
    rows = list(filter(None, (row_at(when, task, chart, is_test) for when in indexes)))
    return [row for row in rows if row[1] == "development"] or rows
