"""The `keyatlas user exempt` command."""

import typer

from keyatlas.core.terminal import (
    YesOption,
    confirm_action,
    open_client,
    print_result,
    show_progress_bar,
)
lazy from keyatlas.features.privacy.service.consent import exempt_user
lazy from keyatlas.features.privacy.service.erasure import finish_erasures

app = typer.Typer()


@app.command("exempt")
def withdraw_consent(ctx: typer.Context, name: str, yes: YesOption = False) -> None:
    """Withdraw consent for someone who asks. Erases their timings, and keeps their name."""
    confirm_action(f"This erases the timings and logins of {name!r}, for good.", yes=yes)
    with open_client(ctx) as client, show_progress_bar() as progress:
        client.run(exempt_user, name)
        client.run(finish_erasures, progress=progress)
    print_result(f"{name} is exempt: their logins keep no timings and raise no alerts.")
