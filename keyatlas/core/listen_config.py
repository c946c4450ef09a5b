"""The server's listening address, its TLS settings and the host names that it accepts."""

import ipaddress
import re
import socket
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from urllib.parse import urlsplit

from keyatlas.core.errors import KeyatlasError

LOOPBACK = "127.0.0.1"
DEFAULT_PORT = 8501


@dataclass(frozen=True)
class ListenConfig:
    """The options of `keyatlas serve`. Any address but loopback requires TLS or a TLS proxy."""

    host: str = LOOPBACK
    port: int = DEFAULT_PORT
    tls_cert: Path | None = None
    tls_key: Path | None = None
    behind_tls_proxy: bool = False
    allowed_hosts: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if bool(self.tls_cert) != bool(self.tls_key):
            raise KeyatlasError("TLS needs both --tls-cert and --tls-key.")
        if not (self.is_loopback_only or self.tls_cert or self.behind_tls_proxy):
            raise KeyatlasError(
                f"Listening on {self.host} would send tokens and typing rhythms over the network "
                "in clear. Run `keyatlas serve` with --tls-cert and --tls-key, or with "
                "--behind-tls-proxy if a proxy in front of it provides TLS."
            )

    @property
    def is_loopback_only(self) -> bool:
        """Whether only this machine can connect."""
        return is_loopback(self.host)

    @property
    def url(self) -> str:
        """The base URL, without regard to the `public_url` setting."""
        address = _parse_ip_address(self.host)
        host = "localhost" if address and address.is_unspecified else self.host
        scheme = "https" if self.tls_cert else "http"
        return f"{scheme}://{f'[{host}]' if ':' in host else host}:{self.port}"

    def is_allowed_host(self, host_header: str, public_url: str) -> bool:
        """Return whether to accept this Host header. Any other could be DNS rebinding."""
        name = _parse_host_name(host_header)
        allowed_names = {self.host, urlsplit(public_url).hostname, *self.allowed_hosts}
        if not self.is_loopback_only:
            allowed_names.add(socket.gethostname())
        is_listed = name in {host.lower() for host in allowed_names if host}
        return (
            is_listed
            or is_loopback(name)
            or (not self.is_loopback_only and bool(_parse_ip_address(name)))
        )

    def is_tls_guaranteed(self, host_header: str) -> bool:
        """Return whether a browser that sent this Host header must have connected over TLS."""
        is_proxied = self.behind_tls_proxy and not is_loopback(_parse_host_name(host_header))
        return bool(self.tls_cert) or is_proxied

    def bind(self, *, listen: bool = True) -> socket.socket:
        """Return a bound socket, or raise `KeyatlasError` with the cause.

        Until the server has started, connections wait if `listen`, and are refused otherwise.
        """
        family = socket.AF_INET6 if ":" in self.host else socket.AF_INET
        try:
            listener = socket.create_server((self.host, self.port), family=family, backlog=2048)
            return listener if listen else _rebind_without_listening(listener)
        except OSError as error:
            cause = (error.strerror or str(error)).partition(" (")[0]
            raise KeyatlasError(
                f"Cannot listen on port {self.port} of {self.host}: {cause}. "
                "Choose another port with --port."
            ) from error


def _rebind_without_listening(listener: socket.socket) -> socket.socket:
    with listener:
        address, bound = listener.getsockname(), socket.socket(listener.family)
        reuse_address = listener.getsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR)
    bound.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, reuse_address)
    if bound.family == socket.AF_INET6:
        bound.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, 1)
    bound.bind(address)
    return bound


def _parse_host_name(host_header: str) -> str:
    """Return the header's name or address, or an empty string if it is malformed."""
    match = re.fullmatch(r"(?:\[([0-9a-f:.]+)\]|([\w.-]+))(?::[0-9]{1,5})?", host_header.lower())
    return (match[1] or match[2]) if match else ""


def is_loopback(host: str) -> bool:
    """Return whether `host` is a loopback address or `localhost`."""
    address = _parse_ip_address(host)
    return address.is_loopback if address else host == "localhost"


@lru_cache  # parsing costs more than the rest of the gateway's checks
def _parse_ip_address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(host)
    except ValueError:
        return None
