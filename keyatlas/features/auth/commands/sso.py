"""The `keyatlas sso` commands."""

from typing import Annotated

import typer

from keyatlas.core.permissions import Role
from keyatlas.core.terminal import build_url, open_client, print_json, print_result, read_secret
lazy from keyatlas.features.auth.oidc import SsoOptions
lazy from keyatlas.features.auth.service.sso import (
    CALLBACK_PATH,
    describe_sso,
    disable_sso,
    enable_sso,
)

app = typer.Typer(help="Sign in to the dashboard by OpenID Connect.", no_args_is_help=True)
Groups = Annotated[
    list[str] | None, typer.Option(metavar="GROUP", help="Grants that role. Repeat for several.")
]


@app.command("set")
def run_set(
    ctx: typer.Context,
    issuer: Annotated[str, typer.Argument(help="The provider's issuer URL.")],
    client_id: Annotated[str, typer.Option(help="As registered with the provider.")],
    admin_group: Groups = None,
    analyst_group: Groups = None,
    auditor_group: Groups = None,
    scope: Annotated[str, typer.Option(help="The scopes to request.")] = "openid profile email",
    name_claim: Annotated[str, typer.Option(help="Names a new account.")] = "preferred_username",
    groups_claim: Annotated[str, typer.Option(help="Lists the groups.")] = "groups",
    session_minutes: Annotated[
        int, typer.Option(min=5, max=10_080, help="How long a sign-in outlasts a removed group.")
    ] = 60,
) -> None:
    """Turn single sign-on on. The client secret is read from standard input."""
    options = SsoOptions(
        client_id=client_id,
        client_secret=read_secret("Client secret"),
        groups_by_role={
            Role.ADMIN: admin_group or [],
            Role.ANALYST: analyst_group or [],
            Role.AUDITOR: auditor_group or [],
        },
        scope=scope,
        name_claim=name_claim,
        groups_claim=groups_claim,
        session_minutes=session_minutes,
    )
    with open_client(ctx) as client:
        client.run(enable_sso, issuer, options)
        print_result(f"Single sign-on is on. Redirect URI: {build_url(client, CALLBACK_PATH)}")


@app.command("show")
def run_show(ctx: typer.Context) -> None:
    """Print the configuration as JSON, without the secret."""
    with open_client(ctx) as client:
        print_json(client.run(describe_sso))


@app.command("remove")
def run_remove(ctx: typer.Context) -> None:
    """Turn single sign-on off, and end its sign-ins. Local accounts are unaffected."""
    with open_client(ctx) as client:
        client.run(disable_sso)
    print_result("Single sign-on is off.")
