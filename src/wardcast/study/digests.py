"""Digests of files by their content. A file is read again only if the disk says that it was touched."""

import hashlib
import json
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from wardcast.errors import WardcastError
from wardcast.files import read_document, write_document
from wardcast.records.layout import files_under

VERSION = 1
SETTLED_NS = 2 * 10**9  # the coarsest clock of a disk: a younger file could change again within the same tick


def digest(content: Any) -> str:
    return hashlib.sha256(json.dumps(content, default=str).encode()).hexdigest()


def files_of(path: Path) -> list[Path]:
    return files_under(path, "") if path.is_dir() else [path] if path.exists() else []


def stamp(file: Path) -> str:
    """Unlike the time of modification, that of the last change cannot be set back."""
    about = file.stat()
    return f"{about.st_ino} {about.st_size} {about.st_mtime_ns} {about.st_ctime_ns}"


class Digests:
    def __init__(self, cache: Path) -> None:
        self.cache, self.earlier, self.known = cache, dict[str, str](), dict[str, str]()
        with suppress(WardcastError):
            self.earlier = read_document(cache, "digests", VERSION)

    def of_file(self, file: Path) -> str:
        try:
            key, age = digest([file, stamp(file)]), time.time_ns() - file.stat().st_ctime_ns
            if (found := self.known.get(key) or self.earlier.get(key)) is None:
                with file.open("rb") as opened:
                    found = hashlib.file_digest(opened, "sha256").hexdigest()
        except OSError as error:
            raise WardcastError(f"{file} cannot be read: {error.strerror}. Check the file.") from error
        if age > SETTLED_NS:
            self.known[key] = found
        return found

    def of_files(self, files: Iterable[Path], under: Path) -> dict[str, str]:
        return {file.relative_to(under).as_posix(): self.of_file(file) for file in files}

    def save(self) -> None:
        write_document(self.cache, "digests", VERSION, self.known)
