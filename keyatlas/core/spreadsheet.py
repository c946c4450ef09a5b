"""The one CSV writer. Its output is safe to open in a spreadsheet."""

import csv
import io
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime, tzinfo

# Without it, Excel decodes the file with the system's legacy code page.
BYTE_ORDER_MARK = "\ufeff"
_FORMULA_PREFIXES = ("=", "+", "-", "@", "\t", "\r")


def to_csv(header: Sequence[str], rows: Iterable[Sequence[object]], zone: tzinfo = UTC) -> str:
    """Return CSV text that starts with `BYTE_ORDER_MARK`, to be encoded as UTF-8.

    A `datetime` is written in `zone`, as ISO 8601 with its UTC offset. Text that a spreadsheet
    would run as a formula gets an apostrophe in front.
    """
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(header)
    writer.writerows([_format_cell(cell, zone) for cell in row] for row in rows)
    return BYTE_ORDER_MARK + text.getvalue()


def strip_byte_order_mark(text: str) -> str:
    """Return `text` without the mark, for command output that programs parse."""
    return text.removeprefix(BYTE_ORDER_MARK)


def _format_cell(cell: object, zone: tzinfo) -> object:
    if isinstance(cell, datetime):
        return cell.astimezone(zone).isoformat()
    # Text that has such an apostrophe already gets another, as the file reader takes one off.
    is_formula = isinstance(cell, str) and cell.lstrip("'").startswith(_FORMULA_PREFIXES)
    return f"'{cell}" if is_formula else cell
