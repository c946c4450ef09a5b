"""The `keyatlas token` commands."""

from typing import Annotated, Literal

import typer

from keyatlas.core.permissions import Role
from keyatlas.core.terminal import JsonOption, open_client, print_json, print_result, print_table
lazy from keyatlas.features.auth.service.tokens import create_token, list_tokens, revoke_token

app = typer.Typer(help="Make, list and revoke API tokens.", no_args_is_help=True)


@app.command("create")
def run_create(
    ctx: typer.Context,
    role: Annotated[
        Literal["agent", "application", "analyst", "auditor", "admin", "wall", "directory"],
        typer.Option(help="What it may do."),
    ],
    label: Annotated[str, typer.Option(help="What it is for.")] = "",
    days: Annotated[
        int | None, typer.Option(help="How long it works.", show_default="until revoked")
    ] = None,
    user: Annotated[
        str | None,
        typer.Option(help="The only user for whom an agent token may submit.", show_default="any"),
    ] = None,
) -> None:
    """Print a new API token. It cannot be shown again."""
    with open_client(ctx) as client:
        print_result(client.run(create_token, Role(role), label, days, user=user))


@app.command("list")
def run_list(ctx: typer.Context, as_json: JsonOption = False) -> None:
    """List the API tokens."""
    with open_client(ctx) as client:
        tokens = client.run(list_tokens)
    if as_json:
        print_json(tokens)
        return
    print_table(
        ["Id", "Role", "Label", "Created", "Expires", "State", "User"],
        [
            (t.id, t.role, t.label, t.created_at, t.expires_at, t.state, t.user or "any")
            for t in tokens
        ],
    )


@app.command("revoke")
def run_revoke(
    ctx: typer.Context,
    token_id: Annotated[str, typer.Argument(metavar="ID", help="From the list.")],
) -> None:
    """Make a token stop working at once."""
    with open_client(ctx) as client:
        client.run(revoke_token, token_id)
    print_result(f"Token {token_id} is revoked.")
