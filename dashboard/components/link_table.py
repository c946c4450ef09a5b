"""An HTML table with selectable text and real links."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from dashboard.components.browser_view import show_browser_view

MAX_UNWRAPPED_LENGTH = 24


@dataclass(frozen=True)
class Cell:
    """A table cell. `path` makes it a link, and `verdict` puts that verdict's icon before it."""

    text: str
    path: str | None = None
    verdict: str | None = None


def show_link_table(
    label: str, rows: Sequence[Mapping[str, Cell | str | None]], *, key: str
) -> None:
    """Draw `rows`, which all have the same keys. Text is never interpreted as markup."""
    cells = [[_serialise_cell(value) for value in row.values()] for row in rows]
    show_browser_view(
        "link_table", {"label": label, "columns": list(rows[0]), "rows": cells}, key=key
    )


def format_risk(risk: float | None) -> str:
    """Return `risk` as a whole number, or a dash for an unscored attempt."""
    return "–" if risk is None else f"{risk:.0f}"


def _serialise_cell(value: Cell | str | None) -> dict[str, object]:
    cell = value if isinstance(value, Cell) else Cell(value or "")
    return {**vars(cell), "short": len(cell.text) <= MAX_UNWRAPPED_LENGTH}
