"""`keyatlas demo`."""

import sys
from pathlib import Path
from typing import Annotated

import typer
lazy import httpx

from keyatlas.cli.serve import PortOption
from keyatlas.core.data_directory import DataDirectory
from keyatlas.core.errors import InvalidInputError
from keyatlas.core.listen_config import DEFAULT_PORT, ListenConfig
from keyatlas.core.terminal import get_data_directory, print_notice, print_result, show_progress_bar
from keyatlas.features.verification.commands.file_options import (
    DecimalOption,
    EncodingOption,
    UnitOption,
    UserColumnOption,
    read_and_report_attempts,
)
from keyatlas.server.heap import limit_malloc_arenas
lazy from keyatlas.application import Application, open_locked_application
lazy from keyatlas.cli.demo.dataset import DemoDataset, build_dataset, build_simulated_dataset
lazy from keyatlas.cli.demo.download import CMU, fetch_dataset
lazy from keyatlas.cli.demo.provisioning import (
    create_sign_in_link,
    provision_demo,
    rotate_sender_token,
)
lazy from keyatlas.cli.demo.sender import DemoSender
lazy from keyatlas.core.client import lock_data_directory
lazy from keyatlas.core.http.server_context import ServerContext
lazy from keyatlas.server.run import run_server

app = typer.Typer()
REQUEST_TIMEOUT_S = 30.0


@app.command("demo")
def run_demo(
    ctx: typer.Context,
    data: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Real timings, in place of simulated typists."),
    ] = None,
    cmu: Annotated[
        bool, typer.Option("--cmu", help="Download the CMU benchmark, and use that.")
    ] = False,
    port: PortOption = DEFAULT_PORT,
    rate: Annotated[float, typer.Option(min=0.01, max=1000, help="Logins a second.")] = 1.0,
    unit: UnitOption = None,
    decimal: DecimalOption = None,
    encoding: EncodingOption = None,
    user_column: UserColumnOption = None,
) -> None:
    """Enrol, train, serve, and stream genuine and impostor logins, in its own data directory."""
    if data and cmu:
        raise InvalidInputError("Give --data or --cmu, not both.")

    limit_malloc_arenas()
    file = fetch_dataset(CMU, print_notice) if cmu else data
    table = read_and_report_attempts([file], unit, decimal, encoding, user_column) if file else None
    dataset = build_simulated_dataset() if table is None else build_dataset(table)
    data_directory, listen_config = _get_demo_data_directory(ctx, dataset), ListenConfig(port=port)
    with lock_data_directory(data_directory, print_notice), listen_config.bind() as listener:
        # Not yet as a server, whose training would run at a lower priority than logins.
        with open_locked_application(data_directory) as context, show_progress_bar() as progress:
            provision_demo(context, dataset, print_notice, progress)
        with open_locked_application(data_directory, serving=True) as context:
            server_context = ServerContext(context, listen_config, is_demo=True)
            run_server(
                server_context,
                listener,
                lambda server_context: _start_sending(server_context, dataset, rate),
            )


def _get_demo_data_directory(ctx: typer.Context, dataset: DemoDataset) -> DataDirectory:
    data_directory = get_data_directory(ctx)
    if ctx.meta["home_was_named"]:
        return data_directory
    suffix = "demo" if dataset.is_simulated else f"demo-{dataset.source[:8]}"
    return DataDirectory(data_directory.path.with_name(f"{data_directory.path.name}-{suffix}"))


def _start_sending(server_context: ServerContext, dataset: DemoDataset, rate: float) -> None:
    context, url = server_context.get_context(Application), server_context.listen_config.url
    link = url + create_sign_in_link(context)
    data_kind = "simulated" if dataset.is_simulated else "real"
    print_result(
        f"The demo is live at {url}, with {data_kind} typing.",
        f"Open this one-time link to sign in: {link}",
        f"Ctrl+C stops it. Other commands reach it with --home {context.data_directory.path}",
    )
    if sys.stdout.isatty():
        typer.launch(link)
    headers = {"Authorization": f"Bearer {rotate_sender_token(context)}"}
    with httpx.Client(
        base_url=url, headers=headers, timeout=REQUEST_TIMEOUT_S, trust_env=False
    ) as api:
        DemoSender(context, dataset, api, rate).run(print_result)
