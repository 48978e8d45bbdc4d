"""Check, label and prepare MEDS data."""

from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from wardcast.api.inputs import (
    Data,
    Files,
    Location,
    checked_settings,
    cut,
    located,
    open_meds,
    own_definitions,
    with_ids_as_written,
)
from wardcast.errors import WardcastError, suggest
from wardcast.files import require_apart, require_stamped, whole_file, whole_folder

if TYPE_CHECKING:
    import polars as pl

    from wardcast.checking import Findings
    from wardcast.settings import Given


def check(data: Data, settings: "Given" = None, *, definitions: Files = ()) -> "Findings":
    """Every conformance finding, and a profile of the data. `.ok` is false if any finding is an error."""
    from wardcast import checking

    return checking.check(located(data), own_definitions(definitions, checked_settings(settings)))


def propose_mapping(data: Data, out: Location, *, overwrite: bool = False) -> dict[str, Any]:
    """Write a definitions file that maps the data's codes to signals and roles, to confirm. Returns its summary."""
    from wardcast.preparation.proposal import propose
    from wardcast.preparation.proposal_file import STAMP, render

    require_apart(Path(out), data)
    require_stamped(Path(out), STAMP.encode(), overwrite=overwrite)
    proposal = propose(open_meds(data))
    with whole_file(Path(out), overwrite=overwrite) as file:
        file.write_text(render(proposal), encoding="utf-8")
    return proposal.summary()


def embed_notes(data: Location, encoder: Location, *, overwrite: bool = False) -> dict[str, Any]:
    """Write the `note_embeddings` sidecar with a frozen encoder: a hub name, or a local folder."""
    from wardcast import notes

    return notes.embed_notes(Path(data), str(encoder), overwrite=overwrite)


def label(
    data: Data, out: Location | None = None, settings: "Given" = None, *,
    what: Literal["concepts", "alerts"] = "concepts", definitions: Files = (), overwrite: bool = False,
) -> "pl.DataFrame":  # fmt: skip
    """For each visit, whether each concept was observed and when it began; or each alert event. `out` is parquet."""
    from wardcast.preparation.label_tables import STAMP, label_table

    if what not in ("concepts", "alerts"):
        raise WardcastError(f'There are no labels named "{what}". {suggest(what, ["concepts", "alerts"])}')
    given = checked_settings(settings)
    rules = own_definitions(definitions, given)
    if out is not None:
        require_apart(Path(out), data)
        require_stamped(Path(out), STAMP.encode(), overwrite=overwrite)
    dataset = open_meds(data)
    frame = with_ids_as_written(label_table(dataset, rules, what, given.get("task_set"), given.get(what)), dataset)
    if out is not None:
        with whole_file(Path(out), overwrite=overwrite) as draft:
            frame.write_parquet(draft, metadata={STAMP: what, "simulated": str(dataset.simulated).lower()})
    return frame


def prepare(
    data: Data, out: Location, settings: "Given" = None, *, definitions: Files = (), overwrite: bool = False
) -> dict[str, int]:
    """Write the store that training reads. Returns what became of the data's rows."""
    from wardcast.lineage import require_cut
    from wardcast.preparation import write_store
    from wardcast.store import MARKER, open_store

    require_apart(Path(out), data)
    given = checked_settings(settings)
    rules, dataset = own_definitions(definitions, given), cut(open_meds(data), given.get("before"))
    with whole_folder(Path(out), MARKER, overwrite=overwrite) as folder:
        write_store(dataset, folder, definitions=rules)
        require_cut(open_store(folder), given.get("before"))
    return open_store(Path(out)).counts
