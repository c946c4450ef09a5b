"""The `keyatlas init` command."""

from typing import Annotated

import typer

from keyatlas.core.terminal import build_url, open_client, print_result
lazy from keyatlas.features.configuration.service.initialisation import (
    SHARED_PASSWORD_WARNING,
    initialise_deployment,
)
lazy from keyatlas.features.configuration.service.settings import read_configuration, read_password

app = typer.Typer()


@app.command("init")
def run_init(
    ctx: typer.Context,
    password: Annotated[
        str | None,
        typer.Option(
            help="What everyone types: 6 to 64 characters, and longer is more accurate. "
            "No secret, so never a real account's.",
            show_default=".tie5Roanl",
        ),
    ] = None,
    closing_return: Annotated[
        bool | None,
        typer.Option("--return/--no-return", help="Time the closing Return.", show_default="timed"),
    ] = None,
    repetitions: Annotated[
        int | None, typer.Option(help="Repetitions in a full enrolment.", show_default="400")
    ] = None,
    sitting_size: Annotated[
        int | None, typer.Option(help="Repetitions in one sitting.", show_default="50")
    ] = None,
    public_url: Annotated[
        str | None, typer.Option(help="The address that colleagues will reach the server at.")
    ] = None,
    privacy_contact: Annotated[
        str | None, typer.Option(help="Whom people can ask about their data.")
    ] = None,
    start_again: Annotated[
        bool, typer.Option("--start-again", help="Change a password in use. Everyone enrols again.")
    ] = False,
) -> None:
    """Set up the fixed password and the enrolment. Omitted options keep their values."""
    options = {
        "repetitions": repetitions,
        "sitting_size": sitting_size,
        "public_url": public_url,
        "privacy_contact": privacy_contact,
    }
    with open_client(ctx) as client:
        client.run(
            initialise_deployment,
            {name: value for name, value in options.items() if value is not None},
            password=password,
            closing_return=closing_return,
            start_again=start_again,
        )
        fixed_password, settings = (
            client.run(read_password),
            client.run(read_configuration).settings,
        )
        print_result(
            f"The fixed password is: {fixed_password.text}",
            SHARED_PASSWORD_WARNING,
            f"An enrolment is {settings.repetitions} repetitions, in sittings of "
            f"{settings.sitting_size}. Links will begin with {build_url(client, '/')}",
            "Next: `keyatlas user invite NAME`, and `keyatlas serve`.",
        )
