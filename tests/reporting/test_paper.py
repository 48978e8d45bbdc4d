import csv
import json
import re
import shutil

import pytest
from cards import full_card, leaves, planted

import wardcast
from wardcast.cli import run_command
from wardcast.reporting.card import KINDS, Card
from wardcast.reporting.page import render
from wardcast.reporting.paper import write_paper
from wardcast.reporting.published import published_tables
from wardcast.reporting.result_tables import TABLES
from wardcast.reporting.table import P_VALUE, Figure, Table

HOSTILE = "=<i>x</i>|\\input{y} & [z](w)\n# 5%"


def rows_of(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def test_one_table_in_each_medium():
    table = Table("t", "T", "", [{"Code": "a_b|<c>", "Rows": 1200, "AUROC": Figure(0.81234, (0.8, 0.9)), "Note": None}])
    assert table.markdown().splitlines()[-1] == r"| a\_b\|&lt;c&gt; | 1,200 | 0.812 (0.800 to 0.900) |"
    assert r"a\_b\textbar{}\textless{}c\textgreater{} & 1,200 & 0.812 (0.800 to 0.900) \\" in table.latex()
    assert table.frame().rows() == [("a_b|<c>", 1200, 0.81234, 0.8, 0.9)]


def test_a_figure_claims_no_digit_that_it_lacks():
    figures = [Figure(2.36), Figure(2.3604), Figure(0.19, form=".4f"), Figure(120.0, form=".1f"), Figure(0.5)]
    assert [each.number for each in figures] == ["2.36", "2.360", "0.190", "120", "0.500"]
    assert Figure(2e-5, form=P_VALUE).number == "<0.001"


def test_a_table_too_wide_for_a_page_wraps_within_it():
    latex = Table("t", "T", "", [{"Note": "word " * 40, "Rows": 12}]).latex()
    assert 0.9 < sum(map(float, re.findall(r"([\d.]+)\\linewidth", latex))) < 1


def test_each_result_keeps_its_own_cautions_in_every_table(tmp_path):
    def trained_on(kind, name):
        content = planted(("evaluations", 0, kind, "provenance", "split"), "train")
        return Card.model_validate(content | {"name": name})

    cards = [trained_on("alerts", "a"), trained_on("alerts", "b"), trained_on("ablation", "c")]
    write_paper(tmp_path, cards, published_tables("gemini", cards))
    assert (tmp_path / "auroc-followed.md").read_text("utf-8").count("Not a held-out") == 2
    for name, column, runs in (
        ("auroc-followed", "Cautions", "ab"),
        ("ablation", "Cautions", "c"),
        ("published", "Note", "ab"),
    ):
        found = {row["Run"] for row in rows_of(tmp_path / f"{name}.csv") if "Not a held-out" in row[column]}
        assert found == set(runs)
    assert "The ablation result differs: it is of the train split" in render(cards[2:], with_charts=False)


def test_every_name_of_every_kind_stays_text(tmp_path):
    content = full_card()
    for path in [path for path, value in leaves(content) if value == "death"]:
        planted(path, HOSTILE, content)
    card = Card.model_validate(content)
    write_paper(tmp_path, [card], [])
    page = render([card])
    assert "<i>" not in page and "&lt;i&gt;" in page and TABLES.keys() == KINDS.keys()
    assert {"ablation", "missingness", "notes", "comparison", "task-validation"} < {f.stem for f in tmp_path.iterdir()}
    for file in tmp_path.glob("*.csv"):
        assert not [cell for row in rows_of(file) for cell in row.values() if cell.startswith("=")]
    assert not [file for file in tmp_path.glob("*.tex") if "\\input" in file.read_text("utf-8")]
    for text in (file.read_text("utf-8") for file in tmp_path.rglob("*.md")):
        assert "<i>" not in text and "[z](w)" not in text and "\n# 5" not in text


def test_tables_have_the_saved_figures_their_provenance_and_unfinished_runs(evaluated_run, tmp_path, capsys):
    begun = shutil.copytree(evaluated_run, tmp_path / "begun", ignore=shutil.ignore_patterns("results", "weights.*"))
    out, saved = tmp_path / "tables", json.loads((evaluated_run / "results/alerts.json").read_text())
    assert run_command(["tables", str(evaluated_run), str(begun), "--out", str(out), "--published", "mimic-iv"]) == 0
    cell = next(
        cell for cell in saved["cells"] if (cell["event"], cell["horizon_hours"]) == ("acute_kidney_injury", 24)
    )
    row = next(row for row in rows_of(out / "auroc-followed.csv") if row["Event"] == "Acute kidney injury")
    assert (float(row["Model"]), row["Run digest"]) == (cell["auroc"], saved["provenance"]["run_digest"])
    assert saved["provenance"]["data_fingerprint"][:12] in (out / "auroc-followed.tex").read_text("utf-8")
    assert [row["Outcome"] for row in rows_of(out / "registry.csv")] == ["finished", "unfinished"]
    printed = capsys.readouterr().out
    line = next(line for line in printed.splitlines() if line.startswith("| Acute kidney injury | 24 h"))
    assert f"{cell['auroc']:.3f}" in line and "| 0.821 |" in line and "| 0.878 |" in line
    assert all(words in printed for words in ("SIMULATED", "0.886†", "†: from four shards", "set-ups differ"))
    model_card = (out / "model-cards/1-run.md").read_text("utf-8")
    assert model_card.index("## Outcome") < model_card.index("## Model performance") < model_card.index("## Left to")
    with pytest.raises(wardcast.WardcastError, match='Did you mean "eicu"'):
        wardcast.tables(evaluated_run, tmp_path / "other", published="eicv")
