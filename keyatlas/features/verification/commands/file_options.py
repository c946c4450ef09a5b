"""The options that resolve an ambiguous file, shared by every command that reads one."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Literal

import typer

from keyatlas.core.errors import InvalidInputError
from keyatlas.core.terminal import print_notice
lazy from capture.files.errors import UnreadableFileError
lazy from capture.files.reader import read_attempts
lazy from capture.files.table import AttemptTable

MAX_LISTED_FAULTS = 100
_HELP_PANEL = "If the file is ambiguous"

FilesArgument = Annotated[
    list[Path], typer.Argument(metavar="FILE...", help="Files or directories of timings.")
]
UnitOption = Annotated[
    Literal["s", "ms"] | None,
    typer.Option(help="The unit of the times.", rich_help_panel=_HELP_PANEL),
]
DecimalOption = Annotated[
    Literal["point", "comma"] | None,
    typer.Option(help="The decimal mark.", rich_help_panel=_HELP_PANEL),
]
EncodingOption = Annotated[
    str | None, typer.Option(help="The text encoding, if not UTF-8.", rich_help_panel=_HELP_PANEL)
]
UserColumnOption = Annotated[
    str | None, typer.Option(help="The column that names the person.", rich_help_panel=_HELP_PANEL)
]
UserOption = Annotated[
    str | None,
    typer.Option(help="Who typed every row, if no column says.", rich_help_panel=_HELP_PANEL),
]


def read_and_report_attempts(
    files: Sequence[Path],
    unit: UnitOption,
    decimal: DecimalOption,
    encoding: EncodingOption,
    user_column: UserColumnOption,
    user: UserOption = None,
    *,
    has_user_option: bool = False,
) -> AttemptTable:
    """Return the attempts in `files`, and print the inferred format and the invalid rows."""
    try:
        table = read_attempts(
            files, unit=unit, decimal=decimal, encoding=encoding, user_column=user_column, user=user
        )
    except UnreadableFileError as error:
        raise InvalidInputError(error.format_message(has_user_option=has_user_option)) from error
    print_notice(*table.notes, *table.faults[:MAX_LISTED_FAULTS])
    if table.faults:
        listed_count = min(len(table.faults), MAX_LISTED_FAULTS)
        print_notice(
            f"{len(table.faults):,} of {len(table):,} rows cannot be used; "
            f"{listed_count} are listed."
        )
    return table
