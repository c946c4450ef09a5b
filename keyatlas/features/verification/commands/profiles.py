"""The `keyatlas profile` commands."""

from datetime import datetime
from typing import Annotated

import typer

from keyatlas.core.terminal import open_client, print_result
lazy from keyatlas.features.verification.service.profiles import freeze_profile, roll_back_profile

app = typer.Typer(help="Control what a profile learns from logins.", no_args_is_help=True)


@app.command("freeze")
def freeze(ctx: typer.Context, name: str) -> None:
    """Stop a profile from learning. It still scores."""
    _set_frozen(ctx, name, frozen=True)


@app.command("unfreeze")
def unfreeze(ctx: typer.Context, name: str) -> None:
    """Let a frozen profile learn again."""
    _set_frozen(ctx, name, frozen=False)


@app.command("rollback")
def roll_back(
    ctx: typer.Context,
    name: str,
    since: Annotated[datetime, typer.Option(help="In this machine's time zone.")],
) -> None:
    """Take back what a profile has learned since some moment."""
    _roll_back(ctx, name, since.astimezone())


@app.command("reset")
def reset(ctx: typer.Context, name: str) -> None:
    """Take back all that a profile has learned, leaving its enrolment."""
    _roll_back(ctx, name, None)


def _set_frozen(ctx: typer.Context, name: str, *, frozen: bool) -> None:
    with open_client(ctx) as client:
        client.run(freeze_profile, name, frozen=frozen)
    print_result(f"The profile of {name} {'is frozen' if frozen else 'learns again'}.")


def _roll_back(ctx: typer.Context, name: str, since: datetime | None) -> None:
    with open_client(ctx) as client:
        print_result(
            f"The profile of {name} forgot {client.run(roll_back_profile, name, since)} logins."
        )
