import pytest
from sources.specs import column_of

from wardcast import WardcastError
from wardcast.sources import delimited, tables


def results(folder, cells, value="cell", **spec):
    return column_of(folder, cells, {"code": "X", "time": "static", "value": value}, slice(3, 5), **spec)


def numbers(folder, cells, **spec):
    return [number for number, _ in results(folder, cells, **spec)]


@pytest.mark.parametrize(
    "cells",
    [
        ["1.5", "1234", "-0.25", "1234.5", "7.352"],
        ["1,5", "1234", "-0,25", "1.234,5", "7,352"],
        ["1.5", "1,234", "\u22120.25", "1,234.50", "7.352"],
        ["1,50", "1\u00a0234", "-,25", "1 234,5", "7,3520"],
        ["+15e-1", "1'234", " -.25 ", "1.2345E3", "7.352"],
    ],
)
def test_every_spelling_gives_the_same_numbers(tmp_path, cells):
    assert numbers(tmp_path, cells) == [1.5, 1234, -0.25, 1234.5, 7.352]


@pytest.mark.parametrize("cells", [["1,234", "12"], ["1,234", "2.5"], ["1.234", "2,5"], ["1,234", "2,5", "2.5"]])
def test_a_mark_that_could_be_either_needs_the_spec_s_word(tmp_path, cells):
    with pytest.raises(WardcastError, match="could have a decimal mark or a thousands separator"):
        numbers(tmp_path, cells)
    assert {numbers(tmp_path, cells, decimal=mark, thousands=".")[0] for mark in ".,"} == {1.234, 1234}


def test_a_later_chunk_that_undoes_an_earlier_reading_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(tables, "CHUNK_ROWS", 1)
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 64)
    with pytest.raises(WardcastError, match=r'"1\.234" could have'):
        numbers(tmp_path, ["1.234"] + ["7"] * 50 + ["2,5"])


def test_what_is_not_plainly_a_number_keeps_its_text(tmp_path):
    cells = ["<0.01", ">= 90", "120/80", "haemolysed", "5 mg", "1e99", "inf", "NA", ""]
    expected = [(0.01, "<0.01"), (90, ">= 90"), *((None, cell) for cell in cells[2:7]), (None, None), (None, None)]
    assert results(tmp_path, cells) == expected
    assert results(tmp_path, ["2,5"], decimal=".") == [(None, "2,5")]


def test_a_part_of_a_pair(tmp_path):
    value = {"column": "cell", "part": 2}
    assert results(tmp_path, ["120/80", "120 / 75", "120"], value) == [(80, None), (75, None), (None, "120")]
