"""The `keyatlas settings` command."""

from typing import Annotated

import typer

from keyatlas.core.errors import InvalidInputError
from keyatlas.core.terminal import open_client, print_table
lazy from keyatlas.core.settings import Settings
lazy from keyatlas.features.configuration.service.settings import (
    change_settings,
    read_configuration,
)

app = typer.Typer()


@app.command("settings")
def run_settings(
    ctx: typer.Context,
    changes: Annotated[
        list[str] | None, typer.Argument(metavar="[NAME=VALUE]...", help="Settings to change.")
    ] = None,
) -> None:
    """Show the settings, or change some."""
    if malformed := [change for change in changes or [] if "=" not in change]:
        raise InvalidInputError(f"Write {malformed[0]!r} as NAME=VALUE, such as retention_days=90.")
    values = dict(change.split("=", 1) for change in changes or [])
    names = ["false_match_rate", *Settings.model_fields]
    if unknown := [name for name in values if name not in names]:
        raise InvalidInputError(
            f"There is no setting {unknown[0]!r}. These exist: {', '.join(names)}."
        )
    with open_client(ctx) as client:
        if values:
            client.run(change_settings, values)
        current = client.run(read_configuration)
    rows = [
        (name, value, Settings.model_fields[name].description) for name, value in current.settings
    ]
    rate = ("false_match_rate", current.false_match_rate, "The share of impostors that may pass")
    print_table(["Setting", "Value", "Meaning"], [rate, *rows])
