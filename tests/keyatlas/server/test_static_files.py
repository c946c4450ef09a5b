import re
from collections import Counter
from pathlib import Path

import pytest

from keyatlas.server.static_files import create_static_files


@pytest.fixture(scope="module")
def files():
    """Each static file's URL path and its path on disk."""
    return [
        (Path("/assets", path.relative_to(directory)), path)
        for directory in create_static_files().all_directories
        for path in Path(directory).rglob("*.*")
    ]


def test_static_files_have_unique_urls(files):
    url_counts = Counter(url for url, _ in files)

    assert Path("/assets/map.js") in url_counts
    assert [url for url, count in url_counts.items() if count > 1] == []


def test_static_scripts_import_only_served_files(files):
    imported_urls = {
        (url.parent / specifier).resolve()
        for url, path in files
        if path.suffix == ".js"
        for specifier in re.findall(r'from "([./][^"]+)";', path.read_text("utf-8"))
    }

    assert imported_urls
    assert imported_urls - {url.resolve() for url, _ in files} == set()
