import hashlib
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from types import SimpleNamespace

import platformdirs
import pytest
from platformdirs import windows

from keyatlas.cli.demo import download
from keyatlas.cli.demo.download import CMU, PublishedFile, fetch_dataset
from keyatlas.core import data_directory
from keyatlas.core.errors import UnavailableError

CONTENT = b"subject,H.a\ns1,0.1\n"


@pytest.fixture
def cache_path(tmp_path, monkeypatch):
    cache_directory = tmp_path / "cache"
    cache_directory.mkdir()
    monkeypatch.setattr(download, "user_cache_path", lambda *_, **__: cache_directory)
    return cache_directory


@pytest.fixture
def served_file(tmp_path):
    (tmp_path / "rows.csv").write_bytes(CONTENT)
    return tmp_path / "rows.csv"


@pytest.fixture
def published(served_file, monkeypatch):
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    handler = partial(SimpleHTTPRequestHandler, directory=served_file.parent)
    with HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/rows.csv"
        yield PublishedFile(url, hashlib.md5(CONTENT).hexdigest(), "its authors")
        server.shutdown()


def test_fetch_dataset_downloads_once_and_prints_credit(published, served_file, cache_path):
    messages = []
    assert fetch_dataset(published, messages.append).read_bytes() == CONTENT
    served_file.unlink()

    assert fetch_dataset(published, messages.append) == cache_path / "rows.csv"
    assert "its authors" in messages[-1]


def test_fetch_dataset_replaces_corrupt_cached_file(published, cache_path):
    (cache_path / "rows.csv").write_bytes(CONTENT[:5])

    assert fetch_dataset(published, print).read_bytes() == CONTENT


def test_fetch_dataset_rejects_wrong_checksum(published, served_file, cache_path):
    served_file.write_bytes(b"<html>Moved</html>")

    with pytest.raises(UnavailableError, match="MD5"):
        fetch_dataset(published, print)
    assert not list(cache_path.iterdir())


def test_fetch_dataset_suggests_data_option_on_http_error(published, served_file, cache_path):
    served_file.unlink()

    with pytest.raises(UnavailableError, match=r"404.*--data"):
        fetch_dataset(published, print)


@pytest.mark.slow
def test_cmu_checksum_matches_real_file(cmu_file):
    assert hashlib.md5(cmu_file.read_bytes()).hexdigest() == CMU.md5


def test_cache_directory_is_outside_data_directory_on_windows(tmp_path, monkeypatch):
    monkeypatch.delenv(data_directory.HOME_VARIABLE, raising=False)
    monkeypatch.setattr(platformdirs, "PlatformDirs", windows.Windows)
    monkeypatch.setattr(windows, "get_win_folder", lambda _: str(tmp_path))
    monkeypatch.setattr(download, "sys", SimpleNamespace(platform="win32"))

    cache_directory = download.create_cache_directory()

    assert data_directory.get_default_data_path() == tmp_path / "keyatlas"
    assert cache_directory.is_relative_to(tmp_path)
    assert not cache_directory.is_relative_to(data_directory.get_default_data_path())
