"""One table for every medium: the page, Markdown, LaTeX and CSV."""

import re
from dataclasses import dataclass
from typing import Any, NamedTuple

import polars as pl

from wardcast.reporting.card import WITHHELD
from wardcast.store import spelled

NAMES = {"icu": "ICU", "aki": "AKI", "map": "(MAP)", "gbm": "GBM"}
SCORERS = {
    "gbm_presence": "GBM on presence", "tabicl": "TabICL", "concept": "Concept probability", "news2": "NEWS2",
    "next_event": "Next-event mass", "qsofa": "qSOFA", "sofa": "SOFA",
}  # fmt: skip
LATEX = {character: rf"\{character}" for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "<": r"\textless{}",
    ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "]": "{]}", "*": "{*}", "†": r"\dag{}", "‡": r"\ddag{}",
    "≤": r"$\le$", "≥": r"$\ge$",
}  # fmt: skip
HOURS, P_VALUE, GAP, PERCENT = "hours", "p", "+.3f", ".1%"
LATEX_LINE = 65  # characters that fit across a page


def title(name: str) -> str:
    text = " ".join(NAMES.get(word, word) for word in name.split("_"))
    return text[:1].upper() + text[1:]


def scorer_title(name: str) -> str:
    return SCORERS.get(name) or title(name)


def duration(hours: float) -> str:
    return spelled(hours, " ")


class Figure(NamedTuple):
    value: float | None
    interval: tuple[float, float] | None = None
    form: str = ".3f"

    @property
    def number(self) -> str:
        if self.value is None:
            return ""
        if self.form == P_VALUE:
            return "<0.001" if self.value < 0.001 else f"{self.value:.3f}"
        if self.form == HOURS:
            return duration(self.value)
        shown = format(self.value, self.form)
        if self.value == float(f"{self.value:.3g}"):  # as in an export: zeros after three digits would claim more
            while re.search(r"\.\d*0$", shown) and len(re.sub(r"\D", "", shown).lstrip("0")) > 3:
                shown = shown[:-1].removesuffix(".")
        return shown

    @property
    def ends(self) -> str:
        return "({0:{2}} to {1:{2}})".format(*self.interval, self.form) if self.interval else ""

    @property
    def side(self) -> str:
        """Of a difference whose interval excludes 0."""
        low, high = self.interval if self.interval and self.form == GAP else (0, 0)
        return "ahead" if low > 0 else "behind" if high < 0 else ""


Value = Figure | str | int | None
Row = dict[str, Any]  # a value for each column


def text(value: Value) -> str:
    if isinstance(value, Figure):
        return f"{value.number} {value.ends}".strip()
    return "withheld" if value == WITHHELD else f"{value:,}" if isinstance(value, int) else value or ""


def in_markdown(words: str) -> str:
    escaped = re.sub(r"[\\`*_\[\]|#~$]", r"\\\g<0>", " ".join(words.split()))
    return escaped.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def in_latex(words: str) -> str:
    return "".join(LATEX.get(each, each) for each in " ".join(words.split()) if each.isprintable())


@dataclass(frozen=True)
class Table:
    name: str  # of its files
    title: str
    about: str
    rows: list[Row]

    @property
    def columns(self) -> list[str]:
        """Those that are not empty, with any note last."""
        named = sorted(dict.fromkeys(name for row in self.rows for name in row), key="Note".__eq__)
        return [name for name in named if any(text(row.get(name)) for row in self.rows)]

    def is_text(self, column: str) -> bool:
        return any(isinstance(row.get(column), str) for row in self.rows)

    def _lines(self) -> list[list[str]]:
        return [columns := self.columns, *([text(row.get(name)) for name in columns] for row in self.rows)]

    def markdown(self, heading: str = "#") -> str:
        head, *body = ("| " + " | ".join(map(in_markdown, line)) + " |" for line in self._lines())
        rule = "|" + "".join("---|" if self.is_text(name) else "--:|" for name in self.columns)
        parts = [f"{heading} {in_markdown(self.title)}", in_markdown(self.about), "\n".join([head, rule, *body])]
        return "\n\n".join(filter(None, parts)) + "\n"

    def latex(self) -> str:
        lines = self._lines()
        head, *body = (" & ".join(map(in_latex, line)) + r" \\" for line in lines)
        sides, size = "".join("l" if self.is_text(name) else "r" for name in self.columns), ""
        columns = list(zip(*lines, strict=True))
        if sum(max(map(len, cells)) + 2 for cells in columns) > LATEX_LINE:
            # Too wide for a page, so cells wrap. Each column has room for its longest word, and prose for more.
            widths = [max(*map(len, " ".join(cells).split()), max(map(len, cells)) // 5) + 1 for cells in columns]
            size = rf"\{'tiny' if sum(widths) > 1.3 * LATEX_LINE else 'scriptsize'}\setlength{{\tabcolsep}}{{2pt}}"
            sides = "".join(
                rf">{{\ragged{'right' if side == 'l' else 'left'}\arraybackslash}}"
                rf"p{{\dimexpr {0.99 * width / sum(widths):.3f}\linewidth-4pt}}"
                for side, width in zip(sides, widths, strict=True)
            )
        caption = rf"\caption{{{in_latex(f'{self.title}. {self.about}')}}}\label{{tab:{self.name}}} \\"
        opening = ["% Needs the packages array, booktabs and longtable.", rf"{{{size}\begin{{longtable}}{{{sides}}}"]
        heads = [rf"\toprule {head} \midrule\{end}" for end in ("endfirsthead", "endhead")]
        return "\n".join([*opening, caption, *heads, *body, r"\bottomrule", r"\end{longtable}}", ""])

    def frame(self) -> pl.DataFrame:
        """Unrounded, with an interval as two more columns. A withheld count is empty."""
        columns: dict[str, list[Any]] = {}
        for name in self.columns:
            values = [None if row.get(name) == WITHHELD else row.get(name) for row in self.rows]
            columns[name] = [each.value if isinstance(each, Figure) else each for each in values]
            if any(ends := [each.interval if isinstance(each, Figure) else None for each in values]):
                columns |= {f"{name} {end}": [e and e[n] for e in ends] for n, end in enumerate(("low", "high"))}
            if any(isinstance(each, Figure) and each.form == HOURS for each in values):
                columns[f"{name} hours"] = columns.pop(name)
        return pl.DataFrame(columns, strict=False)
