"""From a source's tables to MEDS."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from wardcast.api.inputs import Location, several
from wardcast.files import require_stamped, whole_file

if TYPE_CHECKING:
    import polars as pl


def extract(
    source: Location, inputs: Location | Sequence[Location], out: Location, *, split: str | None = None, seed: int = 0,
    by_stay: bool = False, overwrite: bool = False, resume: bool = False,
) -> dict[str, Any]:  # fmt: skip
    """Turn a source's tables into MEDS. `source` is a built-in name or a spec file. Returns the account of its rows."""
    from wardcast.clinical.meanings import loinc_codes
    from wardcast.sources import extraction, spec

    chosen = spec.load_spec(source)
    if by_stay and chosen.subjects:
        chosen = chosen.model_copy(update={"subjects": chosen.subjects.model_copy(update={"group": None})})
    return extraction.extract(
        chosen,
        several(inputs),
        Path(out),
        loinc_codes,
        split=split,
        seed=seed,
        overwrite=overwrite,
        resume=resume,
    )


def preview(source: Location, inputs: Location | Sequence[Location]) -> "tuple[pl.DataFrame, dict[str, Any]]":
    """The events that `extract` would make of each table's first rows, and the account of those rows."""
    from wardcast.sources import extraction, spec

    return extraction.preview(spec.load_spec(source), several(inputs))


def draft(
    inputs: Location | Sequence[Location], out: Location, *, encoding: str = "utf-8", overwrite: bool = False
) -> Path:
    """Write a first spec for the tables in a folder, an archive or a database, to edit and give to `extract`."""
    from wardcast.sources.draft import PREAMBLE, draft_spec
    from wardcast.sources.extraction import open_origin
    from wardcast.sources.samples import sample_tables

    require_stamped(Path(out), PREAMBLE.encode()[:20], overwrite=overwrite)
    with open_origin(several(inputs)) as origin:
        text = draft_spec(sample_tables(origin, encoding), encoding)
    with whole_file(Path(out), overwrite=overwrite) as file:
        file.write_text(text, encoding="utf-8")
    return Path(out)


def download(source: Location, folder: Location, *, url: str | None = None) -> list[Path]:
    """Fetch a source's open files from PhysioNet, or from a mirror at `url`, and verify their checksums."""
    from wardcast.sources import download, spec

    return download.download(spec.load_spec(source), Path(folder), url=url)
