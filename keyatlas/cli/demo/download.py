"""Download of the CMU keystroke benchmark from its publisher."""

import hashlib
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import httpx
from platformdirs import user_cache_path

from keyatlas.core.errors import UnavailableError

MAX_DOWNLOAD_BYTES = 50_000_000
DOWNLOAD_TIMEOUT_S = 30.0


@dataclass(frozen=True)
class PublishedFile:
    url: str
    md5: str
    credit: str


CMU = PublishedFile(
    "https://www.cs.cmu.edu/~keystroke/DSL-StrongPasswordData.csv",
    "470235f96568f28f9ea0da62234ec857",
    "K. Killourhy and R. Maxion, "
    '"Comparing Anomaly-Detection Algorithms for Keystroke Dynamics", DSN 2009',
)


def create_cache_directory() -> Path:
    """Create and return the directory for downloads, which is outside the data directory."""
    # Windows has one root for data and caches, so the application names must differ there.
    name = "keyatlas-downloads" if sys.platform == "win32" else "keyatlas"
    return user_cache_path(name, appauthor=False, ensure_exists=True)


def fetch_dataset(published: PublishedFile, notify: Callable[[str], None]) -> Path:
    """Return the path of `published`, downloading it unless a cached copy has the right MD5.

    The cache is outside the data directory, because erasure cannot remove one subject from the
    file.
    """
    path = create_cache_directory() / published.url.rpartition("/")[2]
    notify(f"The data is from {published.credit}.")
    if path.exists() and _compute_md5(path.read_bytes()) == published.md5:
        return path
    notify(f"Downloading {published.url} to {path}")
    content = _download(published.url)
    if _compute_md5(content) != published.md5:
        raise UnavailableError(
            f"The download has MD5 {_compute_md5(content)}, but {published.md5} was expected. "
            "Nothing was kept. Try again, or give a copy with --data."
        )
    path.write_bytes(content)
    return path


def _download(url: str) -> bytes:
    content = bytearray()
    try:
        with httpx.stream(
            "GET", url, follow_redirects=True, timeout=DOWNLOAD_TIMEOUT_S
        ) as response:
            for chunk in response.raise_for_status().iter_bytes():
                content += chunk
                if len(content) > MAX_DOWNLOAD_BYTES:
                    break
    except httpx.HTTPError as error:
        cause = str(error).partition("\n")[0] or type(error).__name__
        raise UnavailableError(
            f"{url} could not be downloaded ({cause}). Get it another way, and give it with --data."
        ) from error
    return bytes(content)


def _compute_md5(content: bytes) -> str:
    return hashlib.md5(content, usedforsecurity=False).hexdigest()
