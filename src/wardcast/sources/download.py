"""Fetch an open data set from PhysioNet or a mirror, and verify each file against the published checksums."""

import hashlib
import re
from collections.abc import Iterator
from fnmatch import fnmatchcase
from http.client import HTTPException
from pathlib import Path, PureWindowsPath
from urllib.error import HTTPError
from urllib.parse import quote, urlsplit
from urllib.request import urlopen

from wardcast import progress
from wardcast.errors import WardcastError
from wardcast.files import whole_file
from wardcast.sources.spec import Spec

CHECKSUMS = "SHA256SUMS.txt"
CHECKSUM_LINE = re.compile(r"([0-9a-fA-F]{64}) [ *]?(?:\./)?(.+)")
BLOCK_BYTES, LONGEST_LIST_BYTES = 2**20, 2**26
TIMEOUT_SECONDS = 60.0
BY_HAND = "download the files yourself and give their folder without --download."


def download(spec: Spec, folder: Path, *, url: str | None = None) -> list[Path]:
    """Put the spec's files in `folder`, and return their paths. Those already there are verified, not fetched.

    `url` takes the place of the spec's own address.
    """
    if spec.download is None:
        raise WardcastError(f"The spec of {spec.name} has no `download` section. Add one, or {BY_HAND}")
    base = _base(url or spec.download.url)
    listed, patterns = _checksums(base + CHECKSUMS), spec.download.files
    if unmatched := [pattern for pattern in patterns if not any(fnmatchcase(name, pattern) for name in listed)]:
        raise WardcastError(f'{base}{CHECKSUMS} lists no file like "{unmatched[0]}". Check the address.')
    names = [name for name in listed if any(fnmatchcase(name, pattern) for pattern in patterns)]
    paths = {name: _inside(Path(folder), name, base) for name in names}
    for name, path in progress.track(paths.items(), "Downloading", len(paths)):
        try:
            if path.exists():
                _verify(path, listed[name])
            else:
                _fetch(base + quote(name), path, listed[name])
        except OSError as error:
            raise WardcastError(f"{path} cannot be saved: {error.strerror}. Choose another folder.") from error
    return list(paths.values())


def _base(url: str) -> str:
    if not re.match(r"https?://[^/]", url):
        raise WardcastError(f'"{url}" is not a web address. Give one that begins with https:// or http://.')
    if "@" in url.split("/")[2]:  # it must not be echoed
        raise WardcastError(f"The address holds a login, and only open data can be fetched. Remove it, or {BY_HAND}")
    return url.rstrip("/") + "/"


def _checksums(url: str) -> dict[str, str]:
    """Each file's SHA-256, by its path."""
    content = bytearray()
    for block in _blocks(url):
        content += block
        if len(content) > LONGEST_LIST_BYTES:
            break
    lines = [CHECKSUM_LINE.fullmatch(line) for line in content.decode("utf-8-sig", "replace").splitlines() if line]
    if not lines or not all(lines) or len(content) > LONGEST_LIST_BYTES:
        raise WardcastError(
            f"{url} is not a list of checksums; it may be a login page. Check the address, or {BY_HAND}"
        )
    return {line[2]: line[1].lower() for line in lines if line}


def _inside(folder: Path, name: str, base: str) -> Path:
    spelled = PureWindowsPath(name)  # which reads both kinds of slash, and drives
    escapes = spelled.anchor or ".." in spelled.parts or not name.isprintable()
    if escapes or not (folder / name).resolve().is_relative_to(folder.resolve()):
        raise WardcastError(
            f"{base}{CHECKSUMS} lists {name!r}, which would be saved outside {folder}. Nothing was fetched. "
            "Use another mirror, or a folder without links."
        )
    return folder / name


def _verify(path: Path, checksum: str) -> None:
    with path.open("rb") as stream:
        if hashlib.file_digest(stream, "sha256").hexdigest() != checksum:
            raise WardcastError(f"{path} differs from the published file. Delete it, or choose another folder.")


def _fetch(url: str, path: Path, checksum: str) -> None:
    digest = hashlib.sha256()
    with whole_file(path) as draft, draft.open("wb") as stream:
        for block in _blocks(url):
            digest.update(block)
            stream.write(block)
        if digest.hexdigest() != checksum:
            raise WardcastError(f"{url} does not match its checksum, so it was not kept. Try again, or use a mirror.")


def _blocks(url: str) -> Iterator[bytes]:
    again = f"Try again, which keeps the finished files, or {BY_HAND}"
    try:
        with urlopen(url, timeout=TIMEOUT_SECONDS) as response:
            size, done = response.length or 0, 0
            while block := response.read(BLOCK_BYTES):
                yield block
                done += len(block)
                if size > BLOCK_BYTES:
                    progress.report(f"Bytes of {Path(urlsplit(url).path).name}", done, size)
    except HTTPError as error:
        error.close()
        login = f"It needs a login, so {BY_HAND}"
        remedy = {401: login, 403: login, 404: f"Check the address, or {BY_HAND}"}.get(error.code, again)
        raise WardcastError(f"{url} was answered with {error.code} {error.reason}. {remedy}") from error
    except (OSError, HTTPException, ValueError) as error:
        raise WardcastError(f"{url} cannot be fetched: {getattr(error, 'reason', error)}. {again}") from error
    if done < size:
        raise WardcastError(f"{url} broke off after {done:,} of {size:,} bytes. {again}")
