"""`keyatlas serve`."""

from pathlib import Path
from typing import Annotated

import typer

from keyatlas.core.listen_config import DEFAULT_PORT, LOOPBACK, ListenConfig
from keyatlas.core.terminal import get_data_directory, print_notice, print_result
from keyatlas.server.heap import limit_malloc_arenas
lazy from keyatlas.application import open_locked_application
lazy from keyatlas.core.client import lock_data_directory
lazy from keyatlas.core.http.server_context import ServerContext
lazy from keyatlas.server.lifespan import create_startup_message
lazy from keyatlas.server.run import run_server

app = typer.Typer()
PortOption = Annotated[int, typer.Option(min=1, max=65535, help="For the dashboard and the API.")]


@app.command("serve")
def serve(
    ctx: typer.Context,
    port: PortOption = DEFAULT_PORT,
    host: Annotated[str, typer.Option(help="Any but loopback needs TLS.")] = LOOPBACK,
    tls_cert: Annotated[
        Path | None, typer.Option(exists=True, dir_okay=False, help="A PEM certificate chain.")
    ] = None,
    tls_key: Annotated[
        Path | None, typer.Option(exists=True, dir_okay=False, help="Its private key.")
    ] = None,
    behind_tls_proxy: Annotated[
        bool, typer.Option("--behind-tls-proxy", help="A proxy in front of this provides TLS.")
    ] = False,
    allow_host: Annotated[
        list[str] | None, typer.Option(help="A host name to answer to, besides public_url's.")
    ] = None,
) -> None:
    """Serve the dashboard and the API."""
    limit_malloc_arenas()
    listen_config = ListenConfig(
        host, port, tls_cert, tls_key, behind_tls_proxy, tuple(allow_host or ())
    )
    data_directory = get_data_directory(ctx)
    with (
        lock_data_directory(data_directory, print_notice),
        # A proxy passes a refused request to another server at once, but waits for a queued one.
        listen_config.bind(listen=data_directory.read_database_url() is None) as listener,
        open_locked_application(data_directory, serving=True) as context,
    ):
        run_server(
            ServerContext(context, listen_config),
            listener,
            lambda server: print_result(create_startup_message(server)),
        )
