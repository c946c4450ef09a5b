"""The `keyatlas` command: it registers each feature's commands and passes them the application."""

import io
import os
import sys
from contextlib import AbstractContextManager
from itertools import takewhile
from pathlib import Path
from typing import Annotated
lazy from importlib.metadata import version

import typer

from keyatlas.cli import serve, train, trial
from keyatlas.cli.demo import command as demo
from keyatlas.core.data_directory import (
    DATABASE_URL_VARIABLE,
    HOME_VARIABLE,
    DataDirectory,
    get_default_data_path,
    set_private_umask,
)
from keyatlas.core.errors import KeyatlasError
from keyatlas.core.jobs.thread_limits import limit_native_threads
from keyatlas.core.terminal import CommandEnvironment, print_notice, print_result
from keyatlas.features.audit.commands import evidence, trail
from keyatlas.features.auth.commands import accounts, sso, tokens
from keyatlas.features.configuration.commands import init, settings
from keyatlas.features.directory import commands as directory_commands
from keyatlas.features.enrolment.commands import importing, users
from keyatlas.features.feeds import commands as feeds_commands
from keyatlas.features.policy import commands as policy_commands
from keyatlas.features.privacy.commands import backup, consent, subject_rights, withdrawals
from keyatlas.features.training.commands import evaluate, models
from keyatlas.features.verification.commands import agent, profiles, score
from store.errors import StoreError
lazy from keyatlas.application import Application, open_locked_application

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
user = typer.Typer(help="Invite, manage, export and erase people.", no_args_is_help=True)

for commands in (users, consent, subject_rights):
    user.add_typer(commands.app)
for commands in (trial, demo, serve, init, importing, train, score, evaluate, settings, backup):
    app.add_typer(commands.app)
user.add_typer(directory_commands.app)
app.add_typer(user, name="user")
app.add_typer(withdrawals.app, name="withdrawal")
app.add_typer(profiles.app, name="profile")
app.add_typer(models.app, name="model")
app.add_typer(agent.app, name="agent")
app.add_typer(policy_commands.app, name="policy")
app.add_typer(tokens.app, name="token")
app.add_typer(accounts.app, name="account")
app.add_typer(sso.app, name="sso")
app.add_typer(directory_commands.smtp_app, name="smtp")
app.add_typer(trail.app, name="audit")
app.add_typer(evidence.app, name="evidence")
app.add_typer(feeds_commands.app, name="feed")


def _print_version(requested: bool) -> None:
    if requested:
        print_result(f"keyatlas {version('keyatlas')}")
        raise typer.Exit


def _open_context(data_directory: DataDirectory) -> AbstractContextManager[Application]:
    # A wrapper, because passing the function itself would import it for every command.
    return open_locked_application(data_directory)


@app.callback()
def select_data_directory(
    ctx: typer.Context,
    home: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR",
            help="The data directory, which holds all state.",
            show_default=f"${HOME_VARIABLE}, or your user data directory",
        ),
    ] = None,
    _version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Notices when the right password is typed by the wrong person."""
    path = (home or get_default_data_path()).expanduser().absolute()
    data_directory = DataDirectory(path)
    if database_url := os.environ.get(DATABASE_URL_VARIABLE, "").strip():
        data_directory.save_database_url(database_url)
    ctx.obj = CommandEnvironment(data_directory, _open_context)
    ctx.meta["home_was_named"] = home is not None


def move_home_option_first(arguments: list[str]) -> list[str]:
    """Return `arguments` with `--home` first, so that it may also follow the command."""
    for index, argument in enumerate(takewhile(lambda argument: argument != "--", arguments)):
        end = index + 2 if argument == "--home" else index + 1
        if argument.partition("=")[0] == "--home" and end <= len(arguments):
            return [*arguments[index:end], *arguments[:index], *arguments[end:]]
    return arguments


def main() -> None:
    """Run the command. A user-facing error is printed without a traceback, with exit code 1."""
    set_private_umask()
    limit_native_threads(os.environ)
    # The environment may ask for a code page that cannot hold every name.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    try:
        sys.argv[1:] = move_home_option_first(sys.argv[1:])
        # On Windows, Typer would expand `$`, `%`, `~` and `*` in a password or a name.
        app(windows_expand_args=False)
    except (KeyatlasError, StoreError) as error:
        print_notice(error)
        sys.exit(1)
    except OSError as error:
        prefix = f"{os.fsdecode(error.filename)}: " if error.filename else ""
        print_notice(f"{prefix}{error.strerror or error}.")
        sys.exit(1)
