"""Read attempts from files and directories. docs/files.md lists the formats and shapes."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from capture.files.errors import NoTimingsError, UnreadableFileError, UnsupportedFormatError
from capture.files.formats import read_timing_sheets
from capture.files.key_labels import KeyCharacters, find_key_mismatch
from capture.files.numbers import DecimalMark
from capture.files.ordering import infer_typing_order
from capture.files.paths import SourceFile, list_source_files
from capture.files.shapes import SheetAttempts, build_no_usable_attempt_error, parse_sheet
from capture.files.table import AttemptTable
from capture.files.units import TimeUnit
from capture.files.user_names import describe_similar_names

_MAX_LISTED_FILES = 3
_FRAME_NAME = "DataFrame"


def read_attempts(
    paths: Sequence[Path],
    *,
    unit: TimeUnit | None = None,
    decimal: DecimalMark | None = None,
    encoding: str | None = None,
    user_column: str | None = None,
    user: str | None = None,
) -> AttemptTable:
    """Return all attempts in `paths`, including invalid ones, or raise `UnreadableFileError`.

    The keyword options resolve ambiguous files, and the error says when one is needed. `user` names
    the person who typed every row of files that have no user column.
    """
    parts: list[SheetAttempts] = []
    skip_notes: list[str] = []
    try:
        for source in list_source_files(paths):
            try:
                source_parts, notes = _read_source(
                    source, unit, decimal, encoding, user_column, user
                )
            except NoTimingsError as error:
                if not source.is_from_directory:
                    raise
                if isinstance(error, UnsupportedFormatError):
                    skip_notes.append(f"Skipped {error}")
                else:
                    skip_notes.append(
                        f"{source.name}: Skipped, as it has no timing columns for keys."
                    )
                continue
            parts += source_parts
            skip_notes += notes
    except OSError as error:
        raise UnreadableFileError(
            f"{error.filename}: cannot be opened ({error.strerror})."
        ) from None
    if not parts:
        raise UnreadableFileError(f"Found no attempts. {skip_notes[0]}")
    return _concatenate_parts(parts, skip_notes)


def read_frame(
    frame: pd.DataFrame, *, unit: TimeUnit | None = None, user: str | None = None
) -> AttemptTable:
    """Return the attempts in `frame`, which may have any layout that a file may.

    Named index levels count as columns. If each row is an attempt, the result has one entry for
    each row. Raise `UnreadableFileError` otherwise, and wherever `read_attempts` would.
    """
    levels = [name for name in frame.index.names if name is not None and name not in frame]
    frame = (frame.reset_index(levels) if levels else frame).rename(columns=str)
    # Arrow rejects an object column of mixed types, which the reader accepts as text.
    text_columns = {name: "string" for name, dtype in frame.dtypes.items() if dtype.kind == "O"}
    content = frame.astype(text_columns).to_parquet(index=False, compression=None)
    [sheet] = read_timing_sheets(_FRAME_NAME, content, None)
    with np.errstate(over="ignore", invalid="ignore"):
        part = parse_sheet(sheet, unit, None, None, user)
    if part is None:
        raise UnreadableFileError(f"{_FRAME_NAME}: it has no attempts.")
    if not part.has_row_per_key and len(part.lines) < len(frame):
        line = np.setdiff1d(sheet.lines, part.lines)[0]
        raise UnreadableFileError(f"{_FRAME_NAME}, line {line}: this is not an attempt. Drop it.")
    return _concatenate_parts([part], [])


def _read_source(
    source: SourceFile,
    unit: TimeUnit | None,
    decimal: DecimalMark | None,
    encoding: str | None,
    user_column: str | None,
    user: str | None,
) -> tuple[list[SheetAttempts], list[str]]:
    """Return the attempts of each table in one file, and a note for each table skipped."""
    parts, notes, errors = [], [], []
    sheets = read_timing_sheets(source.name, source.path.read_bytes(), encoding)
    for sheet in sheets:
        try:
            # Extreme values overflow to infinity, and are then reported with their lines.
            with np.errstate(over="ignore", invalid="ignore"):
                part = parse_sheet(sheet, unit, decimal, user_column, user and user.strip())
        except NoTimingsError as error:
            errors.append(error)
            notes.append(f"Skipped {error}")
            continue
        if part:
            parts.append(part)
        else:
            notes.append(f"{sheet.name}: Skipped, as it has no rows under its header.")
    if len(errors) == len(sheets):
        raise errors[0]
    return parts, notes


def _merge_characters(parts: list[SheetAttempts]) -> KeyCharacters:
    """Return the keys that `parts` name. Raise `UnreadableFile` if two of them disagree."""
    characters = parts[0].characters
    for part in parts[1:]:
        if (index := find_key_mismatch(characters, part.characters)) is not None:
            raise UnreadableFileError(
                f"Key {index + 1} in {part.name} differs from that in the files before it. "
                "Files read together must be of one password."
            )
        characters = tuple(a or b for a, b in zip(characters, part.characters, strict=True))
    return characters


def _concatenate_parts(parts: list[SheetAttempts], skip_notes: list[str]) -> AttemptTable:
    first = parts[0]
    for part in parts:
        if part.keys_ms.shape[1] != first.keys_ms.shape[1]:
            raise UnreadableFileError(
                f"{first.name} has {first.keys_ms.shape[1]} keys an attempt, but {part.name} has "
                f"{part.keys_ms.shape[1]}. Files read together must be of one password."
            )
    user = np.concatenate([part.user for part in parts])
    keys_ms = np.concatenate([part.keys_ms for part in parts])
    faults = tuple(fault for part in parts for fault in part.faults)
    if len(faults) == len(user):
        raise build_no_usable_attempt_error(faults[0])
    sitting, typed_order = infer_typing_order(
        user,
        np.concatenate([part.sitting for part in parts]),
        np.concatenate([part.repetition for part in parts]),
    )
    return AttemptTable(
        user=user,
        keys_ms=keys_ms,
        usable=~np.isnan(keys_ms[:, 0, 0]),
        sitting=sitting,
        typed_order=typed_order,
        faults=faults,
        notes=(*_merge_notes(parts), *describe_similar_names(user), *skip_notes),
        characters=_merge_characters(parts),
        file=np.concatenate([np.full(len(part.lines), part.name, object) for part in parts]),
        line=np.concatenate([part.lines for part in parts]),
    )


def _merge_notes(parts: list[SheetAttempts]) -> list[str]:
    """Return each note once, prefixed with its files unless it applies to all of them."""
    files_by_note: dict[str, list[str]] = defaultdict(list)
    for part in parts:
        for note in part.notes:
            files_by_note[note].append(part.name)
    notes = [f"Read {len(parts):,} tables: {_format_file_list([p.name for p in parts])}."] * (
        len(parts) > 1
    )
    for note, files in files_by_note.items():
        notes.append(note if len(files) == len(parts) else f"{_format_file_list(files)}: {note}")
    return notes


def _format_file_list(files: list[str]) -> str:
    omitted_count = len(files) - _MAX_LISTED_FILES
    return ", ".join(files[:_MAX_LISTED_FILES]) + (
        f" and {omitted_count:,} more" if omitted_count > 0 else ""
    )
