"""What all commands share: access to the data directory, output and confirmation.

Every command imports this module, so its heavier imports are lazy.
"""

import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from datetime import datetime
from typing import Annotated

import typer
lazy from pydantic_core import to_json
lazy from rich import progress
lazy from rich.console import Console
lazy from rich.table import Table

from capture.console import escape_control_characters
from capture.console import print_notice as print_notice
from capture.console import print_result as print_result
from keyatlas.core.data_directory import DataDirectory
from keyatlas.core.errors import InvalidInputError, KeyatlasError
from keyatlas.core.permissions import OWNERS, Actor, operation
from model.progress import Progress
lazy from keyatlas.core.client import Client, ContextOpener, connect_client
lazy from keyatlas.core.context import AppContext
lazy from keyatlas.core.listen_config import ListenConfig
lazy from keyatlas.core.rpc import RpcClient

JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON, for scripts.")]
YesOption = Annotated[bool, typer.Option("--yes", help="Go ahead without asking.")]


class CommandEnvironment:
    """What the entry point passes to every command, as `ctx.obj`.

    Not a dataclass, which would evaluate the annotations and so trigger their lazy imports.
    """

    def __init__(self, data_directory: DataDirectory, open_context: ContextOpener) -> None:
        self.data_directory = data_directory
        self.open_context = open_context


def get_data_directory(ctx: typer.Context) -> DataDirectory:
    """Return the data directory that `--home` or the default selects."""
    environment: CommandEnvironment = ctx.obj
    return environment.data_directory


def open_client(ctx: typer.Context) -> AbstractContextManager[Client]:
    """Return a client for the command's data directory, which is created if necessary."""
    environment: CommandEnvironment = ctx.obj
    data_directory = environment.data_directory
    if not data_directory.has_database:
        print_notice(f"Starting a new data directory in {data_directory.path}.")
    return connect_client(data_directory, environment.open_context, print_notice)


def require_existing_database(ctx: typer.Context) -> None:
    """Raise unless the database exists, so that a mistyped path cannot give a clean report."""
    if not (data_directory := get_data_directory(ctx)).has_database:
        raise KeyatlasError(f"There is no keyatlas database in {data_directory.path}.")


@operation(OWNERS)
def get_public_url(context: AppContext, actor: Actor) -> str:
    """Return the `public_url` setting, which is empty by default."""
    return context.config.settings.public_url


def build_url(client: Client, path: str) -> str:
    """Return the URL of `path`: on the public URL, the running server or the default address."""
    local_url = client.url if isinstance(client, RpcClient) else ListenConfig().url
    return f"{client.run(get_public_url) or local_url}{path}"


def print_json(value: object) -> None:
    """Print `value`, which may hold dataclasses and times, as ASCII JSON on standard output."""
    print_result(to_json(value, indent=2, ensure_ascii=True, inf_nan_mode="null").decode())


def read_secret(label: str) -> str:
    """Return a secret from a hidden prompt or from standard input, never from the command line."""
    is_terminal = sys.stdin.isatty()
    secret = typer.prompt(label, hide_input=True, err=True) if is_terminal else sys.stdin.readline()
    if not secret.strip():
        raise InvalidInputError(f"{label}: nothing was given on standard input.")
    return str(secret).strip()


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a table to standard output, with times in the local time zone."""
    table = Table(box=None, pad_edge=False)
    for title in header:
        table.add_column(title, overflow="fold")
    for row in rows:
        table.add_row(*map(_format_cell, row))
    if not table.rows:
        table.caption, table.caption_justify = "None.", "left"
    width = None if sys.stdout.isatty() else 1000
    Console(markup=False, emoji=False, highlight=False, width=width).print(table)


@contextmanager
def show_progress_bar() -> Iterator[Progress]:
    """Yield a callback that draws a bar on a terminal, and otherwise prints a line per stage."""
    console = Console(stderr=True)
    printed_stages: set[str] = set()
    columns = (*progress.Progress.get_default_columns()[:3], progress.TimeElapsedColumn())
    with progress.Progress(
        *columns, console=console, transient=True, disable=not console.is_terminal
    ) as bar:
        task = bar.add_task("Starting", total=1.0)

        def report_progress(stage: str, done: float) -> None:
            bar.update(task, description=stage, completed=done)
            if not console.is_terminal and stage not in printed_stages:
                printed_stages.add(stage)
                print_notice(f"{done:4.0%} {stage}")

        yield report_progress


def confirm_action(warning: str, *, yes: bool) -> None:
    """Raise `InvalidInputError` unless `yes` is set or the user confirms at a terminal."""
    if not (yes or (sys.stdin.isatty() and typer.confirm(f"{warning} Go ahead?", err=True))):
        raise InvalidInputError(f"{warning} Nothing was changed. Add --yes to go ahead.")


def _format_cell(value: object) -> str:
    if isinstance(value, datetime):
        return f"{value.astimezone():%Y-%m-%d %H:%M %Z}"
    return "" if value is None else escape_control_characters(value)
