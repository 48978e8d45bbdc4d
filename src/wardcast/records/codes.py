"""Codes made whole: a data set's own birth code becomes MEDS's, and modifier columns join the code."""

import polars as pl

from wardcast.records.conventions import UNIT

BIRTH = "MEDS_BIRTH"


def rename_births(codes: pl.Series, birth_code: str) -> tuple[pl.Series, int]:
    """The codes with `birth_code`, bare or followed by `//`, as MEDS_BIRTH; and how many those are."""
    is_birth = (codes == birth_code) | codes.str.starts_with(f"{birth_code}//")
    return codes.set(is_birth, BIRTH), int(is_birth.sum())


def join_modifiers(codes: pl.Series, modifiers: list[pl.Series]) -> tuple[pl.Series, dict[str, str]]:
    """`CODE//modifier` for each row, and for each code so made, the code as it was written.

    A modifier is left out if it is blank, or already a part of the code in any letter case.
    """
    filled = [column for column in modifiers if column.null_count() < len(column)]
    if not filled:
        return codes, {}
    codes = codes.cast(pl.String)
    rows = pl.DataFrame([codes.alias("code"), *filled])
    distinct = rows.unique()
    whole = distinct["code"]
    for column in filled:
        whole = _joined(whole, distinct[column.name])
    changed = distinct.with_columns(whole.alias("//")).filter(whole != distinct["code"])
    found = rows.join(changed, on=rows.columns, how="left", nulls_equal=True, maintain_order="left")
    return found["//"].fill_null(codes).alias(codes.name), dict(changed.select("//", "code").sort("code").iter_rows())


def _joined(codes: pl.Series, modifier: pl.Series) -> pl.Series:
    def plain(text: pl.Expr) -> pl.Expr:
        return text.str.replace_all(" ", "", literal=True).str.to_lowercase()

    code, text = pl.col("code"), pl.col("text").str.strip_chars()
    is_new = (text != "") & ~plain(code + "//").str.contains(plain("//" + text + "//"), literal=True)
    # meds-extract writes UNK where a code's unit is missing.
    stem = code.str.strip_suffix("//UNK") if modifier.name == UNIT else code
    pairs = pl.DataFrame({"code": codes, "text": modifier})
    return pairs.select(pl.when(is_new).then(stem + "//" + text).otherwise(code)).to_series()
