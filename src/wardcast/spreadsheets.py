"""CSV files in which text stays text: a spreadsheet would run a name that begins like a formula."""

import re
from pathlib import Path
from typing import Literal

import polars as pl

FORMULA = r"^(\s*[=+\-@]|[\t\r])"


def write_csv(frame: pl.DataFrame, path: Path, quote: Literal["necessary", "non_numeric"] = "non_numeric") -> None:
    as_text = frame.with_columns(pl.col(pl.String).str.replace(FORMULA, "'${1}"))
    as_text.rename(lambda name: re.sub(FORMULA, r"'\1", name)).write_csv(path, quote_style=quote)
