"""The `keyatlas import` command."""

import typer

from keyatlas.core.terminal import open_client, print_result
from keyatlas.features.verification.commands.file_options import (
    DecimalOption,
    EncodingOption,
    FilesArgument,
    UnitOption,
    UserColumnOption,
    UserOption,
    read_and_report_attempts,
)
lazy from keyatlas.features.enrolment.service.importing import import_attempts

app = typer.Typer()


@app.command("import")
def import_files(
    ctx: typer.Context,
    files: FilesArgument,
    unit: UnitOption = None,
    decimal: DecimalOption = None,
    encoding: EncodingOption = None,
    user_column: UserColumnOption = None,
    user: UserOption = None,
) -> None:
    """Add a file's rows as enrolment attempts. Importing a file twice adds nothing."""
    table = read_and_report_attempts(
        files, unit, decimal, encoding, user_column, user, has_user_option=True
    )
    with open_client(ctx) as client:
        print_result(*client.run(import_attempts, table).describe())
