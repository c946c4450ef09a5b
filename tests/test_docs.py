import re
from pathlib import Path

from docs.write_reference import build_reference

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def test_generated_reference_is_current():
    for file, text in build_reference().items():
        assert file.read_text(encoding="utf-8") == text, "Run: python -m docs.write_reference"


def find_link_targets(page):
    targets = re.findall(r"\]\(\s*(?!https?:)([^)#\s]+)", page.read_text("utf-8"))
    return {(page.parent / target).resolve() for target in targets}


def test_relative_links_point_to_existing_files():
    targets = set().union(*map(find_link_targets, PAGES))

    assert [target for target in targets if not target.exists()] == []


def test_readme_links_to_every_page():
    assert set(PAGES[1:]) - find_link_targets(PAGES[0]) == set()
