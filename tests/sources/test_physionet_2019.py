import gzip
import json
import shutil
import tarfile
from datetime import datetime, timedelta

import polars as pl
import pytest

from wardcast import extract
from wardcast.errors import WardcastError
from wardcast.records import open_dataset

COLUMNS = (
    "HR|O2Sat|Temp|SBP|MAP|DBP|Resp|EtCO2|BaseExcess|HCO3|FiO2|pH|PaCO2|SaO2|AST|BUN|Alkalinephos|Calcium|Chloride|"
    "Creatinine|Bilirubin_direct|Glucose|Lactate|Magnesium|Phosphate|Potassium|Bilirubin_total|TroponinI|Hct|Hgb|PTT|"
    "WBC|Fibrinogen|Platelets|Age|Gender|Unit1|Unit2|HospAdmTime|ICULOS|SepsisLabel"
)
ORIGIN = datetime(2000, 1, 1)


def stay(labels=(0, 0, 1), **columns):
    """A record that starts at ICU hour 3. A list gives a value for each hour."""
    given = {"HR": [90, "NaN", 110], "Lactate": ["NaN", "NaN", 2.5], "Age": 40, "Gender": 0, "Unit1": 0, "Unit2": 1}
    given |= {"HospAdmTime": -1.5, "ICULOS": [3, 4, 5], "SepsisLabel": list(labels), **columns}
    cells = [given.get(name, "NaN") for name in COLUMNS.split("|")]
    rows = ["|".join(str(cell[row] if isinstance(cell, list) else cell) for cell in cells) for row in range(3)]
    return "\n".join([COLUMNS, *rows, ""])


def save(folder, **files):
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in files.items():
        (folder / f"{name}.psv").write_bytes(text if isinstance(text, bytes) else text.encode())
    return folder


def events_of(tmp_path, *inputs):
    extract("physionet-2019", inputs, tmp_path / "out", overwrite=True)
    events = pl.concat(batch.events for batch in open_dataset(tmp_path / "out").batches())
    return events.sort("subject_id", "time", "code")


def hour(number):
    return ORIGIN + timedelta(hours=number)


EXPECTED = [
    (7, None, "FIRST_ICU_HOUR", 3, None),
    (7, None, "GENDER//F", None, None),
    (7, None, "HOSPITAL_ADMISSION_HOURS", -1.5, None),
    (7, None, "ICU_UNIT//SICU", None, None),
    (7, datetime(1960, 1, 1), "MEDS_BIRTH", None, None),
    (7, hour(3), "VITALS//HR//bpm", 90, 7),
    (7, hour(5), "LAB//Lactate//mmol/L", 2.5, 7),
    (7, hour(5), "VITALS//HR//bpm", 110, 7),
    (7, hour(11), "SEPSIS_ONSET", None, 7),
]
LINES = stay().splitlines()
FORMS = {
    "as published": stay(),
    "byte-order mark and CRLF": "\ufeff" + stay().replace("\n", "\r\n"),
    "a title": "Export\n" + stay(),
    "lower case": stay().lower(),
    "blank lines": "\n" + stay().replace("\n", "\n \n") + "|" * 40,
    "no last newline": stay().strip(),
    "empty cells": stay().replace("NaN", ""),
    "trailing separator": stay().replace("\n", "|\n"),
    "padded": stay().replace("|", " | "),
    "quoted commas": "\n".join('"' + line.replace("|", '","') + '"' for line in LINES),
    "columns reversed": "\n".join("|".join(reversed(line.split("|"))) for line in LINES),
    "rows reversed": "\n".join([LINES[0], *reversed(LINES[1:])]),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_stay_gives_these_events_however_it_was_saved(tmp_path, form):
    events = events_of(tmp_path, save(tmp_path / "in", p000007=FORMS[form], p000008=stay()))
    assert events.filter(subject_id=7).rows() == EXPECTED


@pytest.mark.parametrize(
    ("labels", "expected"),
    [((0, 0, 0), []), ((0, 1, 1), [(hour(10), "SEPSIS_ONSET")]), ((1, 1, 1), [(hour(3), "SEPSIS_ON_ARRIVAL")])],
)
def test_the_label_decides_one_event_and_nothing_else(tmp_path, labels, expected):
    events = events_of(tmp_path, save(tmp_path / "in", p6=stay((0, 0, 0)), p7=stay(labels))).filter(subject_id=7)
    sepsis = pl.col("code").str.starts_with("SEPSIS")
    assert events.filter(sepsis).select("time", "code").rows() == expected
    assert events.filter(~sepsis).rows() == EXPECTED[:-1]


@pytest.mark.parametrize("kind", ["zip", "gztar", "tar"])
def test_archives_and_folders_are_pooled(tmp_path, kind):
    save(tmp_path / "a/nested", p000007=stay(), **{"._p000007": b"\0\5\xff"})
    archive = tmp_path / shutil.make_archive(tmp_path / "downloads/a", kind, tmp_path / "a")
    for first in (archive, archive.parent, tmp_path / "a"):
        events = events_of(tmp_path, first, save(tmp_path / "b", p100001=stay()))
        assert events.filter(subject_id=7).rows() == EXPECTED and len(events) == 2 * len(EXPECTED)
    with pytest.raises(WardcastError, match="p000007 is given twice"):
        events_of(tmp_path, archive, tmp_path / "a")


@pytest.mark.parametrize(("kind", "lost"), [("zip", 30), ("gztar", 4), ("gztar", 200)])
def test_truncated_archive_is_refused(tmp_path, kind, lost):
    archive = tmp_path / shutil.make_archive(tmp_path / "a", kind, save(tmp_path / "in", p1=stay(), p2=stay()))
    archive.write_bytes(archive.read_bytes()[:-lost])
    with pytest.raises(WardcastError, match="cut short"):
        events_of(tmp_path, archive)


def test_tar_cut_between_two_records_is_refused(tmp_path):
    whole = tmp_path / shutil.make_archive(tmp_path / "a", "tar", save(tmp_path / "in", p1=stay(), p2=stay()))
    with tarfile.open(whole) as archive:
        (tmp_path / "cut.tgz").write_bytes(gzip.compress(whole.read_bytes()[: archive.getmembers()[-1].offset]))
    with pytest.raises(WardcastError, match="cut short"):
        events_of(tmp_path, tmp_path / "cut.tgz")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("\n" + stay(HR=[90, "9O", 1]), 'row 4, column "HR": "9O" is not a number'),
        (stay(Lactate="2,5"), 'row 2, column "Lactate": "2,5" is not a number'),
        (stay(HR="inf"), 'row 2, column "HR": "inf" is not a number'),
        (stay()[:-30], "row 4: it has 3. fields"),
        (stay()[:-2], "row 4: SepsisLabel is not 0 or 1"),
        (stay((0, 1, 0)), "row 4: SepsisLabel is 0, though"),
        (stay(ICULOS=[3, 3, 4]), "row 2: ICULOS is as on another row"),
        (stay(ICULOS=[3, "NaN", 4]), "row 3: ICULOS is not an hour"),
        (stay(Gender=2), "row 2: Gender, Unit1 or Unit2 is not 0 or 1"),
        (stay(Unit1=["NaN", 1, 1]), "row 2: .* changes within the stay"),
        (stay().replace("HR|", "Pulse|"), 'has no column "HR"'),
        (stay().replace("HR|", "HR|HR|"), 'has the column "HR" twice'),
        (stay().encode("utf-16"), "not UTF-8"),
        ("", "has no header"),
    ],
)
def test_doubtful_record_is_refused_by_file_and_line_and_nothing_is_written(tmp_path, text, message):
    with pytest.raises(WardcastError, match=rf"p2\.psv.*{message}"):
        events_of(tmp_path, save(tmp_path / "in", p1=stay(), p2=text))
    assert [path.name for path in tmp_path.iterdir()] == ["in"]


def test_wrong_source_or_input_is_named(tmp_path):
    with pytest.raises(WardcastError, match='Did you mean "physionet-2019"'):
        extract("physionet2019", [tmp_path], tmp_path / "out")
    with pytest.raises(WardcastError, match="absent does not exist"):
        events_of(tmp_path, tmp_path / "absent")
    with pytest.raises(WardcastError, match=r"empty holds no tables"):
        events_of(tmp_path, save(tmp_path / "in", p1=stay()), save(tmp_path / "empty"))
    with pytest.raises(WardcastError, match="not named after a record number"):
        events_of(tmp_path, save(tmp_path / "in", **{"p1 (copy)": stay()}))
    with pytest.raises(WardcastError, match="would delete the input"):
        events_of(tmp_path, save(tmp_path / "out/raw", p1=stay()))


def test_report_accounts_for_every_row_and_is_saved(tmp_path):
    folder = save(tmp_path / "in", p1=stay() + "\n", p2=stay().replace("\n", "|Remarks\n"))
    report = extract("physionet-2019", [folder], tmp_path / "out", split="hospital_b")
    assert {"rows_read": 7, "rows_used": 4, "dropped_blank": 1, "dropped_empty": 2}.items() <= report["tables"][
        "stays"
    ].items()
    assert report["splits"] == {"hospital_b": 2} and report["events"] == 18
    assert report.items() <= json.loads((tmp_path / "out/metadata/wardcast.json").read_text()).items()


def test_training_set_a_has_its_published_counts(tmp_path, shared_data):
    report = extract("physionet-2019", [shared_data / "physionet-2019"], tmp_path / "out")
    stays = report["tables"]["stays"]
    assert (report["subjects"], stays["rows_read"]) == (20_336, 790_215)
    assert stays["outputs"]["SEPSIS_ONSET"]["written"] + stays["outputs"]["SEPSIS_ON_ARRIVAL"]["written"] == 1_790
    events = pl.scan_parquet(tmp_path / "out/data/*/*.parquet")
    assert len(events.filter(pl.col("numeric_value") != 1, code="FIRST_ICU_HOUR").collect()) == 7_497
