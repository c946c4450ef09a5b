"""Size limits of the file reader."""

from capture.files.errors import UnreadableFileError

MAX_FILES = 20_000
MAX_MEGABYTES = 500
MAX_ROWS = 5_000_000
MAX_CELLS = 100_000_000
MAX_COLUMNS = 2_000
MAX_TITLE_ROWS = 100


def enforce_limit(limit: int, amount: float, unit_name: str, source_name: str) -> None:
    """Raise `UnreadableFileError` for `source_name` if `amount` exceeds `limit`."""
    if amount > limit:
        raise UnreadableFileError(
            f"{source_name}: past the limit of {limit:,} {unit_name}. Read it in parts."
        )
