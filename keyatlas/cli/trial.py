"""`keyatlas try`."""

import sys
from contextlib import suppress
from typing import Annotated

import typer
lazy import uvicorn

from keyatlas.core.listen_config import ListenConfig
from keyatlas.core.terminal import print_result
lazy from keyatlas.server.trial_app import create_trial_app

app = typer.Typer()


@app.command("try")
def run_trial(
    port: Annotated[
        int, typer.Option(min=0, max=65535, help="For the page.", show_default="any free port")
    ] = 0,
) -> None:
    """Enrol in under a minute, then let somebody else try. Needs no account, and stores nothing."""
    config = uvicorn.Config(create_trial_app(), log_level="warning", server_header=False)
    with ListenConfig(port=port).bind() as listener, suppress(KeyboardInterrupt):
        url = ListenConfig(port=listener.getsockname()[1]).url
        print_result(f"Open {url} and start typing. Ctrl+C stops it.")
        if sys.stdout.isatty():
            typer.launch(url)
        uvicorn.Server(config).run(sockets=[listener])
