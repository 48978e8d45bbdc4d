"""Pages, tables and exports. Each reads only the cards of the runs."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from wardcast.api.forecasts import AnyRun
from wardcast.api.inputs import Location
from wardcast.errors import WardcastError
from wardcast.files import require_apart, require_stamped, whole_file, whole_folder

if TYPE_CHECKING:
    from wardcast.reporting.table import Table

MIN_COUNT, MAX_BYTES = 10, 900_000


def _folders(runs: "AnyRun | Sequence[AnyRun]") -> list[Path]:
    given = runs if isinstance(runs, Sequence) and not isinstance(runs, str) else [runs]
    if not given:
        raise WardcastError("There is no run to report on. Give at least one run folder.")
    return [Path(run) if isinstance(run, Path | str) else run.folder for run in given]


def report(runs: "AnyRun | Sequence[AnyRun]", out: Location | None = None, *, overwrite: bool = False) -> Path:
    """Write one self-contained HTML page about runs or exports, and return its path.

    By default that is `report.html` in the first run, or with only exports NAME.html beside the first.
    """
    from wardcast.reporting.export_folder import is_export, load_card, require_outside_exports
    from wardcast.reporting.page import STAMP, render
    from wardcast.reporting.trace import traces_of

    folders = _folders(runs)
    cards = [load_card(folder) for folder in folders]
    # A run's page shows a patient, so it must not take the name of an export.
    run = next((folder for folder in folders if not is_export(folder)), None)
    usual = run / "report.html" if run else Path(f"{folders[0].resolve()}.html")
    require_outside_exports(path := usual if out is None else Path(out))
    require_stamped(path, STAMP, overwrite=overwrite)
    with whole_file(path, overwrite=overwrite) as draft:
        draft.write_text(render(cards, list(map(traces_of, folders, cards))), encoding="utf-8")
    return path


def tables(
    runs: "AnyRun | Sequence[AnyRun]", out: Location, *, published: str | None = None, overwrite: bool = False
) -> "list[Table]":
    """Write the tables of runs or exports as Markdown, LaTeX and CSV, with a registry and a model card for each.

    `published` names a source, whose published figures are written beside ours. Returns the tables of that.
    """
    from wardcast.reporting.export_folder import load_card, require_outside_exports, require_replaceable
    from wardcast.reporting.paper import MARKER, distinctly_named, write_paper
    from wardcast.reporting.published import published_tables

    folders = _folders(runs)
    require_apart(Path(out), *folders)
    require_outside_exports(Path(out))
    require_replaceable(Path(out), MARKER, overwrite=overwrite)
    cards = distinctly_named([load_card(folder) for folder in folders])
    beside = [] if published is None else published_tables(published, cards)
    with whole_folder(Path(out), MARKER, overwrite=overwrite) as draft:
        write_paper(draft, cards, beside)
    return beside


def export(
    run: AnyRun, out: Location, *, min_count: int = MIN_COUNT, allow: Sequence[str] = (), max_bytes: int = MAX_BYTES,
    overwrite: bool = False,
) -> dict[str, Any]:  # fmt: skip
    """Write what may leave a governed environment: the run's card after the gate, a page, and a manifest.

    `allow` lists names of yours that may leave as they are. Returns what was withheld, and under `aliases` what each
    replaced name has become. That is written nowhere, and must stay inside.
    """
    from wardcast.gate.clearing import clear
    from wardcast.reporting.card import card_of_run
    from wardcast.reporting.export_folder import MANIFEST, require_outside_exports, require_replaceable, save_export
    from wardcast.reporting.page import render

    (folder,), out, allowed = _folders([run]), Path(out), sorted({allow} if isinstance(allow, str) else set(allow))
    if (folder / MANIFEST).is_file():
        raise WardcastError(f"{folder} is an export already. Give the run that it was made from.")
    require_apart(out, folder)
    require_outside_exports(out)
    require_replaceable(out, MANIFEST, overwrite=overwrite)
    card, passage = clear(card_of_run(folder), min_count, allowed)
    about = {
        "min_count": min_count,
        "allowed": sorted(passage.vouched),
        "withheld": dict(sorted((+passage.withheld).items())),
    }
    with whole_folder(out, MANIFEST, overwrite=overwrite) as draft:
        for form in ("whole", "without charts", "left out"):
            page = None if form == "left out" else render([card], with_charts=form == "whole")
            if (size := save_export(draft, card, page, about | {"page": form})) <= max_bytes:
                break
        else:
            raise WardcastError(
                f"The export of {folder} would take {size:,} bytes, and {max_bytes:,} may leave. Move some "
                "evaluations out of the run, or raise --max-bytes if your site allows it."
            )
    aliases = {alias: name for known in passage.aliases.values() for name, alias in known.items()}
    return {"export": str(out), "bytes": size, "page": form} | about | {"aliases": aliases}
