import random
from datetime import datetime, timedelta

import pytest
from sources.specs import column_of, extracted

from wardcast import WardcastError
from wardcast.sources import delimited, tables


def times(folder, cells, rule="cell", **spec):
    return column_of(folder, cells, {"code": "X", "time": rule}, 1, **spec)


@pytest.mark.parametrize(
    "spelling",
    [
        "%Y-%m-%d %H:%M:%S", "%Y-%m-%dT%H:%M", "%Y/%m/%d %H:%M:%S.000", "%d/%m/%Y %H:%M", "%m/%d/%Y %I:%M %p",
        "%-m/%-d/%Y %-I:%M:%S %p", "%d.%m.%Y %H.%M", "%d-%b-%Y %H:%M", "%d%b%Y:%H:%M:%S", "%B %-d, %Y %H:%M",
        "%a, %d %B %Y %H:%M", "%Y%m%d %H%M", "%Y%m%dT%H%M%S", "%Y%m%d%H%M%S", "%Y-%m-%d %H:%M:%S.0000000",
    ],
)  # fmt: skip
def test_every_spelling_gives_the_same_times(tmp_path, spelling):
    draw = random.Random(0)
    moments = [datetime(1960, 1, 1) + timedelta(minutes=draw.randrange(40_000_000)) for _ in range(300)]
    moments += [datetime(2020, 5, 4, hour, 5) for hour in (0, 12)]
    assert times(tmp_path, [m.strftime(spelling) for m in moments]) == [m.strftime("%F %R") for m in moments]


def test_dates_that_could_go_either_way_need_the_spec_s_word(tmp_path):
    with pytest.raises(WardcastError, match=r'row 2, column "cell": "03/04/2021 10:00" could be day-first or month'):
        times(tmp_path, ["03/04/2021 10:00"])
    assert times(tmp_path, ["03/04/2021 10:00"], day_first=False) == ["2021-03-04 10:00"]
    with pytest.raises(WardcastError, match="is month-first, and other dates"):
        times(tmp_path, ["13/04/2021 10:00", "04/13/2021 10:00"])


def test_an_order_that_changes_in_a_later_chunk_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(tables, "CHUNK_ROWS", 1)
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 64)
    with pytest.raises(WardcastError, match="is month-first, and other dates"):
        times(tmp_path, ["13/04/2021 10:00"] * 20 + ["04/13/2021 10:00"])


@pytest.mark.parametrize(
    "cell",
    [
        "yesterday",
        "2021-02-30 10:00",
        "2021-01-01 25:00",
        "13/04/21 10:00",
        "44289.5",
        "10:30",
        "2021040312",
        "2021-04",
    ],
)
def test_a_time_that_cannot_be_read_stops_or_is_counted_and_is_never_static(tmp_path, cell):
    with pytest.raises(WardcastError, match=f'row 3, column "cell": "{cell}" is not a date'):
        times(tmp_path, ["2021-01-01 10:00", cell])
    assert times(tmp_path, ["2021-01-01 10:00", cell, "NA", ""], bad_rows="drop") == ["2021-01-01 10:00"]


def test_a_format_reads_what_would_be_a_guess(tmp_path):
    assert times(tmp_path, ["03042021 10h00"], time_format="%d%m%Y %Hh%M") == ["2021-04-03 10:00"]
    for pattern, message in {"%d/%m/%y": "either century", "%Y-%m": "needs its day"}.items():
        with pytest.raises(WardcastError, match=message):
            times(tmp_path, ["24/12/50"], time_format=pattern)


def test_days_after_a_date_end_with_their_day(tmp_path):
    assert times(tmp_path, ["2021-01-01"], {"column": "cell", "plus": 2, "unit": "days"}) == [
        "2021-01-03 23:59:59.999999"
    ]


def test_one_column_s_times_do_not_vouch_for_another_s_midnights(tmp_path):
    text = "id,came,left\n" + "1,2021-04-03 07:05,2021-04-05 00:00:00\n" * 5 + "1,2021-04-03 07:05,2021-04-05 09:00:00"
    event = {"code": "{name}", "each": ["came", "left"], "time": "cell"}
    with pytest.raises(WardcastError, match='"left": nearly every time is midnight'):
        extracted(tmp_path, {"t": {"events": [event]}}, {"t.csv": text})


def test_a_date_is_known_at_the_end_of_its_day(tmp_path):
    end = "2021-04-03 23:59:59.999999"
    assert times(tmp_path, ["2021-04-03", "2021-04-03 00:00"]) == [end, "2021-04-03 00:00"]
    midnights = [f"2021-04-0{day} 00:00:00" for day in (3, 4, 5)]
    with pytest.raises(WardcastError, match="every time is midnight"):
        times(tmp_path, midnights)
    with pytest.raises(WardcastError, match="every time is midnight"):
        times(tmp_path, midnights[:1] * 3)
    assert times(tmp_path, midnights, {"column": "cell", "date_only": True})[0] == end
    assert times(tmp_path, midnights, {"column": "cell", "date_only": False})[0] == "2021-04-03 00:00"


def test_local_times_become_utc_and_are_never_early_when_the_clocks_change(tmp_path):
    cells = ["2021-07-01 12:00", "2021-10-31 02:30", "2021-03-28 02:30", "2021-07-01T12:00:00-03:30", "2021-01-01"]
    expected = ["2021-07-01 10:00", "2021-10-31 01:30", "2021-03-28 01:30", "2021-07-01 15:30"]
    assert times(tmp_path, cells, time_zone="Europe/Copenhagen") == [*expected, "2021-01-01 22:59:59.999999"]
    with pytest.raises(WardcastError, match="cannot be put on one clock"):
        times(tmp_path, cells)


def test_parts_offsets_fallbacks_and_bounds(tmp_path):
    text = "id,day,h,m,later,other\n1,2021-04-03,7,5,90,\n2,,,,0,2021-04-04 08:00\n"
    text += "3,2021-04-03,7,5,1e6,\n4,2021-04-03,,,1,"
    rule = {"column": "{day} {h}:{m}", "plus": "later", "otherwise": "other", "latest": "2022-01-01"}
    events, report = extracted(tmp_path, {"t": {"events": [{"code": "X", "time": rule}]}}, {"t.csv": text})
    assert [row[:2] for row in events] == [(1, "2021-04-03 08:35"), (2, "2021-04-04 08:00")]
    assert {"dropped_time_out_of_bounds": 1, "dropped_no_time": 1}.items() <= report["tables"]["t"].items()


def test_a_result_is_stamped_when_it_became_available(tmp_path):
    text = (
        "id,drawn,out\n1,2021-04-03 07:00,2021-04-03 09:00\n2,2021-04-03 07:00,\n3,2021-04-03 07:00,2021-04-03 06:00\n"
    )

    def stamps(**event):
        table = {"events": [{"code": "LAB//K", "time": "drawn"} | event]}
        events, report = extracted(tmp_path, {"t": table}, {"t.csv": text})
        return {row[0]: row[1][-5:] for row in events}, report["draw_time_only"]

    assert stamps(available="out") == ({1: "09:00", 3: "07:00"}, [])
    assert stamps(available="out", lag_hours=4) == ({1: "09:00", 2: "11:00", 3: "11:00"}, [])
    assert stamps() == (dict.fromkeys([1, 2, 3], "07:00"), ["t: LAB//K"])


@pytest.mark.parametrize(("telling", "month"), [("13/04/2021 10:00", "04"), ("04/13/2021 10:00", "03")])
@pytest.mark.parametrize("bad_rows", ["stop", "drop"])
def test_wherever_the_date_that_shows_the_order_lies_the_times_are_right_or_refused(
    tmp_path, monkeypatch, telling, month, bad_rows
):
    monkeypatch.setattr(tables, "CHUNK_ROWS", 1)
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 64)
    either, refused = ["03/04/2021 10:00"] * 12, []
    for place in range(13):
        try:
            found = times(tmp_path, [*either[:place], telling, *either[place:]], bad_rows=bad_rows)
        except WardcastError as error:
            assert "the rows read so far do not show which. Set `day_first`" in str(error)
            refused.append(place)
        else:
            assert found.pop(place) == "2021-04-13 10:00"
            assert found == [{"04": "2021-04-03 10:00", "03": "2021-03-04 10:00"}[month]] * 12
    assert 0 not in refused and 12 in refused


def test_a_placeholder_does_not_show_the_order_of_day_and_month(tmp_path):
    with pytest.raises(WardcastError, match="could be day-first or month-first"):
        times(tmp_path, ["99/01/2021 10:00", "03/04/2021 10:00"], bad_rows="drop")


def test_one_melted_column_does_not_show_another_s_order(tmp_path):
    event = {"code": "{name}", "each": ["a", "b"], "time": {"column": "at", "otherwise": "cell"}}
    with pytest.raises(WardcastError, match=r'column "b": .* could be day-first or month-first'):
        extracted(tmp_path, {"t": {"events": [event]}}, {"t.csv": "id,at,a,b\n1,,13/04/2021 10:00,03/04/2021 10:00\n"})


@pytest.mark.parametrize("none", ["", "NA", "n/a", "-"])
def test_a_word_for_none_in_one_part_of_a_time_is_an_empty_part(tmp_path, none):
    text = f"id,day,clock\n1,2021-04-03,07:05\n2,2021-04-03,{none}\n3,{none},07:05\n"
    table = {"events": [{"code": "X", "time": {"column": "{day} {clock}", "otherwise": "day"}}]}
    events, report = extracted(tmp_path, {"t": table}, {"t.csv": text})
    assert [row[:2] for row in events] == [(1, "2021-04-03 07:05"), (2, "2021-04-03 23:59:59.999999")]
    assert report["tables"]["t"]["dropped_no_time"] == 1
