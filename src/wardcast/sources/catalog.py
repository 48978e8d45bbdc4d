"""The files in folders and archives, by name. Nothing is unpacked to disk."""

import gzip
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO, NamedTuple, cast

from isal import igzip, isal_zlib

from wardcast.errors import WardcastError
from wardcast.records.layout import files_under

TEXT, EXCEL, PARQUET = (
    (".csv", ".tsv", ".psv", ".txt", ".asc", ".tab"),
    (".xlsx", ".xlsm", ".xls", ".ods"),
    (".parquet",),
)
TABLES = (*TEXT, *(f"{suffix}.gz" for suffix in TEXT), *EXCEL, *PARQUET)
ARCHIVES = (".zip", ".tar", ".tar.gz", ".tgz")
DAMAGE: tuple[type[Exception], ...] = (
    OSError,
    EOFError,
    tarfile.TarError,
    zipfile.BadZipFile,
    zlib.error,
    cast(type[Exception], isal_zlib.error),
    NotImplementedError,
)


class File(NamedTuple):
    name: str  # with the archives that hold it
    size: int
    open_raw: Callable[[], IO[bytes]]

    @property
    def suffix(self) -> str:
        return PurePosixPath(self.name.lower().removesuffix(".gz")).suffix

    @property
    def stem(self) -> str:
        return PurePosixPath(self.name[: self.name.lower().rindex(self.suffix)]).name

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        with intact(self.name), self.open_raw() as stream:
            yield cast(IO[bytes], igzip.GzipFile(fileobj=stream)) if self.name.lower().endswith(".gz") else stream


@contextmanager
def intact(name: str) -> Iterator[None]:
    try:
        yield
    except DAMAGE as error:
        raise WardcastError(
            f"{name} cannot be read to its end: {error}. If it is cut short or damaged, get a new copy."
        ) from error


def list_files(inputs: Sequence[Path], keep_open: ExitStack) -> list[File]:
    """Every table file at any depth. Each input must hold at least one."""
    remedy = "Give a folder or an archive (zip, tar) of CSV, Excel or parquet tables."
    if not inputs:
        raise WardcastError(f"No input was given. {remedy}")
    found: list[File] = []
    for given in inputs:
        if not given.exists():
            raise WardcastError(f"{given} does not exist. {remedy}")
        before = len(found)
        for path in files_under(given, (*TABLES, *ARCHIVES)) if given.is_dir() else [given]:
            with intact(str(path)):
                found += _unpack(File(path.as_posix(), path.stat().st_size, partial(_open_binary, path)), keep_open)
        if len(found) == before:
            raise WardcastError(f"{given} holds no tables. {remedy}")
    return found


def _open_binary(path: Path) -> IO[bytes]:
    return path.open("rb")


def _unpack(file: File, keep_open: ExitStack) -> Iterator[File]:
    name = file.name.lower()
    # macOS packs a "._" companion with each file, and Excel leaves a "~$" one beside an open workbook.
    if PurePosixPath(name).name.startswith((".", "~$")):
        return
    if name.endswith(TABLES):
        yield file
    elif name.endswith(ARCHIVES):
        members = _zip_members if name.endswith(".zip") else _tar_members
        for member in members(file, keep_open.enter_context(file.open_raw())):
            yield from _unpack(member._replace(name=f"{file.name}/{member.name}"), keep_open)


def _zip_members(file: File, stream: IO[bytes]) -> list[File]:
    archive = zipfile.ZipFile(stream)
    if any(member.flag_bits & 1 for member in archive.infolist()):
        raise WardcastError(f"{file.name} is encrypted. Unpack it, and give the folder.")
    return [File(m.filename.replace("\\", "/"), m.file_size, partial(archive.open, m)) for m in archive.infolist()]


def _tar_members(file: File, stream: IO[bytes]) -> list[File]:
    plain = stream if file.name.lower().endswith(".tar") else gzip.GzipFile(fileobj=stream)
    archive = tarfile.TarFile(fileobj=plain)
    members = [member for member in archive if member.isfile()]
    # tarfile stops quietly at a broken header, and before gzip has verified its checksum.
    padding = plain.read(2**20)
    if not padding or padding.strip(b"\0"):
        raise tarfile.ReadError("the end-of-archive mark is missing")
    extract = cast(Callable[[tarfile.TarInfo], IO[bytes]], archive.extractfile)
    return [File(member.name, member.size, partial(extract, member)) for member in members]


def matching(files: Sequence[File], patterns: Sequence[str]) -> list[File]:
    """The files whose path ends as a pattern does, with or without its extensions, in any letter case."""
    chosen: dict[str, File] = {}
    for file in files:
        path = "/" + file.name.lower()
        spellings = (path[: path.rindex(file.suffix)], path.removesuffix(".gz"), path)
        for pattern in patterns:
            depth = pattern.count("/") + 1
            tails = ["/".join(spelling.split("/")[-depth:]) for spelling in spellings]
            if any(fnmatchcase(tail, pattern.lower()) for tail in tails):
                if (twin := chosen.setdefault(tails[0], file)) is not file:
                    raise WardcastError(
                        f"{file.stem} is given twice, as {twin.name} and as {file.name}, so its rows would be doubled. "
                        "Keep one, or name its folder or extension under `file` in the spec."
                    )
                break
    return list(chosen.values())
