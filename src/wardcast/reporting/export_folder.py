"""An export on disk: a card that has passed the gate, a page built from it, and a manifest."""

import hashlib
import json
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from wardcast.errors import WardcastError
from wardcast.files import read_document, require_free, write_document
from wardcast.reporting.card import Card, card_of_run

MANIFEST, CARD, PAGE = "export.json", "card.json", "report.html"
VERSION = 1


def is_export(folder: Path) -> bool:
    """Others name a file so too."""
    if not (folder / MANIFEST).is_file():
        return False
    with (folder / MANIFEST).open("rb") as file:
        return b'"wardcast-export"' in file.read(1000)


def files_in(folder: Path) -> list[str]:
    return sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*") if not path.is_dir())


def require_replaceable(out: Path, marker: str, *, overwrite: bool) -> None:
    """Overwriting deletes the folder, so it may hold only what its marker lists."""
    require_free(out, overwrite=overwrite, marker=marker)
    if (out / marker).is_file():
        own = {marker, *read_document(out / marker, marker.removesuffix(".json"), VERSION).get("files", ())}
        for name in (name for name in files_in(out) if name not in own):
            raise WardcastError(f"{out} holds {name}, which Wardcast did not write. Move it, or choose another path.")


def require_outside_exports(out: Path) -> None:
    for folder in filter(is_export, out.resolve().parents):
        raise WardcastError(f"{out} lies in the export {folder}, which takes no other file. Choose another path.")


def save_export(folder: Path, card: Card, page: str | None, about: dict[str, Any]) -> int:
    """Returns the folder's size in bytes."""
    (folder / PAGE).unlink(missing_ok=True)
    texts = {CARD: card.model_dump_json(exclude_defaults=True)} | ({PAGE: page} if page else {})
    files = {}
    for name, text in texts.items():
        (folder / name).write_bytes(content := text.encode())
        files[name] = {"bytes": len(content), "sha256": hashlib.sha256(content).hexdigest()}
    write_document(folder / MANIFEST, "export", VERSION, {"files": files} | about)
    return sum(file.stat().st_size for file in folder.iterdir())


def load_card(folder: Path) -> Card:
    """Of a run, or of an export."""
    if not is_export(folder):
        return card_of_run(folder)
    manifest = read_document(folder / MANIFEST, "export", VERSION)
    try:
        content = (folder / CARD).read_bytes()
        if hashlib.sha256(content).hexdigest() == manifest["files"][CARD]["sha256"]:
            return Card.model_validate(json.loads(content))
    except ValidationError as error:
        raise WardcastError(f"{folder} was exported by another release of Wardcast. Read it with that one.") from error
    except (OSError, KeyError, TypeError, ValueError):
        pass
    raise WardcastError(f"{folder / CARD} is missing, or has changed since it was exported. Export the run again.")
