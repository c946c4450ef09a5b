"""A data directory and its server, driven by the command, over HTTP and in a browser."""

import os
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx

from keyatlas.application import connect
from keyatlas.core.data_directory import DataDirectory
from keyatlas.core.permissions import Role
from keyatlas.features.auth.service.accounts import create_account
from keyatlas.features.auth.service.tokens import create_token
from tests.support.forked_command import ForkedCommand, run_forked_command

KEYATLAS = str(Path(sys.executable).with_name("keyatlas"))
ACCOUNT_PASSWORD = "correct horse battery"
TIMEOUT_S = 120
COMMAND_TIMEOUT_S = 600
RUNNING_SCRIPT_SELECTOR = (
    "[data-test-script-state=running], [data-test-script-state=rerunRequested]"
)


def reserve_port():
    """Return a port left in TIME_WAIT: a server can bind it, but no other test is given it."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        address = listener.getsockname()
        with socket.create_connection(address):
            listener.accept()[0].close()
    return address[1]


def wait_until(condition, timeout_s=TIMEOUT_S):
    """Poll `condition`, and return its first true value."""
    deadline = time.monotonic() + timeout_s
    while not (value := condition()):
        assert time.monotonic() < deadline, f"Still {value!r} after {timeout_s} s"
        time.sleep(0.05)
    return value


class Deployment:
    # While the `engine` fixture sets a cluster here, new deployments get a database in it.
    postgres = None
    # Whether commands with no special options are forked. conftest.py sets it for each test.
    uses_fork = False

    def __init__(self, path):
        self.path = Path(path)
        self.data_directory = DataDirectory(self.path)
        if self.postgres:
            self.postgres.attach_database(self.data_directory)

    def build_command(self, *arguments):
        return [KEYATLAS, "--home", str(self.path), *map(str, arguments)]

    def run(self, *arguments, check=True, **options):
        """Run the `keyatlas` command, and return the completed process."""
        command = self.build_command(*arguments)
        if self.uses_fork and not options:
            result = run_forked_command(command, COMMAND_TIMEOUT_S)
        else:
            result = subprocess.run(
                command, capture_output=True, text=True, timeout=COMMAND_TIMEOUT_S, **options
            )
        assert not check or result.returncode == 0, result.stderr
        assert "Traceback" not in result.stderr, result.stderr
        return result

    def run_expecting_failure(self, *arguments):
        """Run a command that must fail, and return its output."""
        result = self.run(*arguments, check=False)
        assert result.returncode != 0, result.stdout
        return result.stderr + result.stdout

    def call(self, operation, *arguments, **options):
        """Run an operation as the command line would, without starting a process."""
        with connect(self.data_directory) as client:
            return client.run(operation, *arguments, **options)

    def create_token(self, role):
        return self.call(create_token, Role(role), "")

    @contextmanager
    def serve(self, *arguments, command="serve", port=None, env=None):
        server = Server(self, [command, *arguments], port or reserve_port(), env or {})
        try:
            server.wait_until_healthy()
            yield server
        finally:
            server.stop()


class Server:
    def __init__(self, deployment, arguments, port, env):
        self.deployment = deployment
        self.port = port
        self.url = f"http://127.0.0.1:{port}"
        self._clients = []
        self._cookies = {}
        self._log = tempfile.NamedTemporaryFile()  # noqa: SIM115
        command = deployment.build_command(*arguments, "--port", port)
        if deployment.uses_fork and not env:
            self.process = ForkedCommand(command, self._log.name, self._log.name)
        else:
            self.process = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=self._log,
                stderr=subprocess.STDOUT,
                env={**os.environ, **env},
            )

    @property
    def output(self):
        # The server shares this file's position, so a seek would make it write over its own log.
        log = self._log.fileno()
        return os.pread(log, os.fstat(log).st_size, 0).decode(errors="replace")

    def wait_until_healthy(self):
        def is_healthy():
            assert self.process.poll() is None, self.output
            with suppress(httpx.TransportError):
                return anonymous_client.get("/api/v1/health").is_success

        anonymous_client = self.client()
        wait_until(is_healthy)

    def client(self, **options):
        self._clients.append(
            httpx.Client(base_url=self.url, timeout=TIMEOUT_S, trust_env=False, **options)
        )
        return self._clients[-1]

    def api(self, role="admin"):
        """Return a client with a new token of `role`. Paths begin with /api/v1."""
        return self.client(
            headers={"Authorization": f"Bearer {self.deployment.create_token(role)}"}
        )

    def cookies(self, role="admin", name=None):
        """Return the session cookies of an account, which is created on first use."""
        name = name or f"the-{role}"
        if name not in self._cookies:
            link = httpx.URL(self.deployment.call(create_account, name, Role(role)))
            client = self.client()
            form = {"code": link.params["code"], "password": ACCOUNT_PASSWORD}
            assert client.post(link.path, data=form).status_code == 303
            self._cookies[name] = dict(client.cookies)
        return self._cookies[name]

    @contextmanager
    def page(self, browser, path="/", role="admin", name=None, **context_options):
        """Yield a browser page, signed in unless `role` is None."""
        options = {"viewport": {"width": 1500, "height": 1000}, **context_options}
        with browser.new_context(base_url=self.url, **options) as context:
            context.set_default_timeout(TIMEOUT_S * 1000 / 2)
            for cookie, value in (self.cookies(role, name) if role else {}).items():
                context.add_cookies([{"name": cookie, "value": value, "url": self.url}])
            page = context.new_page()
            # A page in mid-run holds old and new controls at once, so each step waits for its end.
            page.add_locator_handler(page.locator(RUNNING_SCRIPT_SELECTOR), lambda: None)
            page.goto(path)
            yield page

    def kill(self):
        self.process.kill()
        self.process.wait()

    def stop(self):
        for client in self._clients:
            client.close()
        self.process.terminate()
        try:
            self.process.wait(30)
        finally:
            self.kill()
