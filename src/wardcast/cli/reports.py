"""The commands that write pages, tables and exports."""

import json as json_module
from pathlib import Path

import wardcast
from wardcast.api.reports import MAX_BYTES, MIN_COUNT
from wardcast.cli.arguments import Json, NewFolder, Overwrite, app, show
from wardcast.console import showing_progress


@app.command(sort_key=6)
def report(runs: list[Path], /, *, out: Path | None = None, overwrite: Overwrite = False, json: Json = False) -> None:
    """Write one offline HTML page about the runs, and print its path.

    Parameters
    ----------
    runs
        Folders made by `train`, `finetune` or `export`.
    out
        The file to write; by default report.html in the first run, or with only exports NAME.html beside the first.
    """
    with showing_progress():
        path = wardcast.report(runs, out, overwrite=overwrite).resolve()
    print(json_module.dumps({"report": str(path)}) if json else path)


@app.command(sort_key=6.3)
def tables(
    runs: list[Path], /, *, out: NewFolder, published: str | None = None, overwrite: Overwrite = False,
    json: Json = False,
) -> None:  # fmt: skip
    """Write a paper's tables as Markdown, LaTeX and CSV, a registry of the runs, and their model cards.

    Parameters
    ----------
    runs
        Folders made by `train`, `finetune` or `export`.
    published
        Also give the figures published for mimic-iv, eicu or gemini, beside ours.
    """
    beside = wardcast.tables(runs, out, published=published, overwrite=overwrite)
    if json:
        print(
            json_module.dumps({"tables": str(out.resolve())} | {each.name: each.frame().to_dicts() for each in beside})
        )
    else:
        print(*(table.markdown() for table in beside), out.resolve(), sep="\n")


@app.command(sort_key=6.6)
def export(
    run: Path, /, *, out: NewFolder, min_count: int = MIN_COUNT, allow: list[str] | None = None,
    max_bytes: int = MAX_BYTES, overwrite: Overwrite = False, json: Json = False,
) -> None:  # fmt: skip
    """Write the aggregates of a run that may leave a governed environment.

    Parameters
    ----------
    run
        A folder made by `train` or `finetune`.
    min_count
        Withhold what rests on fewer patients, and round counts to multiples of this.
    allow
        A name of yours, such as an event's, that may leave as it is. Repeat it for more.
    max_bytes
        The most that the folder may hold.
    """
    found = wardcast.export(run, out, min_count=min_count, allow=allow or (), max_bytes=max_bytes, overwrite=overwrite)
    show(found if json else {key: value for key, value in found.items() if value}, json)
    if found["aliases"] and not json:
        print("The aliases are not in the export. Keep them where the records are kept.")
