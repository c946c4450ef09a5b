"""The `keyatlas policy` commands."""

from typing import Annotated, Literal

import typer

from keyatlas.core.errors import InvalidInputError
from keyatlas.core.terminal import JsonOption, open_client, print_json, print_result, print_table
lazy from keyatlas.features.policy.service import (
    delete_policy,
    list_policies,
    preview_policy,
    read_policy,
    set_policy,
)
lazy from keyatlas.features.verification.policy import Policy

app = typer.Typer(help="Decide what each application does with a verdict.", no_args_is_help=True)

ApplicationArgument = Annotated[
    str, typer.Argument(metavar="APPLICATION", help="The `application` of its logins.")
]
RulesOption = Annotated[
    list[str] | None,
    typer.Option(
        "--rule",
        metavar="VERDICT[.REASON]=ACTION",
        help="The action is allow, step_up, deny or default. May be repeated.",
    ),
]


@app.command("list")
def run_list(ctx: typer.Context, as_json: JsonOption = False) -> None:
    """List the policies."""
    with open_client(ctx) as client:
        policies = client.run(list_policies)
    if as_json:
        print_json(policies)
        return
    print_table(
        ["Application", "Mode", "Origins"],
        [(policy.application, policy.mode, " ".join(policy.origins)) for policy in policies],
    )


@app.command("show")
def run_show(ctx: typer.Context, application: ApplicationArgument) -> None:
    """Show an application's policy, or the default if it has none."""
    with open_client(ctx) as client:
        _print_policy(client.run(read_policy, application))


@app.command("set")
def run_set(
    ctx: typer.Context,
    application: ApplicationArgument,
    mode: Annotated[
        Literal["monitor", "enforce"] | None,
        typer.Option(help="In monitor mode every action is allow.", show_default="monitor"),
    ] = None,
    rules: RulesOption = None,
    origins: Annotated[
        list[str] | None,
        typer.Option(
            "--origin",
            metavar="URL",
            help="Forward auth: the application's address. May be repeated. Replaces the list.",
        ),
    ] = None,
    pass_minutes: Annotated[
        int | None,
        typer.Option(help="Forward auth: how long a passed challenge lasts.", show_default="60"),
    ] = None,
    proxy_step_up: Annotated[
        bool | None,
        typer.Option(
            "--proxy-step-up/--no-proxy-step-up",
            help="Forward auth: the proxy guards /_keyatlas-step-up with a second factor.",
            show_default="no",
        ),
    ] = None,
) -> None:
    """Create or change an application's policy. Omitted options keep their values."""
    with open_client(ctx) as client:
        policy = client.run(
            set_policy,
            application,
            mode=mode,
            rules=_parse_rules(rules),
            origins=origins or None,
            pass_minutes=pass_minutes,
            proxy_step_up=proxy_step_up,
        )
    _print_policy(policy)


@app.command("preview")
def run_preview(
    ctx: typer.Context, application: ApplicationArgument, rules: RulesOption = None
) -> None:
    """Show what enforcing the policy would have done in the last seven days."""
    with open_client(ctx) as client:
        preview = client.run(preview_policy, application, _parse_rules(rules))
    if not preview.attempt_count:
        print_result(f"No login in the last seven days has application={application!r}.")
        return
    print_table(
        ["Action", "Attempts", "Share", "Users"],
        [
            (
                action,
                total.attempt_count,
                f"{total.attempt_count / preview.attempt_count:.1%}",
                total.user_count,
            )
            for action, total in preview.totals.items()
        ],
    )
    print_result("")
    print_table(
        ["Verdict", "Reasons", "Action", "Attempts", "Users"],
        [
            (row.verdict, ", ".join(row.reasons), row.action, row.attempt_count, row.user_count)
            for row in preview.rows
        ],
    )


@app.command("remove")
def run_remove(ctx: typer.Context, application: ApplicationArgument) -> None:
    """Delete an application's policy. Its action becomes allow, and forward auth refuses it."""
    with open_client(ctx) as client:
        client.run(delete_policy, application)
    print_result(f"The policy of {application} is deleted.")


def _parse_rules(rules: list[str] | None) -> dict[str, str]:
    if malformed := [rule for rule in rules or [] if "=" not in rule]:
        raise InvalidInputError(
            f"Write --rule {malformed[0]!r} as CONDITION=ACTION, such as flagged=deny."
        )
    return dict(rule.split("=", 1) for rule in rules or [])


def _print_policy(policy: Policy) -> None:
    print_result(f"{policy.application}: {policy.mode}")
    if policy.origins:
        print_result(
            f"Forward auth at {', '.join(policy.origins)}. A pass lasts {policy.pass_minutes} min. "
            f"The proxy has {'a' if policy.proxy_step_up else 'no'} second factor."
        )
    print_table(["Condition", "Action when enforcing"], policy.rules.items())
