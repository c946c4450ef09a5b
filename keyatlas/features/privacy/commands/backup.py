"""`keyatlas backup` and `keyatlas restore`."""

from pathlib import Path
from typing import Annotated

import typer

from keyatlas.core.errors import InvalidInputError
from keyatlas.core.terminal import (
    get_data_directory,
    open_client,
    print_notice,
    print_result,
    require_existing_database,
    show_progress_bar,
)
lazy from keyatlas.core.data_directory import DataDirectory
lazy from keyatlas.core.formatting import format_count
lazy from keyatlas.features.privacy.backup_file import write_backup
lazy from keyatlas.features.privacy.restore import restore_backup

app = typer.Typer()


@app.command("backup")
def run_backup(
    ctx: typer.Context, file: Annotated[Path, typer.Argument(help="A new zip file.")]
) -> None:
    """Back up the data directory, also while it is being served. The file is not encrypted."""
    require_existing_database(ctx)
    if not file.parent.is_dir():
        raise InvalidInputError(f"There is no directory {file.parent} to write the backup in.")
    with open_client(ctx) as client:
        write_backup(client, get_data_directory(ctx), file)
    print_result(f"Wrote {file}. It holds biometric data, so keep it as safe as the original.")


@app.command("restore")
def run_restore(
    ctx: typer.Context,
    file: Annotated[Path, typer.Argument(exists=True, dir_okay=False, help="A backup.")],
    replace: Annotated[
        bool, typer.Option("--replace", help="Replace the existing data directory.")
    ] = False,
    despite_problems: Annotated[
        bool, typer.Option("--despite-problems", help="Restore a backup that does not verify.")
    ] = False,
    erasures_from: Annotated[
        Path | None,
        typer.Option(
            exists=True, file_okay=False, help="Another data directory, whose erasures also apply."
        ),
    ] = None,
) -> None:
    """Restore a backup, and erase again anyone who was erased since."""
    with show_progress_bar() as progress:
        result = restore_backup(
            get_data_directory(ctx),
            file,
            replace=replace,
            despite_problems=despite_problems,
            erasures_from=[DataDirectory(erasures_from)] if erasures_from else [],
            progress=progress,
        )
    print_result(
        f"Restored {format_count(result.user_count, 'user')}, "
        f"after erasing {result.reapplied_erasure_count} again.",
        "Everyone must sign in again. Roles and passwords are as they were at the backup.",
    )
    if result.paused_feed_count:
        print_result(
            f"Paused {format_count(result.paused_feed_count, 'feed')}, so nothing is sent. "
            "`keyatlas feed resume ID` starts one again."
        )
    if not result.has_later_ledger:
        print_notice(
            "The original data directory is not here, so erasures, revocations and legal holds "
            "after the backup are unknown. Repeat them, or restore again with --erasures-from."
        )
