"""Ids as hospitals write them, as the 64-bit integers that MEDS asks for."""

import hashlib

import polars as pl

from wardcast.errors import WardcastError

ID_MAP_SCHEMA = pl.Schema({"id": pl.Int64(), "source_id": pl.String()})


def canonical_ids(text: pl.Series) -> pl.Series:
    """`12.0` is how a spreadsheet or pandas writes the id 12."""
    return (
        text.str.replace(r"^(0|-?[1-9]\d{0,14})\.0+$", "${1}") if text.str.contains(".", literal=True).any() else text
    )


class IdMap:
    """A plain integer is its own id. Any other text gets the first 63 bits of its SHA-256, so `007` is not `7`.

    An id depends on its text alone, so tables, labels and later extractions agree without sharing a map.
    """

    def __init__(self) -> None:
        self._hashed: dict[str, int] = {}
        self._taken: dict[int, str] = {}
        self._plain: set[int] = set()

    def numbers(self, text: pl.Series, where: str) -> pl.Series:
        """`text` is trimmed, and null where there is no id."""
        distinct = text.drop_nulls().unique()
        spelled = canonical_ids(distinct)
        numbers = spelled.cast(pl.Int64, strict=False)
        is_plain = numbers.cast(pl.String).eq_missing(spelled)
        # A hash falls below 2^32 once in two billion, so small ids are checked from the hashes' side only.
        self._plain.update(numbers.filter(is_plain & (numbers >= 2**32)))
        if not is_plain.all():
            others = spelled.filter(~is_plain)
            if len(rounded := others.filter(others.str.contains(r"^\d[.,]\d+[eE]\+\d+$|^\d{16,}\.0+$"))):
                raise WardcastError(
                    f'{where}, column "{text.name}": the id "{rounded[0]}" went through a float and may have lost '
                    "digits, which would merge patients. Export the ids as text."
                )
            numbers = numbers.scatter((~is_plain).arg_true(), [self._hash(each) for each in others])
        if clash := self._plain & self._taken.keys() if self._taken and self._plain else None:
            raise self._collision(self._taken[min(clash)], str(min(clash)))
        if is_plain.all() and spelled is distinct:
            return text.cast(pl.Int64)
        return text.replace_strict(distinct, numbers, return_dtype=pl.Int64)

    def table(self) -> pl.DataFrame:
        """The way back from each hashed id."""
        return pl.DataFrame([list(self._taken), list(self._taken.values())], ID_MAP_SCHEMA, orient="col").sort("id")

    def _hash(self, text: str) -> int:
        if (number := self._hashed.get(text)) is None:
            number = int.from_bytes(hashlib.sha256(text.encode()).digest()[:8]) & (2**63 - 1)
            if self._taken.setdefault(number, text) != text or number < 2**32:
                raise self._collision(text, self._taken[number] if number >= 2**32 else "a plain integer")
            self._hashed[text] = number
        return number

    @staticmethod
    def _collision(first: str, second: str) -> WardcastError:
        return WardcastError(f"The id {first} would get the same number as {second}. Give one of them another id.")
