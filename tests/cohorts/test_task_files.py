"""Task files as people type them, and those that are refused."""

import time

import pytest
from cohorts.cases import at, frame, task

import wardcast
from wardcast import WardcastError
from wardcast.store import as_hours

DATA = frame([(0, "010"), (20, "250.10")], [(0, "010"), (20, "250.1")], [(0, "8")])
TYPED = """\
events:
  drug: {codes: 010}
  stroke:
    codes:
    - 250.10
index: drug
outcome: stroke
exclude:
  # - cancer
test: {share: 0}
follow_up: {to: 30d, known_until: 2021-01-01}
"""
AHEAD = {"primary": "drug", "secondary": "stroke", "within": ["0h", "9d"], "dated_by": "primary"}


@pytest.mark.parametrize(
    "text",
    [
        TYPED.encode(),
        TYPED.replace("\n", "\r\n").encode("utf-8-sig"),
        TYPED.encode("utf-16"),
        *(TYPED.replace("30d", length).encode() for length in ("30 Days", "+720 hrs", "1 month", "3wks", "0.1y")),
        *(
            TYPED.replace("2021-01-01", end).encode()
            for end in ("'2021-01-01 '", "2021-01-01 14:00", "2021-01-01T14:00:00Z")
        ),
    ],
    ids=lambda text: str(len(text)),
)
def test_typed_files_give_the_same_labels(tmp_path, text):
    (tmp_path / "task.yaml").write_bytes(text)
    assert wardcast.cohort(DATA, tmp_path / "task.yaml").labels().rows() == [(0, at(0), True), (1, at(0), False)]


def test_settings_read_lengths_as_tasks_do():
    assert list(map(as_hours, ["90 min", "2 Weeks", "1mo", "1y", "1m", "5ms", "5ss", 5])) == [
        1.5, 336, 720, 8760, "1m", "5ms", "5ss", 5,
    ]  # fmt: skip


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"input": {"until": "1s"}}, "The model would see the outcome"),
        ({"input": {"until": "-1d", "delays": {"^D": "25h"}}}, "reaches to 1h from the index, its delays included"),
        ({"input": {"delays": {"^D": "-1h"}}}, "greater than or equal to 0"),
        ({"include": {"event": "drug", "to": "1d"}}, "would have to survive"),
        ({"index": {"event": "drug", "offset": "-1d"}}, "would have to survive"),
        ({"events": {"pair": AHEAD}, "index": "pair"}, '"pair" selects subjects by what is known at 9d'),
        ({"events": {"pair": AHEAD, "any": {"any_of": "pair"}}, "exclude": "any"}, "would have to survive"),
        ({"include": {"event": "drug", "from": "1y"}}, "The past is negative"),
        ({"follow_up": {"to": 30}}, 'follow_up.to: "30" is no length of time'),
        ({"follow_up": {"to": "3m"}}, "no length of time"),
        ({"follow_up": {"to": "1e9y"}}, "no length of time"),
        ({"follow_up": {"to": "9" * 400 + "y"}}, "longer than 200 years"),
        ({"follow_up": {"from": "2d", "to": "2d"}}, "End it later"),
        ({"follow_up": {"to": "stroke"}}, "nobody could be without it"),
        ({"follow_up": {"to": "1y", "known_until": "01/02/2020"}}, "is no date"),
        ({"follow_up": {"to": "1y", "known_until": 2020}}, "is no date"),
        ({"follow_up": {"to": "1y", "known_until": "2020-01-01 14:00+02:00"}}, "has a time zone"),
        ({"follow_up": "1y"}, "follow_up: write it as `key: value`, with keys from: from, to, known_until"),
        ({"follow_up": None}, "go together"),
        ({"outcome": "strok"}, 'Did you mean "stroke"'),
        ({"outcome": ""}, 'no event is named ""'),
        ({"followup": {}}, 'Did you mean "follow_up"'),
        ({"index": None}, "index: Field required"),
        ({"index": {"date": "2020-01-01", "event": "drug"}}, "a date alone, or an event"),
        ({"index": {"event": "drug", "which": "every", "unexposed": "sampled"}}, "one sampled date each"),
        ({"age": {"min": 65, "max": 18}}, "min is above max"),
        ({"events": {"drug": {"codes": "A", "B": None}}}, "events.drug.B: unknown key"),
        ({"events": {"drug": {"codes": [False]}}}, "put it in quotes"),
        ({"events": {"drug": {"codes": []}}}, "say which codes"),
        ({"events": {"drug": {"starts_with": ""}}}, "at least 1 character"),
        ({"events": {"drug": {"regex": "*A"}}}, "no regular expression"),
        ({"events": {"drug": {"codes": "K", "above": 5.5, "below": 3}}}, "no value meets all its limits"),
        ({"events": {"drug": {"any_of": "drug"}}}, "Define that above it"),
        ({"events": {"any": {"any_of": "drug", "codes": "A"}}}, "takes no other key"),
        ({"events": {"pair": AHEAD | {"within": ["1d", "0h"]}}}, "begins after it ends"),
        ({"events": {f"e{n}": {"any_of": f"e{n - 1}" if n else "drug"} for n in range(490)}}, "more than 20 deep"),
        ({"test": {"share": 0.2, "split": "north"}}, "one of split, share and event"),
        ({"test": {"split": "any"}}, "needs `from`"),
        ({"test": {"date": "2021-01-01"}}, "give test.from alone"),
        ({"index": "2020-01-01", "test": {"from": "2021-01-01"}}, "give test.date"),
        ({"test": {"from": "2021-01-01"}, "follow_up": {"to": "end_of_data"}}, "Give it a length"),
        ({"subjects": {"keep": "absent.csv"}}, "absent.csv does not exist"),
    ],
)
def test_refusals(keys, message):
    with pytest.raises(WardcastError) as refusal:
        wardcast.cohort(DATA, task(**keys))
    assert message in str(refusal.value)


def multiplied(first, line):
    return f"a0: &a0 {first}\n" + "".join(
        f"a{n + 1}: &a{n + 1} {line % ', '.join([f'*a{n}'] * 9)}\n" for n in range(30)
    )


HUGE = {
    "deep": "index: " + "[" * 50_000 + "]" * 50_000,
    "aliases": multiplied("[x]", "[%s]") + "index: *a30",
    "merges": multiplied("{x: 1}", "{<<: [%s]}"),
    "circular": "index: &self [*self]",
    "keys": "".join(f"k{n}: 1\n" for n in range(40_000)),
    "long": "description: " + "x" * 3_000_000,
}


@pytest.mark.parametrize("kind", HUGE)
def test_deep_or_huge_files_are_refused_quickly(tmp_path, kind):
    (tmp_path / "task.yaml").write_text(HUGE[kind])
    start = time.process_time()
    with pytest.raises(WardcastError, match="larger or more deeply nested"):
        wardcast.cohort(DATA, tmp_path / "task.yaml")
    assert time.process_time() - start < 3
