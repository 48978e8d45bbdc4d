import time

import polars as pl

from wardcast.sources.code_numbers import CodeNumbers


def test_more_codes_than_16_bits_hold_come_back_as_they_were():
    texts, codes = pl.Series([f"µ//{number}" for number in range(70_000)]), CodeNumbers()
    for part in (texts[:0], texts[:200], texts.reverse(), pl.concat([texts[-3:], texts[:3], texts[-1:]])):
        assert codes.named(codes.numbers(part)).to_list() == part.to_list()
    assert len(codes) == 70_000


def test_the_columns_of_a_melted_table_are_not_slowed_by_the_codes_before_them():
    codes, many = CodeNumbers(), pl.Series([f"DX//{number}" for number in range(200_000)])
    start = time.process_time()
    codes.numbers(many)
    middle = time.process_time()
    for column in range(100):
        codes.numbers(pl.Series([f"VITALS//{column}"]))
    assert time.process_time() - middle < middle - start
