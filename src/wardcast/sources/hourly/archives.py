"""The files in folders and archives, streamed one at a time. Nothing is unpacked to disk."""

import gzip
import io
import tarfile
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePosixPath
from typing import IO, NamedTuple

from wardcast.errors import WardcastError
from wardcast.progress import report
from wardcast.records.layout import files_under

ARCHIVES = (".zip", ".tar", ".tar.gz", ".tgz")
DAMAGE = (OSError, EOFError, tarfile.TarError, zipfile.BadZipFile, zlib.error, NotImplementedError, RuntimeError)


class File(NamedTuple):
    name: str  # with the archive that holds it
    content: bytes


def read_files(inputs: Sequence[Path], suffix: str) -> Iterator[File]:
    """Every file that ends in `suffix`, at any depth of `inputs`. Each input must hold at least one."""
    remedy = f"Give a .tar.gz or .zip archive, or a folder, of {suffix} files."
    if not inputs:
        raise WardcastError(f"No input was given. {remedy}")
    for given in inputs:
        if not given.exists():
            raise WardcastError(f"{given} does not exist. {remedy}")
    listed = [files_under(given, (suffix, *ARCHIVES)) if given.is_dir() else [given] for given in inputs]
    total, done = sum(path.stat().st_size for paths in listed for path in paths if path.exists()), 0
    for given, paths in zip(inputs, listed, strict=True):
        found = False
        for path in paths:
            try:
                with path.open("rb") as stream:
                    for file in unpack(str(path), stream, suffix):
                        found = True
                        yield file
                        report("Extracting", done + stream.tell(), total)
                done += path.stat().st_size
            except DAMAGE as error:
                raise WardcastError(
                    f"{path} cannot be read to its end: {error}. It is cut short or damaged: get a new copy."
                ) from error
        if not found:
            raise WardcastError(f"{given} holds no {suffix} files. {remedy}")
    report("Extracting", total, total)


def unpack(name: str, stream: IO[bytes], suffix: str) -> Iterator[File]:
    if name.lower().endswith(suffix):
        yield File(name, stream.read())
    elif name.lower().endswith(ARCHIVES):
        for member, content in (zip_members if name.lower().endswith(".zip") else tar_members)(name, stream):
            # macOS adds a "._" companion to each file that it packs.
            if not PurePosixPath(member).name.startswith("."):
                yield from unpack(f"{name}/{member}", io.BytesIO(content), suffix)


def zip_members(name: str, stream: IO[bytes]) -> Iterator[tuple[str, bytes]]:
    with zipfile.ZipFile(stream) as archive:
        for member in archive.infolist():
            yield member.filename.replace("\\", "/"), archive.read(member)


def tar_members(name: str, stream: IO[bytes]) -> Iterator[tuple[str, bytes]]:
    plain = stream if name.lower().endswith(".tar") else gzip.GzipFile(fileobj=stream)
    with tarfile.open(fileobj=plain, mode="r:") as archive:
        for member in archive:
            if member.isfile() and (content := archive.extractfile(member)):
                yield member.name, content.read()
    # tarfile stops quietly at a broken header, and before gzip has verified its checksum.
    padding = plain.read()
    if not padding or padding.strip(b"\0"):
        raise tarfile.ReadError("the end-of-archive mark is missing")
