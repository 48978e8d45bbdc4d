import gzip
import io
import shutil
from datetime import datetime, timedelta

import polars as pl
import pytest
import xlsxwriter
from sources.specs import extracted

from wardcast import WardcastError

LABS = {"labs": {"events": [{"code": "LAB//{test}", "time": "drawn_at", "value": "result"}]}}
CLEAN = (
    "id,drawn_at,test,result\n1,2021-04-13 07:30:00,NA,140\n2,2021-04-03 00:00:00,007,1.5\n2,2021-04-03 09:00:00,µ,\n"
)
EVENTS = [
    (1, "2021-04-13 07:30", "LAB//NA", 140, None, None),
    (2, "2021-04-03 00:00", "LAB//007", 1.5, None, None),
    (2, "2021-04-03 09:00", "LAB//µ", None, None, None),
]
TYPED = pl.read_csv(CLEAN.encode(), try_parse_dates=True)


def workbook(*sheets):
    saved = io.BytesIO()
    with xlsxwriter.Workbook(saved, {"default_date_format": "dd/mm/yyyy hh:mm"}) as book:
        book.add_worksheet("About").write(0, 0, "Exported for the study")
        for name in sheets:
            sheet = book.add_worksheet(name)
            sheet.write(1, 1, "Laboratory results")
            for number, row in enumerate([TYPED.columns, *TYPED.rows()]):
                sheet.write_row(number + 3, 1, row)
    return saved.getvalue()


def parquet(frame):
    frame.write_parquet(saved := io.BytesIO())
    return saved.getvalue()


FORMS = {
    "clean": ("labs.csv", CLEAN),
    "upper-case name, gzip": ("LABS.CSV.GZ", gzip.compress(CLEAN.encode())),
    "semicolons and decimal commas": ("labs.csv", CLEAN.replace(",", ";").replace("1.5", "1,5")),
    "tabs": ("labs.txt", CLEAN.replace(",", "\t")),
    "byte-order mark and CRLF": ("labs.csv", "\ufeff" + CLEAN.replace("\n", "\r\n")),
    "CR": ("labs.csv", CLEAN.replace("\n", "\r")),
    "title": ("labs.csv", 'sep=,\nResults; by "test", 2021\n\n' + CLEAN),
    "empty rows": ("labs.csv", CLEAN.replace("\n", "\n\n,,,\n  \n")),
    "header as typed": ("labs.csv", CLEAN.replace("id,drawn_at,test", " ID ,Drawn At,TEST")),
    "quoted": ("labs.csv", "".join('"' + line.replace(",", '","') + '"\n' for line in CLEAN.splitlines())),
    "padded, and no last newline": ("labs.csv", CLEAN.replace(",", " , ").strip()),
    "an index and a note": (
        "labs.csv",
        "".join(f'0,{line},"a\nb, c"\n' for line in CLEAN.splitlines()).replace('"a\nb, c"', "note", 1),
    ),
    "ids through floats": ("labs.csv", CLEAN.replace("\n1,", "\n1.0,")),
    "parquet": ("labs.parquet", parquet(TYPED)),
    "parquet of floats and nanoseconds": (
        "labs.parquet",
        parquet(TYPED.cast({"id": float, "drawn_at": pl.Datetime("ns")})),
    ),
    "workbook": ("labs.xlsx", workbook("Sheet1")),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_table_gives_the_same_events_however_it_was_saved(tmp_path, form):
    assert extracted(tmp_path, LABS, dict([FORMS[form]]))[0] == EVENTS


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
@pytest.mark.parametrize("repeats", [1, 3000])
def test_another_encoding_is_named_in_the_spec(tmp_path, encoding, repeats):
    files = {"labs.csv": CLEAN.replace("\n", "\n" + "1,2021-04-13 07:30,NA,140\n" * repeats, 1).encode(encoding)}
    with pytest.raises(WardcastError, match=r"labs\.csv is not UTF-8 text"):
        extracted(tmp_path, LABS, files)
    assert extracted(tmp_path, LABS, files, encoding=encoding)[0][repeats:] == EVENTS


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"lab.csv": CLEAN}, "lacks these tables of test: labs"),
        ({"labs.csv": CLEAN, "labs.xlsx": workbook("a")}, "labs is given twice"),
        ({"labs.csv": CLEAN.replace("result", "results")}, 'no column "result". Did you mean "results"'),
        ({"labs.csv": CLEAN + "Total: 3\n"}, "row 5: it has 1 fields and the header has 4"),
        ({"labs.csv": CLEAN.replace(",140", ',"140')}, "quote"),
        ({"labs.csv": CLEAN.replace("\n1,", "\n1.23457E+11,")}, "went through a float"),
        ({"labs.csv": CLEAN.partition("\n")[0]}, "No row gave an event"),
        ({"labs.csv": CLEAN.replace(",140", ',"140').replace(",1.5", ',1.5"')}, "row 2: a quote opens here"),
        ({"labs.csv": CLEAN.replace(",NA", ',"NA').replace(",µ", ',µ"')}, "row 2: a quote opens here"),
        ({"labs.csv": ""}, "has no header"),
        ({"labs.csv.gz": gzip.compress(CLEAN.encode())[:-9]}, "cut short"),
        ({"labs.parquet": parquet(TYPED)[:-9]}, "cannot be read"),
        ({"labs.xlsx": CLEAN}, "cannot be read as a workbook"),
        ({"labs.xlsx": workbook("2020", "2021")}, "2 sheets that could hold the table"),
    ],
)
def test_a_doubtful_table_is_refused_with_its_cause_and_nothing_is_left(tmp_path, files, message):
    with pytest.raises(WardcastError, match=message):
        extracted(tmp_path, LABS, files)
    assert {path.name for path in tmp_path.iterdir()} == {"raw", "spec.yaml"}


def test_malformed_rows_can_be_dropped_and_are_then_counted(tmp_path):
    events, report = extracted(tmp_path, LABS, {"labs.csv": CLEAN + "Total: 3\n"}, bad_rows="drop")
    assert (events, report["tables"]["labs"]["dropped_malformed"]) == (EVENTS, 1)


@pytest.mark.parametrize("kind", ["zip", "gztar"])
def test_the_parts_of_a_table_are_pooled_from_an_archive(tmp_path, kind):
    (parts := tmp_path / "parts/labs").mkdir(parents=True)
    for number, row in enumerate(TYPED.iter_slices(1)):
        row.write_parquet(parts / "0.parquet") if not number else row.write_csv(parts / f"{number}.csv")
    shutil.make_archive(tmp_path / "raw/export", kind, parts.parent)
    assert extracted(tmp_path, {"labs": LABS["labs"] | {"file": "labs/*"}}, {})[0] == EVENTS


def test_zoned_parquet_times_become_utc(tmp_path):
    zoned = TYPED.head(1).with_columns(drawn_at=pl.lit(datetime(2021, 7, 1, 12)).dt.replace_time_zone("Asia/Kolkata"))
    assert extracted(tmp_path, LABS, {"labs.parquet": parquet(zoned)})[0][0][1] == "2021-07-01 06:30"


def test_typed_numbers_and_dates_mean_the_same_under_a_decimal_comma(tmp_path):
    saved = io.BytesIO()
    with xlsxwriter.Workbook(saved, {"default_date_format": "dd/mm/yyyy"}) as book:
        sheet = book.add_worksheet()
        for number, row in enumerate(
            [TYPED.columns, [1, datetime(2021, 4, 1), "pH", 7.412], [2, datetime(2021, 4, 1), "pH", "7,4"]]
        ):
            sheet.write_row(number, 0, row)
    events = extracted(tmp_path, LABS, {"labs.xlsx": saved.getvalue()}, decimal=",")[0]
    assert [(row[1], row[3]) for row in events] == [("2021-04-01 23:59:59.999999", value) for value in (7.412, 7.4)]


def test_an_open_quote_is_never_dropped_as_one_bad_row(tmp_path):
    with pytest.raises(WardcastError, match="a quote opens here"):
        extracted(tmp_path, LABS, {"labs.csv": CLEAN.replace(",NA", ',"NA')}, bad_rows="drop")


ERRORS = ["#DIV/0!", "#N/A", "#NAME?", "#NULL!", "#NUM!", "#REF!", "#VALUE!"]


def workbook_of(rows):
    """Below a title and beside a margin. Text that begins with # is a formula that failed."""
    saved = io.BytesIO()
    with xlsxwriter.Workbook(saved) as book:
        sheet = book.add_worksheet()
        sheet.write(1, 2, "Laboratory results")
        for number, row in enumerate([TYPED.columns, *rows], 3):
            for place, cell in enumerate(row, 2):
                if cell in ERRORS:
                    sheet.write_formula(number, place, "=1/0", None, cell)
                else:
                    sheet.write(number, place, cell)
    return {"labs.xlsx": saved.getvalue()}


def test_a_workbook_s_error_cells_are_their_text_as_in_a_csv_file(tmp_path):
    rows = [(number, "2021-04-13 07:30", "K", cell) for number, cell in enumerate([*ERRORS, 4.5])]
    events = extracted(tmp_path / "book", LABS, workbook_of(rows))[0]
    assert [row[3:5] for row in events] == [*((None, None if cell == "#N/A" else cell) for cell in ERRORS), (4.5, None)]
    text = "".join(",".join(map(str, row)) + "\n" for row in [TYPED.columns, *rows])
    assert events == extracted(tmp_path / "text", LABS, {"labs.csv": text})[0]


def test_an_error_cell_in_place_of_a_time_is_refused_by_its_row(tmp_path):
    with pytest.raises(WardcastError, match='row 6, column "drawn_at": "#REF!" is not a date'):
        extracted(tmp_path, LABS, workbook_of([(1, "2021-04-13 07:30", "K", 4), (2, "#REF!", "K", 4)]))


@pytest.mark.parametrize("resolution", ["ms", "ns"])
@pytest.mark.parametrize("unit", ["minutes", "hours"])
def test_a_parquet_duration_is_an_offset_whatever_the_rule_s_unit(tmp_path, resolution, unit):
    spans = [timedelta(hours=126, minutes=30), timedelta(minutes=-5), timedelta(seconds=1.25), None]
    rows = pl.DataFrame(
        {"id": range(4), "at": "2021-04-13 07:00", "span": pl.Series(spans, dtype=pl.Duration(resolution))}
    )
    event = {"code": "{span}", "time": {"column": "at", "plus": "span", "unit": unit}}
    assert [row[1:3] for row in extracted(tmp_path, {"t": {"events": [event]}}, {"t.parquet": parquet(rows)})[0]] == [
        ("2021-04-18 13:30", "126:30:00"),
        ("2021-04-13 06:55", "-00:05:00"),
        ("2021-04-13 07:00:01.250", "00:00:01.250000"),
    ]


def test_a_parquet_duration_can_be_the_time_of_day(tmp_path):
    rows = pl.DataFrame({"id": [1], "day": "2021-04-13", "clock": [timedelta(hours=7, minutes=5)]})
    table = {"events": [{"code": "X", "time": "{day} {clock}"}]}
    assert extracted(tmp_path, {"t": table}, {"t.parquet": parquet(rows)})[0][0][1] == "2021-04-13 07:05"
