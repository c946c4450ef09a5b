"""Expand file and directory paths into the list of files to read."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from capture.files import limits
from capture.files.errors import UnreadableFileError

TABLE_SUFFIXES = (
    ".csv",
    ".tsv",
    ".tab",
    ".txt",
    ".dat",
    ".xlsx",
    ".xlsm",
    ".xls",
    ".ods",
    ".parquet",
)


@dataclass(frozen=True)
class SourceFile:
    """A file to read. `name` identifies it in messages."""

    path: Path
    name: str
    is_from_directory: bool


def list_source_files(paths: Sequence[Path]) -> list[SourceFile]:
    """Return each file once, in the order given, within the limits on count and total size."""
    if not paths:
        raise UnreadableFileError("No file was given.")
    has_name_collision = len({path.name for path in paths}) < len(set(paths))
    sources: dict[Path, SourceFile] = {}
    for path in paths:
        name = str(path) if has_name_collision else path.name or str(path)
        if path.is_dir():
            path_sources = [
                SourceFile(path / file, str(name / file), True) for file in _list_table_files(path)
            ]
        elif path.is_file():
            path_sources = [SourceFile(path, name, False)]
        else:
            raise UnreadableFileError(f"{path}: there is no such file or directory.")
        for source in path_sources:
            sources.setdefault(source.path.resolve(), source)

    source_name = str(paths[0]) if len(paths) == 1 else "The files together"
    limits.enforce_limit(limits.MAX_FILES, len(sources), "files", source_name)
    total_bytes = sum(path.stat().st_size for path in sources)
    limits.enforce_limit(limits.MAX_MEGABYTES, total_bytes / 1e6, "MB", source_name)
    return list(sources.values())


def _list_table_files(directory: Path) -> list[Path]:
    """Return relative paths in natural order, without hidden files and Excel's lock files."""
    files = (
        path.relative_to(directory)
        for path in directory.rglob("*")
        if path.suffix.lower() in TABLE_SUFFIXES and path.is_file()
    )
    visible = (file for file in files if not any(p.startswith((".", "~$")) for p in file.parts))
    tables = list(islice(visible, limits.MAX_FILES + 1))
    if not tables:
        raise UnreadableFileError(
            f"{directory}: the directory has no CSV, TSV, text, Excel or Parquet file."
        )
    return sorted(tables, key=lambda file: re.sub(r"\d+", lambda n: n[0].zfill(20), str(file)))
