"""Streamlit's configuration, with which one process serves both the dashboard and the API."""

import logging
import os
from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager
from pathlib import Path
from typing import Any

from starlette.middleware import Middleware
from streamlit import config

from keyatlas.application import open_application
from keyatlas.core.data_directory import DataDirectory, get_default_data_path, set_private_umask
from keyatlas.core.errors import KeyatlasError
from keyatlas.core.http.server_context import ServerContext, is_serving
from keyatlas.core.listen_config import ListenConfig
from keyatlas.server.gateway import Gateway
from keyatlas.server.heap import limit_malloc_arenas
from keyatlas.server.lifespan import create_startup_message, run_services
from store.errors import StoreError

# Set in code, so that they hold from any working directory and whatever the user's own files say.
STREAMLIT_OPTIONS = {
    "browser.gatherUsageStats": False,
    "client.showErrorDetails": "none",
    "client.showErrorLinks": False,
    "client.toolbarMode": "viewer",
    # A table's own download button would be an export that is neither audited nor formula-safe.
    "client.disableDataExport": True,
    "global.developmentMode": False,
    "logger.level": "warning",
    "runner.magicEnabled": False,
    # Collecting garbage after each page run stalls the API for over 100 ms.
    "runner.postScriptGC": False,
    # The gateway checks Origin. Streamlit's own check may look up this machine's public address.
    "server.enableCORS": False,
    "server.enableXsrfProtection": False,
    "server.enableAgentApi": False,
    "server.fileWatcherType": "none",
    "server.headless": True,
    "server.maxUploadSize": 500,
    # Red, the default, is kept for flags.
    "theme.light.primaryColor": "#2456c4",
    "theme.dark.primaryColor": "#4a7de8",
}


def configure_streamlit() -> dict[str, Any]:
    """Set Streamlit's options and logging, and return the keyword arguments of `st.App`."""
    for name, value in STREAMLIT_OPTIONS.items():
        config.set_option(name, value)
    # Streamlit raises Uvicorn's log level. It would log one-time links and the names in queries.
    for name in ("uvicorn.access", "uvicorn.error"):
        logging.getLogger(name).addFilter(lambda record: record.levelno >= logging.WARNING)
    # Otherwise each request formats a record that the filter then drops.
    logging.getLogger("uvicorn.access").disabled = True
    return {"lifespan": _run_lifespan, "middleware": [Middleware(Gateway)]}


@asynccontextmanager
async def _run_lifespan(app: object) -> AsyncIterator[None]:
    with ExitStack() as stack:
        # `keyatlas serve` has opened the data directory already; `streamlit run` has not.
        if not is_serving():
            _open_for_streamlit_run(stack)
        yield


def _open_for_streamlit_run(stack: ExitStack) -> None:
    set_private_umask()
    limit_malloc_arenas()
    cert, key = (config.get_option(f"server.ssl{part}File") for part in ("Cert", "Key"))
    try:
        listen_config = ListenConfig(
            host=config.get_option("server.address") or "0.0.0.0",
            port=config.get_option("server.port"),
            tls_cert=Path(cert) if cert else None,
            tls_key=Path(key) if key else None,
        )
        context = stack.enter_context(
            open_application(DataDirectory(get_default_data_path()), serving=True)
        )
    except (KeyatlasError, StoreError) as error:
        # Raising here would bury the message under uvicorn's traceback.
        os.write(2, f"{error}\n".encode())
        os._exit(1)
    server = ServerContext(context, listen_config)
    stack.enter_context(run_services(server))
    print(create_startup_message(server), flush=True)
