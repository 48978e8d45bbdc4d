"""In how many visits each concept is observed, and in what share of those it triggers.

Run with `python benchmarks/prevalence.py DATA...`, on MEDS folders.
"""

import sys
from pathlib import Path

import polars as pl

import wardcast

if __name__ == "__main__":
    cells: dict[str, list[str]] = {}
    for column, data in enumerate(sys.argv[1:]):
        tally = wardcast.label(data).group_by("concept", maintain_order=True).agg(pl.sum("observed"), pl.count("onset"))
        for concept, observed, onsets in tally.rows():
            row = cells.setdefault(concept, [""] * len(sys.argv[1:]))
            row[column] = f"{onsets / observed:.0%} of {observed:,}" if observed else ""
    print(f"| Concept | {' | '.join(Path(data).name for data in sys.argv[1:])} |\n|---|{'--:|' * len(sys.argv[1:])}")
    for concept, row in cells.items():
        print(f"| `{concept}` | {' | '.join(row)} |")
