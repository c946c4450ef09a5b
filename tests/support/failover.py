"""Two servers on one PostgreSQL database, behind nginx with the shipped configuration."""

import socket
import ssl
import subprocess
from contextlib import ExitStack, contextmanager
from pathlib import Path

import httpx

from keyatlas.core.data_directory import DATABASE_URL_VARIABLE
from tests.support.browser import require_program
from tests.support.deployment import TIMEOUT_S, Server, reserve_port, wait_until
from tests.support.tls import create_certificate

NGINX_TEMPLATE = Path(__file__).parents[2] / "examples/deployment/failover/nginx.conf"
SCHEDULER_MESSAGE = "This server now runs the scheduled jobs."


class ServerPair:
    """`servers` holds the latest process of each of `deployments`."""

    def __init__(self, deployments, database_url):
        self.database_url = database_url
        self._deployments = deployments
        self.ports = [reserve_port() for _ in deployments]
        self.servers = [self._launch_server(index) for index in range(len(deployments))]

    def restart_server(self, index):
        self.servers[index].stop()
        self.servers[index] = self._launch_server(index)
        self.servers[index].wait_until_healthy()

    def close(self):
        with ExitStack() as stack:
            for server in self.servers:
                stack.callback(server.stop)

    def _launch_server(self, index):
        environment = {DATABASE_URL_VARIABLE: self.database_url}
        arguments = ["serve", "--behind-tls-proxy"]
        return Server(self._deployments[index], arguments, self.ports[index], environment)


@contextmanager
def run_proxy(directory, server_ports):
    """Yield a client of an nginx that balances between `server_ports`."""
    certificate, key = create_certificate(directory)
    port, site = reserve_port(), NGINX_TEMPLATE.read_text()
    for shipped, local in {
        "172.28.0.11:8501": f"127.0.0.1:{server_ports[0]}",
        "172.28.0.12:8501": f"127.0.0.1:{server_ports[1]}",
        "listen 443": f"listen 127.0.0.1:{port}",
        "/etc/ssl/keyatlas/chain.pem": str(certificate),
        "/etc/ssl/keyatlas/key.pem": str(key),
    }.items():
        assert shipped in site
        site = site.replace(shipped, local)
    modules = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    temporary_paths = "".join(f"{module}_temp_path {module};" for module in modules)
    configuration = directory / "nginx.conf"
    configuration.write_text(
        f"daemon off; pid nginx.pid; events {{}} http {{ {temporary_paths} {site} }}"
    )
    nginx = require_program("nginx", "/usr/sbin/nginx")
    process = subprocess.Popen([nginx, "-p", directory, "-e", "error.log", "-c", configuration])

    def is_listening():
        assert process.poll() is None, (directory / "error.log").read_text()
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    try:
        wait_until(is_listening)
        with httpx.Client(
            base_url=f"https://127.0.0.1:{port}",
            verify=ssl.create_default_context(cafile=certificate),
            timeout=TIMEOUT_S,
            trust_env=False,
        ) as client:
            yield client
    finally:
        process.terminate()
        process.wait()
