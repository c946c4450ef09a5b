"""The example site, served on a free port."""

import socket
import threading
from contextlib import contextmanager

import uvicorn

from examples.login_site.app import APPLICATION, create_app
from keyatlas_agent.client import Client
from tests.support.deployment import TIMEOUT_S, wait_until

REAL_PASSWORD = "a real secret"


@contextmanager
def run_example_site(keyatlas_url, token, user, application=APPLICATION):
    with (
        Client(keyatlas_url, token, application=application, timeout_s=TIMEOUT_S) as client,
        socket.create_server(("127.0.0.1", 0)) as listener,
    ):
        app = create_app(client, {user: REAL_PASSWORD})
        server = uvicorn.Server(uvicorn.Config(app, log_level="warning"))
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        wait_until(lambda: server.started)
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            server.should_exit = True
            thread.join(5)
