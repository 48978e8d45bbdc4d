"""Downloads, from a server on loopback."""

import hashlib
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import unquote

import pytest

from wardcast import progress
from wardcast.errors import WardcastError
from wardcast.sources.download import download
from wardcast.sources.spec import load_spec

FILES = {
    "hosp/patients.csv.gz": b"1" * 2_500_000,
    "icu/icu stays.csv.gz": b"2",
    "LICENSE.txt": b"3",
    "index.html": b"4",
}
WANTED = {name: content for name, content in FILES.items() if name != "index.html"}
SPEC = load_spec("mimic-iv")


def listing(files):
    return "".join(f"{hashlib.sha256(content).hexdigest()} {name}\n" for name, content in files.items()).encode()


class Mirror(BaseHTTPRequestHandler):
    """Serves `server.files`: bytes, a status, or bytes and the length that is claimed for them."""

    def do_GET(self):
        name = unquote(self.path).removeprefix("/demo/")
        self.server.asked.append(name)
        answer = self.server.files.get(name, 404)
        if isinstance(answer, int):
            return self.send_error(answer)
        content, length = answer if isinstance(answer, tuple) else (answer, len(answer))
        self.send_response(200)
        self.send_header("Content-Length", str(length))
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *_):
        """Keep the test's output quiet."""


@pytest.fixture
def mirror(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), Mirror) as server:
        server.files, server.asked = FILES | {"SHA256SUMS.txt": listing(FILES)}, []
        server.url = f"http://127.0.0.1:{server.server_port}/demo"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def contents(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_the_files_that_the_spec_names_are_fetched_with_progress(mirror, tmp_path):
    reports = []
    token = progress.listener.set(lambda *report: reports.append(report))
    paths = download(SPEC, tmp_path / "raw", url=mirror.url)
    progress.listener.reset(token)
    assert paths == [tmp_path / "raw" / name for name in WANTED] and contents(tmp_path / "raw") == WANTED
    assert {("Bytes of patients.csv.gz", 2**20, 2_500_000), ("Downloading", 3, 3)} <= set(reports)


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (b"altered", "does not match its checksum"),
        ((b"2", 90), "broke off after 1 of 90 bytes"),
        (403, "403 Forbidden. It needs a login"),
        (404, "404 Not Found. Check the address"),
        (503, "503 Service Unavailable. Try again"),
    ],
)
def test_a_failed_file_leaves_nothing_and_a_second_try_fetches_only_the_rest(mirror, tmp_path, answer, message):
    mirror.files["icu/icu stays.csv.gz"] = answer
    with pytest.raises(WardcastError, match=f"stays.csv.gz .*{message}"):
        download(SPEC, tmp_path, url=mirror.url)
    assert list(contents(tmp_path)) == ["hosp/patients.csv.gz"]
    mirror.files, mirror.asked = mirror.files | FILES, []
    download(SPEC, tmp_path, url=mirror.url + "/")
    assert mirror.asked == ["SHA256SUMS.txt", "icu/icu stays.csv.gz", "LICENSE.txt"] and contents(tmp_path) == WANTED


def test_a_different_file_of_the_same_name_is_kept_and_named(mirror, tmp_path):
    (tmp_path / "LICENSE.txt").write_text("mine")
    with pytest.raises(WardcastError, match=r"LICENSE\.txt differs from the published file"):
        download(SPEC, tmp_path, url=mirror.url)
    assert (tmp_path / "LICENSE.txt").read_text() == "mine"


@pytest.mark.parametrize(
    "name", ["../out.csv.gz", "a/../../out.csv.gz", "..\\out.csv.gz", "{}/out.csv.gz", "link/a.csv.gz"]
)
def test_a_listed_path_outside_the_folder_is_refused_before_any_file_is_fetched(mirror, tmp_path, name):
    (tmp_path / "raw").mkdir()
    (tmp_path / "raw/link").symlink_to(tmp_path)
    mirror.files["SHA256SUMS.txt"] = listing(FILES | {name.format(tmp_path): b"5"})
    with pytest.raises(WardcastError, match="would be saved outside"):
        download(load_spec("eicu"), tmp_path / "raw", url=mirror.url)
    assert mirror.asked == ["SHA256SUMS.txt"]


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (b"<html>Sign in</html>", "not a list of checksums"),
        (404, "404"),
        (listing({"hosp/a": b""}), 'no file like "icu/'),
    ],
)
def test_nothing_is_fetched_without_checksums_for_all_that_the_spec_names(mirror, tmp_path, answer, message):
    mirror.files["SHA256SUMS.txt"] = answer
    with pytest.raises(WardcastError, match=message):
        download(SPEC, tmp_path, url=mirror.url)
    assert mirror.asked == ["SHA256SUMS.txt"]


def test_a_server_that_never_answers_is_given_up(monkeypatch, tmp_path):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr("wardcast.sources.download.TIMEOUT_SECONDS", 0.05)
    with (
        HTTPServer(("127.0.0.1", 0), Mirror) as silent,
        pytest.raises(WardcastError, match="cannot be fetched: timed out"),
    ):
        download(SPEC, tmp_path, url=f"http://127.0.0.1:{silent.server_port}")


def test_a_mistaken_address_spec_or_folder_is_explained(mirror, tmp_path):
    with pytest.raises(WardcastError, match="is not a web address"):
        download(SPEC, tmp_path, url=tmp_path.as_uri())
    with pytest.raises(WardcastError, match="holds a login") as refusal:
        download(SPEC, tmp_path, url=mirror.url.replace("//", "//me:hunter2@"))
    assert "hunter2" not in str(refusal.value)
    with pytest.raises(WardcastError, match="has no `download` section"):
        download(SPEC.model_copy(update={"download": None}), tmp_path, url=mirror.url)
    assert not mirror.asked
    (tmp_path / "file").touch()
    with pytest.raises(WardcastError, match="cannot be written"):
        download(SPEC, tmp_path / "file", url=mirror.url)


@pytest.mark.parametrize(
    ("source", "demo", "count"), [("mimic-iv", "mimic-iv-demo", 32), ("eicu", "eicu-crd-demo", 32)]
)
def test_the_built_in_patterns_pick_every_table_from_the_published_lists(
    mirror, tmp_path, shared_data, source, demo, count
):
    published = (shared_data / demo / "SHA256SUMS.txt").read_text()
    names = [line.split()[1] for line in published.splitlines()]
    empty = "".join(hashlib.sha256().hexdigest() + line[64:] for line in published.splitlines(keepends=True))
    mirror.files = dict.fromkeys(names, b"") | {"SHA256SUMS.txt": empty.encode()}
    assert len(download(load_spec(source), tmp_path, url=mirror.url)) == count
