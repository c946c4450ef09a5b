"""Runs Uvicorn."""

import asyncio
import logging
import signal
import socket
import ssl
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import cast

import uvicorn
from starlette.types import ASGIApp

from keyatlas.core.errors import KeyatlasError
from keyatlas.core.http.server_context import ServerContext
from keyatlas.core.listen_config import ListenConfig
from keyatlas.server.connections import (
    ConnectionLimiter,
    GuardedHttpProtocol,
    reserve_file_descriptors,
)
from keyatlas.server.lifespan import run_services

# The entry point joins the pages to the server, and neither imports the other.
APP = "streamlit_app:app"
SHUTDOWN_TIMEOUT_S = 3
# Longer than clients and proxies keep an idle connection: a login sent as it closes is lost.
KEEP_ALIVE_TIMEOUT_S = 130


def create_config(app: ASGIApp | str, listen_config: ListenConfig) -> uvicorn.Config:
    """Return Uvicorn's loaded configuration, with connection timeouts and a connection limit."""
    config = uvicorn.Config(
        app,
        loop="keyatlas.server.windows_loop:create_windows_loop"
        if sys.platform == "win32"
        else "auto",
        ssl_certfile=listen_config.tls_cert,
        ssl_keyfile=listen_config.tls_key,
        access_log=False,
        log_level="warning",
        server_header=False,
        proxy_headers=listen_config.behind_tls_proxy,
        timeout_keep_alive=KEEP_ALIVE_TIMEOUT_S,
        timeout_graceful_shutdown=SHUTDOWN_TIMEOUT_S,
    )
    try:
        config.load()
    except (ssl.SSLError, OSError) as error:
        raise KeyatlasError(f"The TLS certificate or key cannot be used: {error}") from error
    limiter = ConnectionLimiter(reserve_file_descriptors())
    protocol_factory = partial(GuardedHttpProtocol, limiter, config.ssl)
    config.http_protocol_class = cast(type[asyncio.Protocol], protocol_factory)
    config.ssl = None  # the protocol starts TLS
    return config


def run_server(
    server_context: ServerContext,
    listener: socket.socket,
    on_ready: Callable[[ServerContext], None],
) -> None:
    """Serve on `listener` until SIGINT or SIGTERM. `on_ready` runs in a thread after start-up."""
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    server = uvicorn.Server(create_config(APP, server_context.listen_config))

    def notify_when_started() -> None:
        while not server.started:
            time.sleep(0.02)
        on_ready(server_context)

    # Uvicorn raises the signal again once it has stopped, and the database must still be closed.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with run_services(server_context), suppress(KeyboardInterrupt):
        threading.Thread(target=notify_when_started, daemon=True).start()
        server.run(sockets=[listener])
