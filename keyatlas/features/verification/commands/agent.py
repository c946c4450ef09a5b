"""The `keyatlas agent` commands. Imports are lazy, so that they start in under a second."""

from typing import Annotated

import typer

from keyatlas.core.terminal import get_data_directory
lazy from capture.agent import commands

app = typer.Typer(
    help="Type the password at this keyboard.",
    no_args_is_help=True,
)

ServerOption = Annotated[str, typer.Option(metavar="URL", help="The server's address.")]
UserOption = Annotated[str, typer.Option(metavar="NAME", help="Whose typing this is.")]


@app.command("enrol")
def enrol(
    ctx: typer.Context,
    server: ServerOption,
    user: UserOption,
    count: Annotated[
        int | None,
        typer.Option(min=1, metavar="N", help="Repetitions to type.", show_default="one sitting"),
    ] = None,
) -> None:
    """Type one sitting of your enrolment. KEYATLAS_TOKEN holds your invitation link."""
    path = get_data_directory(ctx).path
    raise typer.Exit(commands.run_command(commands.run_enrolment, path, server, user, count))


@app.command("login")
def run_login(
    ctx: typer.Context,
    server: ServerOption,
    user: UserOption,
    count: Annotated[
        int | None,
        typer.Option(
            min=0,
            metavar="N",
            help="Attempts to take, with no retries. 0 goes on until stopped.",
            show_default="one, and up to two more while it is uncertain",
        ),
    ] = None,
) -> None:
    """Type the password and get a verdict. Exits 0 if accepted, 3 if flagged, 4 with no verdict."""
    path = get_data_directory(ctx).path
    raise typer.Exit(commands.run_command(commands.run_login, path, server, user, count))
