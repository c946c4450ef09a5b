"""The `keyatlas account` commands."""

from typing import Annotated, Literal

import typer

from keyatlas.core.permissions import Role
from keyatlas.core.terminal import (
    JsonOption,
    build_url,
    open_client,
    print_json,
    print_result,
    print_table,
)
lazy from keyatlas.core.errors import InvalidInputError
lazy from keyatlas.features.auth.service.accounts import (
    create_account,
    create_account_link,
    create_first_account_link,
    list_accounts,
    remove_account,
    set_account_role,
)

app = typer.Typer(help="Manage who can sign in to the dashboard.", no_args_is_help=True)
AccountRole = Annotated[
    Literal["admin", "analyst", "auditor"], typer.Option(help="What they may do.")
]


@app.command("create")
def run_create(ctx: typer.Context, name: str, role: AccountRole) -> None:
    """Make an account, and print the one-time link at which its password is chosen."""
    with open_client(ctx) as client:
        print_result(build_url(client, client.run(create_account, name, Role(role))))


@app.command("link")
def run_link(ctx: typer.Context, name: Annotated[str | None, typer.Argument()] = None) -> None:
    """Print a one-time link: for a forgotten password, or with no name for the first account."""
    with open_client(ctx) as client:
        path = (
            client.run(create_account_link, name) if name else client.run(create_first_account_link)
        )
        if path is None:
            raise InvalidInputError(
                "Say whose link it is. `keyatlas account list` shows the accounts."
            )
        print_result(build_url(client, path))


@app.command("list")
def run_list(ctx: typer.Context, as_json: JsonOption = False) -> None:
    """List the accounts."""
    with open_client(ctx) as client:
        accounts = client.run(list_accounts)
    if as_json:
        print_json(accounts)
        return
    print_table(
        ["Name", "Role", "Password", "Created"],
        [
            (
                a.name,
                a.role,
                "single sign-on" if a.uses_sso else "set" if a.has_password else "not set",
                a.created_at,
            )
            for a in accounts
        ],
    )


@app.command("set-role")
def run_set_role(ctx: typer.Context, name: str, role: AccountRole) -> None:
    """Change an account's role. It holds at once."""
    with open_client(ctx) as client:
        client.run(set_account_role, name, Role(role))
    print_result(f"{name} is now {role}.")


@app.command("remove")
def run_remove(ctx: typer.Context, name: str) -> None:
    """Remove an account and end its sign-ins."""
    with open_client(ctx) as client:
        client.run(remove_account, name)
    print_result(f"The account {name} is removed.")
