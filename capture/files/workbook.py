"""Parse a workbook in a subprocess whose memory is limited.

A few kilobytes of shared strings, repeated cells or distant cell addresses can expand to gigabytes
inside the parser, before any of its output can be checked.
"""

import io
import pickle
import subprocess
import sys
import threading
import time
from contextlib import suppress

from python_calamine import CalamineError, CalamineWorkbook
lazy import psutil

from capture.files.errors import UnreadableFileError

type Grid = list[list[str]]

BASE_MEMORY_MB = 200
MAX_MEMORY_MB = 4_000
# A dense .xls sheet, the most compact format, needs about 30 times its size.
MAX_EXPANSION_RATIO = 40
_POLL_INTERVAL_S = 0.005


def read_workbook(name: str, content: bytes, unpacked_mb: float) -> dict[str, Grid]:
    """Return each worksheet's cells as text, by title. `name` is for error messages."""
    limit_mb = min(BASE_MEMORY_MB + MAX_EXPANSION_RATIO * unpacked_mb, MAX_MEMORY_MB)
    pipe = subprocess.PIPE
    command = [sys.executable, "-P", "-m", __name__]
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL) as process:
        watchdog = threading.Thread(target=_enforce_memory_limit, args=(process, limit_mb))
        watchdog.start()
        output, _ = process.communicate(content)
        watchdog.join()
    if process.returncode:
        raise UnreadableFileError(
            f"{name}: this workbook could not be read within the limit of {limit_mb:,.0f} MB of "
            "memory. It repeats a very long text, has a cell far outside its table, or is damaged. "
            "Save the table as CSV."
        )
    result: dict[str, Grid] | str = pickle.loads(output)
    if isinstance(result, str):
        raise UnreadableFileError(f"{name}: this is a damaged or locked workbook ({result}).")
    return result


def _enforce_memory_limit(process: subprocess.Popen[bytes], limit_mb: float) -> None:
    with suppress(psutil.NoSuchProcess):
        root = psutil.Process(process.pid)
        while process.poll() is None:
            # In a virtual environment on Windows, `sys.executable` is a launcher with one child.
            tree = [root, *root.children()] if sys.platform == "win32" else [root]
            if sum(member.memory_info().rss for member in tree) > limit_mb * 1e6:
                process.kill()
            time.sleep(_POLL_INTERVAL_S)


def _parse_workbook(content: bytes) -> dict[str, Grid] | str:
    """Return the worksheets, or the parser's error message."""
    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        return {title: _read_grid(book, title) for title in book.sheet_names}
    except CalamineError as error:
        return str(error)


def _read_grid(book: CalamineWorkbook, title: str) -> Grid:
    rows = book.get_sheet_by_name(title, load_merged_cells=False).to_python(skip_empty_area=False)
    # A workbook holds every number as a float, user 7 included.
    return [
        [str(cell).removesuffix(".0") if type(cell) is float else str(cell) for cell in cells]
        for cells in rows
    ]


if __name__ == "__main__":
    pickle.dump(_parse_workbook(sys.stdin.buffer.read()), sys.stdout.buffer)
