"""The `keyatlas withdrawal` commands."""

import typer

from keyatlas.core.terminal import (
    JsonOption,
    YesOption,
    confirm_action,
    open_client,
    print_json,
    print_result,
    print_table,
    show_progress_bar,
)
lazy from keyatlas.features.privacy.service.erasure import finish_erasures
lazy from keyatlas.features.privacy.service.withdrawals import (
    approve_withdrawal,
    list_withdrawals,
    release_cases,
)

app = typer.Typer(help="Approve withdrawals of consent.", no_args_is_help=True)


@app.command("list")
def print_withdrawals(ctx: typer.Context, as_json: JsonOption = False) -> None:
    """List the withdrawals that await approval, or the release of retained cases."""
    with open_client(ctx) as client:
        withdrawals = client.run(list_withdrawals)
    if as_json:
        print_json(withdrawals)
        return
    rows = [
        (
            each.name,
            "approved" if each.approved else "pending",
            f"{each.erasure_due_at:%Y-%m-%d %H:%M} UTC" if each.erasure_due_at else "",
            ", ".join(map(str, each.retained_cases)),
            "yes" if each.legal_hold else "",
        )
        for each in withdrawals
    ]
    print_table(["user", "state", "erasure due", "retained cases", "legal hold"], rows)


@app.command("approve")
def run_approval(ctx: typer.Context, name: str, yes: YesOption = False) -> None:
    """Exempt a person who withdrew, and erase their data except open and impostor cases."""
    confirm_action(f"This erases the timings and logins of {name!r}, for good.", yes=yes)
    with open_client(ctx) as client, show_progress_bar() as progress:
        client.run(approve_withdrawal, name)
        client.run(finish_erasures, progress=progress)
    print_result(
        f"{name} is exempt. `keyatlas withdrawal list` shows any cases that were retained."
    )


@app.command("release")
def run_release(ctx: typer.Context, name: str, yes: YesOption = False) -> None:
    """Erase the cases that were retained after an approved withdrawal."""
    confirm_action(f"This erases the retained cases of {name!r}, for good.", yes=yes)
    with open_client(ctx) as client, show_progress_bar() as progress:
        client.run(release_cases, name)
        client.run(finish_erasures, progress=progress)
    print_result(f"The retained cases of {name} are erased.")
