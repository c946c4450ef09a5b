"""`keyatlas audit`."""

import re
from contextlib import AbstractContextManager, suppress
from typing import Annotated

import typer

from keyatlas.core.errors import KeyatlasError, NotFoundError
from keyatlas.core.terminal import (
    open_client,
    print_notice,
    print_result,
    require_existing_database,
    show_progress_bar,
)
from store.errors import StoreError
lazy from keyatlas.core.client import Client
lazy from keyatlas.features.audit.service.verification import export_head, verify_trail
lazy from keyatlas.features.verification.service.rederivation import (
    DecisionCheck,
    rederive_all,
    rederive_login,
)

app = typer.Typer(help="Check the record of decisions.", no_args_is_help=True)


def _open_existing_client(ctx: typer.Context) -> AbstractContextManager[Client]:
    require_existing_database(ctx)
    return open_client(ctx)


@app.command("verify")
def verify_audit_trail(
    ctx: typer.Context,
    head: Annotated[
        str | None, typer.Option(help="An earlier head, which the trail must still hold.")
    ] = None,
) -> None:
    """Exit 0 only if the trail is intact, and the database and models match it."""
    try:
        with _open_existing_client(ctx) as client:
            report = client.run(verify_trail, head)
    except KeyatlasError, StoreError, OSError:
        raise
    except Exception as error:
        # An edit can leave anything in the file, such as a missing table or an invalid setting.
        raise KeyatlasError(f"The database is NOT as keyatlas wrote it. {error}") from error
    if report.problems == (report.head_problem,):
        raise KeyatlasError(report.problems[0])
    if not report.intact:
        print_notice(*report.problems)
        raise KeyatlasError("The audit trail is NOT intact.")
    print_result(
        f"The audit trail is intact: {report.records:,} records, "
        f"{report.emptied:,} of them emptied by erasure or expiry.",
        f"Head: {report.head}",
    )


@app.command("head")
def print_head(ctx: typer.Context) -> None:
    """Print the end of the chain. Keep it elsewhere, to give to `verify --head` later."""
    with _open_existing_client(ctx) as client:
        print_result(client.run(export_head))


@app.command("rederive")
def rederive_decisions(
    ctx: typer.Context,
    attempt: Annotated[
        str | None,
        typer.Argument(
            metavar="[ATTEMPT]",
            help="Its number on the dashboard, or else the id that its sender gave. Default: all.",
        ),
    ] = None,
) -> None:
    """Work decisions out again from what was in force then. Exit 0 only if they hold."""
    with _open_existing_client(ctx) as client:
        if attempt is not None:
            check = _rederive_one(client, attempt)
            login = check.login
            risk = "" if login.score is None else f", score {login.score:.2f}"
            print_result(
                f"Attempt {login.seq} was stored as {login.verdict}{risk}.", check.description
            )
            raise typer.Exit(0 if check.is_valid else 1)
        with show_progress_bar() as progress:
            report = client.run(rederive_all, progress=progress)
    print_result(*report.describe())
    if not report.is_valid:
        raise KeyatlasError("NOT every decision holds.")


def _rederive_one(client: Client, attempt: str) -> DecisionCheck:
    if re.fullmatch("[0-9]{1,18}", attempt):
        with suppress(NotFoundError):
            return client.run(rederive_login, int(attempt))
    return client.run(rederive_login, attempt)
